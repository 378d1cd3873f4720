"""The calls of placer.pxd, for Python."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from shunter._kernels.base.placer cimport Ask, Layout, Placer


@cython.final
cdef class GangRequest:
    """Some pod sets of a gang, to be placed: (pod set index, flavor id, pods) for each."""

    cdef Placer placer
    cdef readonly object gang
    cdef Ask* asks
    cdef int n_asks

    def __cinit__(self, Placer placer not None, gang, list asks):
        self.placer, self.gang = placer, gang
        self.asks = <Ask*>PyMem_Malloc(len(asks) * sizeof(Ask))
        if self.asks == NULL:
            raise MemoryError
        for set_index, flavor, count in asks:
            self.asks[self.n_asks] = Ask(set_index, flavor, count, False)
            self.n_asks += 1

    def __dealloc__(self):
        PyMem_Free(self.asks)

    def place(self, Layout previous=None, bint empty=False):
        return self.placer.place(self.gang, self.asks, self.n_asks, empty, previous)

    def can_place(self, Layout previous=None, bint empty=False):
        return self.placer.can_place(self.gang, self.asks, self.n_asks, empty, previous) != 0

    def diagnose(self, Layout previous=None, bint empty=False):
        return self.placer.diagnose(self.gang, self.asks, self.n_asks, empty, previous)

    def repair(self, Layout current not None, str host not None):
        return self.placer.repair(self.gang, self.asks, self.n_asks, current, host)


def occupy(Placer placer not None, Layout layout not None):
    placer.occupy(layout)


def vacate(Placer placer not None, Layout layout not None):
    placer.vacate(layout)


def has_room(Placer placer not None, Layout wanted not None, Layout held):
    return placer.has_room(wanted, held) != 0
