"""The options, and the tables at the end of a run."""

import pytest
from rich.console import Console
from rich.table import Table

TABLES = {}


def pytest_addoption(parser):
    parser.addoption("--peer", help="a command that drives a scenario file and prints its totals as JSON")
    parser.addoption("--operations", default="", help="a pattern for the operations that test_growth.py times")


@pytest.fixture
def add_row(benchmark):
    """Add a row to the table of that title, and keep it with the saved run."""

    def add(title, row):
        TABLES.setdefault(title, []).append(row)
        benchmark.extra_info.update(row)

    return add


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    console = Console(width=180, color_system=None)
    for title, rows in reversed(TABLES.items()):
        table = Table(*rows[0], title=title, box=None, title_justify="left")
        for row in rows:
            table.add_row(*map(str, row.values()))
        with console.capture() as capture:
            console.print(table)
        terminalreporter.write("\n" + capture.get())
