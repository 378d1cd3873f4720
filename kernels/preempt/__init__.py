"""Who may be evicted, and the searches for victims."""
