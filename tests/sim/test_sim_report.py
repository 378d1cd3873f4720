import base64
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from sim_samples import jobs, write

from shunter import simulate
from shunter.sim import EvictionLoopError, compare, write_report

NAME = "<script>"
ROWS = f"submit,start,end,gpus,team\n0,5,1005,4,{NAME}\n250,250,350,2,$x^$ 队\x01\n"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    trace = write(folder, "<b>.csv" if os.name == "posix" else "b.csv", ROWS)
    outcomes = compare(trace, {"</summary><script>boom()</script>": {}}, capacity=4, preemption="reclaim")
    write_report(outcomes | {"looping": EvictionLoopError("<script>")}, folder / "report.html", p95_under=3600)
    return folder / "report.html"


def chart_texts(page):
    charts = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)"', page)]
    return [[text.text for text in chart.findall(".//{*}text")] for chart in charts]


def test_the_report_has_every_part_and_needs_no_other_file(report):
    page = report.read_text(encoding="utf-8")
    for title in ("side by side", "Usage against quota", "backlog", "by job size", "lost work", "Recorded and simul"):
        assert title in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "<script" not in page
    texts = chart_texts(page)
    assert len(texts) == 7 and any(NAME in chart and "$x^$ 队\\x01" in chart for chart in texts)


def test_one_job_is_enough_for_a_report(tmp_path):
    write_report(simulate(jobs((0, 0.001, 1))), tmp_path / "report.html")
    assert "No job was evicted" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_browser_shows_names_as_text_and_logs_nothing(report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("no Chromium on PATH")

    def load(page):
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
        flags += " disable-sync no-proxy-server enable-logging=stderr dump-dom"
        flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
        offline, profile = "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"
        command = [browser, *(f"--{flag}" for flag in flags.split()), offline, profile, page.as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
        return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]

    document, console = load(report)
    assert console == []
    assert "<td>&lt;script&gt;</td>" in document and "<script" not in document
    # The same page with a script in it shows that an error would have been seen.
    assert load(write(tmp_path, "broken.html", report.read_text(encoding="utf-8") + "<script>boom()</script>"))[1]
