"""The five scenarios beside Kueue's scheduling core, or beside the peer given with --peer."""

import json
import statistics
import time
from functools import cache
from pathlib import Path

import pytest
from driver import TOTALS, PeerError, Stopwatch, drive, mean_wait_seconds, prepare, run_peer
from scenarios import SCENARIOS

RECORDED = json.loads(Path(__file__).with_name("kueue.json").read_text())

pytestmark = pytest.mark.parametrize("name", SCENARIOS, scope="module")


@cache
def scenario_named(name):
    scenario_named.cache_clear()  # They are large.
    return SCENARIOS[name]()


def times(ratio):
    return f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"


def outcome(totals, scenario):
    wait = mean_wait_seconds(totals, scenario)
    return {
        "admissions": f"{totals['admissions']:,}",
        "evictions": f"{totals['preemptions']:,}",
        "mean wait s": "not reported" if wait is None else f"{wait:,.3f}",
        "mean admission time s": f"{totals['admissionMsSum'] / max(totals['admissions'], 1) / 1000:,.3f}",
        "end s": f"{totals['endMs'] / 1000:,.2f}",
    }


@pytest.mark.benchmark(group="scenarios", timer=time.process_time)
def test_throughput(name, benchmark, add_row, pytestconfig):
    scenario, command = scenario_named(name), pytestconfig.getoption("--peer")
    try:
        peer = run_peer(command, scenario) if command else RECORDED[name]
    except (PeerError, OSError) as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    ours = benchmark.pedantic(drive, setup=lambda: (prepare(scenario), {}), rounds=5)
    seconds = benchmark.stats["median"] if benchmark.stats else ours["seconds"]
    same = all(ours[total] == peer[total] for total in TOTALS)
    title = "Beside the peer, in the same run" if command else "Beside Kueue's recorded times (ratios are estimates)"
    row = {"scenario": name, "shunter s": f"{seconds:.3f}", "peer s": f"{peer['seconds']:.3g}"}
    add_row(title, row | {"ratio": times(peer["seconds"] / seconds), "same decisions": "yes" if same else "NO"})
    for side, totals in () if same else [("shunter", ours), ("peer", peer)]:
        add_row("Where the decisions differ", {"scenario": name, "by": side} | outcome(totals, scenario))
    assert same or command


@pytest.mark.benchmark(group="scenarios, each call timed")
def test_cycle_times(name, benchmark, add_row):
    scheduler, *rest = prepare(scenario_named(name))
    stopwatch = Stopwatch(scheduler)
    benchmark.pedantic(drive, (stopwatch, *rest))
    cuts = statistics.quantiles(stopwatch.nanoseconds["cycle"], n=100, method="inclusive")
    row = {"scenario": name, "p50 cycle us": f"{cuts[49] / 1e3:.1f}", "p99 cycle us": f"{cuts[98] / 1e3:.0f}"}
    totals = {f"{call} ms": f"{sum(samples) / 1e6:.1f}" for call, samples in stopwatch.nanoseconds.items()}
    add_row("Time inside shunter's calls", row | totals)


@pytest.mark.benchmark(group="scenarios, all improvements", timer=time.process_time)
def test_improvements(name, benchmark, add_row):
    scenario, plain, improved = scenario_named(name), [], []

    def setup():
        plain.append(drive(*prepare(scenario))["seconds"])
        return prepare(scenario, "all"), {}

    benchmark.pedantic(lambda *arguments: improved.append(drive(*arguments)), setup=setup, rounds=5)
    ratio = min(run["seconds"] for run in improved) / min(plain)
    row = {"scenario": name, "times as long": f"{ratio:.2f}", "preemptions": improved[0]["preemptions"]}
    add_row("With all improvements, against none", row)


class Echo:
    """Answers as a scheduler did, at next to no cost, so that what is left is the driver's own time."""

    submit = finish = release = staticmethod(id)

    def __init__(self, readiness, decisions):
        self._next_ready, self._next_decisions = iter(readiness).__next__, iter(decisions).__next__

    @property
    def ready(self):
        return self._next_ready()

    def cycle(self, now):
        return self._next_decisions()


class Witness:
    """Passes calls on to a scheduler, and keeps its answers."""

    def __init__(self, scheduler):
        self.scheduler, self.readiness, self.decisions = scheduler, [], []
        self.submit, self.finish, self.release = scheduler.submit, scheduler.finish, scheduler.release

    @property
    def ready(self):
        self.readiness.append(self.scheduler.ready)
        return self.readiness[-1]

    def cycle(self, now):
        self.decisions.append(self.scheduler.cycle(now))
        return self.decisions[-1]


@pytest.mark.benchmark(group="scenarios, the driver alone", timer=time.process_time)
def test_the_driver_alone(name, benchmark, add_row):
    scheduler, arrivals, *rest = prepare(scenario_named(name))
    witness, runs = Witness(scheduler), []
    drive(witness, list(arrivals), *rest)
    benchmark.pedantic(
        lambda: runs.append(drive(Echo(witness.readiness, witness.decisions), list(arrivals), *rest)), rounds=5
    )
    add_row("The driver alone", {"scenario": name, "s": f"{statistics.median(run['seconds'] for run in runs):.3f}"})
