"""The checks that cost too much to follow every call. Each takes the Host, and is run through `Host.audit`."""

from msgspec.structs import replace

import shunter
from fault_simulator import limits
from shunter import Node, Scheduler, ShunterError

NEWS = ["admitted", "preempted", "evicted", "replaced", "reserved", "unreserved", "deactivated"]
MOST_CYCLES = 2000
LONGEST_DELAY = 4000  # seconds, more than any backoff
# Without these Kueue's rules can leave a workload waiting in an idle cluster.
FOR_PROGRESS = {"wake-on-delete", "wake-on-free-nodes", "park-slices-alone", "end-flavor-search"}


def invariants(host):
    host.n_calls += 1
    host.scheduler.check_invariants()


def nothing_is_lost(host):
    books = host.books
    assert sorted(host.keys()) == sorted(books.phase), f"other workloads exist: not {list(books.phase)}"
    states = {key: host.state(key) for key in books.phase}
    for key, state in () if books.behind else states.items():
        assert books.told_state(key) == books.state(key), f"the books differ: {key} is {state}, not {books.state(key)}"
    queued = [key for queue in books.of_kind("ClusterQueue") for key in host.pending(queue)]
    assert len(queued) == len(set(queued)), f"a workload is queued twice: {queued}"
    in_line = sorted(
        key for key in queued if states[key] not in ("running", "backoff")
    )  # One that runs may wait to grow.
    expected = sorted(key for key, state in states.items() if state in ("active", "parked"))
    assert in_line == expected, f"the queues hold others: {queued}, not {expected}"


def deadlines_are_kept(host, now):
    host.cycle(now)
    deadline, readiness = host.next_deadline(), host.config.readiness
    assert deadline is None or deadline >= now, f"a timer is overdue: {deadline}"
    for key in host.books.running:
        status, limit = host.workload_status(key), host.workload(key).time_limit
        if limit and status.started_at < now:
            assert status.run_seconds + now - status.started_at < limit.seconds, f"over its time limit: {key}"
        if readiness and status.ready is None:
            assert now - status.started_at < readiness.timeout, f"never ready, and still running: {key}"


def usage_adds_up(host):
    in_queues, _ = limits.holdings(host)
    for queue in host.books.of_kind("ClusterQueue"):
        for row in host.queue_status(queue).resources:
            held = in_queues[queue, row.flavor, row.resource]
            assert row.usage == held, f"usage is not what the admissions hold: {held} in {queue}, but {row}"


def cycle_within_limits(host, now):
    """Kueue's rules hand out what stopping workloads and replaced slices still hold; `no-overcommit` doesn't."""
    before = limits.holdings(host)
    decisions = host.cycle(now)
    plain = not (host.books.stopping or decisions.replaced or any(each.revised for each in decisions.admitted))
    if plain or "no-overcommit" in host.config.improvements:
        limits.check_growth(host.books, before, limits.holdings(host))


def idle_means_idle(host, now):
    """A host sleeps until `next_deadline` while `ready` is false, so a cycle must have nothing to say meanwhile."""
    host.n_calls += 1
    ready, deadline = host.scheduler.ready, host.next_deadline()
    decisions = host.cycle(now)
    if not ready and (deadline is None or deadline > now):
        told = [getattr(decisions, name, None) for name in NEWS]
        assert not any(told), f"it was not ready, and yet a cycle decided: {decisions}"


def comes_to_rest(host, now):
    """Or `settle` would hang."""
    host.n_calls += 2
    assert not host.scheduler.fork().settle(now, MOST_CYCLES).changed, "the cycles don't come to rest"


def after_a_full_wake_up(host, now):
    """What a copy decides once a new node has woken every workload."""
    host.n_calls += 3
    woken = host.scheduler.fork()
    woken.apply(Node("alarm", {}))
    return woken.settle(now, 50)


def has_blocked_head(host):
    """Whether a settled scheduler has a head that fails and is not parked."""
    queues = [name for name, queue in host.books.of_kind("ClusterQueue").items() if queue.strategy != "BestEffortFIFO"]
    return any(host.state(key) == "active" for queue in queues for key in host.pending(queue))


def nothing_that_fits_is_parked(host, now, ending):
    """An admission wakes nobody, though it may give one a victim, so preemptors count only if none has happened."""
    if host.settle(now, 50).changed or not FOR_PROGRESS | {"wake-what-fits"} <= set(host.config.improvements):
        return
    if host.config.policy:  # It turns wake-what-fits off, and its reservations move with the clock, which wakes nobody.
        return
    before = after_a_full_wake_up(host, now)
    started = [each.key for each in before.admitted + before.reserved]
    if has_blocked_head(host):  # Room is kept for it, but not in a cycle in which a woken workload is the head.
        started = [key for key in started if host.state(key) != "active"]
    assert before.preempted or not started, f"it fits, and stayed parked: {before}"
    if ending in host.books.running and not (before.preempted or before.admitted or before.reserved):
        host.finish(ending)
        decisions = host.settle(now, 50)
        if not (decisions.changed or any(getattr(decisions, name) for name in NEWS)):
            after = after_a_full_wake_up(host, now)
            assert not any(getattr(after, name) for name in NEWS), f"a finish woke too few: {after}"


def room_is_made(host, key):
    plan = host.make_room(key)
    if isinstance(plan, shunter.RoomPlan):
        evicted = sorted(eviction.key for eviction in host.carry_out(key, plan).evicted)
        assert evicted == sorted(move.key for move in plan.moves), f"others are evicted than planned: {evicted}"


def view(scheduler):
    queues = [queue.name for queue in scheduler.objects("ClusterQueue")]
    return {
        "states": [(key, scheduler.state(key)) for key in scheduler.keys()],  # noqa: SIM118
        "orders": [(scheduler.pending(queue), scheduler.running(queue)) for queue in queues],
        "statuses": [scheduler.queue_status(queue) for queue in queues],
        "work": (scheduler.ready, scheduler.next_deadline()),
    }


def twins_agree(host):
    ours, theirs = view(host.scheduler), view(host.twin)
    for part in ours:
        assert ours[part] == theirs[part], f"the twin has other {part}: {theirs[part]}, not {ours[part]}"


def changes_nothing(host, call, *arguments):
    """For a question, or a call that must be refused."""
    before = host.scheduler.snapshot()
    host.n_calls += 3
    try:
        getattr(host.scheduler, call)(*arguments)
    except ShunterError:
        pass
    else:
        assert call == "explain", f"bad input was accepted: {call}{arguments}"
    assert host.scheduler.snapshot() == before, f"{call} changed something"


def forecast_changes_nothing(host, now):
    before = host.scheduler.snapshot()
    host.n_calls += 3
    for key, forecast in host.scheduler.forecast(now, runs=2).items():
        assert forecast.start is not None or forecast.reason, f"a forecast has neither a time nor a reason: {key}"
    assert host.scheduler.snapshot() == before, "forecast changed something"


def starts_alone(idle, workload):
    idle.submit(replace(workload, status=None, replaces=None))
    idle.settle(0, MOST_CYCLES)
    started = idle.admission(workload.key) is not None
    idle.delete(workload.key)
    return started


def all_that_fits_starts(host, last):
    """End each workload as soon as it runs. Any that would start alone in a new scheduler must get its turn."""
    books = host.books
    if books.behind:
        host.cycle(last)
    idle = Scheduler(host.config)
    for thing in books.objects.values():
        idle.apply(thing)
    hopeless = {key for key in books.waiting if not starts_alone(idle, host.workload(key))}
    strict = [name for name, queue in books.of_kind("ClusterQueue").items() if queue.strategy == "StrictFIFO"]
    ending = True
    while ending:
        for key in [*books.reserved, *books.running, *books.stopping]:
            host.finish(key)
        for key in [key for queue in strict for key in host.pending(queue) if key in hopeless]:
            host.delete(key)
        assert not host.settle(last + LONGEST_DELAY, MOST_CYCLES).changed, "the cycles don't come to rest"
        ending = books.reserved or books.running or books.stopping
    if FOR_PROGRESS.issubset(host.config.improvements):
        starved = [key for key in books.waiting if key not in hopeless]
        assert not starved, f"it fits an idle cluster, and waits: {starved[0]}, {host.explain(starved[0]).message}"
