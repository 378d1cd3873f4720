"""The checks that cost too much to follow every call. Each takes the Host, and is run through `Host.audit`."""

from msgspec.structs import replace

from fault_simulator import limits
from shunter import Scheduler, ShunterError

WAITING_STATES = ["active", "parked", "held"]
MOST_CYCLES = 2000
# Without these Kueue's rules can leave a workload waiting in an idle cluster.
FOR_PROGRESS = {"wake-on-delete", "wake-on-free-nodes", "park-slices-alone", "end-flavor-search"}


def invariants(host):
    host.n_calls += 1
    host.scheduler.check_invariants()


def nothing_is_lost(host):
    books = host.books
    waiting = {state: host.keys(state) for state in WAITING_STATES}
    listed = sorted(key for keys in waiting.values() for key in keys)
    assert listed == sorted(books.waiting), f"other workloads wait: {waiting}, not {list(books.waiting)}"
    assert sorted(host.keys("running")) == sorted(books.running), f"other workloads run: not {list(books.running)}"
    assert sorted(host.keys("stopping")) == sorted(books.stopping), f"other workloads stop: not {list(books.stopping)}"
    queued = [key for queue in books.of_kind("ClusterQueue") for key in host.pending(queue)]
    assert len(queued) == len(set(queued)), f"a workload is queued twice: {queued}"
    waiting_in_queues = sorted(key for key in queued if key not in books.running)  # The others wait to grow.
    assert waiting_in_queues == sorted(waiting["active"] + waiting["parked"]), f"the queues hold others: {queued}"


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
    if decisions.admitted and (plain or "no-overcommit" in host.config.improvements):
        limits.check_growth(host.books, before, limits.holdings(host))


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


def starts_alone(idle, workload):
    idle.submit(replace(workload, status=None, replaces=None))
    started = bool(idle.settle(0, MOST_CYCLES).admitted)
    idle.delete(workload.key)
    return started


def all_that_fits_starts(host, now):
    """End each workload as soon as it runs. Any that would start alone in a new scheduler must get its turn."""
    books = host.books
    idle = Scheduler(host.config)
    for thing in books.objects.values():
        idle.apply(thing)
    hopeless = {key for key in books.waiting if not starts_alone(idle, host.workload(key))}
    strict = [name for name, queue in books.of_kind("ClusterQueue").items() if queue.strategy == "StrictFIFO"]
    ending = True
    while ending:
        for key in [*books.running, *books.stopping]:
            host.finish(key)
        for key in [key for queue in strict for key in host.pending(queue) if key in hopeless]:
            host.delete(key)
        host.settle(now, MOST_CYCLES)
        ending = books.running or books.stopping
    if FOR_PROGRESS.issubset(host.config.improvements):
        starved = [key for key in books.waiting if key not in hopeless]
        assert not starved, f"it fits an idle cluster, and waits: {starved[0]}, {host.explain(starved[0]).message}"
