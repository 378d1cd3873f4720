"""The look that the report's charts share."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from shunter.model.wording import printable
from shunter.sim._result import Result
from shunter.sim._trace import Floats
from shunter.sim.units import format_duration

WIDTH = 11  # inches
STEPS = 300  # in a time line, however many jobs there are

BLUE, ORANGE, RED, GREY, INK = "#3b75af", "#ef8636", "#c53a32", "#9aa5b1", "#1f2933"
PALETTE = (BLUE, ORANGE, "#519e3e", "#8d69b8", "#58bbcc", "#d57dbf", "#84584e", "#bcbd45")

_DAY = 86400
_FARTHEST_DATE = 5e10  # seconds from the epoch; matplotlib draws only the years 1 to 9999
_WAIT_TICKS = {0: "0", 60: "1 min", 600: "10 min", 3600: "1 h", 21600: "6 h", _DAY: "1 d", 7 * _DAY: "7 d"} | {
    days * _DAY: f"{days} d" for days in (30, 365)
}
_DATE_FORMATS = {  # for ticks that are years, months, days, hours, minutes and seconds apart
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y", "%Y", "%Y", "%d %b %Y", "%d %b %Y"],
}
_STYLE = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": "#e4e7eb",
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser draws the text, in whatever script it is.
    "svg.hashsalt": "shunter",
    "text.parse_math": False,  # A name with dollar signs is no formula.
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")
        yield


def figure(height: float, rows: int = 1, columns: int = 1, *, sharex: bool = False) -> tuple[Figure, list[Axes]]:
    whole = Figure((WIDTH, height), layout="constrained")
    return whole, list(whole.subplots(rows, columns, sharex=sharex, squeeze=False).flat)


def svg(whole: Figure) -> bytes:
    buffer = io.BytesIO()
    whole.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return buffer.getvalue()


def label(name: str, longest: int = 28) -> str:
    name = printable(name)
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"


class TimeAxis:
    """Equal steps from the first arrival to the last finish, shown as dates where the trace has them."""

    def __init__(self, result: Result, steps: int = STEPS) -> None:
        self._first = float(result.submit[0])
        self.edges: Floats = np.linspace(self._first, max(result.end.max(), self._first + 1), steps + 1)
        dated = result.origin is not None and abs(result.origin) + self.edges[-1] < _FARTHEST_DATE
        self._origin = result.origin if dated else None
        span = self.edges[-1] - self._first
        self._unit, self._length = ("days", _DAY) if span > 3 * _DAY else ("hours", 3600)
        self.x = self.position((self.edges[1:] + self.edges[:-1]) / 2)

    def position(self, seconds: Floats) -> Floats:
        return (seconds - self._first) / self._length if self._origin is None else (seconds + self._origin) / _DAY

    def apply(self, axes: Axes, most_ticks: int = 10, *, with_year: bool = True) -> None:
        axes.set_xlim(*self.position(self.edges[[0, -1]]))
        if self._origin is None:
            axes.set_xlabel(f"{self._unit} since the first job")
        else:
            locator = AutoDateLocator(minticks=2, maxticks=most_ticks)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            formatter = ConciseDateFormatter(locator, **_DATE_FORMATS, show_offset=with_year)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_formatter(formatter)


def wait_axis(axes: Axes, longest: float, name: Literal["x", "y"] = "x") -> None:
    """Logarithmic from a minute up, and linear below so that it has a zero."""
    axis, set_scale = (axes.xaxis, axes.set_xscale) if name == "x" else (axes.yaxis, axes.set_yscale)
    set_scale("symlog", linthresh=60, linscale=0.8)
    ticks = [seconds for seconds in _WAIT_TICKS if seconds <= max(longest * 1.5, 60)]
    axis.set_ticks(ticks, [_WAIT_TICKS[seconds] for seconds in ticks])
    axis.set_minor_locator(NullLocator())
    axes.set(**{f"{name}lim": (-8, max(longest * 1.5, 70))})


def count_axis(axes: Axes) -> None:
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.set_ylim(bottom=0)


def rows_axis(axes: Axes, names: Sequence[str], rows: int | None = None) -> None:
    """One row for each name, from the top down."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim((rows or len(names)) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)


def bars(
    axes: Axes, title: str, values: Sequence[float], texts: Sequence[str] | None = None, color: str = BLUE
) -> None:
    """Each bar carries its value, by default a duration, in place of an axis."""
    drawn = axes.barh(range(len(values)), values, 0.65, color=color)
    axes.bar_label(
        drawn, texts or [format_duration(value) for value in values], padding=3, bbox={"color": "white", "pad": 0.5}
    )
    axes.set(title=title, xticks=[], xlim=(0, 1.35 * max(values) or 1))
    axes.spines["bottom"].set_visible(False)
