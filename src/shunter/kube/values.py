"""Rules for the scalar values of manifests, and the names that Kueue gives its labels and annotations."""

from datetime import UTC, datetime
from functools import partial

from shunter.errors import InvalidInputError
from shunter.model.frozen import FrozenMap
from shunter.model.validation import integer, map_of, seconds, text, tuple_of
from shunter.model.wording import show

KUEUE = "kueue.x-k8s.io"
CONFIG_GROUP = f"config.{KUEUE}"
QUEUE_LABEL = f"{KUEUE}/queue-name"
UNRENDERED = "this is an unrendered template; render it first, as with `helm template` or `envsubst`"


def is_template(text: str) -> bool:
    return "{{" in text or "${" in text


def word(value: object) -> str:
    """A string, or a whole number that someone left unquoted."""
    if type(value) is str and value.isascii() and "{" not in value:
        return value
    result = str(value) if type(value) is int and value.bit_length() < 256 else text(value)
    if is_template(result):
        raise InvalidInputError(f"{show(result)}: {UNRENDERED}")
    return result


def label(value: object) -> str:
    """The value of a label or annotation, where `true` is left unquoted as often as a number is."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else word(value)


def labels(value: object) -> FrozenMap[str, str]:
    return map_of(word, label, value)


def words(value: object) -> tuple[str, ...]:
    return tuple_of(label, value)


count = partial(integer, least=0)


def timestamp(value: object) -> float:
    """Seconds since the epoch, from RFC 3339 text, a datetime or a number. A time without a zone is in UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise InvalidInputError(f"{show(value)} is not a time like 2026-01-31T12:00:00Z") from None
    if isinstance(value, datetime) and value.tzinfo is None:
        value = value.replace(tzinfo=UTC)
    return seconds(value)
