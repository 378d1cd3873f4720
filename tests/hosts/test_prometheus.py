import math
import subprocess
import sys
import threading

import pytest
from job_control import PATIENCE, teams
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from shunter import AdmissionCheck, ClusterQueue, InvalidInputError, Scheduler, Workload
from shunter.hosts.prometheus import SchedulerCollector


def scrape(collector):
    """Return a function that reads one sample of the exposed text, found by some of its labels."""
    registry = CollectorRegistry()
    registry.register(collector)
    families = text_string_to_metric_families(generate_latest(registry).decode())
    samples = [sample for family in families for sample in family.samples]

    def value(metric, **labels):
        [found] = [each.value for each in samples if each.name == metric and labels.items() <= each.labels.items()]
        return found

    return value


@pytest.fixture
def scheduler():
    """Team a has borrowed and one of its workloads has been reclaimed; b's waited 4 seconds."""
    scheduler = Scheduler({"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}})
    for queue in teams("cpu", 4):
        scheduler.apply(queue)
    scheduler.submit(Workload("large", "a", {"cpu": "5500m"}, priority=1, created=0))
    scheduler.submit(Workload("small", "a", {"cpu": 2}, created=0))
    scheduler.settle(0)
    scheduler.submit(Workload("owner", "b", {"cpu": 2}, created=1))
    scheduler.release(scheduler.settle(1).preempted[0].key)
    scheduler.settle(5)
    return scheduler


def test_counts_usage_and_shares(scheduler):
    value = scrape(SchedulerCollector(scheduler))
    resource = {"cohort": "lab", "cluster_queue": "a", "flavor": "*", "resource": "cpu", "replica_role": "standalone"}
    assert value("kueue_cluster_queue_resource_usage", **resource) == 5.5
    assert value("kueue_cluster_queue_nominal_quota", **resource) == 4
    assert value("kueue_cluster_queue_borrowing_limit", **resource) == math.inf
    assert value("kueue_pending_workloads", cluster_queue="a", status="inadmissible") == 1
    assert value("kueue_pending_workloads", cluster_queue="a", status="active") == 0
    assert value("kueue_admitted_active_workloads", cluster_queue="a") == 1
    assert value("kueue_admitted_workloads_total", cluster_queue="a") == 2
    assert value("kueue_evicted_workloads_total", cluster_queue="a", reason="Preempted") == 1
    assert value("kueue_preempted_workloads_total", preempting_cluster_queue="b", reason="InCohortReclamation") == 1
    assert value("kueue_cluster_queue_weighted_share", cluster_queue="a", cohort="lab") == 187.5
    assert value("kueue_cluster_queue_status", cluster_queue="a", status="active") == 1
    assert value("kueue_cohort_subtree_quota", cohort="lab") == 8
    assert value("kueue_cohort_subtree_resource_reservations", cohort="lab") == 7.5


def test_histograms_are_cumulative(scheduler):
    collector = SchedulerCollector(scheduler, prefix="farm")
    for seconds in (0.001, 0.002):
        collector.observe_cycle(seconds, admitted=True)
    value = scrape(collector)
    waits = [
        value("farm_admission_wait_time_seconds_bucket", cluster_queue="b", le=le) for le in ("2.5", "5.0", "+Inf")
    ]
    assert (waits, value("farm_admission_wait_time_seconds_sum", cluster_queue="b")) == ([0, 1, 1], 4)
    cycles = [
        value("farm_admission_attempt_duration_seconds_bucket", result="success", le=le) for le in ("0.001", "1.0")
    ]
    assert (cycles, value("farm_admission_attempts_total", result="inadmissible")) == ([1, 2], 0)


def test_reservations_differ_from_admissions_by_the_checks():
    scheduler = Scheduler()
    scheduler.apply(AdmissionCheck("budget"))
    scheduler.apply(ClusterQueue("q", {"cpu": 7}, checks=["budget"]))
    for key, cpus in (("passes", 1), ("waits", 2), ("rejected", 4)):
        scheduler.submit(Workload(key, "q", {"cpu": cpus}, created=0))
    scheduler.settle(2)
    scheduler.report_check("passes", "budget", "Ready", 30_000)
    scheduler.report_check("rejected", "budget", "Rejected", 30_000)
    scheduler.settle(30_000)
    scheduler.release("rejected")
    value = scrape(SchedulerCollector(scheduler, prefix="k"))
    expected = {
        "reserving_active_workloads": 2,
        "admitted_active_workloads": 1,
        "quota_reserved_workloads_total": 3,
        "admitted_workloads_total": 1,
        "cluster_queue_resource_reservation": 3,
        "cluster_queue_resource_usage": 1,
        "quota_reserved_wait_time_seconds_sum": 6,
        "admission_checks_wait_time_seconds_sum": 29_998,
        "admission_wait_time_seconds_sum": 30_000,
    }
    assert {name: value(f"k_{name}") for name in expected} == expected
    assert value("k_evicted_workloads_total", reason="Deactivated", underlying_cause="AdmissionCheck") == 1
    assert value("k_cluster_queue_status", status="terminating") == 0
    assert [value("k_admission_wait_time_seconds_bucket", le=le) for le in ("20480.0", "40960.0")] == [0, 1]
    assert [value("k_admission_checks_wait_time_seconds_bucket", le=le) for le in ("10240.0", "+Inf")] == [0, 1]


def test_a_runner_times_its_own_cycles(runner):
    runner.submit(int, queue="a", requests={"gpu": 1}).result(PATIENCE)
    value = scrape(SchedulerCollector(runner))
    assert value("kueue_admission_attempts_total", result="success") == 1
    assert value("kueue_admission_attempt_duration_seconds_sum", result="success") > 0


def test_a_scrape_waits_for_the_hosts_lock(scheduler):
    lock = threading.Lock()
    scraper = threading.Thread(target=SchedulerCollector(scheduler, lock=lock).collect)
    with lock:
        scraper.start()
        scraper.join(0.05)
        assert scraper.is_alive()
    scraper.join()


def test_any_name_stays_one_label_value(scheduler):
    name = 'a"} 1\nfake_metric{x="\\'
    scheduler.apply(ClusterQueue(name, {"cpu": 3}))
    assert scrape(SchedulerCollector(scheduler))("kueue_cluster_queue_nominal_quota", cluster_queue=name) == 3


@pytest.mark.parametrize("prefix", ["", "my-farm", "1st", None])
def test_a_bad_prefix_is_refused(scheduler, prefix):
    with pytest.raises(InvalidInputError, match="prefix"):
        SchedulerCollector(scheduler, prefix)


@pytest.mark.parametrize(
    ("extra", "package"), [("prometheus", "prometheus_client"), ("ray", "ray"), ("dask", "distributed")]
)
def test_without_an_extra_the_error_names_the_install_command(extra, package):
    program = f"import sys; sys.modules[{package!r}] = None; import shunter.hosts.{extra}"
    last_line = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert last_line.startswith("ModuleNotFoundError")
    assert f"pip install 'shunter[{extra}]'" in last_line
