import csv
import sys

import pytest
from sim_samples import cluster_queue, figures, kueue_workload, manifest, shunter_command, write, write_list

from shunter import InvalidInputError
from shunter.sim._routing import kubernetes_name
from shunter.sim.variants import variants_of

ROWS = "id,submit,runtime,gpus,team\n=1+1,0,7200,4,6214e9\nb,0,7200,4,Équipe [red]\x1b[2J\nc,0,60,8,@team\nd,0,0,1,x\n"


@pytest.fixture
def trace(tmp_path):
    return write(tmp_path, "jobs.csv", ROWS)


def test_the_table(trace):
    text = shunter_command("simulate", trace, "--capacity", 8).stdout
    assert "3 jobs on 8 GPUs" in text and "jobs a second" in text and "Utilisation 100.0%" in text
    assert "Équipe [red]\\x1b[2J" in text and "\x1b" not in text
    assert "Skipped, no positive run time: 1 (first at line 5)" in text


def test_the_table_with_evictions_fits_80_columns(tmp_path):
    trace = write(tmp_path, "jobs.csv", "submit,runtime,gpus,team\n0,1e7,4000,languages\n9e6,2000,2000,b\n")
    text = shunter_command("simulate", trace, "--capacity", 4000, "--preemption", "reclaim").stdout
    assert "languages" in text and "10,000,000" in text and "…" not in text


def test_the_trace_may_follow_an_option_with_several_values(trace):
    text = shunter_command("simulate", "--capacity", 8, "--queue-map", "@team=one", "6*=one", trace).stdout
    assert "3 jobs on 8 GPUs" in text and " one " in text and "6214e9" not in text


def test_json(trace):
    summary = figures(trace, "--capacity", 8, "--strategy", "strict-fifo")
    assert (summary["jobs"], summary["resourceSeconds"], summary["meanWait"]) == (3, 58_080, 2400)
    assert summary["skipped"] == {"no positive run time": 1}


def test_the_jobs_csv_runs_no_formula(trace, tmp_path):
    shunter_command("simulate", trace, "--capacity", 8, "--jobs-csv", tmp_path / "out.csv")
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
        first, _, last = csv.DictReader(file)
    assert (first["id"], last["queue"], last["wait"], last["recorded_wait"]) == ("'=1+1", "'@team", "7200", "")


def test_a_sweep_answers_how_much_is_enough(trace):
    answer = figures(trace, "--sweep", "capacity=4..20:4", "--p95-under", "1h", "--workers", 1)
    assert [variant["capacity"] for variant in answer["variants"].values()] == [4, 8, 12, 16, 20]
    assert answer["firstUnder"] == "capacity=16"


def test_a_cluster_that_skips_the_large_jobs_is_no_answer(tmp_path):
    trace = write(tmp_path, "jobs.csv", "submit,runtime,gpus\n0,10,1\n0,10,8\n")
    text = shunter_command("simulate", trace, "--sweep", "capacity=1,9", "--p95-under", "1", "--workers", 1).stdout
    assert "under 1 s is capacity=9." in text and "capacity=1: Skipped, can never fit" in text


def test_processes_give_what_one_process_gives(trace, tmp_path):
    cluster = write_list(tmp_path, "c.json", manifest("ResourceFlavor", "default"), cluster_queue("q", {"gpu": 16}))
    words = [trace, "--compare", f"cluster={cluster} capacity=16", "--compare", "arrival-rate=2", "--capacity", 8]
    alone = figures(*words, "--workers", 1)
    assert [variant["meanWait"] for variant in alone["variants"].values()] == [2400, 0, 2400]
    assert figures(*words, "--workers", 2) == alone


def test_ray_gives_what_one_process_gives(trace, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    words = [trace, "--sweep", "capacity=8,12", "--node-mtbf", "5h", "--node-size", 4, "--workers", 1]
    assert figures(*words, "--ray") == figures(*words)


@pytest.mark.parametrize(
    ("sweep", "values"),
    [
        ("arrival-rate=1..2:0.5", ["1", "1.5", "2"]),
        ("capacity=100..180", [str(value) for value in range(100, 181, 10)]),
        ("capacity=gpu=8..16:8,gpu=64", ["gpu=8", "gpu=16", "gpu=64"]),
    ],
)
def test_sweep_spellings(sweep, values):
    assert [value for changes in variants_of([], sweep).values() for value in changes.values()] == values


@pytest.mark.parametrize("sweep", ["capacity", "capacity=9..1", "capacity=1..9:0", "capacity=1..100000:1", "size=1"])
def test_bad_sweeps(sweep):
    with pytest.raises(InvalidInputError):
        variants_of([], sweep)


def test_a_starting_cluster_file_gives_the_same_waits(trace, tmp_path):
    cluster = tmp_path / "cluster.yaml"
    assert shunter_command("init-cluster", trace, "--capacity", 9, "-o", cluster).exit_code == 0
    direct, from_file = figures(trace, "--capacity", 9), figures(trace, "--cluster", cluster)
    assert from_file["queues"] == {kubernetes_name(team): waits for team, waits in direct["queues"].items()}
    assert "6214e9" in from_file["queues"] and all(name.isascii() for name in from_file["queues"])
    assert shunter_command("init-cluster", trace, "-o", cluster).exit_code == 2


def test_a_starting_cluster_file_covers_all_that_workloads_ask_for(tmp_path):
    dump = write_list(tmp_path, "dump.json", kueue_workload("a", 0, 1, 2), kueue_workload("b", 0, 2, 3))
    cluster = write(tmp_path, "cluster.yaml", shunter_command("init-cluster", dump).stdout)
    summary = figures(dump, "--cluster", cluster)
    assert (summary["jobs"], summary["meanWait"]) == (2, 30.5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--capacity", "many"], "--capacity: 'many'"),
        (["--compare", "backfill"], "expected the likes of"),
        (["--map", "submit"], "--map: expected NAME=VALUE"),
        (["--map", "gpu=gpus"], "'gpu' is no field"),
        (["--format", "xlsx"], "--format: 'xlsx'"),
        (["--report", "no/such/folder.html"], "--report: can't write"),
        (["--cluster", "missing.yaml"], "missing.yaml"),
        (["--sweep", "capacity=1,8", "--workers", 1], "capacity=1: no job of jobs.csv can run"),
    ],
)
def test_a_mistake_exits_2_with_a_message(trace, words, message):
    outcome = shunter_command("simulate", trace, *words)
    assert outcome.exit_code == 2 and message in outcome.stderr


def test_the_trace_is_never_overwritten(trace):
    assert shunter_command("simulate", trace, "--jobs-csv", trace).exit_code == 2
    assert trace.read_text(encoding="utf-8") == ROWS


def test_a_report_without_matplotlib_names_the_install_command(trace, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    outcome = shunter_command("simulate", trace, "--report", tmp_path / "report.html")
    assert outcome.exit_code == 2 and "pip install" in outcome.stderr and "[report]" in outcome.stderr


def test_the_demo():
    outcome = shunter_command("demo")
    assert outcome.exit_code == 0 and "reclaim quota" in outcome.stdout and "Evicted" in outcome.stdout


@pytest.mark.parametrize(("baseline", "variant"), [((), "forecast=on"), (("--forecast",), "forecast=off")])
def test_the_jobs_csv_has_forecasts_for_just_the_variants_that_make_them(trace, tmp_path, baseline, variant):
    out = tmp_path / "out.csv"
    figures(trace, "--capacity", 8, *baseline, "--compare", variant, "--workers", 1, "--jobs-csv", out)
    with open(out, encoding="utf-8-sig", newline="") as file:
        first_jobs = [row["forecast_wait"] for row in csv.DictReader(file)][::3]
    assert first_jobs == (["0", ""] if baseline else ["", "0"])


@pytest.mark.parametrize(
    "options",
    [
        ("--compare", "cluster=queues.yaml", "--report", "queues.yaml"),
        ("--sweep", "nodes=a.csv,b.csv", "--jobs-csv", "b.csv"),
        ("--find", "quotas", "--manifests", "out", "--jobs-csv", "out"),
    ],
)
def test_no_output_overwrites_a_file_of_a_variant_or_a_search(trace, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    outcome = shunter_command("simulate", trace, *options)
    assert outcome.exit_code == 2 and "is another file of this run" in outcome.stderr
