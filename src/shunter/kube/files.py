"""From paths to text."""

import gzip
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from shunter.errors import InvalidInputError

MAX_BYTES = 2**30
_STDIN = Path("-")


def source_name(path: Path) -> str:
    return "standard input" if path == _STDIN else str(path)


def format_of(path: Path) -> str:
    """The suffix that tells the format, such as ".json" for "Dump.JSON.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def files_in(folder: Path) -> Iterator[Path]:
    """The YAML and JSON files in and below a folder, by name, without hidden ones."""
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not hidden and format_of(path) in (".yaml", ".yml", ".json") and path.is_file():
            yield path


def read_text(path: Path) -> str:
    """The text of a file in UTF-8 or, as PowerShell saves it, UTF-16. "-" is standard input."""
    name = source_name(path)
    too_large = InvalidInputError(f"{name}: larger than {MAX_BYTES // 2**20} MiB; split it into several files")
    data = bytearray()
    try:
        if path != _STDIN and path.stat().st_size > MAX_BYTES:
            raise too_large
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with nullcontext(sys.stdin.buffer) if path == _STDIN else opener(path, "rb") as file:
            while chunk := file.read(2**20):
                data += chunk
                if len(data) > MAX_BYTES:
                    raise too_large
        return data.decode(json.detect_encoding(data))
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInputError(f"{name}: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"{name}, line {line}: not valid {error.encoding}; save the file as UTF-8") from None
