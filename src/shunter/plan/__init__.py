"""Dry runs: what a cluster would do next, why a workload waits, and what would let it in.

Internal: `shunter plan --json` and `shunter explain --json` are the stable interface.
"""
