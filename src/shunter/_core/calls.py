"""What every public method of the Scheduler does first."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from shunter._kernels.core import Core
from shunter.errors import InvalidInputError

Method = TypeVar("Method", bound=Callable[..., Any])
T = TypeVar("T")


def exclusive(method: Method) -> Method:
    """Refuse the call while another is under way, since the kernels' state is then not whole."""

    @wraps(method)
    def guarded(self: Core, /, *arguments: Any, **keywords: Any) -> Any:
        return self._exclusively(method, arguments, keywords)

    return cast(Method, guarded)


def argument(name: str, rule: Callable[[Any], T], value: object) -> T:
    try:
        return rule(value)
    except InvalidInputError as error:
        raise InvalidInputError(f"{name}: {error}") from None
