"""Topology-aware placement. `node_placer` is the way in, and `calls` opens it to Python.

What is where   `inventory` turns nodes into the leaves of a `tree` of domains, one for each flavor. `gang` has what
                pods ask for, `node_filter` where they may not go, and `usage` the layouts of those that are placed.
One pod set     `solver` keeps counts of the pods that fit in each domain, and calls the Numba kernels: `counting`,
                `scanning`, `choosing`, `balancing`, and `packing`, which `packer` feeds with the `mix` of requests.
                `devices` then picks each pod's devices.
A whole gang    `search` places several pod sets, and grows and repairs them within their `confinement`.
Making room     `consolidation` looks for moves, by `clearing` domains of `movers`.
Around them     `views` declares the memory that Cython and Numba share, and `jit` compiles the kernels. `diagnosis`
                says why pods don't fit, and `audit` recomputes every cache for the tests.
"""
