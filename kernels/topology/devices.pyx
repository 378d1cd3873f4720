"""Which of a host's devices each pod gets; see devices.pxd."""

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
    cdef Py_ssize_t index, position
    cdef int device
    cdef Row row
    cdef list rows, pods
    cdef dict leading = {} if leader is None else leader.kind.devices
    cdef list devices = []
    if leading:
        leader_pod = {}
        position = tree.leaf_at(<Site>leader.sites[0]).position
        for resource, amount in leading.items():
            _read(&row, free + position, tree.stride, leader.kind.device_rows[resource])
            leader_pod[resource] = _take(&row, amount, workers.kind.devices.get(resource, 0))
        leader.set_devices([[leader_pod]])
    if not workers.kind.devices:
        return 0
    for index in range(len(workers.sites)):
        position = tree.leaf_at(<Site>workers.sites[index]).position
        pods = [{} for _ in range(workers.counts[index])]
        for resource, amount in workers.kind.devices.items():
            rows = workers.kind.device_rows[resource]
            _read(&row, free + position, tree.stride, rows)
            if resource in leading and leader.sites[0] is workers.sites[index]:
                for device in leader_pod[resource]:
                    row.free[device] -= min(<int64_t>leading[resource], WHOLE)
            for pod in pods:
                (<dict>pod)[resource] = _take(&row, amount, 0)
        devices.append(pods)
    return workers.set_devices(devices)


cdef int _read(Row* row, const int64_t* free, Py_ssize_t stride, list rows) except -1:
    cdef int device
    row.length = len(rows)
    for device in range(row.length):
        row.free[device] = free[<Py_ssize_t>rows[device] * stride]
    return 0


cdef tuple _take(Row* row, int64_t amount, int64_t worker_amount):
    """Choose one pod's devices, and charge them. A leader leaves room for all the workers that it can."""
    cdef int64_t each = min(amount, WHOLE)
    cdef tuple chosen = (
        _neighbours(row, amount // WHOLE) if amount > WHOLE else (_tightest(row, each, min(worker_amount, WHOLE)),)
    )
    for device in chosen:
        row.free[<int>device] -= each
    return chosen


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


cdef tuple _neighbours(Row* row, int count):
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
        return tuple(sorted([index for _, index in emptiest]))
    for first in range(n_idle - count + 1):
        rank = (idle[first + count - 1] - idle[first]) << 17 | (idle[first] % count != 0) << 16
        rank |= _idle_run(row, idle[first])
        if rank < best_rank:
            best, best_rank = first, rank
    return tuple([idle[first] for first in range(best, best + count)])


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
    cdef Py_ssize_t index
    cdef list devices = []
    for index in range(len(placed.sites)):
        site = <Site>placed.sites[index]
        for resource, amount in placed.kind.devices.items():
            if amount * placed.counts[index] > MAX_DEVICES * WHOLE:
                raise InvalidInputError(
                    f"domains of pod set {placed.set_index + 1}: {placed.counts[index]} pods on {site.domain[0]!r} "
                    f"need more than the {MAX_DEVICES} devices of {resource!r} that a host can have"
                )
        pods = [{} for _ in range(placed.counts[index])]
        for resource, amount in placed.kind.devices.items():
            _read_site(&row, site, resource, placed.kind.device_rows[resource], (amount + WHOLE - 1) // WHOLE)
            for pod in pods:
                pod[resource] = _take(&row, amount, 0)
                usage.number_devices(resource, max(pod[resource]) + 1)
        devices.append(pods)
    return placed.set_devices(devices)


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
    cdef Py_ssize_t index, start = 0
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
    for resource in named:
        usage.number_devices(resource, max([max(indices) + 1 for indices in named[resource]], default=0))
    pods = [{resource: tuple(named[resource][index]) for resource in placed.kind.devices} for index in range(n_pods)]
    cdef list devices = []
    for index in range(len(placed.sites)):
        devices.append(pods[start : start + placed.counts[index]])
        start += placed.counts[index]
    return placed.set_devices(devices)
