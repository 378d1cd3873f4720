"""Reading in bulk gives what reading cell by cell gives, from files and from frames."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sim_samples import write

from shunter import InvalidInputError, simulate
from shunter.sim import read_trace
from shunter.sim._readers import source, table
from shunter.sim._readers.bulk import as_texts, plain_dates, plain_numbers


def everything(trace):
    numbers = [trace.line, trace.submit, trace.runtime, trace.recorded_wait, *map(trace.amounts, trace.resources())]
    labels = {name: [label.names[code] for code in label.codes] for name, label in trace.labels.items()}
    return repr([column.tolist() for column in numbers]), trace.id.tolist(), labels, trace.origin, trace.notes


@given(st.lists(st.text("0123456789.-\0 e", max_size=20) | st.floats(0, 1e15).map(repr), min_size=1))
def test_a_plain_number_is_exactly_what_float_gives(texts):
    for text, value in zip(texts, plain_numbers(as_texts(texts))[0], strict=True):
        assert math.isnan(value) or value == float(text.strip("\0"))
        assert not (math.isnan(value) and text.replace(".", "", 1).isdecimal())


PARTS = st.tuples(*map(st.integers, (1965, 0, 0, 0, 0, 0), (2210, 13, 32, 24, 60, 60)))
ENDINGS = st.sampled_from(["", "Z", ".5", ".123456789+05:30", "-0800", "x"])


@given(st.lists(st.tuples(PARTS, ENDINGS), min_size=1))
def test_a_plain_date_is_exactly_what_datetime_gives(dates):
    texts = ["{}-{:02}-{:02} {:02}:{:02}:{:02}".format(*parts) + ending for parts, ending in dates]
    for text, seconds in zip(texts, plain_dates(as_texts(texts)), strict=True):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            assert math.isnan(seconds)
        else:
            expected = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            assert seconds == expected or (math.isnan(seconds) and not 1970 <= moment.year < 2200)


CELLS = st.sampled_from(["1", "60", " 7", "2.5", "0", "", "x", "é", "Total", "id", '"3"', '"a,b"', '"a\nb"', "y" * 80])


@settings(max_examples=40)
@given(st.lists(st.lists(CELLS, min_size=4, max_size=6), max_size=12), st.sampled_from([1, 30, 1000]))
def test_blocks_give_the_rows_that_the_csv_module_gives(tmp_path, monkeypatch, rows, size):
    path = write(
        tmp_path, "jobs.csv", "\n".join(["id,submit,runtime,gpus,team", *["1,1,1,1,a"] * 9, *map(",".join, rows)])
    )
    with monkeypatch.context() as patch:
        patch.setattr(source, "BLOCK_SIZE", size)
        in_blocks = read_trace(path)
        patch.setattr(table.Block, "needs_parser", property(lambda _: True, lambda *_: None), raising=False)
        by_rows = read_trace(path)
    assert everything(in_blocks) == everything(by_rows)
    assert in_blocks.skipped == by_rows.skipped


def test_swf_keeps_its_order_among_irregular_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_SIZE", 100)
    job = "{} 5 0 {} 4 -1 -1 -1 -1 -1 {} 7 1 -1 -1 -1 -1 -1"
    lines = ["; Preemption: Double", job.format(1, 10, 1) + " extra", job.format(2, "1e1", 1), ";" + " word" * 17]
    lines += ["\t" + job.format(3, 10, 1), job.format(3, 4, 2), job.format(4, "x", 1), job.format(5, 10, 1)]
    trace = read_trace(write(tmp_path, "log.swf", "\n".join(lines)))
    assert (trace.id.tolist(), trace.line.tolist(), set(trace.runtime)) == (["1", "2", "3", "5"], [2, 3, 5, 8], {10})
    assert [rows.first_line for rows in trace.skipped.values()] == [6, 7]


NOON = datetime(2024, 1, 2, 12)
COLUMNS = {
    "Job ID": ["b", "a", "c"],
    "submit": [NOON + timedelta(seconds=600), NOON, None],
    "runtime_min": [timedelta(seconds=300.125), timedelta(days=1), timedelta(seconds=5)],
    "gpus": [4, 8, 1],
    "team": [7, None, 7],
    "unused": [[1], [], None],
}


@pytest.mark.parametrize("library", [None, "pandas", "polars"])
def test_a_frame_is_a_trace_and_a_result_makes_one(library):
    frame_of = pytest.importorskip(library).DataFrame if library else dict
    result = simulate(frame_of(COLUMNS), capacity=8)
    assert result.origin == NOON.replace(tzinfo=UTC).timestamp()
    assert result.skipped["no value for submit"].first_line == 3
    jobs = frame_of(result.columns())
    assert [list(jobs[name]) for name in ("id", "queue", "runtime", "wait")] == [
        ["a", "b"],
        ["(none)", "7"],
        [86400, 300.125],
        [0, 85800],
    ]


def test_arrays_and_the_options_for_reading():
    trace = read_trace({"t": np.array([2.5, 1.234]), "runtime": range(1, 3), "gpus": (1, 2)}, map={"submit": "t"})
    assert (trace.submit.tolist(), trace.runtime.tolist()) == ([1.234, 2.5], [2, 1])
    slurm = {"JobID": ["1", "1.0"], "Submit": [NOON] * 2, "Elapsed": ["01:00"] * 2, "AllocTRES": ["cpu=3"] * 2}
    assert read_trace(slurm).amounts("cpu").tolist() == [3]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (None, "got NoneType"),
        ([{"submit": 0}], "a mapping of columns, got list"),
        ({"submit": [0, 1], "runtime": [1]}, "'runtime' has 1 values, but 'submit' has 2"),
        ({"submit": 0}, "'submit': expected a list or an array, got int"),
        ({"submit": np.zeros((2, 2))}, "one value for each job"),
        ({"submit": [], "runtime": [], "gpus": []}, "no rows of jobs"),
        ({"submit": [0], "gpus": [1]}, "no column gives the run time"),
    ],
)
def test_what_is_wrong_with_a_frame(frame, message):
    with pytest.raises(InvalidInputError, match=message):
        read_trace(frame)
