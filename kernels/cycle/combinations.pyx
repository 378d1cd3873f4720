"""See combinations.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.cycle.flavors cimport is_in
from shunter._kernels.state.attempts cimport AS_IT_IS, FIT, PREEMPT, WITH_VICTIMS, Outlook
from shunter._kernels.state.queues cimport NOBODY, FlavorTable, QueuePolicy
from shunter._kernels.state.shapes cimport FROM_GROUP, Shape

cdef int32_t MAX_COMBINATIONS = 256
cdef int32_t MAX_VICTIM_SEARCHES = 32


cdef inline bint takes_victims(Nominator nominator, Attempt attempt) except -1:
    return attempt.mode == PREEMPT and nominator.find_victims(attempt)


cdef bint has_several_groups(Shape shape) noexcept:
    cdef int32_t i
    for i in range(shape.n_sets):
        if shape.sets[i].group:
            return True
    return False


@cython.final
cdef class Combinations(SecondChoice):
    def __dealloc__(self):
        PyMem_Free(self.choices)

    cdef bint look(self, Nominator nominator, Attempt attempt) except -1:
        """A combination that fits at once comes before evictions, unless the queue's fungibility says otherwise."""
        cdef QueuePolicy* policy = &attempt.queue.policy
        if not (nominator.contradicted or (nominator.rules.fit_sets_together and has_several_groups(attempt.shape))):
            return takes_victims(nominator, attempt)
        if attempt.pinned or attempt.old is not None or not self.list_choices(attempt):
            return takes_victims(nominator, attempt)
        cdef bint may_evict = attempt.outlook == WITH_VICTIMS and (
            policy.within_queue != NOBODY or policy.within_cohort != NOBODY
        )
        if not (may_evict and (policy.stop_at_preemption or policy.avoid_borrowing)):
            if self.try_all(nominator, attempt, False):
                return True
        return may_evict and (takes_victims(nominator, attempt) or self.try_all(nominator, attempt, True))

    cdef bint list_choices(self, Attempt attempt) except -1:
        """Returns whether there is more than one combination."""
        cdef Shape shape = attempt.shape
        cdef int32_t leader, i, at, group
        cdef bint several = False
        self.n_choices = 0
        reserve(&self.choices, &self.capacity, shape.n_needs, sizeof(Choice))
        for leader in range(shape.n_sets):
            for i in range(shape.sets[leader].first_need, shape.n_needs if shape.sets[leader].group == leader else 0):
                if attempt.picks[i].cover == NULL or shape.needs[i].origin == FROM_GROUP:
                    continue
                group, at = attempt.picks[i].cover.group, self.n_choices
                while at and self.choices[at - 1].leader == leader and self.choices[at - 1].group != group:
                    at -= 1
                if is_in(attempt, i, leader, group) and not (at and self.choices[at - 1].leader == leader):
                    self.choices[self.n_choices] = Choice(leader, group, i, 0)
                    self.n_choices += 1
                    several |= attempt.queue.groups[group].n_flavors > 1
        return several

    cdef bint try_all(self, Nominator nominator, Attempt attempt, bint with_victims) except -1:
        """Leave the attempt at the first combination that works, or else as it was."""
        cdef const int32_t* tried = attempt.tried
        cdef Outlook outlook = attempt.outlook
        cdef list notes = attempt.notes
        cdef int32_t i, n_searches = 0
        cdef bint found = False
        attempt.tried, attempt.notes, attempt.pinned = NULL, None, True
        if outlook == WITH_VICTIMS and not with_victims:
            attempt.outlook = AS_IT_IS
        for i in range(self.n_choices):
            self.choices[i].at = 0
        for _ in range(MAX_COMBINATIONS):
            self.pin(attempt)
            nominator.choose_flavors(attempt)
            n_searches += attempt.mode == PREEMPT
            found = attempt.mode == FIT or takes_victims(nominator, attempt)
            if found or n_searches == MAX_VICTIM_SEARCHES or not self.advance(attempt):
                break
        attempt.tried, attempt.outlook, attempt.pinned = tried, outlook, False
        if found:
            for i in range(attempt.shape.n_needs):
                attempt.picks[i].tried = -1
        else:
            nominator.choose_flavors(attempt)
        attempt.notes = notes
        return found

    cdef void pin(self, Attempt attempt) noexcept:
        cdef Choice* choice
        cdef FlavorTable* table
        cdef int32_t at, i
        for at in range(self.n_choices):
            choice = &self.choices[at]
            table = &attempt.queue.groups[choice.group]
            for i in range(choice.need, attempt.shape.n_needs if table.n_flavors else 0):
                if is_in(attempt, i, choice.leader, choice.group):
                    attempt.picks[i].pinned = attempt.queue.grid[
                        table.first_account + choice.at * table.n_resources + attempt.picks[i].cover.column
                    ]

    cdef bint advance(self, Attempt attempt) noexcept:
        """Move on, or say that there is no combination left. Pod sets after one that got no flavor can't help it."""
        cdef Choice* choices = self.choices
        cdef int32_t i, last = 0
        while last + 1 < self.n_choices and (
            attempt.picks[choices[last].need].account != NULL or choices[last + 1].leader == choices[last].leader
        ):
            last += 1
        while last >= 0 and choices[last].at + 1 >= attempt.queue.groups[choices[last].group].n_flavors:
            last -= 1
        if last < 0:
            return False
        choices[last].at += 1
        for i in range(last + 1, self.n_choices):
            choices[i].at = 0
        return True
