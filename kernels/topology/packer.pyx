"""The memory of packing.py, and the calls into it; see packer.pxd."""

cimport cython
from libc.stdint cimport int64_t

from shunter._kernels.topology.devices cimport WHOLE
from shunter._kernels.topology.tree cimport LIVE, Tree
from shunter._kernels.topology.usage cimport NodeUsage
from shunter._kernels.topology.views cimport FitView, PackKernel, Query, fits_by, span_of

import numpy as np

from shunter._kernels.topology import packing
from shunter._kernels.topology.mix import N_TYPES, Mix


def class_capacity(Tree tree):
    """Twice what can be in use, so that starting again is rare."""
    return 2 * tree.stride + 1024


@cython.final
cdef class HostClasses:
    def __cinit__(self, Tree tree):
        cdef Py_ssize_t capacity = class_capacity(tree), n_rows = tree.n_resources
        self.epoch = tree.epoch
        self.arrays = arrays = {
            "is_device": np.array([type(name) is tuple for name in tree.resources], np.int32),
            "per_unit": np.empty((n_rows, N_TYPES)),
            "by_type": np.empty((4, N_TYPES)),
            "class_of": np.empty(tree.stride, np.int32),
            "table": np.empty(2 << int(capacity).bit_length(), np.int32),
            "states": np.empty((capacity + 1, n_rows), np.int64),
            "worth": np.empty(capacity),
            "idle": np.empty(capacity, np.int64),
            "next_loss": np.empty(tree.stride),
        }
        self.view.is_device, self.view.per_unit = span_of(arrays["is_device"]), span_of(arrays["per_unit"])
        self.view.weights, self.view.per_slot = span_of(arrays["by_type"][0]), span_of(arrays["by_type"][1])
        self.view.fed, self.view.slots = span_of(arrays["by_type"][2]), span_of(arrays["by_type"][3])
        self.view.class_of, self.view.table = span_of(arrays["class_of"]), span_of(arrays["table"])
        self.view.states, self.view.state = span_of(arrays["states"]), span_of(arrays["states"][capacity])
        self.view.worth, self.view.idle = span_of(arrays["worth"]), span_of(arrays["idle"])
        self.view.next_loss = span_of(arrays["next_loss"])


@cython.final
cdef class Packer:
    def __cinit__(self, NodeUsage usage):
        self.usage, self.mix = usage, Mix(usage.device_rows)
        self.kernel = <PackKernel><size_t>packing.entry().address

    cdef int register(self) except -1:
        expected = self.mix.expected
        if expected is not self.expected:
            types = [each for each in expected if self.usage.give_rows(dict(each[0]), False)]
            if types != self.types:
                self.types = types
            if len(types) == len(expected):  # Else a node may yet bring what the others ask for.
                self.expected = expected
        return 0

    cdef HostClasses classes_of(self, Tree tree):
        cdef HostClasses classes = <HostClasses>tree.host_classes
        if classes is None or classes.epoch != tree.epoch:
            classes = tree.host_classes = HostClasses(tree)
        if classes.types is not self.types:
            per_unit, (weights, per_slot, _, _) = classes.arrays["per_unit"], classes.arrays["by_type"]
            per_unit[:] = np.where(classes.arrays["is_device"], 0, np.inf)[:, None]
            weights[:] = per_slot[:] = 0
            for column, (amounts, weight) in enumerate(self.types):
                for name, amount in amounts:
                    per_unit[self.usage.rows[name], column] = 1 / <double>amount
                name, amount = self.mix.device_of(amounts)
                per_unit[self.usage.device_rows[name], column] = 1 / <double>min(amount, WHOLE)
                weights[column], per_slot[column] = weight, 1 / <double>((amount + WHOLE - 1) // WHOLE)
            classes.types, classes.view.seen, classes.view.n_classes = self.types, -1, 0
        return classes

    cdef bint run(self, Tree tree, FitView* fit, Query* query) except -1:
        cdef int64_t answer = self.kernel(&tree.views[LIVE], fit, query, &self.classes_of(tree).view)
        return fits_by(answer)
