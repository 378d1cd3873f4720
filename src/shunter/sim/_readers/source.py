"""A trace file as lines of text, and what the user said about it."""

import gzip
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shunter.errors import InvalidInputError
from shunter.kube.files import format_of

MAX_LINES = 50_000_000
MAX_LINE_LENGTH = 1_000_000
BLOCK_SIZE = 2**19  # characters: fewer than a line may have, and few enough to stay in the processor's cache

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
        for _, text in self.blocks(size=2**14):
            yield from io.StringIO(text)

    def blocks(self, after: int = 0, size: int | None = None) -> Iterator[tuple[int, str]]:
        """Many whole lines at a time, with the number of the first, from below line `after`."""
        if way_out := _WAYS_OUT.get(suffix := format_of(self.path)):
            raise InvalidInputError(f"a {suffix} file is not text; {way_out}")
        if str(self.path) == "-" or (self.path.exists() and not self.path.is_file()):
            raise InvalidInputError("it is not a regular file; a trace is read more than once, so save it to one")
        try:
            with self.path.open("rb") as raw:
                opener = gzip.open if raw.read(2) == b"\x1f\x8b" else open
            with opener(self.path, "rt", encoding=self.encoding, errors=self.errors) as file:
                for _ in range(after):
                    file.readline(MAX_LINE_LENGTH + 1)
                first = after + 1
                while text := file.read(size or BLOCK_SIZE) + file.readline(MAX_LINE_LENGTH + 1):
                    last = first + text.count("\n", 0, -1)
                    if len(text) - text.rfind("\n", 0, -1) - 1 > MAX_LINE_LENGTH:
                        raise InvalidInputError(f"line {last} has more than {MAX_LINE_LENGTH:,} characters")
                    if first == 1 and "\0" in text.partition("\n")[0]:
                        raise UnicodeError
                    if last > MAX_LINES:
                        raise InvalidInputError(f"it has more than {MAX_LINES:,} lines; split it by date")
                    yield first, text
                    first = last + 1
        except UnicodeError:
            raise InvalidInputError(
                f"it is not {self.encoding.removesuffix('-sig')} text; save it as CSV in UTF-8, "
                "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from None
        except LookupError:
            raise InvalidInputError(f"--encoding: {self.encoding!r} is not a text encoding") from None
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidInputError(f"it can't be read: {getattr(error, 'strerror', None) or error}") from None
