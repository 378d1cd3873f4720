"""The five scenarios beside Kueue's scheduling core, or beside the peer given with --peer."""

import json
import statistics
import time
from functools import cache
from pathlib import Path

import pytest
from driver import TOTALS, Stopwatch, drive, prepare, run_peer
from scenarios import SCENARIOS

RECORDED = json.loads(Path(__file__).with_name("kueue.json").read_text())

pytestmark = pytest.mark.parametrize("name", SCENARIOS, scope="module")


@cache
def scenario_named(name):
    scenario_named.cache_clear()  # They are large.
    return SCENARIOS[name]()


@pytest.mark.benchmark(group="scenarios", timer=time.process_time)
def test_throughput(name, benchmark, add_row, pytestconfig):
    scenario, command = scenario_named(name), pytestconfig.getoption("--peer")
    ours = benchmark.pedantic(drive, setup=lambda: (prepare(scenario), {}), rounds=5)
    seconds = benchmark.stats["median"] if benchmark.stats else ours["seconds"]
    peer = run_peer(command, scenario) if command else RECORDED[name]
    same = all(ours[total] == peer[total] for total in TOTALS)
    title = "Beside the peer, in the same run" if command else "Beside Kueue's recorded times (ratios are estimates)"
    row = {"scenario": name, "shunter s": f"{seconds:.3f}", "peer s": f"{peer['seconds']:.3g}"}
    add_row(title, row | {"ratio": f"{peer['seconds'] / seconds:.0f}", "same decisions": "yes" if same else "NO"})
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

    benchmark.pedantic(lambda *arguments: improved.append(drive(*arguments)), setup=setup, rounds=3)
    ratio = statistics.median(run["seconds"] for run in improved) / statistics.median(plain)
    row = {"scenario": name, "times as long": f"{ratio:.2f}", "preemptions": improved[0]["preemptions"]}
    add_row("With all improvements, against none", row)
