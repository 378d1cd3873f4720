"""Topology-aware placement. `fabric` is the way in.

Bookkeeping is Cython: `ledger` (what is used where), `tree` (one flavor's domains), `census` (how many pods of one
kind fit in each) and `gang` (requests). The algorithms are Numba kernels: `counting`, `scanning`, `choosing` and
`balancing`. `records` declares the memory that the two sides share, and `jit` compiles the kernels.
"""
