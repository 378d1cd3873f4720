"""Decisions recorded from Kueue: a sample kept in kueue_cases/, and all of them where ../shared is present.

The sample is every twelfth case of each generated group, and `differences`, small cases that are easy to get wrong.
A case is a list of events, as in docs/replay.md, and an event's `expect` is what Kueue did at the commit that
docs/compatibility.md names.
"""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from shunter import Replayer, Scheduler

GROUPS = ["quota", "preemption", "fair-sharing", "topology", "topology-preemption", "elastic", "node-failure", "mixed"]
LIFE_CYCLE = ["checks", "timeouts", "usage-sharing"]
GENERATED = [f"random/{group}.jsonl.gz" for group in GROUPS + LIFE_CYCLE]
UPSTREAM = [f"upstream/{group}.jsonl.gz" for group in ("quota", "preemption", "fair-sharing", "topology")]
STEP_BY_STEP = [*GENERATED, *UPSTREAM, "differences.jsonl"]
CHECKS = {
    "every step": STEP_BY_STEP,
    "every step, restarting after each cycle": ["--restart", *STEP_BY_STEP],
    "outcomes, with and without improvements": ["reports.jsonl", "reports-2.jsonl"],
    "evictions end with all improvements": ["--settles", *GENERATED],
}
SLOW = {"--restart", "--settles"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.soak] * (words[0] in SLOW)) for name, words in CHECKS.items()]
)
def test_all_recorded_cases(shared, name):
    command = [sys.executable, "check.py", *CHECKS[name]]
    result = subprocess.run(command, cwd=shared / "conformance", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def filled(result):
    return {name: value for name, value in result.items() if value}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("group", [*GROUPS, *LIFE_CYCLE, "differences"])
def test_sample_of_recorded_cases(group, restart):
    with gzip.open(Path(__file__).parent / "kueue_cases" / f"{group}.jsonl.gz") as lines:
        cases = [json.loads(line) for line in lines]
    assert len(cases) >= 10
    for case in cases:
        replayer = Replayer()
        for number, event in enumerate(case["events"]):
            expected, hint = event.pop("expect", None), event.pop("note", None)
            result = replayer.feed(event)
            if expected is not None:
                assert filled(result) == filled(expected), f"{case['id']}, event {number}: {hint}"
            if restart and event["op"] == "cycle":
                replayer.scheduler = Scheduler.restore(replayer.scheduler.snapshot())
        replayer.scheduler.check_invariants()
