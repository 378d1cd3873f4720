"""The findings of a watch as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from shunter.plan.audit.findings import CODES
from shunter.plan.audit.watching import Watch

MAX_SERIES = 100  # for each code: every name is a time series of its own


class FindingsCollector(Collector):
    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def collect(self) -> Iterator[GaugeMetricFamily]:
        watch, counts = self._watch, Counter[str]()
        each = GaugeMetricFamily("shunter_audit_finding", "1 for each finding.", labels=["code", "kind", "name"])
        for finding in watch.findings:
            counts[finding.code] += 1
            if counts[finding.code] <= MAX_SERIES:
                each.add_metric([finding.code, finding.kind, finding.name], 1)
        totals = GaugeMetricFamily("shunter_audit_findings", "How many findings there are.", labels=["code"])
        for code in CODES:
            totals.add_metric([code], counts[code])
        yield from (totals, each)
        yield GaugeMetricFamily("shunter_audit_up", "1 while the findings are current.", int(watch.is_current))
        yield GaugeMetricFamily("shunter_audit_timestamp_seconds", "When the last audit was made.", watch.audited_at)


def serve(watch: Watch, host: str, port: int) -> int:
    """Serve from a daemon thread, and return the port."""
    registry = CollectorRegistry()
    registry.register(FindingsCollector(watch))
    server, _ = start_http_server(port, host, registry)
    return server.server_port
