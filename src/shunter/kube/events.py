"""Files of events."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shunter.errors import InvalidInputError
from shunter.kube.files import read_text, source_name

_LINE_BREAK = re.compile(r"\r\n?|\n")  # Not splitlines(): JSON strings may hold its other separators.


def read_events(path: Path) -> Iterator[tuple[Any, str]]:
    """Each event of a JSON Lines file, and where it is. A line may also hold a whole case: {"events": [...]}."""
    name = source_name(path)
    text = read_text(path)
    if not text or text.isspace():
        raise InvalidInputError(f"{name}: there is no event in it")
    for number, line in enumerate(_LINE_BREAK.split(text), 1):
        if not line.strip():
            continue
        where = f"{name}, line {number}"
        try:
            event = json.loads(line)
        except json.JSONDecodeError as error:
            raise InvalidInputError(
                f"{where}: expected one JSON object a line ({error.msg}, column {error.colno})"
            ) from None
        except (RecursionError, ValueError):
            raise InvalidInputError(f"{where}: nested too deeply, or a number is too long") from None
        if isinstance(event, dict) and "op" not in event and isinstance(event.get("events"), list):
            yield {"op": "configure"}, where
            yield from ((item, f"{where}, event {index}") for index, item in enumerate(event["events"], 1))
        else:
            yield event, where
