"""The five scenarios beside Kueue's scheduling core, or beside the peer given with --peer."""

import json
import statistics
import time
from functools import cache
from pathlib import Path

import pytest
from driver import TOTALS, PeerError, Stopwatch, drive, drive_in_bulk, mean_wait_seconds, prepare, run_peer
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
    in_bulk = []

    def setup():  # The two drivers take turns, so that a slow spell of the machine falls on both.
        in_bulk.append(drive_in_bulk(*prepare(scenario)))
        return prepare(scenario), {}

    ours = benchmark.pedantic(drive, setup=setup, rounds=5)
    assert all(ours[total] == in_bulk[0][total] for total in TOTALS)
    seconds = benchmark.stats["median"] if benchmark.stats else ours["seconds"]
    bulk_seconds = statistics.median(run["seconds"] for run in in_bulk)
    same = all(ours[total] == peer[total] for total in TOTALS)
    title = "Beside the peer, in the same run" if command else "Beside Kueue's recorded times (ratios are estimates)"
    row = {"scenario": name, "peer s": f"{peer['seconds']:.3g}"}
    row |= {"single calls s": f"{seconds:.3f}", "ratio": times(peer["seconds"] / seconds)}
    row |= {"in bulk s": f"{bulk_seconds:.3f}", "ratio in bulk": times(peer["seconds"] / bulk_seconds)}
    add_row(title, row | {"same decisions": "yes" if same else "NO"})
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

    submit = finish = submit_many = finish_many = release = staticmethod(id)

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

    def __getattr__(self, name):
        return getattr(self.scheduler, name)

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
    witness = Witness(scheduler)
    drive(witness, list(arrivals), *rest)

    def seconds_of(driver):
        echoes = [Echo(witness.readiness, witness.decisions) for _ in range(5)]
        return f"{statistics.median(driver(echo, list(arrivals), *rest)['seconds'] for echo in echoes):.3f}"

    row = {"scenario": name, "single calls s": benchmark.pedantic(seconds_of, [drive])}
    add_row("The driver alone", row | {"in bulk s": seconds_of(drive_in_bulk)})
