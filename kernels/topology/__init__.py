"""Topology-aware placement. `node_placer` is the way in.

Bookkeeping is Cython: `gang` (what pods ask for), `usage` (layouts, and what they use where), `tree` (one flavor's
domains), `solver` (how many pods of one kind fit in each domain), `devices` (which ones a pod gets) and `search` (gangs
of several pod sets, growth and repair). The algorithms are Numba kernels: `counting`, `scanning`, `choosing`,
`balancing` and `packing`, which `packer` feeds with the `mix` of requests. `views` declares the memory that the two
sides share, and `jit` compiles the kernels. `consolidation` searches for moves that make room, through the placer.
"""
