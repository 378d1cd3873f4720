"""Where a text file's header is, and what separates its fields."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from shunter.errors import InvalidInputError
from shunter.sim._readers.source import Source
from shunter.sim._readers.table import BLANKS, USUAL_SEPARATORS, Table, Vocabulary, normalised, split, split_unit

HEADER_WITHIN = 100  # lines from the top


def separators_for(text: str) -> list[str]:
    """The usual ones, then the line's commonest punctuation, for `sacct --delimiter`."""
    commonest = Counter(re.findall(r"[^\w\s\"\0.:=-]+", text[:5000])).most_common(1)
    return [*USUAL_SEPARATORS, *(separator for separator, _ in commonest), BLANKS]


def head(source: Source) -> list[str]:
    lines = [text[:20_000] for text in islice(source.lines(), HEADER_WITHIN)]
    if not any(text.strip() for text in lines):
        raise InvalidInputError(
            "it is empty" if len(lines) < HEADER_WITHIN else f"its first {len(lines)} lines are blank"
        )
    return lines


def open_table(source: Source, vocabularies: Sequence[Vocabulary]) -> Table:
    """Take as the header the line, and the separator, that give the most known column names."""
    lines = head(source)
    if source.columns:
        return headerless_table(source, lines, source.columns)
    known = {word for vocabulary in vocabularies for words in vocabulary.values() for word in words.split()}
    known |= {normalised(name) for name in source.map.values() if name and not name.isdecimal()}

    def score(number: int, separator: str) -> tuple[int, bool, int, int]:
        cells = split(lines[number], separator)
        recognised = len(known & {word for cell in cells for word in (normalised(cell), split_unit(cell)[0])})
        # Prose splits into known words too easily, so blanks separate only a line with no other separator.
        if separator == BLANKS and (re.search(r"[,;|:]", lines[number]) or not _is_aligned(lines, number)):
            recognised = 0
        return recognised if len(cells) > 1 else 0, separator != BLANKS and len(cells) > 1, -number, len(cells)

    # A header is mostly words.
    filled = [number for number, text in enumerate(lines) if text.strip()]
    wordy = [number for number in filled if sum(map(str.isalpha, lines[number])) > sum(map(str.isdigit, lines[number]))]
    candidates = [(number, separator) for number in filled[:5] + wordy for separator in separators_for(lines[number])]
    number, separator = max(candidates, key=lambda candidate: score(*candidate))
    spans = []
    if separator == BLANKS and number + 1 < len(lines) and re.fullmatch(r"-+( +-+)+\s*", lines[number + 1]):
        spans = [dashes.span() for dashes in re.finditer(r"-+", lines[number + 1])]
    names = [lines[number][left:right] for left, right in spans] or split(lines[number], separator)
    while len(names) > 1 and not names[-1].strip():
        names.pop()
    return Table(source, [name.strip() for name in names], number + 1, separator, spans)


def _is_aligned(lines: Sequence[str], number: int) -> bool:
    return number + 1 < len(lines) and len(lines[number + 1].split()) == len(lines[number].split())


def headerless_table(source: Source, lines: Sequence[str], names: Sequence[str]) -> Table:
    """Use the separator that gives the most lines a cell for each name."""
    names = [name.partition("%")[0].strip() for name in names]  # sacct's --format allows a width, as in JobID%20

    def score(separator: str) -> tuple[int, int]:
        widths = [len(split(text, separator)) - len(names) for text in lines]
        return widths.count(0) + widths.count(1), sum(width >= 0 for width in widths)

    separator = max(dict.fromkeys(s for text in lines for s in separators_for(text)), key=score)
    if score(separator) == (0, 0):
        raise InvalidInputError(f"--columns names {len(names)} columns, but no line has that many fields")
    return Table(source, names, 0, separator)
