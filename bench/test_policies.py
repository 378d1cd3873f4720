"""The tables of docs/policies.md. They are in simulated time, so the same on every machine. Run with -s."""

from pathlib import Path

import pytest

from shunter.sim import Result, compare
from shunter.sim.units import format_duration, format_work
from shunter.sim.variants import variants_of

TRACES = Path(__file__).resolve().parents[2] / "shared" / "traces"
SMALL, LARGE = "1", "17-64"

STRATEGIES = ["strategy=strict-fifo", "strategy=backfill estimates=exact"]
IMPROVEMENTS = ["improvements=all", "fair-sharing=on", "fair-sharing=on improvements=all"]
RECLAIMING = {"preemption": "reclaim", "stop_time": "30s"}
COMPARISONS = {
    "kth-strategies": ("KTH-SP2.swf.gz", {}, [*STRATEGIES, "strategy=backfill estimates=user"]),
    "philly-strategies": ("philly.csv.gz", {"capacity": 640}, STRATEGIES),
    "philly-one-queue": ("philly.csv.gz", {"capacity": 640, "queue_by": "none"}, STRATEGIES),
    "philly-improvements": ("philly.csv.gz", {"capacity": 640, **RECLAIMING}, IMPROVEMENTS),
    "kth-improvements": ("KTH-SP2.swf.gz", {"queue_by": "user", "shares": "usage", **RECLAIMING}, IMPROVEMENTS),
}


def cells(outcome):
    if not isinstance(outcome, Result):
        return ["eviction loop"]
    summary = outcome.summary()
    small, large = summary["sizes"][SMALL], summary["sizes"][LARGE]
    waits = [summary["meanWait"], small["meanWait"], small["p95Wait"], large["meanWait"], large["p95Wait"]]
    return [
        *map(format_duration, [*waits, summary["maxWait"]]),
        f"{summary['meanBoundedSlowdown']:,.2f}",
        f"{summary['utilisation']:.1%}",
        f"{summary['evictions']:,}",
        format_work(summary["lostWork"]),
    ]


@pytest.mark.skipif(not TRACES.is_dir(), reason="no ../shared beside this checkout")
@pytest.mark.parametrize("name", COMPARISONS)
def test_policies(name):
    trace, settings, changes = COMPARISONS[name]
    outcomes = compare(TRACES / trace, variants_of(changes, None), workers=1, **settings)
    assert len({len(outcome) for outcome in outcomes.values() if isinstance(outcome, Result)}) == 1
    print(f"\n{name}")
    for variant, outcome in outcomes.items():
        print(f"| {variant} | {' | '.join(cells(outcome))} |")


LOADS = {
    "KTH-SP2.swf.gz": [{"queue_by": "user", "arrival_rate": rate} for rate in (1, 1.15, 1.3)],
    "philly.csv.gz": [{"capacity": capacity} for capacity in (640, 600, 560)],
    "NASA-iPSC-1993-3.1-cln.swf.gz": [{"queue_by": "user", "arrival_rate": rate} for rate in (1.3, 1.5, 1.6)],
}
MODES = ["policy=balanced", "fair-sharing=on", "strategy=backfill"]


@pytest.mark.skipif(not TRACES.is_dir(), reason="no ../shared beside this checkout")
@pytest.mark.parametrize(("trace", "settings"), [(trace, each) for trace, loads in LOADS.items() for each in loads])
def test_balanced(trace, settings):
    print(f"\n{trace} {settings}")
    for variant, outcome in compare(TRACES / trace, variants_of(MODES, None), workers=1, **settings).items():
        summary = outcome.summary()
        assert summary["lostWork"] == 0
        worst = max(queue["meanWait"] for queue in summary["queues"].values())
        waits = map(format_duration, [summary["meanWait"], worst, summary["maxWait"]])
        print(f"| {variant} | {' | '.join(waits)} | {summary['meanBoundedSlowdown']:,.1f} |")
