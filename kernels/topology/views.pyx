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
    cdef TreeView[:] trees = <TreeView[:1]>&tree
    cdef FitView[:] fits = <FitView[:1]>&fit
    cdef Query[:] queries = <Query[:1]>&query
    cdef PackView[:] packs = <PackView[:1]>&classes
    return np.asarray(trees).dtype, np.asarray(fits).dtype, np.asarray(queries).dtype, np.asarray(packs).dtype


TREE_VIEW, FIT_VIEW, QUERY, PACK_VIEW = _dtypes()
CHUNK_SIZE = CHUNK
TASKS = COUNT, TEST, PLACE, DESCEND, SCORE
ANSWERS = NO_ROOM, FITS
