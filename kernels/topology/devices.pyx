"""Which of a host's devices each pod gets; see devices.pxd."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MAX, int64_t

from shunter._kernels.topology.tree cimport LIVE, Leaf, Site, Tree, int128
from shunter._kernels.topology.usage cimport NodeUsage, PlacedSet

from shunter.errors import InvalidInputError


cdef struct Row:
    # The devices of one resource on one host.
    int length
    int64_t free[MAX_DEVICES]


cdef int assign_devices(Tree tree, int plane, PlacedSet workers, PlacedSet leader) except -1:
    cdef const int64_t* free = <int64_t*>tree.views[plane].free.address
    cdef unsigned char* chosen = _make_room_for_indices(workers)
    cdef unsigned char* leaders = NULL if leader is None else _make_room_for_indices(leader)
    cdef Py_ssize_t index, slot, width = len(workers.kind.slots)
    cdef Row row
    if leaders != NULL:
        for resource, amount in leader.kind.devices.items():
            _read(&row, free + tree.leaf_at(leader.sites[0]).position, tree.stride, leader.kind.device_rows[resource])
            _take(&row, amount, workers.kind.devices.get(resource, 0), leaders + leader.kind.slots.index(resource))
    for index, site in enumerate(workers.sites):
        for resource, amount in workers.kind.devices.items():
            _read(&row, free + tree.leaf_at(site).position, tree.stride, workers.kind.device_rows[resource])
            for slot in range(len(leader.kind.slots) if leaders != NULL and leader.sites[0] is site else 0):
                if leader.kind.slots[slot] == resource:
                    row.free[leaders[slot]] -= min(leader.kind.devices[resource], WHOLE)
            slot = workers.kind.slots.index(resource)
            for _ in range(workers.counts[index]):
                _take(&row, amount, 0, chosen + slot)
                slot += width
        chosen += workers.counts[index] * width
    return 0


cdef unsigned char* _make_room_for_indices(PlacedSet placed) except? NULL:
    if not placed.kind.slots:
        return NULL
    placed.devices = PyBytes_FromStringAndSize(NULL, placed.size() * len(placed.kind.slots))
    return <unsigned char*>PyBytes_AS_STRING(placed.devices)


cdef int _read(Row* row, const int64_t* free, Py_ssize_t stride, list rows) except -1:
    cdef int device
    row.length = len(rows)
    for device in range(row.length):
        row.free[device] = free[<Py_ssize_t>rows[device] * stride]
    return 0


cdef int _take(Row* row, int64_t amount, int64_t worker_amount, unsigned char* chosen) except -1:
    """Choose one pod's devices, and charge them. A leader leaves room for all the workers that it can."""
    cdef int slot, count = (amount + WHOLE - 1) // WHOLE
    if count == 1:
        chosen[0] = _tightest(row, amount, min(worker_amount, WHOLE))
    else:
        _neighbours(row, count, chosen)
    for slot in range(count):
        row.free[chosen[slot]] -= min(amount, WHOLE)
    return 0


cdef int _tightest(Row* row, int64_t amount, int64_t worker_amount) noexcept:
    """The fullest device that has room; of idle ones, that with fewest idle neighbours. Else the emptiest."""
    cdef int device, best = 0
    cdef int64_t free, rank, best_rank = INT64_MAX
    for device in range(row.length):
        free = row.free[device]
        if free < amount:
            rank = (1LL << 60) - free
        else:
            rank = free << 16 | _idle_run(row, device)
            if worker_amount:
                rank |= (free // worker_amount - (free - amount) // worker_amount) << 32
        if rank < best_rank:
            best, best_rank = device, rank
    return best


cdef int _neighbours(Row* row, int count, unsigned char* chosen) except -1:
    """Idle devices as close together as there are: at a multiple of `count` if possible, and in the shortest run."""
    cdef int idle[MAX_DEVICES]
    cdef int device, first, best = 0, n_idle = 0
    cdef int64_t rank, best_rank = INT64_MAX
    for device in range(row.length):
        if row.free[device] == WHOLE:
            idle[n_idle] = device
            n_idle += 1
    if n_idle < count:  # Adopted pods may overfill a host.
        emptiest = sorted([(-row.free[device], device) for device in range(row.length)])[:count]
        for n_idle, device in enumerate(sorted([index for _, index in emptiest]), 1):
            idle[n_idle - 1] = device
    for first in range(n_idle - count + 1):
        rank = (idle[first + count - 1] - idle[first]) << 17 | (idle[first] % count != 0) << 16
        rank |= _idle_run(row, idle[first])
        if rank < best_rank:
            best, best_rank = first, rank
    for first in range(count):
        chosen[first] = idle[best + first]
    return 0


cdef int _idle_run(Row* row, int device) noexcept:
    """The length of the run of idle devices that has this one."""
    cdef int start = device, stop = device
    while stop < row.length and row.free[stop] == WHOLE:
        stop += 1
    while stop > device and start and row.free[start - 1] == WHOLE:
        start -= 1
    return stop - start


cdef int guess_devices(NodeUsage usage, PlacedSet placed) except -1:
    cdef Row row
    cdef Py_ssize_t index, slot, width = len(placed.kind.slots)
    for index, site in enumerate(placed.sites):
        for resource, amount in placed.kind.devices.items():
            if amount * placed.counts[index] > MAX_DEVICES * WHOLE:
                raise InvalidInputError(
                    f"domains of pod set {placed.set_index + 1}: {placed.counts[index]} pods on {site.domain[0]!r} "
                    f"need more than the {MAX_DEVICES} devices of {resource!r} that a host can have"
                )
    cdef unsigned char* chosen = _make_room_for_indices(placed)
    for index, site in enumerate(placed.sites):
        for resource, amount in placed.kind.devices.items():
            _read_site(&row, site, resource, placed.kind.device_rows[resource], placed.kind.slots.count(resource))
            slot = placed.kind.slots.index(resource)
            for _ in range(placed.counts[index]):
                _take(&row, amount, 0, chosen + slot)
                slot += width
        chosen += placed.counts[index] * width
    return _give_rows(usage, placed)


cdef int _give_rows(NodeUsage usage, PlacedSet placed) except -1:
    for slot, resource in enumerate(placed.kind.slots):
        usage.number_devices(resource, max(placed.devices[slot :: len(placed.kind.slots)], default=-1) + 1)
    return 0


cdef int _read_site(Row* row, Site site, str resource, list rows, int least) except -1:
    """What is free of at least `least` devices, below zero if overfull. An unknown host has as many as it needs."""
    cdef Leaf leaf = site.leaves
    cdef int device
    cdef int128 used
    row.length = MAX_DEVICES
    if leaf is not None:
        row.length = min(max(int(leaf.node.allocatable.get(resource, 0)), least), MAX_DEVICES)
    for device in range(row.length):
        used = 0
        if device < len(rows) and rows[device] < site.n_resources:
            used = min(site.used[2 * <Py_ssize_t>rows[device] + LIVE], <int128>1 << 40)
        row.free[device] = (WHOLE if leaf is None or (resource, device) in leaf.capacity else 0) - <int64_t>used
    return 0


cdef int load_devices(NodeUsage usage, PlacedSet placed, object named) except -1:
    n_pods, where = placed.size(), f"devices of pod set {placed.set_index + 1}"
    if named.keys() != placed.kind.devices.keys():
        raise InvalidInputError(f"{where}: its pods ask for {list(placed.kind.devices)}, not for {list(named)}")
    for resource, amount in placed.kind.devices.items():
        if len(named[resource]) != n_pods:
            raise InvalidInputError(f"{where}: {resource!r}: expected {n_pods} pods, got {len(named[resource])}")
        count = (amount + WHOLE - 1) // WHOLE
        for indices in named[resource]:
            if not len(set(indices)) == len(indices) == count or not 0 <= min(indices) <= max(indices) < MAX_DEVICES:
                raise InvalidInputError(
                    f"{where}: {resource!r}: expected {count} different indices below {MAX_DEVICES}, got {indices}"
                )
    placed.devices = b"".join([bytes(named[name][pod]) for pod in range(n_pods) for name in placed.kind.devices])
    return _give_rows(usage, placed)
