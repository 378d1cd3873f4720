"""A page as a comment for a pull request."""

import re
from io import StringIO

from rich.console import Console

from shunter.cli.page import Page
from shunter.model.wording import printable

MAX_LENGTH = 60_000  # GitHub refuses a comment of more than 65,536 characters.
_WIDTH = 110


class MarkdownPage(Page):
    """All that is under a heading goes into a code block, where a user's text makes no link, mention or HTML."""

    def __init__(self, limit: int | None) -> None:
        super().__init__(limit)
        self._body = StringIO()
        self.console = Console(file=self._body, width=_WIDTH, color_system=None, markup=False, highlight=False)
        self._headings = [("", 0)]  # each with the place in the body where its part starts

    def heading(self, text: str, colour: str = "") -> None:
        self._headings.append((text, self._body.tell()))

    def comment(self, title: str) -> str:
        body, text = self._body.getvalue(), f"### {_literal(title)}\n"
        ends = [start for _, start in self._headings[1:]]
        for (heading, start), end in zip(self._headings, [*ends, len(body)], strict=True):
            text += f"\n**{_literal(heading)}**\n" if heading else ""
            whole = body[start:end].strip("\n")
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", whole)), default=0))
            room = (MAX_LENGTH - len(text) - 2 * len(fence)) // 2  # Half is left for the later parts.
            if part := whole[: max(0, room)]:
                text += f"\n{fence}text\n{part}\n{fence}\n"
            if part != whole:
                text += "\nThe rest of this part is left out for length.\n"
        return text


def _literal(text: str) -> str:
    return re.sub(r"[^\w ,.:()]|_", lambda match: f"\\{match[0]}", printable(text))
