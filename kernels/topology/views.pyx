"""The structs and constants of views.pxd, as Numba reads them."""

import numpy as np


cdef extern from "Python.h":
    enum:
        PyBUF_SIMPLE
    int PyObject_GetBuffer(object, Py_buffer*, int) except -1
    void PyBuffer_Release(Py_buffer*)


cdef Span span_of(array) except *:
    """Point at a contiguous array, which the caller keeps alive."""
    cdef Py_buffer view
    cdef Span span
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    span.address = <int64_t>view.buf
    span.length = view.len // view.itemsize
    PyBuffer_Release(&view)
    return span


def _dtypes():
    cdef TreeView tree
    cdef FitView fit
    cdef Query query
    cdef PackView classes
    return (
        np.asarray(<TreeView[:1]>&tree).dtype,
        np.asarray(<FitView[:1]>&fit).dtype,
        np.asarray(<Query[:1]>&query).dtype,
        np.asarray(<PackView[:1]>&classes).dtype,
    )


TREE_VIEW, FIT_VIEW, QUERY, PACK_VIEW = _dtypes()
CHUNK_SIZE = CHUNK
TASKS = COUNT, TEST, PLACE, DESCEND, SCORE
ANSWERS = NO_ROOM, FITS
