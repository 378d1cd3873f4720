# The memory of packing.py, and the calls into it.

from shunter._kernels.topology.tree cimport Tree
from shunter._kernels.topology.usage cimport NodeUsage
from shunter._kernels.topology.views cimport FitView, PackKernel, PackView, Query


cdef class HostClasses:
    # The owner of a PackView's memory, for one tree as it is in one epoch.
    cdef PackView view
    cdef readonly dict arrays
    cdef object epoch
    cdef object types  # Packer.types, as the view has them


cdef class Packer:
    cdef readonly object mix
    cdef NodeUsage usage
    cdef PackKernel kernel
    cdef object expected  # Mix.expected, as last registered in full
    cdef list types       # (amounts, weight) of those whose resources have rows

    # Give the mix's resources their rows. Call it before the tree is synced.
    cdef int register(self) except -1
    cdef HostClasses classes_of(self, Tree tree)
    cdef bint run(self, Tree tree, FitView* fit, Query* query) except -1
