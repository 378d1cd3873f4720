"""A policy's memory as the records of policy_records.py, and back. What is held and who waits follow from the store."""

from cpython.object cimport PyObject
from libc.math cimport INFINITY, isfinite

import sys

from shunter._kernels.policy.run_times cimport N_LIKENESSES, Mean, RunTimes, make_room
from shunter._kernels.policy.teams cimport Team, instant_at, team_of
from shunter._kernels.policy.tracker cimport Tracker
from shunter._kernels.quota.tree cimport QuotaNode
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Moment, Slot, is_queued

from shunter._kernels.persist.policy_records import SavedPolicy, SavedTeam


def save_policy(Tracker tracker not None, list queues not None, dict cohorts not None):
    return SavedPolicy(
        saved_teams(tracker.store, queues),
        saved_teams(tracker.store, [cohort for _, cohort in sorted(cohorts.items())]),
        saved_run_times(&tracker.run_times),
        known(tracker.reviewed),
        known(tracker.store.timers.alarm),
        by_key(tracker.overdue),
        by_key(tracker.thwarted),
        by_key(tracker.checkpoints),
    )


cdef object known(double time):
    return time if isfinite(time) else None


cdef dict by_key(dict by_slot):
    return dict(sorted([(slot.key, time) for slot, time in by_slot.items() if (<Slot>slot).index >= 0]))


cdef dict saved_teams(Store store, list nodes):
    cdef QuotaNode node
    cdef Team team
    cdef dict saved = {}
    for node in nodes:
        team = node.team
        if team is not None:
            averages = [(team.resources[i], team.tallies[i].average) for i in range(team.n_tallies)]
            record = SavedTeam(
                {resource: average for resource, average in sorted(averages) if average},
                known(team.updated.time),
                saved_run_times(&team.run_times),
                known(team.busy_since.time) if team.seniors.size and team.busy_since is not store.moment else None,
                known(team.senior_left),
            )
            if record != SavedTeam():
                saved[node.name] = record
    return saved


cdef list saved_run_times(RunTimes* times):
    cdef Mean* mean
    cdef list saved = []
    cdef int i
    for i in range(2 + (0 if times.alike == NULL else N_LIKENESSES)):
        mean = &times.overall[i] if i < 2 else &times.alike[i - 2]
        if mean.label or (i < 2 and (times.overall[0].weight or times.overall[1].weight)):
            saved.append((mean.value, mean.weight, mean.label))
    return saved


def restore_policy(Tracker tracker not None, record, queues, dict cohorts not None):
    """The store must have been filled without an observer. The tracker becomes that again."""
    cdef Store store = tracker.store
    cdef Slot slot
    cdef QuotaNode node
    store.observer = tracker
    for slot in store.table.all_slots():
        if is_queued(slot):
            team_of(slot.binding.queue).busy_since = store.next_moment()
            tracker.line_up(slot)
        if slot.admission is not None and tracker.settings.half_life:
            tracker.add_held(slot.admission, 1)
    for nodes, teams in ((queues, record.queues), (cohorts, record.cohorts)):
        for name in teams.keys() - nodes.keys():
            raise ValueError(f"the policy remembers {name!r}, which is missing")
        for name, node in nodes.items():
            if node.team is not None or name in teams:
                fill_team(tracker, team_of(node), teams.get(name) or SavedTeam())
    fill_run_times(&tracker.run_times, record.run_times)
    tracker.reviewed = -INFINITY if record.reviewed is None else record.reviewed
    store.timers.alarm = INFINITY if record.alarm is None else record.alarm
    tracker.overdue = {store.slot(key): time for key, time in record.overdue.items()}
    tracker.thwarted = {store.slot(key): time for key, time in record.thwarted.items()}
    tracker.checkpoints = {store.slot(key): time for key, time in record.checkpoints.items()}


cdef int fill_team(Tracker tracker, Team team, object record) except -1:
    cdef int i
    for i in range(team.n_tallies):
        team.tallies[i].average = 0
    for name, average in record.averages.items():
        resource = sys.intern(name)
        team.tally(<PyObject*>resource).average = average
    team.updated = instant_at(-INFINITY if record.updated is None else record.updated, tracker.settings.half_life)
    fill_run_times(&team.run_times, record.run_times)
    if record.busy_since is not None:
        team.busy_since = Moment()
        team.busy_since.time = record.busy_since
    team.senior_left = -INFINITY if record.senior_left is None else record.senior_left
    return 0


cdef int fill_run_times(RunTimes* times, list saved) except -1:
    cdef Mean mean
    cdef Py_ssize_t i
    for i, (mean.value, mean.weight, mean.label) in enumerate(saved):
        if i < 2:
            times.overall[i] = mean
        else:
            make_room(times)
            times.alike[mean.label % N_LIKENESSES] = mean
    return 0
