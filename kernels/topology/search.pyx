"""Placements of more than one step; see search.pxd. The caller ends each with `undo`."""

cimport cython

from shunter._kernels.base.placer cimport Ask
from shunter._kernels.topology.solver cimport Solver
from shunter._kernels.topology.gang cimport Gang, PodKinds, PodSetRequest
from shunter._kernels.topology.usage cimport GangLayout, PlacedSet, new_layout, new_placed_set
from shunter._kernels.topology.tree cimport Leaf, Site, Tree

from shunter._kernels.topology.confinement import domains_for_growth, next_repair, rules_for_repair


@cython.final
cdef class PodSetGroup:
    pass


cdef GangSearch new_search(
    Solver solver, list trees, list names, Gang gang, Ask* asks, int n_asks, int plane, bint grouped
):
    """Kueue goes through the flavors by name, and within a flavor through the pod sets in order."""
    cdef GangSearch search = GangSearch.__new__(GangSearch)
    cdef PodSetRequest request
    cdef PodSetGroup group
    cdef int index, at
    search.solver, search.plane, search.groups, search.charged = solver, plane, [], []
    for index in range(n_asks):
        request = gang.requests[asks[index].set_index]
        for group in search.groups:
            if (grouped and request.group is not None and group.workers.group == request.group
                    and group.flavor == asks[index].flavor):
                if asks[index].count > group.count:
                    group.leader, group.workers, group.count = group.workers, request, asks[index].count
                else:
                    group.leader = request
                break
        else:
            group = PodSetGroup.__new__(PodSetGroup)
            group.flavor, group.workers, group.count = asks[index].flavor, request, asks[index].count
            group.tree, group.kept_late = trees[group.flavor], asks[index].kept_late
            at = len(search.groups)
            while at and names[(<PodSetGroup>search.groups[at - 1]).flavor] > names[group.flavor]:
                at -= 1
            search.groups.insert(at, group)
    return search


cdef bint _is_stale(Tree tree, PlacedSet placed) except -1:
    for site in placed.sites:
        if tree.leaf_at(<Site>site) is None:
            return True
    return tree.by_host and placed.devices is None and len(placed.kind.devices) > 0 and len(placed.sites) > 0


cdef bint _can_stay(Tree tree, PlacedSet placed, PodSetRequest request) except -1:
    return not (_is_stale(tree, placed) or (placed.sites and placed.kind.devices != request.kind.devices))


cdef dict _paths(Tree tree, PlacedSet placed):
    return {tree.leaf_at(site).path: placed.counts[index] for index, site in enumerate(placed.sites)}


cdef PlacedSet _trimmed(PlacedSet placed, PodSetGroup group, PodSetRequest request, int count):
    """The first `count` pods of a set, as pods of the request."""
    cdef PlacedSet kept = new_placed_set(
        request.set_index, group.flavor, request.kind, placed.by_host, len(placed.sites)
    )
    cdef Py_ssize_t index
    for index in range(len(placed.sites)):
        if not count:
            break
        kept.counts[index] = min(placed.counts[index], count)
        kept.sites.append(placed.sites[index])
        count -= kept.counts[index]
    if placed.devices is not None and kept.sites:
        kept.devices = placed.devices[: kept.size() * len(kept.kind.slots)]
    return kept


cdef list _sound_pods(PlacedSet placed, bytes devices, node):
    """Of the devices of a set's pods on a node, those of each pod that has none out of service."""
    cdef tuple slots = placed.kind.slots
    cdef list sound = []
    for start in range(0, len(devices), len(slots)):
        pod = devices[start : start + len(slots)]
        if not any([index in node.out_of_service.get(resource, ()) for resource, index in zip(slots, pod)]):
            sound.append(pod)
    return sound


cdef object _node_with_broken_device(GangLayout layout, str host):
    """The host's node if it is in service, but some pod of the layout has a device there that isn't."""
    cdef PlacedSet placed
    cdef Site site
    for placed in layout.sets:
        for index, devices in enumerate(() if placed.devices is None else placed.devices_by_site()):
            site = placed.sites[index]
            if site.domain == (host,) and site.leaves is not None:
                if len(_sound_pods(placed, devices, site.leaves.node)) < placed.counts[index]:
                    return site.leaves.node
    return None


cdef PlacedSet _surviving(PlacedSet placed, str host, object node):
    """A copy of a set without its pods on a host or, given the host's node, without those on its broken devices."""
    cdef PlacedSet kept = new_placed_set(
        placed.set_index, placed.flavor, placed.kind, placed.by_host, len(placed.sites)
    )
    cdef Site site
    cdef list devices = None if placed.devices is None else placed.devices_by_site()
    for index, site in enumerate(placed.sites):
        count = placed.counts[index]
        if site.domain[len(site.domain) - 1] == host:
            if devices is not None:
                sound = [] if node is None else _sound_pods(placed, devices[index], node)
                count, devices[index] = len(sound), b"".join(sound)
            if node is None or not count:
                continue
        kept.counts[len(kept.sites)] = count
        kept.sites.append(site)
    if devices is not None:
        kept.devices = b"".join(devices)
    return kept


@cython.final
cdef class GangSearch:
    cdef int hold(self, PlacedSet placed) except -1:
        self.solver.usage.register(placed.kind, True)
        placed.charge(self.plane, 1)
        self.charged.append(placed)
        return 0

    cdef int undo(self) except -1:
        while self.charged:
            (<PlacedSet>self.charged.pop()).charge(self.plane, -1)
        return 0

    cdef GangLayout place(self, GangLayout previous):
        cdef GangLayout layout = self.place_in_order(previous)
        for _ in range(len(self.groups) - 1 if self.solver.reorders_sets and previous is None else 0):
            if layout is not None or not self.charged:
                break
            self.undo()
            self.groups.remove(self.failed)
            self.groups.insert(0, self.failed)
            layout = self.place_in_order(None)
        return layout

    cdef GangLayout place_in_order(self, GangLayout previous):
        cdef PodSetGroup group
        cdef list sets, found = []
        for group in self.groups:
            if group.tree is None:
                self.failed = group
                return None
            if previous is not None and not group.kept_late:
                self.keep(group, previous)
        for group in self.groups:
            if previous is not None and group.kept_late:
                self.keep(group, previous)
            if group.kept is not None:
                sets = self.grow(group)
            else:
                sets = self.solver.solve(
                    group.tree, group.flavor, self.plane, group.workers, group.leader, group.count, None
                )
                if sets is not None and group is not self.groups[len(self.groups) - 1]:
                    for placed in sets:
                        self.hold(placed)
            if sets is None:
                self.failed = group
                return None
            found += sets
        return new_layout(found)

    cdef int keep(self, PodSetGroup group, GangLayout previous) except -1:
        """Leave the group's running pods where they are, unless the node of one of them is gone."""
        cdef PlacedSet workers = previous.placed_set(group.workers.set_index)
        cdef PlacedSet leader = None if group.leader is None else previous.placed_set(group.leader.set_index)
        if workers is None and leader is not None:
            workers = _trimmed(leader, group, group.workers, 0)  # A leader also stays if it had no workers.
        if workers is None or not _can_stay(group.tree, workers, group.workers):
            return 0
        if leader is not None and not _can_stay(group.tree, leader, group.leader):
            return 0
        group.kept = _trimmed(workers, group, group.workers, group.count)
        group.count -= group.kept.size()
        self.hold(group.kept)
        if leader is not None:
            group.kept_leader, group.leader = _trimmed(leader, group, group.leader, 1), None
            self.hold(group.kept_leader)
        return 0

    cdef list grow(self, PodSetGroup group):
        cdef list sets = [group.kept]
        if group.count or group.leader is not None:
            choices = [None]
            if group.workers.level is not None:
                paths = _paths(group.tree, group.kept)
                if group.kept_leader is not None:
                    paths |= _paths(group.tree, group.kept_leader)
                choices = domains_for_growth(group.tree, group.workers, paths)
            for within in choices:
                group.within = within
                sets = self.solver.solve(
                    group.tree, group.flavor, self.plane, group.workers, group.leader, group.count, within
                )
                if sets is not None:
                    break
            else:
                return None
            for placed in sets:
                self.hold(placed)
            sets[0] = self.merge(group, group.kept, sets[0])
        return sets if group.kept_leader is None else [*sets, group.kept_leader]

    cdef GangLayout repair(self, PodKinds kinds, GangLayout current, str host):
        cdef PodSetGroup group
        cdef PlacedSet placed, kept
        # Layouts share no PlacedSet, as NodeUsage.bind changes them.
        sets = {placed.set_index: _surviving(placed, None, None) for placed in current.sets}
        node = _node_with_broken_device(current, host)
        for group in self.groups:
            placed = sets.get(group.workers.set_index)
            if placed is None:
                continue
            kept = _surviving(placed, host, node)
            lost = placed.size() - kept.size()
            if not lost:
                continue
            if group.tree is None or _is_stale(group.tree, kept):
                return None
            within, slices = rules_for_repair(group.tree, group.workers, _paths(group.tree, kept), lost)
            request = kinds.request(group.workers.pod_set, placed.set_index, slices)
            found = self.solver.solve(group.tree, group.flavor, self.plane, request, None, lost, within)
            if found is None or not found[0].sites:
                return None
            self.hold(found[0])
            sets[placed.set_index] = self.merge(group, kept, found[0])
        return new_layout(list(sets.values()))

    cdef GangLayout repair_many(self, PodKinds kinds, Gang gang, dict trees, GangLayout current, tuple hosts):
        """`trees` has the tree of each pod set to repair, by its index."""
        cdef PodSetGroup group = PodSetGroup.__new__(PodSetGroup)
        cdef PlacedSet placed
        cdef dict sets = {placed.set_index: _surviving(placed, None, None) for placed in current.sets}
        for host in hosts:
            node = _node_with_broken_device(current, host)
            sets |= {set_index: _surviving(sets[set_index], host, node) for set_index in trees}
        for set_index, tree in trees.items():
            placed, group.workers = sets[set_index], gang.requests[set_index]
            group.tree, group.flavor = tree, placed.flavor
            if tree is None or _is_stale(tree, placed):
                return None
            beside = {}
            for other in sets.values() if group.workers.group is not None else ():
                if other.flavor == placed.flavor and gang.requests[other.set_index].group == group.workers.group:
                    beside |= {} if _is_stale(tree, other) else _paths(tree, other)
            while lost := current.placed_set(set_index).size() - placed.size():
                count, within, slices = next_repair(tree, group.workers, _paths(tree, placed), beside, lost)
                request = kinds.request(group.workers.pod_set, set_index, slices)
                request.unconstrained = request.level is None  # also without the slices that were all it asked for
                found = self.solver.solve(tree, group.flavor, self.plane, request, None, count, within)
                if found is None or not found[0].sites:
                    return None
                self.hold(found[0])
                placed = sets[set_index] = self.merge(group, placed, found[0])
        return new_layout(list(sets.values()))

    cdef PlacedSet merge(self, PodSetGroup group, PlacedSet old, PlacedSet new):
        cdef dict pods = {}, devices = {}
        cdef PlacedSet placed, merged
        cdef Leaf leaf
        for placed in (old, new):
            pieces = None if placed.devices is None else placed.devices_by_site()
            for index, site in enumerate(placed.sites):
                position = group.tree.leaf_at(site).position
                pods[position] = pods.get(position, 0) + placed.counts[index]
                if pieces is not None:
                    devices[position] = devices.get(position, b"") + pieces[index]
        merged = new_placed_set(old.set_index, group.flavor, old.kind, old.by_host, len(pods))
        for position in sorted(pods):
            leaf = group.tree.leaves[position]
            merged.counts[len(merged.sites)] = pods[position]
            merged.sites.append(leaf.site)
        if len(devices) == len(pods) > 0:
            merged.devices = b"".join([devices[position] for position in sorted(pods)])
        return merged
