"""Flavor choice; see flavors.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.placer cimport Ask
from shunter._kernels.cycle.nodes cimport check_nodes, is_provisioned, note_no_room
from shunter._kernels.quota.tree cimport (
    Charge, add_charge, amount_for, available, borrowing_height, positive, potential_of,
)
from shunter._kernels.state.attempts cimport (
    FIT, IF_EMPTY, IN_QUEUE, NO_FIT, PREEMPT, WITH_VICTIMS, Pick, add_victim, note, remove_victims,
)
from shunter._kernels.state.queues cimport NOBODY, FlavorTable, QueuePolicy, cover_of
from shunter._kernels.state.shapes cimport FROM_GROUP, POD_COUNT, REQUESTED, Need, PodSetShape, Shape, total_of
from shunter._kernels.state.trial cimport Trial, remove, rollback


cdef inline bint is_better(Grade a, Grade b, QueuePolicy* policy) noexcept:
    if a.way <= BY_WAITING or b.way <= BY_WAITING:
        return a.way > b.way or (a.way == b.way == BY_WAITING and a.height < b.height)
    if a.way == b.way or (policy.avoid_borrowing and a.height != b.height):
        return a.height < b.height
    return a.way > b.way


cdef inline bint ends_search(Grade grade, QueuePolicy* policy) noexcept:
    if grade.way <= BY_WAITING or (grade.way != AT_ONCE and not policy.stop_at_preemption):
        return False
    return grade.height == 0 or policy.stop_at_borrowing


cdef Charge* old_charge(Attempt attempt, int32_t set_index, PyObject* resource) noexcept:
    """What the slice being replaced holds of a pod set's resource, or NULL."""
    cdef Charge* charges = attempt.old.holding.charges
    cdef int32_t i
    for i in range(attempt.old.holding.n_charges):
        if charges[i].set_index == set_index and charges[i].account.resource == resource:
            return &charges[i]
    return NULL


cdef uint64_t name_hash(str name) except? 0:
    cdef uint64_t value = 0xCBF29CE484222325ULL
    cdef unsigned char byte
    for byte in name.encode():
        value = (value ^ byte) * 0x100000001B3ULL
    return value


cdef int32_t first_to_try(Nominator self, Attempt attempt, int32_t leader) except -1:
    """Kueue looks up a group's progress under its first pod set and the resource with the lowest FNV-1a hash."""
    cdef Need* needs = attempt.shape.needs
    cdef int32_t i, need = self.lines[0].need
    if attempt.tried == NULL:
        return 0
    if needs[self.lines[self.n_lines - 1].need].set_index == leader:
        return attempt.tried[need] + 1
    for i in range(1, self.n_lines):
        if name_hash(<str>needs[self.lines[i].need].resource) < name_hash(<str>needs[need].resource):
            need = self.lines[i].need
    need = attempt.shape.need_of(leader, <str>needs[need].resource)
    return 0 if need < 0 else attempt.tried[need] + 1


cdef class SecondChoice:
    cdef bint look(self, Nominator nominator, Attempt attempt) except -1:
        raise NotImplementedError


@cython.final
cdef class Nominator:
    def __cinit__(self, Rules rules, VictimSearch search not None, Trial trial not None):
        self.rules = rules
        self.search = search
        self.probe = Attempt(trial)

    def __dealloc__(self):
        PyMem_Free(self.lines)

    cdef int nominate(self, Attempt attempt) except -1:
        """Fill in the attempt. Its layout is left out where it needs victims and finds none."""
        cdef int32_t i, mark = attempt.trial.size
        self.searched = NULL
        if attempt.placing:
            remove(attempt.trial, &attempt.slot.admission.holding, True)
        for i in range(0 if attempt.counts_fixed else attempt.shape.n_sets):
            attempt.counts[i] = attempt.slot.admission.counts[i] if attempt.placing else attempt.shape.sets[i].count
        if not self.try_counts(attempt) and attempt.shape.reducible and self.rules.partial_admission:
            if attempt.placing or not (attempt.counts_fixed or attempt.slot.resizing):
                self.try_fewer_pods(attempt)
        if attempt.victims.size and attempt.n_asks:
            remove_victims(attempt.trial, &attempt.victims)
            attempt.layout = attempt.place(False)
        return rollback(attempt.trial, mark)

    cdef bint try_counts(self, Attempt attempt) except -1:
        if attempt.placing:  # It has its flavors and quota already.
            attempt.layout, attempt.mode, attempt.victims.size, attempt.n_asks = None, FIT, 0, 0
            check_nodes(attempt, &self.rules)
        else:
            self.choose_flavors(attempt)
            if attempt.mode != FIT and self.second_choice is not None:
                return self.second_choice.look(self, attempt)
        return attempt.mode == FIT or (attempt.mode == PREEMPT and self.find_victims(attempt))

    cdef bint try_fewer_pods(self, Attempt attempt) except -1:
        """Bisect for the fewest pods to drop, from all pod sets in proportion."""
        cdef Attempt probe = self.probe
        cdef PodSetShape* sets = attempt.shape.sets
        cdef int64_t optional = 0, low = 0, high, dropped
        cdef int32_t i
        probe.begin(attempt.slot, attempt.queue)
        probe.tried, probe.pinned, probe.rounds = attempt.tried, attempt.pinned, attempt.rounds
        probe.old, probe.keeps_nodes, probe.outlook = attempt.old, attempt.keeps_nodes, attempt.outlook
        probe.set_shape(attempt.shape)
        probe.placing, probe.held = attempt.placing, attempt.held
        for i in range(attempt.shape.n_needs):
            probe.picks[i] = attempt.picks[i]
        for i in range(attempt.shape.n_sets):
            optional += sets[i].full_count - sets[i].min_count
        high = optional + 1
        while low < high:
            dropped = (low + high) // 2
            for i in range(attempt.shape.n_sets):
                # A pod set whose pods are all done stays empty.
                probe.counts[i] = sets[i].count and sets[i].full_count - <int32_t>(
                    <Amount>(sets[i].full_count - sets[i].min_count) * <Amount>dropped // <Amount>optional
                )
                if attempt.placing:
                    probe.counts[i] = min(probe.counts[i], attempt.slot.admission.counts[i])
            if self.try_counts(probe):
                high = dropped
                for i in range(attempt.shape.n_sets):
                    attempt.counts[i] = probe.counts[i]
            else:
                low = dropped + 1
        probe.end()
        notes, attempt.notes = attempt.notes, None  # Its obstacles are those of the full count.
        cdef bint found = high <= optional and self.try_counts(attempt)
        attempt.notes = notes
        return found

    cdef int choose_flavors(self, Attempt attempt) except -1:
        cdef Shape shape = attempt.shape
        cdef int32_t i
        cdef bint counts_pods = False
        attempt.usage.size = attempt.victims.size = attempt.n_asks = attempt.height = 0
        attempt.layout = None
        attempt.mode, self.contradicted = FIT, False
        for i in range(shape.n_needs):
            attempt.picks[i].account = NULL
            attempt.picks[i].tried = -1
            attempt.picks[i].cover = cover_of(attempt.queue, shape.needs[i].resource)
            if shape.needs[i].origin == POD_COUNT:
                counts_pods = attempt.picks[i].cover != NULL
            elif shape.needs[i].origin == FROM_GROUP and counts_pods:
                attempt.picks[i].cover = NULL
        for i in range(shape.n_sets):
            if shape.sets[i].group == i and not self.choose_for_sets(attempt, i):
                attempt.mode = NO_FIT
                return 0
        if shape.selective or attempt.queue.topology_only:
            check_nodes(attempt, &self.rules)
        return 0

    cdef bint choose_for_sets(self, Attempt attempt, int32_t leader) except -1:
        """Choose a flavor in each resource group for the pod sets that `leader` stands for, and add their usage."""
        cdef Shape shape = attempt.shape
        cdef int32_t i, first = shape.sets[leader].first_need, height = attempt.height
        cdef Way way = AT_ONCE
        cdef Pick* pick
        cdef Need* need
        cdef Charge* held
        cdef Amount amount
        for i in range(first, shape.n_needs):
            pick, need = &attempt.picks[i], &shape.needs[i]
            if shape.sets[need.set_index].group != leader or pick.account != NULL or need.origin == FROM_GROUP:
                continue
            if pick.cover != NULL:
                way = min(way, self.choose_flavor(attempt, leader, pick.cover.group, &height))
            elif need.origin == REQUESTED and need.per_pod and attempt.counts[need.set_index]:
                if not self.rules.ignore_undeclared:
                    note(attempt, "resource-not-covered", need.set_index, None, <str>need.resource, None)
                    way = NOT_AT_ALL
            if way == NOT_AT_ALL:
                break
        for i in range(first, shape.n_needs):
            pick, need = &attempt.picks[i], &shape.needs[i]
            if shape.sets[need.set_index].group != leader or pick.account == NULL:
                continue
            if way == NOT_AT_ALL or (need.origin == FROM_GROUP and pick.placer_id < 0):
                pick.account, pick.tried = NULL, -1
                continue
            amount = total_of(need, attempt.counts[need.set_index])
            held = NULL if attempt.old is None else old_charge(attempt, need.set_index, need.resource)
            add_charge(&attempt.usage, pick.account, amount if held == NULL else amount - held.amount)
        if way == NOT_AT_ALL:
            return False
        attempt.height = height
        if way != AT_ONCE:
            attempt.mode = PREEMPT
        return True

    cdef Way choose_flavor(self, Attempt attempt, int32_t leader, int32_t group_index, int32_t* height) except? AT_ONCE:
        """Walk a resource group's flavors until one is good enough by the queue's fungibility, else take the best."""
        cdef FlavorTable* group = &attempt.queue.groups[group_index]
        cdef QueuePolicy* policy = &attempt.queue.policy
        cdef Account** table = attempt.queue.grid + group.first_account
        cdef Grade grade, best = Grade(NOT_AT_ALL, 0)
        cdef int32_t i, at, chosen = 0, n_needs = attempt.shape.n_needs
        cdef Need* need
        cdef Line* line
        cdef Flavor flavor

        reserve(&self.lines, &self.capacity, group.n_resources, sizeof(Line))
        self.n_lines = 0
        for i in range(attempt.shape.sets[leader].first_need, n_needs):
            need = &attempt.shape.needs[i]
            if is_in(attempt, i, leader, group_index) and need.origin != FROM_GROUP:
                line = line_for(self, attempt.picks[i].cover.column)
                if line == self.lines + self.n_lines:
                    line.column, line.need, line.amount = attempt.picks[i].cover.column, i, 0
                    self.n_lines += 1
                line.amount += total_of(need, attempt.counts[need.set_index])

        at = first_to_try(self, attempt, leader)
        for at in range(at if at < group.n_flavors else 0, group.n_flavors):
            if attempt.pinned and attempt.picks[self.lines.need].pinned != table[
                at * group.n_resources + self.lines.column
            ]:
                continue
            flavor = <Flavor>attempt.queue.choices[group.first_flavor + at]
            if not self.suits(attempt, leader, group_index, flavor):
                continue
            if self.rules.match_flavor_labels and self.contradicts(attempt, leader, group_index, flavor):
                continue
            self.grade_flavor(attempt, leader, table + at * group.n_resources, &grade)
            if self.rules.placeable_flavor and flavor.placer_id >= 0 and grade.way > BY_WAITING and group.n_flavors > 1:
                self.grade_nodes(attempt, leader, flavor, table + at * group.n_resources, &grade)
            if ends_search(grade, policy) or is_better(grade, best, policy):
                best, chosen = grade, at
                for i in range(self.n_lines):
                    self.lines[i].best = self.lines[i].grade
                if ends_search(grade, policy):
                    break
        if best.way == NOT_AT_ALL:
            return NOT_AT_ALL

        for i in range(attempt.shape.sets[leader].first_need, n_needs):
            if is_in(attempt, i, leader, group_index):
                line = line_for(self, attempt.picks[i].cover.column)
                attempt.picks[i].account = table[chosen * group.n_resources + line.column]
                attempt.picks[i].placer_id = (<Flavor>attempt.queue.choices[group.first_flavor + chosen]).placer_id
                attempt.picks[i].tried = -1 if at == group.n_flavors - 1 else at
                attempt.picks[i].lacking = line.best.way != AT_ONCE
                height[0] = max(height[0], line.best.height)
        return best.way

    cdef bint suits(self, Attempt attempt, int32_t leader, int32_t group_index, Flavor flavor) except -1:
        """Whether the pod sets' topology requests, tolerations, selectors and affinity allow the flavor."""
        cdef Shape shape = attempt.shape
        cdef bint has_topology = flavor.placer_id >= 0
        if not (shape.selective or flavor.tainted or has_topology != attempt.queue.topology_only):
            return True
        cdef int32_t set_index, i
        verdicts = shape.verdicts.get(flavor.name) if shape.verdicts is not None else None
        if verdicts is None or (<tuple>verdicts)[0] is not flavor:
            verdicts = (flavor, *flavor.judge(shape.pod_sets))
            if shape.verdicts is None:
                shape.verdicts = {}
            shape.verdicts[flavor.name] = verdicts
        for set_index in range(leader, shape.n_sets):
            if shape.sets[set_index].group != leader:
                continue
            verdict = (<tuple>verdicts)[1 + set_index]
            if has_topology and not (shape.sets[set_index].wants_topology or attempt.queue.topology_only):
                verdict = ("topology-mismatch", "the flavor takes only pod sets with a topology request")
            elif shape.sets[set_index].wants_topology and not has_topology:
                # Such a flavor may still supply resources that exist only as quota.
                for i in range(shape.sets[set_index].first_need, shape.sets[set_index].end_need):
                    if shape.needs[i].on_node and is_in(attempt, i, leader, group_index):
                        verdict = ("topology-mismatch", "the pod set requests a topology, and the flavor has none")
            if verdict is not None:
                note(attempt, verdict[0], set_index, flavor.name, None, verdict[1])
                return False
        return True

    cdef bint contradicts(self, Attempt attempt, int32_t leader, int32_t group_index, Flavor flavor) except -1:
        """Whether no node can have both the flavor's labels and those of one that the pod has already (Kueue 14409)."""
        cdef Need* needs = attempt.shape.needs
        cdef PodSetShape* pod_set
        cdef int32_t i, j
        if self.n_lines == attempt.queue.n_covers or not flavor.labels:
            return False
        for i in range(attempt.shape.n_needs):
            if not is_in(attempt, i, leader, group_index) or needs[i].origin == FROM_GROUP:
                continue
            pod_set = &attempt.shape.sets[needs[i].set_index]
            for j in range(pod_set.first_need, pod_set.end_need):
                if attempt.picks[j].account == NULL:
                    continue
                other = flavor_of(attempt, &attempt.picks[j])
                for key, value in flavor.labels.items():
                    if other.labels.get(key, value) != value:
                        self.contradicted = True
                        if attempt.notes is not None:
                            clash = f"{key}={value}, but the pods' flavor {other.name} has {key}={other.labels[key]}"
                            clash = f"flavor {flavor.name} has {clash}"
                            note(attempt, "selector", needs[i].set_index, flavor.name, None, clash)
                        return True
        return False

    cdef int grade_flavor(self, Attempt attempt, int32_t leader, Account** row, Grade* worst) except -1:
        cdef Line* line
        cdef Account* account
        cdef Charge* held
        cdef Amount amount
        cdef int32_t i, set_index
        worst[0] = Grade(AT_ONCE, 0)
        for i in range(self.n_lines):
            line = &self.lines[i]
            account = row[line.column]
            amount = line.amount + amount_for(&attempt.usage, account)
            for set_index in range(leader, attempt.shape.n_sets if attempt.old is not None else 0):
                if attempt.shape.sets[set_index].group == leader:
                    held = old_charge(attempt, set_index, account.resource)
                    if held != NULL and held.account == account:
                        amount -= held.amount
                    elif held != NULL or not attempt.slot.resizing:
                        worst.way = NOT_AT_ALL
                        flavor, resource = <str>account.flavor, <str>account.resource
                        return note(attempt, "flavor-fixed", set_index, flavor, resource, None)
            self.grade_amount(attempt, leader, account, amount, &line.grade)
            if is_better(worst[0], line.grade, &attempt.queue.policy):
                worst[0] = line.grade
            if worst.way == NOT_AT_ALL and attempt.notes is None:
                break
        return 0

    cdef int grade_amount(
        self, Attempt attempt, int32_t leader, Account* account, Amount amount, Grade* grade
    ) except -1:
        cdef QueuePolicy* policy = &attempt.queue.policy
        cdef VictimSearch search = self.search
        cdef Amount free = potential_of(account) if attempt.outlook == IF_EMPTY else positive(available(account))
        cdef bint below_root
        cdef int32_t i
        grade.height = borrowing_height(account, amount, &below_root)
        grade.way = AT_ONCE if amount <= free else NOT_AT_ALL
        if grade.way == AT_ONCE:
            return 0
        cdef Amount potential = potential_of(account)
        if attempt.notes is not None:
            kind = "exceeds-limit" if amount > potential else "insufficient-quota"
            note(attempt, kind, leader, <str>account.flavor, <str>account.resource, (amount, free, potential))
        if amount > potential or attempt.outlook != WITH_VICTIMS:
            return 0
        if not (amount <= account.quota or below_root or policy.may_borrow):
            if not search.by_shares or policy.within_cohort == NOBODY:
                return 0

        search.wanted.size = search.preemptor.contested.size = 0
        add_charge(&search.wanted, account, amount)
        add_charge(&search.preemptor.contested, account, 0)
        self.searched, self.searched_amount = account, amount
        grade.way = BY_RECLAIMING if search.find(attempt, False) else BY_WAITING
        cdef int32_t mark = attempt.trial.size
        for i in range(search.victims.size):
            remove(attempt.trial, search.victims.items[i].holding, False)
            if search.victims.items[i].cause == IN_QUEUE:
                grade.way = BY_PREEMPTING
        grade.height = borrowing_height(account, amount, &below_root)
        rollback(attempt.trial, mark)
        return 0

    cdef int grade_nodes(self, Attempt attempt, int32_t leader, Flavor flavor, Account** row, Grade* grade) except -1:
        """Lower a flavor's grade to what its nodes allow (Kueue 10824)."""
        if is_provisioned(attempt, flavor.name):
            return 0
        cdef VictimSearch search = self.search
        cdef int32_t i
        attempt.n_asks = 0
        for i in range(leader, attempt.shape.n_sets):
            if attempt.shape.sets[i].group == leader and attempt.counts[i]:
                attempt.asks[attempt.n_asks] = Ask(i, flavor.placer_id, attempt.counts[i], False)
                attempt.n_asks += 1
        if attempt.n_asks and not attempt.can_place(attempt.outlook == IF_EMPTY):
            if attempt.notes is not None:
                note_no_room(attempt)
            search.wanted.size = search.preemptor.contested.size = 0
            for i in range(self.n_lines):
                add_charge(&search.preemptor.contested, row[self.lines[i].column], 0)
                if self.lines[i].amount and attempt.old is None:
                    add_charge(&search.wanted, row[self.lines[i].column], self.lines[i].amount)
            self.searched = NULL
            if attempt.outlook != WITH_VICTIMS or not attempt.can_place(True):
                grade.way = NOT_AT_ALL
            else:
                grade.way = min(grade.way, BY_PREEMPTING) if search.find(attempt, True) else BY_WAITING
        attempt.n_asks = 0
        return 0

    cdef bint find_victims(self, Attempt attempt) except -1:
        cdef VictimSearch search = self.search
        cdef Need* need
        cdef int32_t i, count
        search.wanted.size = search.preemptor.contested.size = 0
        for i in range(attempt.shape.n_needs):
            need = &attempt.shape.needs[i]
            if attempt.picks[i].account == NULL:
                continue
            if attempt.picks[i].lacking:
                add_charge(&search.preemptor.contested, attempt.picks[i].account, 0)
            count = attempt.counts[need.set_index]
            if attempt.old is not None and need.set_index < attempt.old.shape.n_sets:
                count -= attempt.old.counts[need.set_index]
            # Kueue leaves the `pods` resource out of what the victims have to free, and so may evict in vain.
            if (need.origin != POD_COUNT or self.rules.count_pods) and need.per_pod and count > 0:
                add_charge(&search.wanted, attempt.picks[i].account, total_of(need, count))
        if not (
            search.wanted.size == search.preemptor.contested.size == 1
            and search.wanted.items.account == search.preemptor.contested.items.account == self.searched
            and search.wanted.items.amount == self.searched_amount
            and not attempt.n_asks
        ):
            self.searched = NULL
            search.find(attempt, True)
        for i in range(search.victims.size):
            add_victim(&attempt.victims, search.victims.items[i])
        return search.victims.size > 0


cdef Flavor flavor_of(Attempt attempt, Pick* pick):
    cdef FlavorTable* group = &attempt.queue.groups[pick.cover.group]
    cdef int32_t at = 0
    while attempt.queue.grid[group.first_account + at * group.n_resources + pick.cover.column] != pick.account:
        at += 1
    return <Flavor>attempt.queue.choices[group.first_flavor + at]


cdef inline Line* line_for(Nominator self, int32_t column) noexcept:
    """The line of a column, or the place for a new one."""
    cdef Line* line = self.lines
    while line < self.lines + self.n_lines and line.column != column:
        line += 1
    return line
