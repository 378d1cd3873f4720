"""Dry runs: what a cluster would do next, why a workload waits, and what would let it in."""
