"""`shunter audit`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shunter.cli.commands import SeveralValues, tell
from shunter.cli.dry_runs import (
    LIST_LIMIT,
    Files,
    ListAll,
    documents_in,
    no_collections,
    read_source,
    seconds_in,
    tell_warnings,
    time_at,
)
from shunter.cli.live_options import Kubeconfig, KubeContext, Live, access_of, connect
from shunter.cli.trace_options import check_extra, check_output
from shunter.errors import InvalidInputError
from shunter.kube.live.access import Access

if TYPE_CHECKING:
    from shunter.kube.history import History
    from shunter.kube.source import Source
    from shunter.plan.audit.auditor import Auditor
    from shunter.plan.audit.watching import Watch

_STEP_SECONDS = 0.5
_IDLE_SHARE = 4  # A watch rests this many times as long as it worked, so a busy cluster costs a fifth of a core.


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(audit)


def audit(
    context: typer.Context,
    files: Files = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="With --live: go on, and report what changes.")] = False,
    metrics: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="With --watch: serve the findings to Prometheus.")
    ] = None,
    history: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append each finished Workload, for `simulate` to read.")
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="CODE...", help="Leave out these findings.")] = None,
    patience: Annotated[str, typer.Option(metavar="TIME", help="How long quota may be held without starting.")] = "15m",
    grace: Annotated[str, typer.Option(metavar="TIME", help="With --live: how far Kueue may be behind.")] = "10s",
    at: Annotated[str | None, typer.Option(metavar="TIME", help="When the files were read: a date, or now.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON: one object, or a line for each event.")] = False,
    list_all: ListAll = False,
    live: Live = False,
    kube_context: KubeContext = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List what is wrong in a cluster, worst first.

    Prints nothing if all is well, and exits 1 if not.
    """
    from shunter.cli.audit_text import finding_json, print_findings
    from shunter.cli.console import print_json
    from shunter.cli.page import Page
    from shunter.kube.history import History
    from shunter.plan.audit.auditor import Auditor

    access, lag = access_of(context), seconds_in("--grace", grace)
    auditor = Auditor(patience=seconds_in("--patience", patience), ignored=_codes(ignore or []))
    for wrong, problem in (
        (watch and access is None, "--watch needs --live"),
        (metrics and not watch, "--metrics needs --watch"),
        (at and access is not None, "--at is for files; a live cluster is audited as it is now"),
    ):
        if wrong:
            raise InvalidInputError(problem)
    address = _address(metrics) if metrics else None
    check_output("--history", history, *(files or ()))
    log = History(history) if history else None
    if watch and access is not None:
        _follow(_start_watch(access, files, auditor, lag, log, address), as_json)

    source = _read(files, access, log)
    now = time.time() if access else time_at(at, source.cluster, live=False)
    findings = auditor.audit(source.cluster, now, source.unread)
    if findings and access is not None and lag:
        time.sleep(lag)
        earlier, source = {finding.identity for finding in findings}, _read(files, access, log)
        findings = [
            item for item in auditor.audit(source.cluster, time.time(), source.unread) if item.identity in earlier
        ]
    tell_warnings(source.cluster.warnings, LIST_LIMIT)
    if as_json:
        print_json({"findings": [finding_json(item) for item in findings], "warnings": source.cluster.warnings})
    else:
        print_findings(Page(None if list_all else LIST_LIMIT), findings)
    raise typer.Exit(1 if findings else 0)


def _codes(words: list[str]) -> list[str]:
    from shunter.plan.audit.findings import CODES

    codes = [code.strip().lower() for word in words for code in word.split(",")]
    if unknown := [code for code in codes if code not in CODES]:
        raise InvalidInputError(f"--ignore: {unknown[0]!r} is not one of {', '.join(CODES)}")
    return codes


def _address(text: str) -> tuple[str, int]:
    check_extra("--metrics", "prometheus_client", "prometheus")
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and len(port) < 6 and int(port) < 2**16):
        raise InvalidInputError(f"--metrics: expected a port or HOST:PORT, as in 0.0.0.0:9464, got {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


def _read(files: list[Path] | None, access: Access | None, log: "History | None") -> "Source":
    with no_collections():
        source = read_source(files, access)
    if log is not None:
        for document in source.documents:
            log.record(document)
    return source


def _start_watch(
    access: Access,
    files: list[Path] | None,
    auditor: "Auditor",
    grace: float,
    log: "History | None",
    address: tuple[str, int] | None,
) -> "Watch":
    documents, client = documents_in(files), connect(access)
    from shunter.kube.live.mirror import Mirror
    from shunter.plan.audit.watching import Watch

    watch = Watch(Mirror(client, log.record) if log else Mirror(client), auditor, grace, documents)
    if address is not None:
        from shunter.plan.audit.metrics import serve

        try:
            tell("note", f"serving metrics on {address[0]}, port {serve(watch, *address)}")
        except OSError as error:
            raise InvalidInputError(f"--metrics: can't listen on {address[0]}:{address[1]}: {error.strerror}") from None
    return watch


def _follow(watch: "Watch", as_json: bool) -> None:
    """Until it is interrupted."""
    from shunter.cli.audit_text import finding_json, print_news
    from shunter.cli.page import Page
    from shunter.plan.times import moment

    page, was_current = Page(None), True
    while True:
        now, started = time.time(), time.monotonic()
        news = watch.step(now)
        tell_warnings(news.warnings, LIST_LIMIT)
        if watch.is_current and not was_current:
            tell("note", "the findings are current again")
        was_current = watch.is_current
        if as_json:
            for event, findings in (("resolved", news.resolved), ("found", news.found)):
                for finding in findings:
                    print(json.dumps({"time": moment(now), "event": event, **finding_json(finding)}), flush=True)
        else:
            print_news(page, news, now)
        time.sleep(max(_STEP_SECONDS, _IDLE_SHARE * (time.monotonic() - started)))
