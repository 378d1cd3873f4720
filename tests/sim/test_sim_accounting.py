"""Accounting logs as batch systems really write them."""

import shutil
import subprocess

import pytest
from sim_samples import write

from shunter import InvalidInputError
from shunter.sim import read_trace

T0, T1, T2 = (f"2025-03-01T0{hour}:00:00" for hour in range(3))


def read(tmp_path, *lines, **options):
    return read_trace(write(tmp_path, "jobs.txt", "\n".join(lines)), **options)


def names(trace, label):
    return [trace.labels[label].names[code] for code in trace.labels[label].codes]


@pytest.mark.parametrize("ending", ["", "|"])
def test_bars_in_several_fields_of_free_text(tmp_path, ending):
    rows = [
        "JobID|JobName|Account|Constraints|Submit|Elapsed|NCPUS|SubmitLine|Partition|Comment",
        f"1|a|lab|fast|{T0}|01:00|1|sbatch|gpu|",
        f"2|a|lab|zen3|zen4|{T0}|01:00|2|sbatch|gpu|",
        f"3|a|b|lab||{T0}|01:00|3|ls | wc || true|gpu|x|y",
        f"4|who|knows|which|one|{T0}|01:00|4|sbatch|gpu|",
    ]
    trace = read(tmp_path, *(row + ending for row in rows))
    assert trace.amounts("cpu").tolist() == [1, 2, 3]
    assert (names(trace, "account"), names(trace, "partition")) == (["lab"] * 3, ["gpu"] * 3)
    assert trace.skipped["more fields than the 10 columns"].first_line == 5


@pytest.mark.parametrize(("name", "value"), [("CPUTimeRAW", "14400"), ("CPUTime", "04:00:00")])
def test_cpu_time_without_elapsed(tmp_path, name, value):
    trace = read(tmp_path, f"{name}|ReqCPUS|Submit", f"{value}|4|{T0}", f"0|4|{T0}", f"{value}|0|{T0}")
    assert (trace.runtime.tolist(), list(trace.skipped)) == ([3600], ["no positive run time", "no positive size"])


def test_default_widths_lose_what_they_cut_short_and_say_so(tmp_path):
    trace = read(
        tmp_path,
        "       JobID    Account              Submit    Elapsed      NCPUS  AllocTRES ",
        "------------ ---------- ------------------- ---------- ---------- ---------- ",
        f"           1 chemistry+ {T0} 10-00:01:+          8 cpu=8,mem+ ",
        f"           2    physics {T0} 10-00:01:05 1234567890            ",
        f"           3    physics {T0} 10-00:01:05         16            ",
    )
    assert (trace.runtime.tolist(), trace.amounts("cpu").tolist()) == ([864_060, 864_065], [8, 16])
    assert sorted(note.split("'")[2] for note in trace.notes) == ["10-00:01:+", "chemistry+", "cpu=8,mem+"]


def test_a_job_arrives_when_it_is_eligible(tmp_path):
    rows = ["JobID|Submit|Eligible|Start|Elapsed|NCPUS", f"1|{T0}|Unknown|{T1}|01:00|1", f"2|{T0}|{T1}|{T2}|01:00|1"]
    trace = read(tmp_path, *rows)
    assert (trace.submit.tolist(), trace.recorded_wait.tolist()) == ([0, 3600], [3600, 3600])
    assert read(tmp_path, *rows, map={"eligible": ""}).recorded_wait.tolist() == [3600, 7200]


def test_each_run_of_a_heterogeneous_job_is_one_gang(tmp_path):
    trace = read(
        tmp_path,
        "JobID|User|Submit|Elapsed|AllocTRES",
        f"7+0|ann|{T0}|01:00|cpu=1",
        f"7+0.0||{T0}|01:00|cpu=1",
        f"7+0|ann|{T1}|05:00|cpu=1",
        f"7+1|ann|{T0}|01:02|cpu=16,gres/gpu=2",
        f"7+1|ann|{T1}|05:00|cpu=16,gres/gpu=2",
        f"9|bob|{T2}|01:00|cpu=2",
    )
    assert (trace.id.tolist(), trace.runtime.tolist()) == (["7", "7", "9"], [62, 300, 60])
    assert (trace.amounts("cpu").tolist(), trace.amounts("gpu").tolist()) == ([17, 17, 2], [2, 2, 0])


def pbs(kind, job, attributes):
    times = "ctime=1000000000 qtime=1000000000 etime=1000000100 start=1000000130 end=1000000190"
    return f"09/09/2001 01:50:00;{kind};{job}.head;user=ann group=lab jobname=a;b queue=work {times} {attributes}"


@pytest.mark.parametrize(
    ("attributes", "cpus", "gpus"),
    [
        ("exec_host=n1/0*8+n2/0*8 Resource_List.ncpus=16 Resource_List.ngpus=2", 16, 2),
        ("Resource_List.select=2:ncpus=8:ngpus=1+ncpus=4", 20, 2),
        ("Resource_List.ncpus=1 Resource_List.nodes=2:ppn=4:gpus=2+n9:ppn=1", 9, 4),
        ("exec_host=n1/0-3,6+n2/1 Resource_List.nodes=2", 6, 0),
        ("Resource_List.nodes=3", 3, 0),
    ],
)
def test_the_size_of_a_pbs_job(tmp_path, attributes, cpus, gpus):
    trace = read(tmp_path, pbs("E", 1, attributes))
    assert (trace.amounts("cpu")[0], trace.amounts("gpu")[0], trace.queue_by) == (cpus, gpus, "group")


def test_pbs_records(tmp_path):
    run = 'account="A 1" Resource_List.ncpus=1 Resource_List.mem=2gb Resource_List.walltime=100:00:00'
    trace = read(
        tmp_path,
        "09/09/2001 01:46:40;Q;1.head;queue=work",
        pbs("S", 1, run),
        pbs("R", 1, f"{run} resources_used.walltime=00:00:20"),
        pbs("E", 1, run),
        pbs("E", "2[]", run),
        pbs("E", 3, f"{run} start=0"),
        pbs("E", 4, f"{run} end=soon"),
    )
    assert (trace.origin, trace.runtime.tolist(), trace.recorded_wait.tolist()) == (1e9 + 100, [20, 60], [30, 30])
    assert (trace.estimate[0], trace.amounts("memory")[0]) == (360_000, 2**31)
    assert names(trace, trace.queue_by) == ["A 1"] * 2
    assert [(rows.first_line, rows.count) for rows in trace.skipped.values()] == [(1, 2), (5, 1), (6, 1), (7, 1)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("jobs.json", '{\n "meta": {"plugin": {}},\n "jobs": []}'),
        ("jobs", '{"jobs": []}'),
        ("a.yaml", "---\njobs:\n- a"),
    ],
)
def test_sacct_as_json_is_named(tmp_path, name, text):
    with pytest.raises(InvalidInputError, match=r"sacct --json.*--duplicates --parsable2"):
        read_trace(write(tmp_path, name, text))


@pytest.mark.skipif(not shutil.which("awk"), reason="needs awk")
@pytest.mark.parametrize(
    ("system", "text"),
    [
        ("LSF", '"JOB_FINISH" "10.1" 1000000090 41 501 0 4 1000000000 0 0 1000000030 "ann" "work" "" "a,b;c"'),
        (
            "Grid Engine",
            "# Version: 8\nwork:n1:lab:ann:a:41:sge:0:1000000000:1000000030:1000000090" + ":0" * 20 + ":p:d:smp:4:0:0",
        ),
    ],
)
def test_the_way_out_of_an_unsupported_log_works(tmp_path, system, text):
    with pytest.raises(InvalidInputError, match=system) as refusal:
        read_trace(write(tmp_path, "FILE", text))
    subprocess.run(str(refusal.value).partition("with: ")[2], shell=True, cwd=tmp_path, check=True)
    trace = read_trace(tmp_path / "jobs.csv")
    assert (trace.id[0], trace.runtime[0], trace.recorded_wait[0], trace.amounts("cpu")[0]) == ("41", 60, 30, 4)
    assert (names(trace, "user"), names(trace, "queue")) == (["ann"], ["work"])
