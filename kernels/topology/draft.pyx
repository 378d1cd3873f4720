"""Placements of more than one step; see draft.pxd. The caller ends each with `undo`."""

cimport cython

from shunter._kernels.placer cimport Ask
from shunter._kernels.topology.census cimport Solver
from shunter._kernels.topology.gang cimport Gang, Kinds, Request
from shunter._kernels.topology.ledger cimport Plan, Share, new_plan, new_share
from shunter._kernels.topology.tree cimport Leaf, Site, Tree

from shunter._kernels.topology.confinement import domains_for_growth, rules_for_repair


@cython.final
cdef class Group:
    pass


cdef Draft new_draft(Solver solver, list trees, list names, Gang gang, Ask* asks, int n_asks, int plane, bint grouped):
    """Kueue goes through the flavors by name, and within a flavor through the pod sets in order."""
    cdef Draft draft = Draft.__new__(Draft)
    cdef Request request
    cdef Group group
    cdef int index, at
    draft.solver, draft.plane, draft.groups, draft.charged = solver, plane, [], []
    for index in range(n_asks):
        request = gang.requests[asks[index].part]
        for group in draft.groups:
            if (grouped and request.group is not None and group.workers.group == request.group
                    and group.flavor == asks[index].flavor):
                if asks[index].count > group.count:
                    group.leader, group.workers, group.count = group.workers, request, asks[index].count
                else:
                    group.leader = request
                break
        else:
            group = Group.__new__(Group)
            group.flavor, group.workers, group.count = asks[index].flavor, request, asks[index].count
            group.tree = trees[group.flavor]
            at = len(draft.groups)
            while at and names[(<Group>draft.groups[at - 1]).flavor] > names[group.flavor]:
                at -= 1
            draft.groups.insert(at, group)
    return draft


cdef bint _is_stale(Tree tree, Share share) except -1:
    for site in share.sites:
        if tree.leaf_at(<Site>site) is None:
            return True
    return False


cdef dict _paths(Tree tree, Share share):
    return {tree.leaf_at(site).path: share.counts[index] for index, site in enumerate(share.sites)}


cdef Share _trimmed(Share share, Group group, Request request, int count):
    """The first `count` pods of a share, as pods of the request."""
    cdef Share kept = new_share(request.part, group.flavor, request.kind, share.by_host, len(share.sites))
    cdef Py_ssize_t index
    for index in range(len(share.sites)):
        if not count:
            break
        kept.counts[index] = min(share.counts[index], count)
        kept.sites.append(share.sites[index])
        count -= kept.counts[index]
    return kept


cdef int _size(Share share) noexcept:
    cdef int index, pods = 0
    for index in range(len(share.sites)):
        pods += share.counts[index]
    return pods


@cython.final
cdef class Draft:
    cdef int hold(self, Share share) except -1:
        self.solver.ledger.register(share.kind, True)
        share.charge(self.plane, 1)
        self.charged.append(share)
        return 0

    cdef int undo(self) except -1:
        while self.charged:
            (<Share>self.charged.pop()).charge(self.plane, -1)
        return 0

    cdef Plan place(self, Plan previous):
        cdef Group group
        cdef list shares, placed = []
        for group in self.groups:
            if group.tree is None:
                self.failed = group
                return None
            if previous is not None:  # Running pods go first, lest an earlier pod set grow into their room.
                self.keep(group, previous)
        for group in self.groups:
            if group.kept is not None:
                shares = self.grow(group)
            else:
                shares = self.solver.solve(
                    group.tree, group.flavor, self.plane, group.workers, group.leader, group.count, None
                )
                if shares is not None and group is not self.groups[len(self.groups) - 1]:
                    for share in shares:
                        self.hold(share)
            if shares is None:
                self.failed = group
                return None
            placed += shares
        return new_plan(placed)

    cdef int keep(self, Group group, Plan previous) except -1:
        """Leave the group's running pods where they are, unless the node of one of them is gone."""
        cdef Share workers = previous.share_of(group.workers.part)
        cdef Share leader = None if group.leader is None else previous.share_of(group.leader.part)
        if workers is None and leader is not None:
            workers = _trimmed(leader, group, group.workers, 0)  # A leader also stays if it had no workers.
        if workers is None or _is_stale(group.tree, workers) or (leader is not None and _is_stale(group.tree, leader)):
            return 0
        group.kept = _trimmed(workers, group, group.workers, group.count)
        group.count -= _size(group.kept)
        self.hold(group.kept)
        if leader is not None:
            group.kept_leader, group.leader = _trimmed(leader, group, group.leader, 1), None
            self.hold(group.kept_leader)
        return 0

    cdef list grow(self, Group group):
        cdef list shares = [group.kept]
        if group.count or group.leader is not None:
            choices = [None]
            if group.workers.level is not None:
                paths = _paths(group.tree, group.kept)
                if group.kept_leader is not None:
                    paths |= _paths(group.tree, group.kept_leader)
                choices = domains_for_growth(group.tree, group.workers, paths)
            for within in choices:
                group.within = within
                shares = self.solver.solve(
                    group.tree, group.flavor, self.plane, group.workers, group.leader, group.count, within
                )
                if shares is not None:
                    break
            else:
                return None
            for share in shares:
                self.hold(share)
            shares[0] = self.merge(group, group.kept, shares[0])
        return shares if group.kept_leader is None else [*shares, group.kept_leader]

    cdef Plan repair(self, Kinds kinds, Plan current, str host):
        cdef Group group
        cdef Share share, kept
        # Plans share no Share, as Ledger.bind changes them.
        shares = {
            share.part: self.solver.ledger.share(share.part, share.flavor, share.kind, share.domains())
            for share in current.shares
        }
        for group in self.groups:
            share = shares.get(group.workers.part)
            domains = {} if share is None else share.domains()
            lost = sum([domains.pop(domain) for domain in list(domains) if domain[len(domain) - 1] == host])
            if not lost:
                continue
            kept = self.solver.ledger.share(share.part, group.flavor, share.kind, domains)
            if group.tree is None or _is_stale(group.tree, kept):
                return None
            within, slices = rules_for_repair(group.tree, group.workers, _paths(group.tree, kept), lost)
            request = kinds.request(group.workers.pod_set, share.part, slices)
            found = self.solver.solve(group.tree, group.flavor, self.plane, request, None, lost, within)
            if found is None or not found[0].sites:
                return None
            self.hold(found[0])
            shares[share.part] = self.merge(group, kept, found[0])
        return new_plan(list(shares.values()))

    cdef Share merge(self, Group group, Share old, Share new):
        cdef dict pods = {}
        cdef Share share, merged
        cdef Leaf leaf
        for share in (old, new):
            for index, site in enumerate(share.sites):
                position = group.tree.leaf_at(site).position
                pods[position] = pods.get(position, 0) + share.counts[index]
        merged = new_share(old.part, group.flavor, old.kind, old.by_host, len(pods))
        for position in sorted(pods):
            leaf = group.tree.leaves[position]
            merged.counts[len(merged.sites)] = pods[position]
            merged.sites.append(leaf.site)
        return merged
