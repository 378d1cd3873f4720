"""An audit that follows a live cluster."""

from typing import NamedTuple

from shunter.errors import InvalidInputError
from shunter.kube.documents import Document
from shunter.kube.live.assembly import live_source
from shunter.kube.live.mirror import Mirror
from shunter.kube.source import Source
from shunter.plan.audit.auditor import Auditor
from shunter.plan.audit.findings import Finding

_QUIET_SECONDS = 30  # Time alone makes findings too, so a cluster that doesn't change is audited this often.


class News(NamedTuple):
    found: list[Finding]
    resolved: list[Finding]
    warnings: list[str]


class Watch:
    """A finding counts once it has lasted for `grace` seconds, as Kueue may be that far behind."""

    def __init__(self, mirror: Mirror, auditor: Auditor, grace: float, files: list[Document]) -> None:
        self.findings: list[Finding] = []
        self.is_current = False  # If not, the findings are the last that were known.
        self.audited_at = 0.0
        self._mirror, self._auditor, self._grace, self._files = mirror, auditor, grace, files
        self._source: Source | None = None
        self._first_seen: dict[object, float] = {}
        self._due = 0.0
        self._warnings: list[str] = []

    def step(self, now: float) -> News:
        if self._mirror.poll():
            self._source, self._due = None, now
        earlier, warned = self.findings, set(self._warnings)
        if failures := self._mirror.failures:
            self._due = now
            self._lapse(f"{min(failures.values())}; trying again")
        elif now >= self._due:
            self._due = now + _QUIET_SECONDS
            try:
                self._audit(now)
            except InvalidInputError as error:
                self._lapse(f"the findings can't be brought up to date: {error}")
        before, after = ({finding.identity for finding in findings} for findings in (earlier, self.findings))
        return News(
            [finding for finding in self.findings if finding.identity not in before],
            [finding for finding in earlier if finding.identity not in after],
            [warning for warning in self._warnings if warning not in warned],
        )

    def _lapse(self, cause: str) -> None:
        """One warning does for a whole outage. A finding that was not yet confirmed starts its grace anew."""
        if self.is_current or not self._warnings:
            self._warnings = [*self._warnings, cause]
        self.is_current = False
        self._first_seen = {finding.identity: self._first_seen[finding.identity] for finding in self.findings}

    def _audit(self, now: float) -> None:
        if self._source is None:
            self._source = live_source(self._mirror.reading, self._files)
        seen = self._auditor.audit(self._source.cluster, now, self._source.unread)
        self._first_seen = {finding.identity: self._first_seen.get(finding.identity, now) for finding in seen}
        ripe_at = {identity: since + self._grace for identity, since in self._first_seen.items()}
        self.findings = [finding for finding in seen if ripe_at[finding.identity] <= now]
        self._due = min([self._due, *(time for time in ripe_at.values() if time > now)])
        self.is_current, self.audited_at, self._warnings = True, now, self._source.cluster.warnings
