"""Findings in words and as JSON."""

from itertools import groupby
from typing import TYPE_CHECKING

from shunter.cli.page import Page
from shunter.plan.audit.findings import Finding
from shunter.plan.times import moment

if TYPE_CHECKING:
    from shunter.plan.audit.watching import News


def print_findings(page: Page, findings: list[Finding]) -> None:
    for _, alike in groupby(findings, key=lambda finding: finding.code):
        for finding in page.some(list(alike)):
            _print_finding(page, finding)


def print_news(page: Page, news: "News", now: float) -> None:
    for finding in news.resolved:
        page.heading(f"{moment(now)} resolved: {finding.kind} {finding.name} [{finding.code}]", "green")
    for finding in news.found:
        _print_finding(page, finding, f"{moment(now)} ")


def _print_finding(page: Page, finding: Finding, prefix: str = "") -> None:
    page.heading(f"{prefix}{finding.kind} {finding.name} {finding.problem} [{finding.code}]", "red")
    for line in finding.evidence:
        page.line(line)
    page.line(f"Remedy: {finding.remedy}")


def finding_json(finding: Finding) -> dict[str, object]:
    return {name: getattr(finding, name) for name in ("code", "kind", "name", "problem", "evidence", "remedy")}
