"""The settings of one run. Each accepts its Python value or its spelling on the command line."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from msgspec.structs import asdict

from shunter.errors import InvalidInputError
from shunter.model import validation
from shunter.model.config import Config
from shunter.model.frozen import EMPTY, FrozenMap
from shunter.model.policy import Policy, to_policy
from shunter.model.quantity import parse_quantity
from shunter.model.validation import Model
from shunter.model.wording import did_you_mean, show
from shunter.sim._readers.cells import seconds_of
from shunter.sim._trace import MAX_SECONDS

MAIN_RESOURCE = ""
"""The key in `capacity` of an amount that was given without a name."""

_SWITCH = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def duration(value: object) -> float:
    """Seconds, from a number or the likes of '90s' and '1h30m'."""
    seconds = seconds_of(value) if isinstance(value, str) else None
    seconds = _number(value) if seconds is None else seconds
    if not 0 <= seconds < MAX_SECONDS:
        raise InvalidInputError(
            f"{show(value)} is not a duration; write seconds, or the likes of 500ms, 10m, 2h or 30d"
        )
    return seconds


def _rate(value: object) -> float:
    if not 1e-3 <= (rate := _number(value)) <= 1e6:
        raise InvalidInputError(f"{show(value)} is not a factor between 0.001 and 1,000,000")
    return rate


def _whole(least: int, value: object) -> int:
    is_text = isinstance(value, str) and _number(value) % 1 == 0
    return validation.integer(int(_number(value)) if is_text else value, least)


def _switch(value: object) -> bool:
    return validation.flag(_SWITCH.get(value.lower(), value) if isinstance(value, str) else value)


def pairs(value: object) -> FrozenMap[str, str]:
    """A mapping, from one or from NAME=VALUE texts."""
    if not isinstance(value, Mapping):
        texts = validation.tuple_of(validation.text, value.split(",") if isinstance(value, str) else value)
        if odd := [text for text in texts if "=" not in text]:
            raise InvalidInputError(f"expected NAME=VALUE, got {show(odd[0])}")
        value = {name.strip(): rest.strip() for name, _, rest in (text.partition("=") for text in texts)}
    return validation.map_of(validation.text, validation.text, value)


def _capacity(value: object) -> FrozenMap[str, int]:
    def amount(value: object) -> int:
        quantity = parse_quantity(value)
        if not isinstance(quantity, int) or quantity < 1:
            raise InvalidInputError(f"{show(value)} is not a whole number above zero")
        return quantity

    if isinstance(value, Mapping) or (isinstance(value, str) and "=" in value):
        return validation.map_of(validation.text, amount, pairs(value) if isinstance(value, str) else value)
    return FrozenMap({MAIN_RESOURCE: amount(value)})


def _quotas(value: object) -> FrozenMap[str, int]:
    return validation.map_of(validation.text, partial(_whole, 0), pairs(value) if isinstance(value, str) else value)


def _improvements(value: Any) -> Sequence[str]:
    if isinstance(value, str) and value != "all":
        value = [] if value in ("none", "") else [name.strip() for name in value.split(",")]
    try:
        return Config(improvements=value).improvements
    except InvalidInputError as error:
        raise InvalidInputError(str(error).removeprefix("Config: improvements: ")) from None


def _policy(value: object) -> object:
    """Kept as it is spelled, since "kueue" replaces a policy of the cluster's, and None doesn't."""
    to_policy(value)
    return value


def _files_and_objects(value: object) -> tuple[Any, ...]:
    def item(value: object) -> object:
        if isinstance(value, str | os.PathLike):
            return os.fspath(value)
        if not isinstance(value, Model):
            raise InvalidInputError(f"expected a path or a model object, got {show(value)}")
        return value

    return validation.tuple_of(item, [value] if isinstance(value, str | os.PathLike | Model) else value)


def _site(value: object) -> object:
    from shunter.sim._site import Site  # It builds on the cluster, which builds on this module.

    return validation.instance_of(Site, value)


def _optional(rule: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else rule(value)


Duration = Annotated[float, duration]


class Scenario(Model, frozen=True, kw_only=True):
    """docs/simulate.md describes each setting. None leaves the choice to the manifests, or to the trace."""

    cluster: Annotated[Sequence[Any], _files_and_objects] = ()
    nodes: Annotated[Sequence[Any], _files_and_objects] = ()
    node_size: Annotated[int | None, _optional(partial(_whole, 1))] = None
    devices: Annotated[bool, _switch] = False
    capacity: Annotated[Mapping[str, int], _capacity] = EMPTY
    shares: Literal["equal", "usage"] = "equal"
    queue_by: str | None = None
    queue_map: Annotated[Mapping[str, str], pairs] = EMPTY
    resource_map: Annotated[Mapping[str, str], pairs] = EMPTY

    strategy: Literal["best-effort-fifo", "strict-fifo", "backfill"] | None = None
    policy: Annotated[Policy | str | None, _policy] = None
    estimates: Literal["exact", "user", "learned"] | None = None
    preemption: Literal["never", "priority", "reclaim", "all"] | None = None
    fair_sharing: Annotated[bool | None, _optional(_switch)] = None
    improvements: Annotated[Sequence[str] | None, _optional(_improvements)] = None
    packing: Literal["least-fragmentation"] | None = None

    cycle_time: Duration = 0.0
    wake_delay: Annotated[float | None, _optional(duration)] = None
    provision_time: Duration = 0.0
    stop_time: Duration = 0.0
    checkpoint: Duration = 0.0  # 0: never
    node_mtbf: Duration = 0.0  # 0: nodes don't fail
    repair_time: Duration = 3600.0
    arrival_rate: Annotated[float, _rate] = 1.0
    seed: Annotated[int, partial(_whole, 0)] = 0
    forecast: Annotated[bool, _switch] = False

    site: Annotated[Any, _optional(_site)] = None  # what calibration found
    quotas: Annotated[Mapping[str, int], _quotas] = EMPTY  # what a search found: of the main resource, by queue

    def changed(self, settings: Mapping[str, Any]) -> "Scenario":
        """A copy with these settings, spelled with dashes or underscores. None stands for 'as it is'."""
        changes = {setting_name(name): value for name, value in settings.items() if value is not None}
        return Scenario(**asdict(self) | changes)

    def _invalid(self, problem: str) -> InvalidInputError:
        name, _, rest = problem.partition(":")
        return InvalidInputError(f"--{name.replace('_', '-')}:{rest}")


def setting_name(spelling: str) -> str:
    known: Iterable[str] = Scenario.__struct_fields__
    name = spelling.lstrip("-").replace("-", "_")
    if name not in known:
        spellings = [field.replace("_", "-") for field in known if field != "site"]
        raise InvalidInputError(
            f"{show(spelling)} is no setting{did_you_mean(spelling, spellings)}; there are {', '.join(spellings)}"
        )
    return name
