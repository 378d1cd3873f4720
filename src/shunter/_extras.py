"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import a module, or say which extra of shunter installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        command = f"pip install 'shunter[{extra}]' (from a checkout: pip install '.[{extra}]')"
        raise ModuleNotFoundError(f"{error}. Install it with: {command}", name=error.name) from None
