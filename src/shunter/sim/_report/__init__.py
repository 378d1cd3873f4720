"""One self-contained HTML page about a run, or about several side by side."""

from collections.abc import Mapping
from pathlib import Path

from shunter._extras import require
from shunter.sim._compare import Outcome
from shunter.sim._readers import FilePath
from shunter.sim._result import Result


def write_report(results: Result | Mapping[str, Outcome], path: FilePath, *, p95_under: float | None = None) -> None:
    """Write the page for a result or a comparison. `p95_under` is a goal for the wait, in seconds, to mark on it."""
    require("matplotlib", extra="report")
    from shunter.sim._report.page import page

    Path(path).write_text(page({"": results} if isinstance(results, Result) else results, p95_under), encoding="utf-8")
