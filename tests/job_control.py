"""What the tests of the runners share."""

import time

from shunter import ClusterQueue, Preemption

PATIENCE = 60  # Seconds; reached only by a failing test.


def teams(resource, amount):
    """Queues a and b, which borrow from each other and preempt."""
    preemption = Preemption(within_queue="LowerPriority", reclaim="Any", borrow="LowerPriority")
    return [ClusterQueue(team, {resource: amount}, cohort="lab", preemption=preemption) for team in "ab"]


def until(condition):
    give_up_time = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < give_up_time, "the condition never came true"
        time.sleep(0.005)
    return result


def state(runner, future):
    with runner.locked() as scheduler:
        return scheduler.state(future.key)


def assert_nothing_is_held(runner):
    runner.check_invariants()
    with runner.locked() as scheduler:
        assert len(scheduler) == 0
        assert {resource.usage for resource in scheduler.cohort_status("lab").resources} == {0}
