"""Kubernetes quantities, kept exact.

As in Kubernetes, a quantity is rounded up to nine decimal places and saturates at 2**63 - 1.
"""

import re
from collections.abc import Container
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context, Decimal
from functools import lru_cache
from numbers import Integral, Real

from shunter.errors import InvalidInputError
from shunter.model.wording import show

Amount = int | Decimal
"""A quantity in natural units (cores, bytes): an int where it is whole."""

AmountLike = int | float | Decimal | str
"""What a constructor takes for an amount: a number, or a string such as "4Gi" or "500m"."""

MAX_AMOUNT = 2**63 - 1
_MAX_LENGTH = 100

# Our own context, so that the host's decimal settings can't change a decision.
_EXACT = Context(prec=2 * _MAX_LENGTH, rounding=ROUND_UP, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
_NANO = Decimal("1e-9")
_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", 1)}
_DECIMAL = {prefix: 1000**power for power, prefix in enumerate("kMGTPE", 1)}
_FACTORS: dict[str, Amount] = {"n": _NANO, "u": Decimal("1e-6"), "m": Decimal("1e-3"), "": 1, **_DECIMAL, **_BINARY}
_SYNTAX = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:([eE][+-]?\d{1,15})|([KMGTPE]i|[numkMGTPE]?))", re.ASCII)


def parse_quantity(value: object) -> Amount:
    """Read an amount that can't be negative.

    >>> parse_quantity("4Gi"), parse_quantity("500m"), parse_quantity(2.0)
    (4294967296, Decimal('0.5'), 2)
    """
    if type(value) is int and 0 <= value <= MAX_AMOUNT:
        return value
    amount = parse_signed(value)
    if amount < 0:
        raise InvalidInputError(f"{show(value)} is negative")
    return amount


def parse_signed(value: object) -> Amount:
    """Read an amount of either sign."""
    if isinstance(value, str):
        return _parse_text(value)
    if isinstance(value, Decimal):
        if value.is_finite():
            return _canonical(value)
    elif isinstance(value, Integral):
        if not isinstance(value, bool):
            return _canonical(int(value))
    elif isinstance(value, float):
        return parse_signed(Decimal(float.__repr__(value)))  # 0.1 means a tenth, not the double nearest to it.
    elif isinstance(value, Real):
        return _parse_text(str(value))
    raise _malformed(value)


@lru_cache(maxsize=4096)
def _parse_text(text: str) -> Amount:
    match = _SYNTAX.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise _malformed(text)
    digits, exponent, suffix = match.groups("")
    return multiply(Decimal(digits + exponent), _FACTORS[suffix])


def _malformed(value: object) -> InvalidInputError:
    return InvalidInputError(
        f"{show(value)} is not a quantity; write a number, or one with a suffix such as 500m or 4Gi"
    )


def _canonical(amount: Amount) -> Amount:
    if not -MAX_AMOUNT <= amount <= MAX_AMOUNT:
        return MAX_AMOUNT if amount > 0 else -MAX_AMOUNT
    if isinstance(amount, int):
        return amount
    rounded = _EXACT.quantize(amount, _NANO)
    whole = int(rounded)
    return whole if whole == rounded else _EXACT.normalize(rounded)


def add(a: Amount, b: Amount) -> Amount:
    return _canonical(a + b if type(a) is type(b) is int else _EXACT.add(a, b))


def multiply(a: Amount, b: Amount) -> Amount:
    return _canonical(a * b if type(a) is type(b) is int else _EXACT.multiply(a, b))


def to_base(resource: str, amount: Amount, devices: Container[str] = ()) -> int:
    """The integer that the kernels count in: thousandths for cpu and devices, whole units otherwise, rounded up."""
    scale = 1000 if resource == "cpu" or resource in devices else 1
    if type(amount) is int:
        base = amount * scale
    else:
        numerator, denominator = amount.as_integer_ratio()
        base = -(-numerator * scale // denominator)
    return base if base < MAX_AMOUNT else MAX_AMOUNT


def from_base(resource: str, base: int, devices: Container[str] = ()) -> Amount:
    """The inverse of `to_base`."""
    if resource != "cpu" and resource not in devices:
        return base
    return _EXACT.divide(base, 1000) if base % 1000 else base // 1000


def is_in_bytes(resource: str) -> bool:
    return any(word in resource for word in ("memory", "storage", "hugepages-"))


def format_quantity(resource: str, amount: Amount) -> str:
    """Spell an amount exactly, as a manifest would: 500m of cpu, 4Gi of memory, 1024 of GPUs."""
    if amount != int(amount):
        milli = multiply(amount, 1000)
        return f"{milli}m" if resource == "cpu" and isinstance(milli, int) and abs(milli) < 1000 else f"{amount:f}"
    whole = int(amount)
    if whole and is_in_bytes(resource):
        spellings = [f"{whole // unit}{suffix}" for suffix, unit in (_BINARY | _DECIMAL).items() if whole % unit == 0]
        return min(spellings, key=len, default=str(whole))
    return str(whole)
