"""What all commands share: how mistakes, warnings and closed pipes end, and options that take several files."""

import os
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from shunter.errors import ShunterError, ShunterWarning
from shunter.model.wording import printable

USER_ERROR = 2
CLOSED_PIPE = 141  # what a shell reports for a command that SIGPIPE ended
_MAX_WARNINGS = 50


def tell(kind: str, message: object) -> None:
    """Write an error, warning or note to standard error."""
    print(f"{kind}: {printable(str(message))}", file=sys.stderr)


class Commands(TyperGroup):
    """Runs a command. A ShunterError or OSError is the user's to fix, so it gets one line and no traceback."""

    def invoke(self, ctx: Any) -> Any:
        shown: set[str] = set()

        def show_warning(message: Warning | str, *details: object, **more: object) -> None:
            if len(shown) <= _MAX_WARNINGS and str(message) not in shown:
                shown.add(str(message))
                tell("warning", message if len(shown) <= _MAX_WARNINGS else "further warnings are left out")

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", ShunterWarning)
                warnings.filterwarnings("ignore", "Nodes are ignored")  # Every dump has them, with a topology or not.
                warnings.showwarning = show_warning
                try:
                    return super().invoke(ctx)
                finally:
                    sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
            raise typer.Exit(CLOSED_PIPE) from None
        except OSError as error:
            tell("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        except ShunterError as error:
            tell("error", error)
        raise typer.Exit(USER_ERROR)


class SeveralValues(TyperCommand):
    """A command whose list options take every word up to the next option, so that `--with changes/*.yaml` works."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {name for parameter in self.params if parameter.multiple for name in parameter.opts}
        valued = {name for item in self.params if not getattr(item, "is_flag", True) for name in item.opts}
        arguments = [item for item in self.params if item.param_type_name == "argument"]
        further: dict[int, str] = {}  # by index: the option of each word after its first
        option, missing = "", len(arguments)
        for index, arg in enumerate(args):
            if arg == "--":
                missing -= len(args) - index - 1
                break
            if arg.startswith("-") and arg != "-":
                option = arg.partition("=")[0]
            elif index and args[index - 1] in valued:
                continue
            elif option in lists:
                further[index] = option
            else:
                missing -= 1
        # In `--cluster a.yaml b.yaml TRACE` the last word is the argument. FILE... could be any number of them.
        if missing > 0 and (len(further) == missing or all(item.nargs == 1 for item in arguments)):
            further = dict(list(further.items())[:-missing])
        spread = [
            word for index, arg in enumerate(args) for word in ([further[index], arg] if index in further else [arg])
        ]
        return super().parse_args(ctx, spread)
