"""`SchedulingQueue`, which stands alone."""
