"""YAML to plain data, straight from libyaml's events.

PyYAML's own loader is several times slower on a large dump, recurses, has no bound on aliases, and lets a repeated key
win silently, which is what a forgotten `---` looks like. It also turns the label values `1.10`, `007` and `no` into
something else, so here a scalar stays text unless it is null, true, false or a whole number in its plainest spelling.
The exceptions are fields that can only hold a switch or an amount.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from shunter.errors import InvalidInputError
from shunter.kube.values import UNRENDERED
from shunter.model.wording import show

MAX_DEPTH = 100
MAX_ALIASED = 5_000_000  # values that aliases add to one file

_CONSTANTS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,30}")
_SWITCHES = {"true": True, "yes": True, "y": True, "on": True, "false": False, "no": False, "n": False, "off": False}
_FRACTION = re.compile(r"[0-9]{0,9}\.[0-9]{1,6}")  # A float holds these digits exactly.
_SWITCH_FIELDS = """
    active adminAccess blockAdmission controller controllers enable enableInTreeAutoscaling globalDefault
    manageJobsWithoutQueueName manualSelector runLauncherAsNode shortFirst spareWork suspend unconstrained unschedulable
"""
_QUOTA_FIELDS = ("borrowingLimit", "lendingLimit", "nominalQuota")
_TYPED_FIELDS = frozenset((*_SWITCH_FIELDS.split(), *_QUOTA_FIELDS, "weight"))
_CAUSES = (  # of a syntax error, by what the lines around it hold
    (r"^[^#\n]*\{[{%]", UNRENDERED),
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^```", "remove the Markdown fence (```)"),
    ("\xa0", "replace the no-break spaces (U+00A0) around here with plain ones"),
)
_NO_KEY: Any = object()


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    value: Any
    anchor: str | None
    size_before: int
    key: Any = _NO_KEY  # of the value that comes next


def read_yaml(text: str) -> Iterator[tuple[Any, int, dict[int, int]]]:
    """Each document, its first line, and the lines of the mappings near its top (a List's items) by their `id`."""
    try:
        yield from _documents(yaml.CBaseLoader(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = error.context_mark.line if error.context_mark else line - 1
        nearby = "\n".join(text.split("\n", line + 1)[max(0, min(start, line - 2)) : line + 1])
        cause = next((words for pattern, words in _CAUSES if re.search(pattern, nearby, re.MULTILINE)), error.problem)
        raise InvalidInputError(f"line {line}: not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InvalidInputError(f"line {line}: not valid YAML: {error.reason}") from None


def _documents(parser: Any) -> Iterator[tuple[Any, int, dict[int, int]]]:
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int]] = {}  # the value, and how many values it stands for
    lines: dict[int, int] = {}
    words: dict[str, Any] = dict(_CONSTANTS)  # A dump repeats a few words millions of times.
    size = aliased = first_line = 0
    value: Any
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = event.value
            if not event.style and event.tag != "tag:yaml.org,2002:str":
                if value not in words:
                    words[value] = int(value) if _WHOLE.fullmatch(value) else value
                value = words[value]
                if (stack and stack[-1].key in _TYPED_FIELDS) or (len(stack) > 1 and _is_gate(stack)):
                    value = _typed(stack, event.value, value)
            size += 1
            if event.anchor:
                anchors[event.anchor] = value, 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if stack and stack[-1].key is _NO_KEY and type(stack[-1].value) is dict:
                raise _invalid(event, UNRENDERED if kind is yaml.MappingStartEvent else "a key can't be a list")
            if len(stack) == MAX_DEPTH:
                raise _invalid(event, f"nested more than {MAX_DEPTH} deep")
            value = {} if kind is yaml.MappingStartEvent else []
            if not stack:
                first_line = event.start_mark.line + 1
            elif len(stack) <= 2:
                lines[id(value)] = event.start_mark.line + 1
            stack.append(_Open(value, event.anchor, size))
            size += 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            closed = stack.pop()
            value = closed.value
            if kind is yaml.MappingEndEvent and "<<" in value:
                _merge(value, event)
            if closed.anchor:
                anchors[closed.anchor] = value, size - closed.size_before
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _invalid(event, f"the alias {show(event.anchor)} has no finished anchor before it")
            value, added = anchors[event.anchor]
            size, aliased = size + added, aliased + added
            if aliased > MAX_ALIASED:
                raise _invalid(event, f"aliases expand to more than {MAX_ALIASED:,} values")
        else:
            continue

        if not stack:
            yield value, first_line if isinstance(value, dict | list) else event.start_mark.line + 1, lines
            lines = {}
            continue
        top = stack[-1]
        if top.key is not _NO_KEY:
            top.value[top.key] = value
            top.key = _NO_KEY
        elif type(top.value) is list:
            top.value.append(value)
        else:
            top.key = value if type(value) is str else _key(event, value)
            if top.key in top.value:
                hint = "; is a '---' missing between two objects?" if len(stack) == 1 else ""
                raise _invalid(event, f"the key {show(top.key)} appears twice{hint}")


def _typed(stack: list[_Open], spelling: str, value: object) -> object:
    """An unquoted switch or amount, as kubectl would send it. The API server refuses a fraction that is not text."""
    field = stack[-1].key
    if field in _QUOTA_FIELDS or (field == "weight" and len(stack) > 1 and stack[-2].key == "fairSharing"):
        return float(spelling) if _FRACTION.fullmatch(spelling) else value
    return value if field == "weight" else _SWITCHES.get(spelling.lower(), value)


def _is_gate(stack: list[_Open]) -> bool:
    return stack[-2].key == "featureGates" and stack[-1].key is not _NO_KEY


def _key(event: Any, value: object) -> str:
    if isinstance(value, dict | list):
        raise _invalid(event, "a key can't be a list or mapping")
    return str(getattr(event, "value", value))


def _merge(mapping: dict[str, Any], event: Any) -> None:
    """Resolve YAML's merge key: the mapping's own keys win, then those of the earlier source."""
    sources = mapping.pop("<<")
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise _invalid(event, "'<<' merges mappings only")
        for key, value in source.items():
            mapping.setdefault(key, value)


def _invalid(event: Any, problem: str) -> InvalidInputError:
    return InvalidInputError(f"line {event.start_mark.line + 1}: {problem}")
