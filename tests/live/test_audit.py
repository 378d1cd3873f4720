import json
import random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifest_builders import KUEUE, groups, manifest, node, queue, racks
from prometheus_client import generate_latest
from random_clusters import random_object
from recorded_builders import START, checked, cluster, condition, placed, pod, running, stored, waiting

from shunter.kube.cluster_files import assemble
from shunter.kube.documents import Document
from shunter.kube.live.reading import Reading
from shunter.kube.live.resources import Resource
from shunter.kube.values import timestamp
from shunter.plan.audit.auditor import Auditor
from shunter.plan.audit.metrics import FindingsCollector
from shunter.plan.audit.watching import Watch

LATER = ("--at", "2026-01-01T01:00:00Z")


@pytest.fixture
def audit(run):
    def audit(items, *options):
        result = run("audit", items, "--json", *options, status=None)
        findings = json.loads(result.stdout)["findings"]
        assert result.exit_code == bool(findings)
        return {(item["code"], item["name"]): " | ".join(item["evidence"]) for item in findings}

    return audit


def test_a_healthy_cluster_gets_no_word(run):
    assert run("audit", cluster(running("a", 3), waiting("b", 2), node("n", 4)), *LATER).output == ""


def test_findings_come_worst_first_with_evidence_and_a_remedy(run):
    text = run("audit", cluster(waiting("huge", 9), waiting("small")), status=1).stdout
    assert text.index("default/small fits, but Kueue leaves it waiting") < text.index("default/huge can never run")
    assert "Kueue recorded WaitingForQuota, waiting since 2026-01-01T00:00:00Z: insufficient unused quota" in text
    assert text.count("Remedy: ") == 2


def test_only_as_many_are_parked_as_fit_together(audit):
    assert list(audit(cluster(waiting("a", 3), waiting("b", 3, second=1)))) == [("parked", "default/a")]


def test_a_workload_is_not_parked_while_others_have_to_stop(audit):
    victim = running("victim", 4, condition("Evicted", True, "Preempted"))
    assert audit(cluster(victim, waiting("next", 4, priority=1))) == {}
    assert list(audit(cluster(victim), *LATER)) == [("not-started", "default/victim")]


def test_a_manifest_that_kueue_has_not_seen_is_not_parked(audit):
    assert audit([*cluster(), waiting("new")]) == {}


def test_a_head_that_never_runs_is_said_to_block_its_queue(audit):
    found = audit(cluster(waiting("huge", 9), waiting("small", second=1), queueingStrategy="StrictFIFO"))
    assert list(found) == [("never-runs", "default/huge")]
    assert "blocks the 1 workload behind it" in found["never-runs", "default/huge"]


@pytest.mark.parametrize(
    ("options", "name", "cause"),
    [
        ({"flavors": ["defualt"]}, "main", "did you mean 'default'"),
        ({"namespaceSelector": None}, "main", "matches no namespace"),
        ({"namespaceSelector": {"matchLabels": {"team": "a"}}}, "default/main", "doesn't match its namespace"),
        ({"cpu": 0}, "main", "no quota"),
        ({"cpu": 0, "cohortName": "lab"}, "main", "none to borrow"),
        ({"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}, "main", "'budget' doesn't exist"),
    ],
)
def test_a_queue_that_can_admit_nothing_stands_for_its_workloads(audit, options, name, cause):
    found = audit(cluster(waiting("a", 9), **options))
    assert list(found) == [("idle-queue", name)]
    assert cause in found["idle-queue", name]
    assert "1 waiting workload" in found["idle-queue", name]


def test_a_queue_that_only_borrows_is_sound(audit):
    assert audit(cluster(*queue("lender", cohortName="lab"), cpu=0, cohortName="lab")) == {}


def test_a_stop_is_a_finding_once_it_seems_forgotten(audit):
    items = cluster(waiting("a"), stopPolicy="Hold")
    items[2]["status"] = {"conditions": [condition("Active", False, "Stopped")]}
    assert audit(items, *LATER) == {}
    assert list(audit(items, "--at", "+2d")) == [("idle-queue", "main")]


def test_quota_that_is_held_without_starting(audit):
    admitted = condition("Admitted", True)
    items = cluster(
        running("slow", 1, admitted, condition("PodsReady", False, "WaitForStart")),
        running("recovering", 1, admitted, condition("PodsReady", False, "WaitForRecovery")),
        checked("unapproved"),
    )
    assert audit(items) == audit(items, *LATER, "--patience", "2h") == {}
    found = audit(items, *LATER)
    assert list(found) == [("not-started", "default/slow"), ("not-started", "default/unapproved")]
    assert "admission check budget is Pending: ask finance" in found["not-started", "default/unapproved"]


def test_quota_that_the_nodes_cannot_deliver(audit):
    down, cordoned = node("down"), node("cordoned") | {"spec": {"unschedulable": True}}
    down["status"]["conditions"][0]["status"] = "False"
    assert audit(cluster(node("up"), cordoned)) == {}
    evidence = "its quotas add up to 4 cpu, and its 1 ready node can deliver 2 | not ready: down"
    assert audit(cluster(node("up"), down)) == {("undeliverable-quota", "default"): evidence}
    assert audit(cluster(node("up"), down), "--ignore", "undeliverable-quota") == {}


def test_an_overused_node(audit):
    items = [*cluster(placed(running("gang", 3), n0=2, n1=1)), *racks(), pod("a", "n0"), pod("b", "n1")]
    assert audit(items) == {
        ("overused-node", "n0"): "it has 2 cpu, and 3 are given out | on it: default/gang, pod default/a"
    }


def test_usage_that_kueue_counts_otherwise(audit):
    items = cluster(running("a", 3))
    reservation = {"name": "cpu", "total": "3000m"}
    items[2]["status"] = {"flavorsReservation": [{"name": "default", "resources": [reservation]}]}
    assert audit(items) == {}
    reservation["total"] = "4"
    assert audit(items) == {("usage-differs", "main"): "Kueue counts 4 cpu in flavor default, but the Workloads hold 3"}


def test_cohorts_in_a_cycle(audit):
    cohorts = [manifest("Cohort", name, {"parentName": parent}) for name, parent in ("ab", "ba")]
    assert audit(cluster(*cohorts, waiting("w"), cohortName="b")) == {("cohort-cycle", "a"): "a -> b -> a"}


def test_an_eviction_loop(audit):
    """Kueue issue 14543."""
    options = {"cohortName": "org", "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}}
    items = cluster(
        manifest("Configuration", "kueue", api=f"config.{KUEUE}/v1beta2") | {"fairSharing": {}},
        manifest("Cohort", "org", {"resourceGroups": groups(cpu=10)}),
        *queue("a", 0, **options),
        *queue("b", 0, **options),
        running("a1", 2, queue="a"),
        running("b1", 6, queue="b", second=1),
        waiting("a2", 5, queue="a", priority=100, second=2),
    )
    assert "default/a2 evicts default/b1" in audit(items)["eviction-loop", "default/a2"]


def test_the_recorded_situations(situations, audit, tmp_path):
    found = {}
    for name, case in situations.items():
        files = [file for file in ("after.json", "config.yaml", "admissionchecks.json") if file in case["files"]]
        for file in files:
            (tmp_path / file).write_text(case["files"][file])
        if findings := audit(*(tmp_path / file for file in files)):
            found[name] = [code for code, _ in findings]
    assert found == {
        "check-inactive": ["idle-queue"],
        "flavor-typo": ["idle-queue"],
        "limitrange-max": ["never-runs"],
        "localqueue-drain": ["parked", "parked"],
        "localqueue-drain-lost-wake": ["parked"],
        "parked-though-it-fits": ["parked"],
        "selector-dropped": ["idle-queue"],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--watch", "--watch needs --live"),
        ("--metrics 9464", "--metrics needs --watch"),
        ("--ignore parkd", "'parkd' is not one of"),
        ("--patience soon", "--patience: 'soon' is not a length of time"),
        ("--at yesterday", "--at: 'yesterday' is not a date"),
    ],
)
def test_mistaken_options(run, options, message):
    assert message in run("audit", cluster(), *options.split(), status=2).stderr


def documents(items):
    return {(place := f"{item['kind']}/{item['metadata']['name']}"): Document(item, place) for item in items}


@pytest.mark.filterwarnings("ignore::shunter.ShunterWarning")
@settings(max_examples=8)
@given(st.integers())
def test_following_a_cluster_equals_auditing_it_afresh(seed):
    rng, following = random.Random(seed), Auditor(patience=900)
    sharing = {"admissionFairSharing": {"usageHalfLifeTime": "876000h", "usageSamplingInterval": "5m"}}
    config = manifest("Configuration", "kueue", api=f"config.{KUEUE}/v1beta2") | sharing
    objects = documents([config, *racks(), *queue("q0"), *queue("q1")])
    for _ in range(12):
        objects |= documents(stored(random_object(rng)) for _ in range(4))
        objects.pop(rng.choice(list(objects)))
        now, state = timestamp(START) + 100, assemble(list(objects.values()))
        afresh = Auditor(patience=900)
        assert following.audit(state, now) == afresh.audit(state, now)
        following.tracker.check_invariants()
        ours, fresh = following.tracker.scheduler.fork(), afresh.tracker.scheduler.fork()
        assert [item.key for item in ours.settle(now).admitted] == [item.key for item in fresh.settle(now).admitted]


def test_a_watch_waits_out_the_grace_and_keeps_its_findings_through_an_outage():
    objects = documents(cluster(waiting("a")))
    reading = Reading({Resource("Workload", f"{KUEUE}/v1beta2", "workloads"): objects})
    mirror = SimpleNamespace(reading=reading, failures={}, poll=lambda: True)
    watch, start = Watch(mirror, Auditor(patience=900), 10, []), 2e9
    assert watch.step(start).found == watch.step(start + 9).found == []
    assert [finding.name for finding in watch.step(start + 10).found] == ["default/a"]
    del objects["Workload/a"]
    mirror.failures["Workload"] = "no answer"
    assert watch.step(start + 11) == ([], [], ["no answer; trying again"])
    assert watch.step(start + 12) == ([], [], [])
    metrics = generate_latest(FindingsCollector(watch)).decode()
    assert "shunter_audit_up 0.0" in metrics
    assert 'shunter_audit_findings{code="parked"} 1.0' in metrics
    mirror.failures.clear()
    assert [finding.name for finding in watch.step(start + 13).resolved] == ["default/a"]


def test_a_history_gets_each_finished_workload_once_and_simulate_reads_it(run, tmp_path):
    def done(name):
        return running(name, 2, condition("Finished", True, at="2026-01-01T01:00:00Z"))

    history = tmp_path / "history.jsonl"
    run("audit", cluster(done("a"), running("b")), "--history", history)
    history.write_text(history.read_text() + history.read_text()[:50])  # as if cut off
    run("audit", cluster(done("a"), done("b")), "--history", history)
    assert [json.loads(line)["metadata"]["name"] for line in history.read_text().splitlines()] == ["a", "b"]
    run("simulate", history, "--capacity", "cpu=4", "--jobs-csv", tmp_path / "jobs.csv")
    assert len((tmp_path / "jobs.csv").read_text().splitlines()) == 3


def test_another_file_is_not_taken_for_a_history(run, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("keep this")
    assert "line 1: not a line of a history" in run("audit", cluster(), "--history", notes, status=2).stderr
    assert notes.read_text() == "keep this"
