"""Pieces of error messages."""

import reprlib
from collections.abc import Iterable

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 160
_brief.maxlevel = 2


def show(value: object) -> str:
    """The repr of a user's value, cut short where it is long."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"a {value.bit_length()}-bit number"  # Python refuses to print the largest.
    return _brief.repr(value)


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A suffix for a message that names the closest of `known`, or nothing if none is close."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    close = get_close_matches(name[:300].casefold(), by_folded, n=1, cutoff=0.7) if isinstance(name, str) else []
    return f" (did you mean {show(by_folded[close[0]])}?)" if close else ""


def printable(text: str) -> str:
    """Spell out control characters, line breaks included, so that a user's text can't drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(seconds: float) -> str:
    """The two largest units, as in 1h5m."""
    left = int(min(abs(seconds), 1e18))
    parts: list[str] = []
    for unit, length in _UNITS:
        amount, left = divmod(left, length)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2]) or "0s"
