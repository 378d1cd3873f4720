"""The Kubernetes objects in files, folders and standard input, as plain data."""

import json
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from shunter.errors import InvalidInputError
from shunter.kube.files import files_in, format_of, read_text, source_name
from shunter.kube.values import UNRENDERED
from shunter.model.fields import warn
from shunter.model.wording import did_you_mean, show

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_BETWEEN_JSON = re.compile(r"(\s+|---)*+")
_MAX_LIST_DEPTH = 10
_MISSPELT = ("did you mean", "is it misspelt as")


class Document(NamedTuple):
    raw: dict[str, Any]
    where: str  # such as "jobs.yaml, line 12" or "dump.json, item 3"


def read_documents(paths: Iterable[str | PathLike[str]]) -> Iterator[Document]:
    """Every object, in order, with Lists unpacked. "-" is standard input, and a file may be gzipped."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield from parse_documents(read_text(path), source_name(path), format_of(path))
            continue
        files = list(files_in(path))
        if not files:
            raise InvalidInputError(f"{path}: the folder has no .yaml, .yml or .json file")
        for file in files:
            yield from parse_documents(read_text(file), str(file), format_of(file), skip_other_data=True)


def parse_documents(text: str, name: str, suffix: str = "", skip_other_data: bool = False) -> Iterator[Document]:
    try:
        roots = _roots(text, suffix)
    except InvalidInputError as error:
        raise InvalidInputError(f"{name}, {error}") from None
    for root, line, lines in roots:
        for raw, where in _unpack(root, f"{name}, line {line}" if lines or len(roots) > 1 else name, name, lines):
            if isinstance(raw, dict) and raw.get("kind"):
                if "apiVersion" not in raw and (near := did_you_mean("apiVersion", raw)):
                    raise InvalidInputError(f"{where}: apiVersion is missing{near.replace(*_MISSPELT)}")
                yield Document(raw, where)
            elif skip_other_data and not (isinstance(raw, dict) and ("apiVersion" in raw or "metadata" in raw)):
                warn(where, ["skipped, as it is not a Kubernetes object"])
            elif isinstance(raw, dict):
                near = did_you_mean("kind", raw).replace(*_MISSPELT)
                raise InvalidInputError(f"{where}: kind is missing{near}")
            else:
                hint = "; did kubectl get -o yaml or -o json?" if isinstance(raw, str) and "NAME " in raw else ""
                problem = UNRENDERED if "{{" in str(raw) else f"expected a Kubernetes object, got {show(raw)}{hint}"
                raise InvalidInputError(f"{where}: {problem}")


def _roots(text: str, suffix: str) -> list[tuple[Any, int, dict[int, int]]]:
    if suffix == ".json" or _JSON_START.match(text):
        try:
            return list(_read_json(text))
        except InvalidInputError:
            if suffix not in (".yaml", ".yml"):  # YAML can start like JSON, and go on with comments.
                raise
    from shunter.kube.yaml_reader import read_yaml

    return list(read_yaml(text))


def _read_json(text: str) -> Iterator[tuple[Any, int, dict[int, int]]]:
    """One value, or several in a row, as `jq` prints them."""
    decoder, start, end, line = json.JSONDecoder(parse_float=_number), 0, 0, 1
    while (gap := _BETWEEN_JSON.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            near = show(" ".join(text[max(0, error.pos - 20) : error.pos + 20].split()))
            templated = "{{" in text[max(0, error.pos - 1) : error.pos + 2]
            problem = UNRENDERED if templated else f"not valid JSON: {error.msg.removesuffix(' at')} near {near}"
            raise InvalidInputError(f"line {error.lineno}, column {error.colno}: {problem}") from None
        except (RecursionError, ValueError):
            raise InvalidInputError(f"line {line}: nested too deeply, or a number is too long") from None
        yield value, line, {}


def _number(digits: str) -> int | float:
    """Tools that have one type of number write a count as 3.0."""
    value = float(digits)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _near_list(kind: str) -> str:
    return did_you_mean(kind, ["List", *[f"{kind[:-4]}List"] * kind.lower().endswith("list")])


def _unpack(root: Any, where: str, name: str, lines: dict[int, int], depth: int = 0) -> Iterator[tuple[Any, str]]:
    kind = root.get("kind") if isinstance(root, dict) else None
    if isinstance(root, list):
        items, implied = root, {}
    elif isinstance(kind, str) and (kind == "List" or (kind.endswith("List") and "items" in root)):
        # The API server's typed lists, such as a NodeList, leave the kind out of their items.
        items = root.get("items") or []
        implied = {} if kind == "List" else {"kind": kind.removesuffix("List"), "apiVersion": root.get("apiVersion")}
    elif isinstance(kind, str) and isinstance(root.get("items"), list) and (near := _near_list(kind)):
        raise InvalidInputError(f"{where}: kind: {show(kind)} has items, but is no List{near}")
    else:
        if root is not None and root != {}:
            yield root, where
        return
    if not isinstance(items, list):
        raise InvalidInputError(f"{where}: items: expected a list, got {show(items)}")
    if depth == _MAX_LIST_DEPTH:
        raise InvalidInputError(f"{where}: Lists are nested more than {_MAX_LIST_DEPTH} deep")
    for number, item in enumerate(items, 1):
        place = f"{name}, line {lines[id(item)]}" if id(item) in lines else f"{where}, item {number}"
        yield from _unpack(
            implied | item if implied and isinstance(item, dict) else item, place, name, lines, depth + 1
        )
