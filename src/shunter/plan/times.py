"""Times as people write them."""

from datetime import UTC, datetime, timedelta

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = ((limit.replace(tzinfo=UTC) - _EPOCH).days * 86400 for limit in (datetime.min, datetime.max))


def moment(seconds: float) -> str:
    """RFC 3339, as in Kubernetes."""
    return (_EPOCH + timedelta(seconds=int(min(max(seconds, _FIRST), _LAST)))).isoformat().replace("+00:00", "Z")


def span(seconds: float) -> str:
    """The two largest units, as in 1h5m."""
    left = int(abs(seconds))
    parts: list[str] = []
    for unit, length in _UNITS:
        amount, left = divmod(left, length)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2]) or "0s"


def relative(seconds: float, now: float) -> str:
    return f"in {span(seconds - now)}" if seconds > now else f"{span(now - seconds)} ago"
