"""The Python side of the Scheduler: names to kernel objects and back. Private."""
