"""What every public method of the Scheduler does first."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from shunter._kernels.core import Core

Method = TypeVar("Method", bound=Callable[..., Any])


def exclusive(method: Method) -> Method:
    """Refuse the call while another is under way, since the kernels' state is then not whole."""

    @wraps(method)
    def guarded(self: Core, /, *arguments: Any, **keywords: Any) -> Any:
        return self._exclusively(method, arguments, keywords)

    return cast(Method, guarded)
