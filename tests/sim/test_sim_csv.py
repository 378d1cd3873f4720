import gzip
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sim_samples import write

from shunter import InvalidInputError
from shunter.sim import read_trace

CLEAN = """\
timestamp,duration,num_gpus,cluster
2024-01-31 10:00:00,1500.5,8,6214e9
2024-01-02 09:30:00,60,1,103959
2024-01-02 09:30:00,7200,2,6214e9
"""


def read(tmp_path, text, name="jobs.csv", **options):
    return read_trace(write(tmp_path, name, text), **options)


def essence(trace):
    teams = trace.labels[trace.queue_by]
    names = [teams.names[code] for code in teams.codes]
    return trace.origin, trace.submit.tolist(), trace.runtime.tolist(), trace.amounts("gpu").tolist(), names


EXPECTED = (
    datetime(2024, 1, 2, 9, 30, tzinfo=UTC).timestamp(),
    [0, 0, 29 * 86400 + 1800],
    [60, 7200, 1500.5],
    [1, 2, 8],
    ["103959", "6214e9", "6214e9"],
)
SEMICOLONS = CLEAN.replace(",", ";")


def dates(late, early):
    return SEMICOLONS.replace("2024-01-31 10:00:00", late).replace("2024-01-02 09:30:00", early)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        gzip.compress(CLEAN.encode()),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n\n") + ",,,,\n",
        "Jobs by user, all teams\n\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("timestamp,duration,num_gpus,cluster", "Submit Time,RunTime (s),GPUs, Team "),
        CLEAN.replace("1500.5", '"1,500.5"').replace("7200", '"7,200"'),
        SEMICOLONS.replace("1500.5", "1.500,5").replace("7200", "7.200"),
        SEMICOLONS.replace("1500.5", "1\xa0500,5"),
        CLEAN.replace("1500.5", "0:25:00.5").replace(",60,", ",1m,").replace("7200", "0 days 02:00:00"),
        CLEAN.replace("8,6214e9", "8.0,6214E9").replace("2,6214e9", "2,6214e9\n2024-01-02,0,1,x").replace("E9", "e9"),
        dates("31/01/2024 10:00", "02/01/2024 9:30"),
        dates("1/31/2024 10:00:00 AM", "1/2/2024 9:30:00 AM"),
        dates("31.01.2024 10:00", "02.01.2024 09:30"),
        dates("2024/01/31 10:00", "2024/1/2 09:30"),
        dates("31 Jan 2024 10:00", "January 2, 2024 09:30"),
        dates("Wed Jan 31 10:00:00 UTC 2024", "2024-01-02 09:30:00 UTC"),
        dates("2024-01-31T11:00:00+01:00", "2024/01/02 04:30:00 -0500"),
        dates("1706695200", "1704187800"),
        dates("31 January 2024 11:00 GMT+1", "Tue, 02 Jan 2024 09:30:00 +0000"),
        dates("10:00 31/01/2024", "02-Jan-2024 09:30"),
        dates("2024-01-31T10:00:00.000Z", "2024-01-02T04:00:00-0530"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert essence(read(tmp_path, text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "named", "options"),
    [
        (dates("45322.4166666667", "45293.3958333333"), "--date-format", {"date_format": "spreadsheet"}),
        (dates("1706695200000", "1704187800000"), "--date-format", {"date_format": "milliseconds"}),
        (dates("31/01/24 10:00", "02/01/24 09:30"), "--date-format", {"date_format": "day-first"}),
        (dates("20240131100000", "20240102093000"), "--date-format", {"date_format": "%Y%m%d%H%M%S"}),
        (CLEAN.replace(",60,", ",01:00,"), "--duration-unit", {"duration_unit": "s"}),
        (CLEAN.replace("timestamp", "when"), "--map submit=", {"map": {"submit": "When"}}),
        (CLEAN.replace("num_gpus", "cards"), "--map gpus=", {"map": {"gpus": "cards"}}),
        (CLEAN.partition("\n")[2], "--columns", {"columns": ["submit", "runtime", "gpus", "team"]}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    ],
)
def test_an_error_names_the_option_that_settles_it(tmp_path, text, named, options):
    with pytest.raises(InvalidInputError, match=named):
        read(tmp_path, text)
    assert essence(read(tmp_path, text, **options)) == EXPECTED


def test_day_and_month_are_not_guessed(tmp_path):
    text = "submit,runtime,gpus\n01/02/2024,5,1\n01/03/2024,5,1\n"
    with pytest.raises(InvalidInputError, match=r"line 2, column 'submit': '01/02/2024'.*--date-format day-first"):
        read(tmp_path, text)
    assert read(tmp_path, text, date_format="month-first").submit[1] == 86400
    assert read(tmp_path, text, date_format="day-first").submit[1] == 29 * 86400


@pytest.mark.parametrize("text", ["2024-02-30T00:00:00", "March 2024", "10:30", "3 Mar 24", "3 Mar 2024 10:00 CST"])
def test_no_part_of_a_date_is_made_up(tmp_path, text):
    trace = read(tmp_path, "submit,runtime,gpus\n" + "2024-02-29T00:00:00,5,1\n" * 1000 + f"{text},5,1\n")
    assert (len(trace), trace.skipped["submit is not a date"].first_line) == (1000, 1002)


def test_whole_numbers_that_may_be_a_spreadsheets_days_earn_a_note(tmp_path):
    assert "--date-format spreadsheet" in read(tmp_path, "submit,runtime,gpus\n45322,5,1\n").notes[0]
    with pytest.raises(InvalidInputError, match="--date-format seconds or spreadsheet"):
        read(tmp_path, "JobID|Submit|Elapsed|NCPUS\n1|45322|01:00|1\n")


def test_numbers_are_recognised_below_many_rows_without_a_time(tmp_path):
    assert read(tmp_path, "submit,runtime,gpus\n" + ",5,1\n" * 500 + "#DIV/0!,5,1\n7,5,1\n").submit.tolist() == [7]


@pytest.mark.parametrize("text", ["-3", "\u22123", "(3)", "3-"])
def test_negative_numbers(tmp_path, text):
    assert read(tmp_path, f"submit,runtime,gpus,priority\n0,5,1,{text}\n").priority.tolist() == [-3]


@pytest.mark.parametrize(
    "header",
    [
        "instance,creation_time,scheduled_time,deletion_time,cpu_request",
        "job_id,submission_time,starting_time,finish_time,requested_number_of_resources",
        "id_job,time_submit,time_start,time_end,cpus_req",
    ],
)
def test_the_column_names_of_other_tools(tmp_path, header):
    trace = read(tmp_path, f"{header}\nx,10,25,85,4\n")
    assert (trace.id[0], trace.runtime[0], trace.recorded_wait[0], trace.amounts("cpu")[0]) == ("x", 60, 15, 4)


def test_a_decimal_mark_is_not_guessed(tmp_path):
    text = "submit;runtime;gpus\n0;1.234;1\n"
    with pytest.raises(InvalidInputError, match=r"line 2.*--decimal"):
        read(tmp_path, text)
    assert [read(tmp_path, text, decimal=mark).runtime[0] for mark in ("point", "comma")] == [1.234, 1234]


@pytest.mark.parametrize(
    "header", ["submit,runtime_min,gpus", "submit,Duration in minutes,gpus", "submit,run,gpus\ns,min,"]
)
def test_units_come_from_the_header(tmp_path, header):
    assert read(tmp_path, f"{header}\n0,2,1\n").runtime.tolist() == [120]


def test_start_and_end_give_the_run_time_and_the_recorded_wait(tmp_path):
    trace = read(tmp_path, "job_id,created,started,finished,cpus,mem,priority\nx,10,25,85,500m,2Gi,7\n")
    assert (trace.id[0], trace.runtime[0], trace.recorded_wait[0], trace.priority[0]) == ("x", 60, 15, 7)
    assert (trace.resource, trace.amounts("cpu")[0], trace.amounts("memory")[0]) == ("cpu", 0.5, 2**31)


def test_every_unusable_row_is_counted_with_its_first_line(tmp_path):
    rows = [
        '0,5,1,"two\nlines"',
        "0,0,1,a",
        "0,5,0,a",
        "0,-5,1,a",
        "0,soon,1,a",
        "0,inf,1,a",
        "0,5",
        ",5,1,a",
        "Total,15,3,",
    ]
    trace = read(tmp_path, "submit,runtime,gpus,team\n" + "\n".join(rows))
    assert len(trace) == 1
    assert {reason: (rows.count, rows.first_line) for reason, rows in trace.skipped.items()} == {
        "no positive run time": (2, 4),
        "no positive size": (1, 5),
        "runtime is not a duration": (2, 7),
        "fewer fields than the 4 columns": (1, 9),
        "no value for submit": (1, 10),
        "a row of totals": (1, 11),
    }


def test_names_that_differ_in_case_are_one_team(tmp_path):
    trace = read(tmp_path, "submit,runtime,gpus,team\n0,5,1,ML\n0,5,1,ml\n0,5,1,ml \n0,5,1,\n")
    assert trace.labels["team"].names == ["(none)", "ml"]


def test_part_of_a_gpu_is_a_whole_one_and_says_so(tmp_path):
    trace = read(tmp_path, "submit,runtime,gpus\n0,5,0.25\n0,5,0.25\n")
    assert trace.amounts("gpu").tolist() == [1, 1]
    assert trace.notes == ["Jobs that ask for part of a GPU, and take a whole one: 2."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("submit,runtime,gpus\n", "no rows of jobs"),
        ("submit,runtime,gpus\nx,5,1\n", "submit is not a date: 1 \\(first at line 2"),
        ('submit,runtime,gpus,team\n0,5,1,"a\n0,5,1,b\n', "line 2: .*unclosed quote"),
        ("submit,runtime,gpus,GPUs\n0,5,1,2\n", "--map gpus=3"),
        ("x" * 2_000_000, "line 1 has more than 1,000,000 characters"),
        (gzip.compress(CLEAN.encode())[:-20], "can't be read"),
    ],
    ids=range(7),
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InvalidInputError, match=f"jobs.csv: .*{message}"):
        read(tmp_path, text)


CELLS = st.text("0123456789.,:-/e dmKG=+T", max_size=12) | st.sampled_from(["1", "60", "2024-01-02", "nan", "1e400"])


@given(
    st.sampled_from(["submit|runtime|gpus|memory|priority|estimate", "JobID|Submit|Elapsed|NCPUS|AllocTRES|ReqMem"]),
    st.lists(st.lists(CELLS, min_size=6, max_size=6), max_size=5),
)
def test_no_row_vanishes_whatever_its_cells_hold(tmp_path, header, rows):
    try:
        trace = read(tmp_path, "\n".join([header, "1|1|1|1|1|1", *map("|".join, rows)]))
    except InvalidInputError:
        return
    filled = 1 + sum(bool("".join(row).strip()) for row in rows)
    assert len(trace) + sum(skipped.count for skipped in trace.skipped.values()) == filled


@pytest.mark.parametrize(("values", "queue_by"), [(3, "queue"), (40, None)])
def test_a_queue_column_of_waiting_times(tmp_path, values, queue_by):
    rows = "".join(f"0,10,1,{index % values}\n" for index in range(40))
    assert read_trace(write(tmp_path, "jobs.csv", f"submit,duration,gpus,queue\n{rows}")).queue_by == queue_by


def test_start_times_may_stand_for_submit_times(tmp_path):
    trace = read_trace(write(tmp_path, "jobs.csv", "start,end,gpus\n5,25,1\n"), map={"submit": "start"})
    assert (trace.submit.tolist(), trace.runtime.tolist()) == ([5], [20])


@pytest.mark.parametrize(
    ("name", "advice"), [("jobs.XLSX", "save it as CSV"), ("log.swf.bz2", "unpack it"), ("-", "save it to one")]
)
def test_what_is_not_a_text_file(name, advice):
    with pytest.raises(InvalidInputError, match=advice):
        read_trace(name)
