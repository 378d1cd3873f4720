"""Times as people write them."""

from datetime import UTC, datetime, timedelta

from shunter.model.wording import span

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = ((limit.replace(tzinfo=UTC) - _EPOCH).days * 86400 for limit in (datetime.min, datetime.max))


def moment(seconds: float) -> str:
    """RFC 3339, as in Kubernetes."""
    return (_EPOCH + timedelta(seconds=int(min(max(seconds, _FIRST), _LAST)))).isoformat().replace("+00:00", "Z")


def relative(seconds: float, now: float) -> str:
    return f"in {span(seconds - now)}" if seconds > now else f"{span(now - seconds)} ago"
