"""How long the steps of a simulated job's life take."""

from typing import NamedTuple


class Delays(NamedTuple):
    """In seconds."""

    cycle: float = 0.0  # a cycle that changes something
    provision: float = 0.0  # from an admission to the start
    stop: float = 0.0  # from an eviction to the release
    wake: float = 0.0  # from an end until the scheduler hears of it, while jobs wait
