"""The placer that the scheduling cycle calls; see placer.pxd."""

cimport cython
from libc.stdint cimport INT32_MAX, int64_t

from shunter._kernels.base.placer cimport Ask, Layout, Placer
from shunter._kernels.topology.devices cimport guess_devices, load_devices
from shunter._kernels.topology.solver cimport Solver
from shunter._kernels.topology.search cimport GangSearch, new_search
from shunter._kernels.topology.gang cimport Gang, PodKinds, PodSetRequest
from shunter._kernels.topology.usage cimport NodeUsage, GangLayout, PlacedSet, new_layout
from shunter._kernels.topology.tree cimport EMPTY, LIVE, Leaf, Site, Tree, int128

from shunter._kernels.topology.audit import audit
from shunter._kernels.topology.diagnosis import describe
from shunter._kernels.topology.inventory import Inventory
from shunter.errors import InvalidInputError


@cython.final
cdef class NodePlacer(Placer):
    """Nodes, the flavors over them, and the layouts on them. Making the first one compiles or loads the kernels."""

    cdef readonly NodeUsage usage
    cdef readonly Solver solver
    cdef readonly object inventory
    cdef readonly object mix  # of the requests seen, or None without packing
    cdef PodKinds kinds
    cdef dict flavor_ids
    cdef readonly list names  # by flavor id
    cdef list trees       # by flavor id; None for a flavor that isn't set
    cdef int64_t version  # changes with the inventory

    def __init__(self, *, bint balanced, bint least_free, tuple devices=(), bint packing=False):
        self.usage, self.kinds = NodeUsage(devices), PodKinds(devices)
        self.solver = Solver(self.usage, balanced, least_free, packing)
        self.mix = self.solver.packer.mix if packing else None
        self.inventory = Inventory(self.usage)
        self.flavor_ids, self.names, self.trees, self.version = {}, [], [], 1

    def set_node(self, node):
        self.version += 1
        self.inventory.set_node(node.name, node)

    def remove_node(self, name):
        self.version += 1
        self.inventory.set_node(name, None)

    def set_pod(self, pod):
        self.version += 1
        self.inventory.set_pod((pod.namespace, pod.name), pod)

    def remove_pod(self, namespace, name):
        self.version += 1
        self.inventory.set_pod((namespace, name), None)

    def set_flavor(self, flavor, topology):
        cdef Tree tree = self.trees[self.flavor_id(flavor.name)]
        if tree is None or tree.flavor != flavor or tree.levels != tuple(topology.levels):
            self.set_tree(flavor.name, Tree(flavor, topology.levels, self.usage.resources))

    def remove_flavor(self, name):
        if name in self.flavor_ids:
            self.set_tree(name, None)

    cdef int set_tree(self, name, Tree tree) except -1:
        self.version += 1
        self.trees[self.flavor_ids[name]] = tree
        self.inventory.set_tree(self.flavor_ids[name], tree)
        return 0

    def flavor_id(self, name):
        if name not in self.flavor_ids:
            self.flavor_ids[name] = len(self.names)
            self.names.append(name)
            self.trees.append(None)
        return self.flavor_ids[name]

    def has_levels(self, flavor_name, pod_set):
        """Whether the flavor's topology has every level that an explicit request names."""
        cdef Tree tree = self.trees[self.flavor_id(flavor_name)]
        wish = pod_set.topology
        if tree is None or wish is None:
            return False
        for label, _ in wish.slices:
            if label not in tree.level_of:
                return False
        level = wish.required or wish.preferred
        return level in tree.level_of if level else bool(wish.slices or wish.unconstrained)

    def compile_gang(self, pod_sets):
        return Gang.__new__(Gang, self.kinds, pod_sets)

    def load_layout(self, Gang gang not None, parts):
        """Make a layout from (pod set index, flavor name, domains, devices), whether or not those exist yet.

        `devices` is as `GangLayout.devices` gives it, or None to have them chosen; it may be left out.
        """
        cdef PlacedSet placed
        cdef Tree tree
        cdef list sets = [], unnumbered = []
        for set_index, flavor, domains, *devices in parts:
            if () in domains or sum(domains.values()) > INT32_MAX:
                raise InvalidInputError(
                    f"domains of pod set {set_index + 1}: each needs a name, and they hold {INT32_MAX} pods at most"
                )
            kind = gang.requests[set_index].kind
            placed = self.usage.placed_set(set_index, self.flavor_id(flavor), kind, dict(domains))
            sets.append(placed)
            tree = self.trees[placed.flavor]
            if not (kind.devices and devices):
                continue
            if devices[0]:
                load_devices(self.usage, placed, devices[0])
            elif devices[0] is None and (tree is None or tree.by_host) and set(map(len, domains)) == {1}:
                unnumbered.append(placed)
        if unnumbered:
            self.number(sets, unnumbered)
        return new_layout(sets)

    cdef int number(self, list sets, list unnumbered) except -1:
        """Choose devices for some sets of a layout, each seeing those of the others."""
        cdef PlacedSet placed
        cdef list held = [placed for placed in sets if placed.devices is not None]
        self.usage.flush()
        for placed in held:
            placed.add_to_sites(LIVE, 1)
        try:
            for placed in unnumbered:
                guess_devices(self.usage, placed)
                placed.add_to_sites(LIVE, 1)
                held.append(placed)
        finally:
            for placed in held:
                placed.add_to_sites(LIVE, -1)
        return 0

    def layouts_on(self, str host not None):
        """The occupied layouts with pods on a host, in no set order. O(those)."""
        return self.usage.layouts_on(host)

    def paths_of(self, GangLayout layout not None, int flavor):
        """The label values of each leaf of a flavor on which the layout has pods, widest level first."""
        cdef Tree tree = self.trees[flavor]
        self.usage.bind(layout)
        leaves = [tree.leaf_at(site) for placed in layout.sets for site in (<PlacedSet>placed).sites]
        return [(<Leaf>leaf).path for leaf in leaves if leaf is not None]

    def levels_of(self, Gang gang not None, int set_index, int flavor):
        """The level that a pod set requires, or 0, and all levels at which pods are kept together, with the last."""
        cdef Tree tree = self.trees[flavor]
        cdef PodSetRequest request = gang.requests[set_index]
        required = tree.level_of.get(request.level, 0) if request.required else 0
        return required, {required, len(tree.levels), *[tree.level_of.get(at, 0) for at, _ in request.kind.slices]}

    def repair_many(self, Gang gang not None, list set_indices not None, GangLayout current not None, tuple hosts):
        """As `repair`, for the pods that these pod sets have on several hosts."""
        cdef GangSearch search = self.search(gang, NULL, 0, False, current, False)
        trees = {index: self.trees[current.placed_set(index).flavor] for index in set_indices}
        try:
            return search.repair_many(self.kinds, gang, trees, current, hosts)
        finally:
            search.undo()

    def check_invariants(self, occupied):
        """Recompute usage, trees and cached counts from scratch; for tests."""
        audit(self, occupied)

    cdef Layout place(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous):
        cdef Gang compiled = <Gang>gang
        cdef Ask* last = &compiled.empty_ask
        cdef GangSearch search
        if n_asks != 1 or previous is not None:
            search = self.search(compiled, asks, n_asks, empty, previous, True)
            try:
                return search.place(<GangLayout>previous)
            finally:
                search.undo()
        if not empty:
            self.usage.flush()
            return self.place_one(compiled, asks, LIVE)
        if not (compiled.empty_version == self.version and last.set_index == asks.set_index
                and last.flavor == asks.flavor
                and last.count == asks.count):
            compiled.empty_layout = self.place_one(compiled, asks, EMPTY)
            compiled.empty_version, last[0] = self.version, asks[0]
        return compiled.empty_layout

    cdef GangLayout place_one(self, Gang gang, Ask* ask, int plane):
        cdef Tree tree = <Tree>self.trees[ask.flavor]
        if tree is None:
            return None
        cdef PodSetRequest request = <PodSetRequest>gang.requests[ask.set_index]
        sets = self.solver.solve(tree, ask.flavor, plane, request, None, ask.count, None)
        return None if sets is None else new_layout(sets)

    cdef GangSearch search(self, Gang gang, Ask* asks, int n_asks, bint empty, Layout previous, bint grouped):
        if not empty:
            self.usage.flush()
        if previous is not None:
            self.usage.bind(<GangLayout>previous)
        return new_search(self.solver, self.trees, self.names, gang, asks, n_asks, EMPTY if empty else LIVE, grouped)

    cdef int can_place(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous) except -1:
        if n_asks != 1 or previous is not None:
            return self.place(gang, asks, n_asks, empty, previous) is not None
        cdef Tree tree = <Tree>self.trees[asks.flavor]
        if not empty:
            self.usage.flush()
        return tree is not None and self.solver.fits(
            tree, EMPTY if empty else LIVE, <PodSetRequest>(<Gang>gang).requests[asks.set_index], None, asks.count
        )

    cdef Layout repair(self, object gang, Ask* asks, int n_asks, Layout current, str host):
        cdef GangSearch search = self.search(<Gang>gang, asks, n_asks, False, current, False)
        try:
            return search.repair(self.kinds, <GangLayout>current, host)
        finally:
            search.undo()

    cdef int has_room(self, Layout wanted, Layout held) except -1:
        cdef Tree tree
        self.usage.flush()
        for placed in (<GangLayout>wanted).sets:
            if (tree := <Tree>self.trees[(<PlacedSet>placed).flavor]) is not None:
                tree.sync()
        # The empty plane is zero between trials, so it can add up what the layout needs beyond what is held.
        self.add_up(<GangLayout>wanted, 1)
        self.add_up(<GangLayout>held, -1)
        try:
            for placed in (<GangLayout>wanted).sets:
                if not _has_room(<Tree>self.trees[(<PlacedSet>placed).flavor], <PlacedSet>placed):
                    return False
            return True
        finally:
            self.add_up(<GangLayout>wanted, -1)
            self.add_up(<GangLayout>held, 1)

    cdef int add_up(self, GangLayout layout, int times) except -1:
        if layout is not None:
            self.usage.bind(layout)
            for placed in layout.sets:
                (<PlacedSet>placed).add_to_sites(EMPTY, times)
        return 0

    cdef int occupy(self, Layout layout) except -1:
        return self.usage.occupy(<GangLayout>layout, 1)

    cdef int vacate(self, Layout layout) except -1:
        return self.usage.occupy(<GangLayout>layout, -1)

    cdef object diagnose(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous):
        cdef GangSearch search = self.search(<Gang>gang, asks, n_asks, empty, previous, True)
        try:
            if search.place(<GangLayout>previous) is not None:
                return None
            nodes, flavor = self.inventory.unavailable.values(), self.names[search.failed.flavor]
            return describe(self.solver, self.usage, nodes, search.failed, flavor, search.plane)
        finally:
            search.undo()


cdef bint _has_room(Tree tree, PlacedSet placed) except -1:
    """Whether each leaf of the set has as much free as its site's empty plane holds. The tree is synced."""
    cdef Leaf leaf
    cdef int entry
    for site in placed.sites:
        leaf = None if tree is None else tree.leaf_at(<Site>site)
        for entry in range(placed.kind.n_demands):
            if _lacks(tree, leaf, <Site>site, placed.kind.demand[2 * entry]):
                return False
        for resource in placed.kind.devices if placed.devices is not None else ():
            for row in placed.kind.device_rows[resource]:
                if row < (<Site>site).n_resources and _lacks(tree, leaf, <Site>site, row):
                    return False
    return True


cdef inline bint _lacks(Tree tree, Leaf leaf, Site site, int64_t row) noexcept:
    cdef int128 extra = site.used[2 * row + EMPTY]
    return extra > 0 and (
        leaf is None or extra > (<int64_t*>tree.views[LIVE].free.address)[row * tree.stride + leaf.position]
    )
