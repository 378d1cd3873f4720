import json
import math

import pytest
from sim_samples import cluster_queue, kueue_workload, manifest, write, write_list

from shunter import InvalidInputError, simulate
from shunter.sim import read_trace
from shunter.sim._readers.sacct import XDMOD_LAYOUT


def counts(skipped):
    return {reason: rows.count for reason, rows in skipped.items()}


SWF = """\
; MaxProcs: 16
; UnixStartTime: 1000000000
2 50 -1 30  4 -1 -1 -1 -1 -1 1 7 1 -1 -1 -1 -1 -1
1 10  5 20  4 -1 -1  8 90 -1 1 3 1 -1 -1 -1 -1 -1
3 60 -1  0  4 -1 -1 -1 -1 -1 1 7 1 -1 -1 -1 -1 -1
4 60 -1 10 -1 -1 -1 -1 -1 -1 1 7 1 -1 -1 -1 -1 -1
5 60 -1 10
"""


@pytest.mark.parametrize("name", ["log.SWF", "log.txt"])
def test_swf(tmp_path, name):
    trace = read_trace(write(tmp_path, name, SWF))
    assert (trace.capacity, trace.origin, trace.queue_by) == (16, 1_000_000_010, None)
    assert [trace.id.tolist(), trace.submit.tolist(), trace.amounts("cpu").tolist()] == [["1", "2"], [0, 40], [8, 4]]
    assert (trace.estimate[0], trace.recorded_wait[0]) == (90, 5)
    assert counts(trace.skipped) == {"no positive run time": 1, "no positive size": 1, "fewer than 18 fields": 1}
    assert trace.skipped["fewer than 18 fields"].first_line == 7


def test_swf_comments_may_be_in_any_encoding_but_the_numbers_may_not(tmp_path):
    path = tmp_path / "log.swf"
    path.write_bytes(f"; Installation: Université\n{SWF}".encode("latin-1"))
    assert len(read_trace(path)) == 2
    path.write_bytes(SWF.encode("utf-16"))
    with pytest.raises(InvalidInputError, match="--encoding utf-16"):
        read_trace(path)


@pytest.mark.parametrize(("nodes", "capacity"), [(8, 8), (4, None)])
def test_swf_that_counts_only_nodes(tmp_path, nodes, capacity):
    text = SWF.replace("MaxProcs: 16", f"MaxNodes: {nodes}")
    assert read_trace(write(tmp_path, "log.swf", text)).capacity == capacity


HEADER = ["JobID", "Account", "User", "Submit", "Start", "End", "Elapsed", "AllocTRES", "Timelimit", "JobName"]
T0, T1, T2 = "2024-03-01T00:00:00", "2024-03-01T00:01:00", "2024-03-02T02:04:04"
GPUS = "billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G,mem=62.50G,node=1"
SACCT = [
    ["10", "bio", "ann", T0, T1, T2, "1-02:03:04", GPUS, "2-00:00:00", '"odd|name'],
    ["10.batch", "bio", "", T1, T1, T2, "1-02:03:04", "cpu=8,mem=1G", "", "batch"],
    ["10.0", "bio", "", T1, T1, T2, "1-02:03:04", "cpu=8,mem=1G", "", "step"],
    ["11_1", "ml", "bob", T0, T0, T1, "01:00", "cpu=1,gres/gpu:t4=1,mem=500M", "UNLIMITED", "array"],
    ["11_[2-9]", "ml", "bob", T0, "Unknown", "Unknown", "00:00:00", "", "30:00", "array"],
    ["12+0", "ml", "bob", T1, T1, "Unknown", "00:10:00", "cpu=2K", "Partition_Limit", "running"],
]


def fixed_width(rows):
    rule = ["-" * 90] * len(HEADER)
    return "".join(" ".join(cell.rjust(90) for cell in row) + " \n" for row in (rows[0], rule, *rows[1:]))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *(("\n".join(map(separator.join, [HEADER, *SACCT])), {}) for separator in ("|", ";", ",", "\t", "^", "@@")),
        ("".join("|".join(row) + "|\n" for row in [HEADER, *SACCT]), {}),
        ("\n".join(map("|".join, [HEADER, *SACCT])).replace("10.0|", "10|"), {}),
        (fixed_width([HEADER, *SACCT]), {}),
        ("\n".join(map("|".join, SACCT)), {"columns": ["JobID%20", *HEADER[1:]]}),
    ],
    ids=range(10),
)
def test_sacct(tmp_path, text, options):
    trace = read_trace(write(tmp_path, "jobs.txt", text), **options)
    assert trace.id.tolist() == ["10", "11_1", "12+0"]
    assert trace.runtime.tolist() == [93_784, 60, 600]
    assert (trace.resource, trace.amounts("cpu").tolist()) == ("cpu", [8, 1, 2048])
    assert trace.amounts("gpu").tolist() == [2, 1, 0]
    assert trace.amounts("memory").tolist() == [62.5 * 2**30, 500 * 2**20, 0]
    assert trace.recorded_wait.tolist() == [60, 0, 0]
    assert trace.estimate[0] == 172_800 and math.isnan(trace.estimate[1])
    assert trace.labels[trace.queue_by].names == ["bio", "ml"]
    assert counts(trace.skipped) == {"a job step": 2, "never started": 1}
    assert "still running" in trace.notes[0]


@pytest.mark.parametrize(
    ("memory", "mebibytes"), [("100Mc", 400), ("1Gn", 2048), ("3G", 3072), ("2147486648Mn", 12_000)]
)
@pytest.mark.parametrize("job_id", ["7", "7.0"])
def test_26_fields_with_no_header_are_xdmods_layout(tmp_path, memory, mebibytes, job_id):
    row = dict.fromkeys(XDMOD_LAYOUT, "x") | {
        "JobID": job_id,
        "JobIDRaw": "7",
        "GID": "1",
        "UID": "1",
        "ReqMem": memory,
    }
    row |= {
        "Submit": T0,
        "Start": T0,
        "Elapsed": "00:01:00",
        "NNodes": "2",
        "NCPUS": "4",
        "ReqTRES": "",
        "AllocTRES": "",
    }
    trace = read_trace(write(tmp_path, "a.log", "|".join(row.values())))
    assert (trace.runtime[0], trace.amounts("cpu")[0], trace.amounts("memory")[0]) == (60, 4, mebibytes * 2**20)


def test_sacct_without_a_submit_column_says_what_to_add(tmp_path):
    with pytest.raises(InvalidInputError, match="add Submit to sacct's --format"):
        read_trace(write(tmp_path, "a.txt", "JobID|Elapsed|AllocCPUS\n1|00:01:00|4\n"))


PODS = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
shared-1,1000,1024,1,250,T4,LS,Running,0,110,10
shared-2,1000,1024,1,250,T4|P100,LS,Running,0,100,0
no-gpu,500,0,0,0,,BE,Running,0,100,0
pending,1000,1024,1,1000,,LS,Pending,0,100,
too-wide,1000,1024,3,1000,,LS,Running,0,100,0
"""
NODES = "sn,cpu_milli,memory_mib,gpu,model\nn1,8000,8192,1,T4\nn2,8000,8192,2,V100\nn3,8000,8192,0,\n"


@pytest.mark.parametrize("option", ["nodes", "cluster"])
def test_alibaba_pods_go_on_their_nodes(tmp_path, option):
    result = simulate(write(tmp_path, "pods.csv", PODS), **{option: write(tmp_path, "nodes.csv", NODES)})
    assert (result.capacity, result.size.tolist()) == (3, [1, 1, 0])
    assert result.start.tolist() == [0, 100, 0]  # The one T4 isn't shared.
    assert counts(result.skipped) == {"never started": 1, "can never fit": 1}


def test_a_bad_node_is_an_error(tmp_path):
    with pytest.raises(InvalidInputError, match=r"nodes.csv: .*cpu_milli is not a number.*line 5"):
        simulate(write(tmp_path, "pods.csv", PODS), nodes=write(tmp_path, "nodes.csv", NODES + "n4,many,1,1,\n"))


@pytest.fixture
def dump(tmp_path):
    broken = kueue_workload("broken", 0, 1, 2, gpus="-1")
    return write_list(
        tmp_path,
        "dump.json",
        kueue_workload("late", 1, 12, 17, gpus=2, count=2),
        kueue_workload("early", 0, 2, 12),
        kueue_workload("running", 0, 1),
        kueue_workload("cancelled", 0, None, 5),
        broken,
        manifest("ResourceFlavor", "default"),
    )


def test_a_dump_of_workloads(dump):
    result = simulate(dump, capacity=4)
    assert (result.resource, result.id.tolist(), set(result.queue)) == (
        "nvidia.com/gpu",
        ["ml/early", "ml/late"],
        {"research"},
    )
    assert [result.wait.tolist(), result.recorded_wait.tolist()] == [[0, 541], [120, 660]]  # Kueue takes a second
    assert counts(result.skipped) == {
        "not finished": 1,
        "never started": 1,
        "not a valid Workload": 1,
        "not a Workload": 1,
    }
    assert result.skipped["not finished"].example == "item 3, ml/running"


def test_a_history_that_is_still_being_written(tmp_path):
    lines = [json.dumps(kueue_workload(name, 0, 1, 2)) for name in "abc"]
    trace = read_trace(write(tmp_path, "history.jsonl", "\n".join(lines)[:-9]))
    assert (trace.id.tolist(), counts(trace.skipped)) == (["ml/a", "ml/b"], {"an unfinished last line": 1})


def test_workloads_keep_their_local_queue_and_all_their_requests(dump, tmp_path):
    cluster = write_list(
        tmp_path,
        "cluster.json",
        manifest("ResourceFlavor", "default"),
        cluster_queue("research", {"nvidia.com/gpu": 64, "cpu": 64}),
        cluster_queue("moved", {"nvidia.com/gpu": 64, "cpu": 1}),
        manifest("LocalQueue", "main", "ml", clusterQueue="moved"),
    )
    result = simulate(dump, cluster=cluster)
    assert (set(result.queue), result.wait.tolist()) == ({"moved"}, [0, 541])
