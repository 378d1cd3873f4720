"""`audit --watch` against a real API server."""

import json
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing

import pytest
import urllib3
from api_server import KUEUE, config_map, definition, path_of, until
from manifest_builders import FLAVOR, manifest, queue, racks
from random_clusters import random_object
from recorded_builders import condition, running, waiting

from shunter import ClusterQueue
from shunter.kube.history import History
from shunter.kube.live import mirror as mirroring
from shunter.kube.live.access import Access
from shunter.kube.live.assembly import live_source
from shunter.kube.live.client import Client
from shunter.kube.live.mirror import Mirror
from shunter.kube.live.reading import read_cluster
from shunter.kube.live.resources import Resource
from shunter.plan.audit.auditor import Auditor
from shunter.plan.audit.watching import Watch

CONFIG = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"


def at_home(item):
    if item["kind"] in ("Job", "LocalQueue", "Pod", "Workload"):
        item["metadata"].setdefault("namespace", "default")
    return item


def finished(name):
    return at_home(running(name, 2, condition("Finished", True, "Succeeded", at="2099-01-01T01:00:00Z")))


def places(mirror):
    return [document.where for document in mirror.reading.documents()]


def reader_of(server):
    return Client(Access(kubeconfig=str(server.kubeconfig("reader"))))


@pytest.mark.soak
@pytest.mark.filterwarnings("ignore::shunter.ShunterWarning")
def test_a_watch_equals_a_fresh_read_after_random_changes_and_a_restart(server, tmp_path):
    rng, client, present, codes = random.Random(1), reader_of(server), {}, Counter()
    history, ended = tmp_path / "history.jsonl", set()
    for item in map(at_home, [*racks(), *queue("q0"), *queue("q1")]):
        present[path_of(item)] = server.put(item)[0]
    auditor = Auditor(patience=900)

    def compare():
        fresh = read_cluster(client)
        until(lambda: watch.step(time.time()) and watch.is_current and mirror.reading.objects == fresh.objects)
        watch.step(now := time.time() + 3600)
        expected = Auditor(patience=900)
        assert watch.findings == expected.audit(live_source(fresh).cluster, now)
        assert sorted(auditor.tracker.scheduler.keys()) == sorted(expected.tracker.scheduler.keys())
        auditor.tracker.check_invariants()
        codes.update(finding.code for finding in watch.findings)

    with closing(Mirror(client, History(history).record)) as mirror:
        watch, scheduler = Watch(mirror, auditor, 0, []), None
        for step in range(1000):
            item = at_home(random_object(rng))
            if path_of(item) in present and (item["kind"] in ("Job", "Pod") or rng.random() < 0.25):
                server.delete(present.pop(path_of(item)))
            else:
                present[path_of(item)] = item = server.put(item)[0]
                ended |= {item["metadata"]["uid"]} if "Finished" in json.dumps(item) else set()
            if step == 500:
                compare()
                server.stop()
                until(lambda: watch.step(time.time()) and not watch.is_current)
                server.start()
                compare()
            elif step % 50 == 49:
                compare()
            elif step % 10 == 0:
                watch.step(time.time())
            assert scheduler in (None, auditor.tracker.scheduler)
            scheduler = auditor.tracker.scheduler if step > 50 else None
    assert len(codes) >= 6, codes
    assert sorted(json.loads(line)["metadata"]["uid"] for line in history.read_text().splitlines()) == sorted(ended)


def test_an_expired_version_is_followed_by_a_new_list(server, monkeypatch):
    client, watch, expired = reader_of(server), Client.watch, []

    def late(self, path, query, version):
        if path.endswith("resourceflavors") and not expired:
            expired.extend(server.put(FLAVOR, manifest("ResourceFlavor", "spot")))
            server.compact()
        return watch(self, path, query, version)

    monkeypatch.setattr(Client, "watch", late)
    with closing(Mirror(client)) as mirror:
        until(lambda: mirror.poll() and "resourceflavors/spot" in places(mirror))
        assert (mirror.reading.objects, mirror.failures) == (read_cluster(client).objects, {})


def test_a_kind_that_is_installed_later_is_followed(server, monkeypatch):
    monkeypatch.setattr(mirroring, "_DISCOVERY_SECONDS", 0.5)
    with closing(Mirror(reader_of(server))) as mirror:
        server.define(definition("JobSet", "jobset.x-k8s.io", "v1alpha2"))
        server.put(manifest("JobSet", "late", {}, "jobset.x-k8s.io/v1alpha2", namespace="default"))
        until(lambda: mirror.poll() and "jobsets/default/late" in places(mirror))


def test_the_command_reports_serves_metrics_and_keeps_a_history(server, tmp_path):
    server.put(config_map(CONFIG), FLAVOR, *map(at_home, queue()))
    history, out, err = (tmp_path / name for name in ("history.jsonl", "out", "err"))
    options = f"--watch --json --grace 1s --metrics 0 --history {history} --kubeconfig {server.kubeconfig('reader')}"
    with out.open("w") as stdout, err.open("w") as stderr:
        command = [sys.executable, "-m", "shunter", "audit", "--live", *options.split()]
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
    try:
        port = until(lambda: re.search(r"127.0.0.1, port (\d+)", err.read_text()))[1]
        server.put(at_home(waiting("small")))
        until(lambda: "found" in out.read_text())
        metrics = urllib3.request("GET", f"http://127.0.0.1:{port}/metrics").data.decode()
        server.delete(server.put(finished("small"))[0])
        until(lambda: "resolved" in out.read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
        process.wait()
    events = [(line["event"], line["code"], line["name"]) for line in map(json.loads, out.read_text().splitlines())]
    assert events == [("found", "parked", "default/small"), ("resolved", "parked", "default/small")]
    assert 'shunter_audit_finding{code="parked",kind="Workload",name="default/small"} 1.0' in metrics
    assert "shunter_audit_up 1.0" in metrics
    assert "Traceback" not in err.read_text()
    assert json.loads(history.read_text())["metadata"]["name"] == "small"


def test_a_watch_goes_on_in_whichever_version_is_served(server, monkeypatch):
    monkeypatch.setattr(mirroring, "_DISCOVERY_SECONDS", 0.5)
    usual, older = definition("ClusterQueue"), definition("ClusterQueue", version="v1beta1")
    resource = Resource("ClusterQueue", f"{KUEUE}/v1beta1", "clusterqueues")
    (version,) = usual["spec"]["versions"]
    older["spec"]["versions"] = [older["spec"]["versions"][0] | {"storage": False}, version | {"served": False}]
    with closing(Mirror(reader_of(server))) as mirror:
        try:
            server.define(older, keep=True)
            server.put(old := queue(cohort="lab")[0] | {"apiVersion": f"{KUEUE}/v1beta1"})
            until(lambda: mirror.poll() and mirror.reading.objects.get(resource))
            assert (places(mirror).count("clusterqueues/main"), mirror.failures) == (1, {})
            objects = live_source(mirror.reading).cluster.objects
            assert [item.cohort for item in objects if type(item) is ClusterQueue] == ["lab"]
            server.delete(old)
        finally:
            server.define(usual, keep=True)
