"""A batch-scheduling core that makes Kueue's decisions."""
