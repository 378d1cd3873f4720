"""Replay a job history through the scheduler, under other quotas or policies. See docs/simulate.md."""

from shunter.sim._compare import compare
from shunter.sim._engine import EvictionLoopError
from shunter.sim._export import write_jobs_csv
from shunter.sim._readers import read_trace
from shunter.sim._report import write_report
from shunter.sim._result import Result
from shunter.sim._run import simulate
from shunter.sim._trace import Trace

__all__ = [
    "EvictionLoopError",
    "Result",
    "Trace",
    "compare",
    "read_trace",
    "simulate",
    "write_jobs_csv",
    "write_report",
]
