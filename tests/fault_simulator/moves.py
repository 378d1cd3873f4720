"""What a host might do next. A move takes the Host and the World, and makes a few calls."""

from typing import NamedTuple

from clusters import COHORTS
from msgspec.structs import replace

from fault_simulator.books import name_of
from fault_simulator.host import REFUSED
from fault_simulator.world import CHECKS
from shunter import Cohort, WorkloadStatus


class Move(NamedTuple):
    make: object
    weight: float
    feature: str | None  # that the world must have
    essential: bool  # other moves are left out of some runs, which lets rare states build up
    costly: bool  # made far more often in a dense run


MOVES = []


def move(weight, feature=None, essential=False, costly=False):
    def register(function):
        MOVES.append(Move(function, weight, feature, essential, costly))
        return function

    return register


def pick(world, choices):
    """Several times as fast as Random.choice. With nothing to choose from, any key, so the call is likely refused."""
    choices = list(choices) or world.keys
    return choices[int(world.rng.random() * len(choices))]


def a_holder(host, world):
    books = host.books
    return pick(world, books.reserved if books.reserved and world.rng.random() < 0.4 else books.running)


def free_key(host, world):
    key = pick(world, world.keys)
    return (
        key if key not in host.books.phase else next((key for key in world.keys if key not in host.books.phase), None)
    )


def tick(host, world):
    host.now += int(world.rng.random() * 3)
    return host.now


# The life of a workload


@move(200, essential=True)
def submit(host, world):
    key = pick(world, world.keys)
    if key in host.books.phase:
        host.finish(key)
    versions = world.workloads[key]
    host.submit(pick(world, versions[world.busy_queue :: len(world.queues)] if world.rng.random() < 0.8 else versions))


@move(12, essential=True)
def shift_demand(host, world):
    world.busy_queue = pick(world, range(len(world.queues)))


@move(3)
def give_up_waiting(host, world):
    """What the queues then leave unused, others can borrow."""
    for key in list(host.books.waiting):
        host.delete(key)


@move(120, essential=True)
def cycle(host, world):
    host.cycle(tick(host, world))


@move(50, essential=True)
def settle(host, world):
    if host.settle(tick(host, world), most := pick(world, (2, 30, 30))).changed and most > 2:
        host.audit("comes_to_rest", host.now)


@move(20, essential=True)
def finish(host, world):
    if host.books.running:
        host.finish(pick(world, host.books.running))


@move(100, essential=True)
def release(host, world):
    if host.books.stopping:
        host.release(pick(world, host.books.stopping))


@move(20)
def delete(host, world):
    host.delete(pick(world, host.books.phase))


@move(8)
def delete_a_head(host, world):
    queued = host.pending(pick(world, world.queues))
    if queued and queued is not REFUSED:
        host.delete(queued[0])


@move(3)
def burst(host, world):
    for _ in range(pick(world, (5, 10, 70))):
        submit(host, world)


@move(10, "bulk")
def in_bulk(host, world):
    keys = world.rng.sample(world.keys, pick(world, (0, 1, 3, len(world.keys) // 2)))
    workloads = [pick(world, world.workloads[key]) for key in keys]
    if world.rng.random() < 0.8:  # Else some are updates, of which one may be refused.
        host.finish_many([key for key in keys if key in host.books.phase])
    if world.rng.random() < 0.7:
        host.submit_many(workloads)
    elif keys:
        kinds = [pick(world, (0, len(keys) // 2)) for _ in keys]
        host.submit_columns(workloads, keys, kinds=kinds, priorities=[pick(world, (0, 1, 2)) for _ in keys])


@move(5, "bulk")
def create(host, world):
    host.create(pick(world, world.workloads[pick(world, world.keys)]))


@move(1, "bulk")
def in_bulk_with_a_mistake(host, world):
    key = pick(world, world.keys)
    host.finish_many([*host.books.running, pick(world, ("unknown", *host.books.running))])
    host.submit_many([*world.workloads[key][:2], *world.workloads[a_holder(host, world)][:2]])


@move(8)
def resubmit(host, world):
    host.submit(pick(world, world.workloads[pick(world, host.books.phase)]))


@move(2)
def treat_as_object(host, world):
    key = pick(world, world.keys)
    host.remove("Workload", key) if key in host.books.phase else host.apply(pick(world, world.workloads[key]))


@move(12)
def update(host, world):
    field, values = pick(world, [("priority", (0, 1, 2)), ("queue", world.queues), ("active", (True, True, False))])
    host.update(pick(world, host.books.phase), **{field: pick(world, values)})


@move(10)
def evict(host, world):
    key = a_holder(host, world) if world.rng.random() < 0.8 else pick(world, host.books.phase)
    host.evict(key, not_before=pick(world, (None, host.now + 3, host.now + 30)))


@move(10)
def fail_eviction(host, world):
    if host.books.stopping:
        host.eviction_failed(pick(world, host.books.stopping))


@move(10)
def fail_admission(host, world):
    host.admission_failed(a_holder(host, world))


@move(6)
def fail_admission_at_once(host, world):
    decisions = host.cycle(tick(host, world))
    for admission in [*getattr(decisions, "reserved", ()), *decisions.admitted][:2]:
        host.admission_failed(admission.key)


@move(5)
def reclaim(host, world):
    host.reclaim(a_holder(host, world), pick(world, (0, 1, 1, 2)), pick(world, ("main", "main", None)))


@move(25, "elastic")
def resize(host, world):
    key = pick(world, pick(world, [host.books.running] * 3 + [host.books.phase]))
    host.resize(key, pick(world, (0, 1, 2, 2, 3, 4, 6, 20)), pick(world, ["main"] * 9 + ["driver"]))


@move(5, "elastic")
def grow_the_newest(host, world):
    """They are the first to be preempted."""
    for key in list(host.books.running)[-3:]:
        host.resize(key, pick(world, (3, 6, 40)), "main")


@move(8, "elastic")
def resize_and_fail(host, world):
    key = pick(world, host.books.running)
    for _ in range(pick(world, (1, 2, 3))):
        host.resize(key, pick(world, (1, 2, 3, 4)), "main")
        if world.rng.random() < 0.5:
            host.cycle(host.now)
    host.admission_failed(key)


@move(10, "elastic")
def submit_slice(host, world):
    old, key = host.workload(a_holder(host, world)), free_key(host, world)
    if old is not REFUSED and key is not None:
        *others, main = old.pod_sets
        pod_sets = (*others, replace(main, count=pick(world, (2, 4, 6)), min_count=None))
        if all(each.count == 1 or not (each.topology and each.topology.group) for each in others):  # a leader
            host.submit(replace(old, key=key, pod_sets=pod_sets, elastic=True, replaces=old.key, status=None, uid=None))


@move(2, "adoption")
def adopt(host, world):
    """Hand a running workload over, as when a scheduler is filled from a cluster."""
    key = a_holder(host, world)
    if key in host.books.phase and (held := host.admission(key)) and not host.books.behind:
        workload = host.workload(key)
        if host.books.supervised:
            status = host.workload_status(key)
        else:
            status = WorkloadStatus(queue=held.queue, assignments=held.pod_sets, admitted_at=held.at)
        host.delete(key)
        host.submit(replace(workload, status=replace(status, evicted=world.rng.random() < 0.2)))


# Checks and timers


@move(150, "checks", essential=True)
def pass_checks(host, world):
    if host.books.reserved:
        key = pick(world, host.books.reserved)
        for check in CHECKS:
            host.report_check(key, check, "Ready", host.now)


@move(25, "checks")
def answer_a_check(host, world):
    state = pick(world, ("Ready", "Pending", "Retry", "Retry", "Retry", "Rejected"))
    key = a_holder(host, world) if world.rng.random() < 0.9 else pick(world, host.books.phase)
    details = pick(world, [{}, {}, {"retry_after": 4}, {"node_selectors": {"main": {"rack": "r1"}}}])
    host.report_check(key, pick(world, CHECKS), state, tick(host, world), **details)


@move(80, "timers", essential=True)
def report_ready(host, world):
    key = pick(world, host.books.stopping if world.rng.random() < 0.1 else host.books.running)
    host.report_ready(key, tick(host, world), world.rng.random() < 0.85)


@move(15, "timers")
@move(30, "policy")
def end_at_a_time(host, world):
    if host.books.stopping:
        host.release(pick(world, host.books.stopping), tick(host, world))
    else:
        host.finish(pick(world, host.books.phase), tick(host, world))


@move(8, "policy")
def report_checkpoint(host, world):
    host.report_checkpoint(pick(world, host.books.running), host.now - pick(world, (0, 2)))


@move(10, "timers", essential=True)
def reactivate(host, world):
    host.update(pick(world, host.books.waiting), active=True)


@move(4)
def wait_for_the_deadline(host, world):
    host.now = max(host.now, host.next_deadline() or 0)
    host.cycle(host.now)


# The cluster


@move(6)
def reconfigure(host, world):
    host.apply(pick(world, pick(world, world.objects)))


@move(0.8)
def remove(host, world):
    thing = pick(world, world.objects)[0]
    host.remove(type(thing).__name__, name_of(thing))


@move(4, essential=True)
def put_back(host, world):
    for versions in world.objects if len(host.books.objects) < len(world.objects) else ():
        if (type(versions[0]).__name__, name_of(versions[0])) not in host.books.objects:
            host.apply(pick(world, versions))


@move(0.2)
def reparent(host, world):
    """This may close a circle of cohorts."""
    host.apply(Cohort(pick(world, COHORTS), parent=pick(world, COHORTS)))


@move(5, "topology")
def fail_node(host, world):
    host.fail_node(pick(world, world.nodes))


@move(5, "devices")
def fail_device(host, world):
    host.fail_device(pick(world, world.nodes), "gpu", pick(world, range(4)))


@move(6, "devices")
def make_room(host, world):
    host.audit("room_is_made", pick(world, host.books.waiting))


# Questions


@move(25)
def ask_about_a_workload(host, world):
    key = pick(world, world.keys)
    assert (key in host) == (key in host.books.phase), f"`in` is wrong: {key}"
    assert len(host) == len(host.books.phase), "`len` is wrong"
    if key in host.books.phase and not host.books.behind:
        state, waits = host.state(key), key in host.books.waiting
        assert waits or state == host.books.state(key), f"`state` is wrong: {key} is {state}"
        assert waits == (host.admission(key) is None), f"`admission` is wrong: {key}"


@move(3)
def explain(host, world):
    host.explain(pick(world, host.books.waiting))


@move(2, "timers")
@move(2, "checks")
def ask_for_a_status(host, world):
    getattr(host, pick(world, ("workload_status", "explain")))(pick(world, host.books.phase))


@move(4)
def ask_about_a_queue(host, world):
    getattr(host, pick(world, ("pending", "pending", "running", "running", "queue_status")))(pick(world, world.queues))


@move(2)
def ask_about_the_cluster(host, world):
    questions = [["next_deadline"], ["cohorts"], ["keys"], ["objects", "Workload"], ["cohort_status", "c0"]]
    question, *arguments = pick(world, questions)
    getattr(host, question)(*arguments)


# Audits


@move(0.8, essential=True, costly=True)
def check_invariants(host, world):
    host.audit("invariants")


@move(0.5, essential=True, costly=True)
def check_the_books(host, world):
    if host.books.behind:
        host.audit("deadlines_are_kept", tick(host, world))
    host.audit(pick(world, ("nothing_is_lost", "nothing_is_lost", "usage_adds_up")))


@move(0.5, essential=True, costly=True)
def cycle_within_limits(host, world):
    host.audit("cycle_within_limits", tick(host, world))


@move(8, essential=True)
def cycle_unless_idle(host, world):
    host.audit("idle_means_idle", tick(host, world))


@move(1, "later-improvements", essential=True, costly=True)
def wake_everything(host, world):
    host.audit("nothing_that_fits_is_parked", tick(host, world), pick(world, host.books.running))


@move(0.2, essential=True, costly=True)
def make_twin(host, world):
    host.drop_twin()
    host.make_twin(
        pick(world, ["fork"] * 50 + ["snapshot"] * 45 + ["file"] + ["pickle"] * 4 * ("bulk" in world.features))
    )


@move(12, essential=True)
def drop_twin(host, world):
    if host.twin is not None:
        host.drop_twin(restart=world.rng.random() < 0.5)


@move(0.02, "forecasts", costly=True)
def forecast(host, world):
    host.audit("forecast_changes_nothing", host.now)


@move(0.05, essential=True, costly=True)
def change_nothing(host, world):
    key = pick(world, host.books.phase)
    calls = [
        *[("explain", pick(world, host.books.waiting))] * 6,
        ("resize", key, -1),
        ("reclaim", key, 99),
        ("cycle", float("nan")),
        ("submit", key),
        ("finish", "unknown"),
        ("remove", "ClusterQueue", "unknown"),
        ("fail_node", "unknown"),
    ]
    host.audit("changes_nothing", *pick(world, calls))
