"""A trace file as lines of text, and what the user said about it."""

import gzip
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from shunter.errors import InvalidInputError
from shunter.kube.files import format_of

MAX_LINES = 50_000_000
MAX_LINE_LENGTH = 1_000_000

_WAYS_OUT = dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet"), "save it as CSV in UTF-8") | dict.fromkeys(
    (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst"), "unpack it first (only gzip is read as it is)"
)


@dataclass(frozen=True)
class Source:
    """The fields are the arguments of `read_trace`."""

    path: Path
    columns: Sequence[str] = ()
    map: Mapping[str, str] = field(default_factory=dict)
    date_format: str | None = None
    duration_unit: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    errors: str = "strict"  # as for `open`; not an argument of `read_trace`

    def lines(self) -> Iterator[str]:
        """Read from the top. Each call has a file handle of its own, so a reader may look ahead."""
        if way_out := _WAYS_OUT.get(suffix := format_of(self.path)):
            raise InvalidInputError(f"a {suffix} file is not text; {way_out}")
        if str(self.path) == "-" or (self.path.exists() and not self.path.is_file()):
            raise InvalidInputError("it is not a regular file; a trace is read more than once, so save it to one")
        try:
            with self.path.open("rb") as raw:
                opener = gzip.open if raw.read(2) == b"\x1f\x8b" else open
            with opener(self.path, "rt", encoding=self.encoding, errors=self.errors) as file:
                for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""), 1):
                    if len(line) > MAX_LINE_LENGTH:
                        raise InvalidInputError(f"line {number} has more than {MAX_LINE_LENGTH:,} characters")
                    if number == 1 and "\0" in line:
                        raise UnicodeError
                    if number > MAX_LINES:
                        raise InvalidInputError(f"it has more than {MAX_LINES:,} lines; split it by date")
                    yield line
        except UnicodeError:
            raise InvalidInputError(
                f"it is not {self.encoding.removesuffix('-sig')} text; save it as CSV in UTF-8, "
                "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from None
        except LookupError:
            raise InvalidInputError(f"--encoding: {self.encoding!r} is not a text encoding") from None
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidInputError(f"it can't be read: {getattr(error, 'strerror', None) or error}") from None
