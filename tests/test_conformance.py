"""The recorded decisions of Kueue, where the folder that has them is present."""

import subprocess
import sys

import pytest

CHECKS = {
    "every step, restarting after each cycle": (["--restart"], "*/*.jsonl.gz"),
    "every step": ([], "*/*.jsonl.gz"),
    "outcomes, with and without improvements": ([], "reports.jsonl"),
    "evictions end with all improvements": (["--settles"], "random/*.jsonl.gz"),
}


@pytest.mark.parametrize("name", CHECKS)
def test_recorded_cases(shared, name):
    folder, (options, pattern) = shared / "conformance", CHECKS[name]
    command = [sys.executable, folder / "check.py", *options, *sorted(folder.glob(pattern))]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
