# For the lists that every cycle fills and empties.

from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF


cdef extern from "Python.h":
    void Py_SET_SIZE(PyObject* items, Py_ssize_t size)


cdef inline void truncate(list items, Py_ssize_t size) noexcept:
    """`del items[size:]`, but it makes no slice and keeps the list's room."""
    cdef PyObject* last
    while PyList_GET_SIZE(items) > size:
        last = PyList_GET_ITEM(items, PyList_GET_SIZE(items) - 1)
        Py_SET_SIZE(<PyObject*>items, PyList_GET_SIZE(items) - 1)
        Py_XDECREF(last)
