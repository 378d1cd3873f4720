"""Interned request shapes; see shapes.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

import sys

from shunter._kernels.base.buffers cimport reserve

cdef Py_ssize_t IDLE_SHAPES = 1024  # kept without users, since most shapes come back
cdef int RECENT_BITS = 6


@cython.no_gc
cdef class Shape:
    def __init__(
        self, tuple pod_sets not None, list requests not None, list counts not None, likeness, violations, devices
    ):
        """`requests` has what one pod of each pod set is charged, in base units."""
        cdef PodSetShape* each
        cdef int32_t i
        cdef list groups = [pod_set.topology and pod_set.topology.group for pod_set in pod_sets]
        self.pod_sets = pod_sets
        self.likeness = likeness
        self.violations = violations
        self.devices = devices
        self.names = []
        self.n_sets = len(pod_sets)
        self.sets = <PodSetShape*>PyMem_Malloc(self.n_sets * sizeof(PodSetShape))
        if self.sets == NULL:
            raise MemoryError()
        for i, pod_set in enumerate(pod_sets):
            each, topology, group = &self.sets[i], pod_set.topology, groups[i]
            each.count = counts[i]
            each.full_count = pod_set.count
            each.min_count = each.full_count if pod_set.min_count is None else pod_set.min_count
            each.group = groups.index(group) if group else i
            each.wants_topology = topology is not None and topology.explicit
            each.wants_level = topology is not None and bool(topology.required or topology.preferred)
            each.first_need = self.n_needs
            self.add_need(i, "pods", 1, POD_COUNT)
            for resource, amount in (<dict>requests[i]).items():
                if resource != "pods":
                    self.add_need(i, resource, amount, REQUESTED)
            if group and not requests[i]:
                for resource in {name: 0 for of, asked in zip(groups, requests) if of == group for name in asked}:
                    self.add_need(i, resource, 0, FROM_GROUP)
            each.end_need = self.n_needs
            self.reducible |= each.min_count < each.full_count
            self.selective |= each.wants_topology or bool(pod_set.node_selector or pod_set.affinity)

    cdef int add_need(self, int32_t set_index, str resource, int64_t per_pod, Origin origin) except -1:
        resource = sys.intern(resource)
        self.names.append(resource)
        reserve(&self.needs, &self.capacity, self.n_needs + 1, sizeof(Need))
        self.needs[self.n_needs] = Need(
            <PyObject*>resource, per_pod, set_index, origin, resource in self.pod_sets[set_index].requests
        )
        self.n_needs += 1
        return 0

    def __dealloc__(self):
        PyMem_Free(self.sets)
        PyMem_Free(self.needs)

    cdef int32_t need_of(self, int32_t set_index, str resource) except -2:
        for need in range(self.sets[set_index].first_need, self.sets[set_index].end_need):
            if self.names[need] == resource:
                return need
        return -1

    cdef object gang_for(self, Placer placer):
        if self.gang is None:
            self.gang = placer.compile_gang(self.pod_sets)
        return self.gang

    @property
    def counts(self):
        return [self.sets[i].count for i in range(self.n_sets)]


@cython.final
cdef class ShapeTable:
    def __cinit__(self, compile):
        self.compile = compile
        self.shapes = {}
        self.recent = [None] * (2 << RECENT_BITS)
        self.kinds = {}
        self.spare_kinds = []
        self.sweep_at = IDLE_SHAPES

    cpdef Shape find(self, tuple pod_sets, tuple limit_ranges, object reclaimed):
        """Return the shape, compiling it if it is new. Unless it gains a user, the next call may forget it."""
        if limit_ranges or reclaimed is not None:
            return self.look_up((pod_sets, limit_ranges, reclaimed), pod_sets, limit_ranges, reclaimed)
        # Like workloads mostly share one tuple of pod sets, and its address is much cheaper than its hash.
        cdef Py_ssize_t at = 2 * (<uintptr_t><PyObject*>pod_sets * 0x9E3779B97F4A7C15ULL >> (64 - RECENT_BITS))
        if self.recent[at] is not pod_sets:
            shape = self.look_up(pod_sets, pod_sets, limit_ranges, reclaimed)
            self.recent[at], self.recent[at + 1] = pod_sets, shape
        return <Shape>self.recent[at + 1]

    cdef Shape look_up(self, tuple key, tuple pod_sets, tuple limit_ranges, object reclaimed):
        found = self.shapes.get(key)
        return <Shape>found if found is not None else self.add(key, self.compile(pod_sets, limit_ranges, reclaimed))

    cdef Shape take_copy(self, Shape original):
        """The like of another scheduler's shape, which saves compiling it."""
        cdef Shape shape = self.shapes.get(original.key)
        if shape is not None:
            return shape
        shape = Shape.__new__(Shape)
        shape.sets = <PodSetShape*>PyMem_Malloc(original.n_sets * sizeof(PodSetShape))
        if shape.sets == NULL:
            raise MemoryError()
        reserve(&shape.needs, &shape.capacity, original.n_needs, sizeof(Need))
        shape.n_sets, shape.n_needs, shape.names = original.n_sets, original.n_needs, original.names
        memcpy(shape.sets, original.sets, shape.n_sets * sizeof(PodSetShape))
        memcpy(shape.needs, original.needs, shape.n_needs * sizeof(Need))
        shape.pod_sets, shape.violations, shape.likeness = original.pod_sets, original.violations, original.likeness
        shape.devices = original.devices
        shape.reducible, shape.selective = original.reducible, original.selective
        return self.add(original.key, shape)

    cdef Shape add(self, tuple key, Shape shape):
        if len(self.shapes) >= self.sweep_at:
            self.sweep()
        kind = self.kinds.get(shape.likeness)
        if kind is None:
            kind = self.spare_kinds.pop() if self.spare_kinds else len(self.kinds)
            self.kinds[shape.likeness] = kind
        shape.key, shape.kind = key, kind
        self.shapes[key] = shape
        return shape

    cdef int sweep(self) except -1:
        """Forget the shapes without users. Amortised O(1) for each shape made."""
        cdef Shape shape
        self.recent = [None] * (2 << RECENT_BITS)
        self.shapes = {key: shape for key, shape in self.shapes.items() if shape.users}
        used = {shape.kind for shape in self.shapes.values()}
        self.spare_kinds += [kind for kind in self.kinds.values() if kind not in used]
        self.kinds = {likeness: kind for likeness, kind in self.kinds.items() if kind in used}
        self.sweep_at = 2 * len(self.shapes) + IDLE_SHAPES
        return 0
