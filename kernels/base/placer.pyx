"""The abstract side of topology-aware placement; see placer.pxd."""


cdef class Layout:
    pass


cdef class Placer:
    cdef Layout place(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous):
        raise NotImplementedError

    cdef int can_place(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous) except -1:
        raise NotImplementedError

    cdef Layout repair(self, object gang, Ask* asks, int n_asks, Layout current, str host):
        raise NotImplementedError

    cdef int has_room(self, Layout wanted, Layout held) except -1:
        raise NotImplementedError

    cdef int occupy(self, Layout layout) except -1:
        raise NotImplementedError

    cdef int vacate(self, Layout layout) except -1:
        raise NotImplementedError

    cdef object diagnose(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous):
        raise NotImplementedError
