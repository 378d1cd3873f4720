"""The figures of docs/policies.md. They are in simulated time, so the same on every machine. Run with -s."""

from functools import cache
from pathlib import Path

import pytest

from shunter.sim import compare, read_trace
from shunter.sim.units import format_duration, format_work

TRACES = Path(__file__).resolve().parents[2] / "shared" / "traces"
FILES = {"KTH": "KTH-SP2.swf.gz", "Philly": "philly.csv.gz", "NASA": "NASA-iPSC-1993-3.1-cln.swf.gz"}
SMALL, LARGE = "1", "17-64"

pytestmark = pytest.mark.skipif(not TRACES.is_dir(), reason="no ../shared beside this checkout")


@cache
def trace_of(log):
    return read_trace(TRACES / FILES[log])


def summaries(log, variants, **settings):
    outcomes = compare(trace_of(log), variants, workers=1, **settings)
    assert len({len(outcome) for outcome in outcomes.values()}) == 1
    print()
    return {name: outcome.summary() for name, outcome in outcomes.items()}


def print_row(*cells):
    print("|", *(f"{cell} |".lstrip() for cell in cells))


def slowdown(summary):
    return f"{summary['meanBoundedSlowdown']:,.1f}"


def waits_by_size(summary):
    waits = [summary["meanWait"], *(summary["sizes"][size]["meanWait"] for size in (SMALL, LARGE)), summary["maxWait"]]
    return map(format_duration, waits)


LOADS = {
    **{f"KTH, rate {rate}": {"queue_by": "user", "arrival_rate": rate} for rate in (1, 1.15, 1.3)},
    **{f"Philly, {capacity} GPUs": {"capacity": capacity} for capacity in (640, 600, 560)},
    **{f"NASA, rate {rate}": {"queue_by": "user", "arrival_rate": rate} for rate in (1.3, 1.5, 1.6)},
}
MODES = {
    "Kueue": {},
    "**balanced**": {"policy": "balanced"},
    "Kueue, fair sharing": {"fair_sharing": True},
    "Backfill": {"strategy": "backfill"},
}


@pytest.mark.parametrize("load", LOADS)
def test_balanced(load):
    for mode, summary in summaries(load.partition(",")[0], MODES, **LOADS[load]).items():
        assert summary["lostWork"] == 0
        worst = max(queue["meanWait"] for queue in summary["queues"].values())
        waits = map(format_duration, [summary["meanWait"], worst, summary["maxWait"]])
        print_row(load if mode == "Kueue" else "", mode, *waits, slowdown(summary))


def test_one_queue_without_limits():
    variants = {policy: {"policy": policy} for policy in ("kueue", "balanced")}
    for policy, summary in summaries("NASA", variants, arrival_rate=1.5).items():
        print(
            f"NASA in one queue, {policy}: slowdown {slowdown(summary)}, {format_duration(summary['maxWait'])} at most"
        )


@pytest.mark.parametrize("load", ["KTH, rate 1", "Philly, 640 GPUs", "NASA, rate 1.5"])
def test_nearby_loads(load):
    rate = LOADS[load].get("arrival_rate", 1)
    variants = {str(factor): {"arrival_rate": rate * factor} for factor in (0.99, 0.995, 1, 1.005, 1.01)}
    runs = summaries(load.partition(",")[0], variants, policy="balanced", **LOADS[load]).values()

    def spread(key, as_text):
        return " to ".join(as_text(pick(run[key] for run in runs)) for pick in (min, max))

    waits = (spread(key, format_duration) for key in ("meanWait", "maxWait"))
    print_row(load, *waits, spread("meanBoundedSlowdown", "{:.0f}".format))


STRATEGIES = {
    "BestEffortFIFO": {},
    "StrictFIFO": {"strategy": "strict-fifo"},
    "Backfill, exact run times": {"strategy": "backfill", "estimates": "exact"},
    "Backfill, users' limits": {"strategy": "backfill", "estimates": "user"},
}


def test_strategies():
    for strategy, summary in summaries("KTH", STRATEGIES).items():
        print_row(strategy, *waits_by_size(summary), f"{summary['meanBoundedSlowdown']:,.2f}")


PREEMPTIONS = {
    "Classical": {},
    "Classical, improved": {"improvements": "all"},
    "Fair sharing": {"fair_sharing": True},
    "Fair sharing, improved": {"fair_sharing": True, "improvements": "all"},
}


@pytest.mark.parametrize(
    ("log", "settings"), [("Philly", {"capacity": 640}), ("KTH", {"queue_by": "user", "shares": "usage"})]
)
def test_improvements(log, settings):
    for name, summary in summaries(log, PREEMPTIONS, preemption="reclaim", stop_time="30s", **settings).items():
        losses = f"{summary['evictions']:,}", format_work(summary["lostWork"])
        print_row(log if name == "Classical" else "", name, *waits_by_size(summary), *losses)
