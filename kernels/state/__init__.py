"""Workloads, where they wait and run, and the life cycle that alone moves them."""
