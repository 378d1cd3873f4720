"""Figures in the units that people think in."""

_UNITS = (("d", 86400, 2), ("h", 3600, 1), ("min", 60, 1), ("s", 1, 1), ("ms", 1e-3, 0))
_NOUNS = {"cpu": "CPU", "gpu": "GPU"}


def format_duration(seconds: float) -> str:
    for unit, length, least in _UNITS:
        if seconds and seconds >= least * length:
            count = seconds / length
            return f"{count:,.{1 if count < 100 else 0}f}".removesuffix(".0") + f" {unit}"
    return "0"


def noun(resource: str) -> str:
    """GPU for nvidia.com/gpu."""
    return _NOUNS.get(resource.rpartition("/")[2], resource)


def format_amount(amount: float) -> str:
    return f"{amount:,.{1 if amount < 100 else 0}f}".removesuffix(".0")


def format_work(resource_seconds: float) -> str:
    """In resource-hours."""
    return format_amount(resource_seconds / 3600)
