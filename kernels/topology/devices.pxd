# Which of a host's devices each pod gets. Every device is a row of its own among the resources, with a capacity of
# one whole, so that trials, `has_room` and the cached counts treat it as they treat anything else.

from shunter._kernels.topology.usage cimport NodeUsage, PlacedSet
from shunter._kernels.topology.tree cimport Tree


cdef enum:
    WHOLE = 1000       # a device, in base units
    MAX_DEVICES = 256  # of one resource on one host, so that an index is a byte


# Give devices to the pods of sets that the counts have found room for. `leader` may be None.
cdef int assign_devices(Tree tree, int plane, PlacedSet workers, PlacedSet leader) except -1

# Give devices to pods that run already, whether or not they fit and their hosts are known.
cdef int guess_devices(NodeUsage usage, PlacedSet placed) except -1

# Take the devices that a host has named: {resource: each pod's indices}.
cdef int load_devices(NodeUsage usage, PlacedSet placed, object named) except -1
