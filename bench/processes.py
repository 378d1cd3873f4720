"""Measuring a process of its own."""

import subprocess
import sys
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small go-between launches it.
GO_BETWEEN = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def python(*arguments):
    printed = subprocess.check_output([sys.executable, "-c", GO_BETWEEN, sys.executable, *map(str, arguments)])
    output, _, figures = printed.rstrip().rpartition(b"\n")
    seconds, peak = map(float, figures.split())
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output)
