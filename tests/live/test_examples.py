import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("page", ["audit.md", "gate.md"])
def test_a_page_shows_what_its_command_prints(run, monkeypatch, page):
    text = (ROOT / "docs" / page).read_text()
    command, shown = re.search(r"^\$ shunter (.*?)\n(.*?)^(?:```|\.\.\.)", text, re.S | re.M).groups()
    monkeypatch.chdir(ROOT)
    assert run(*command.split(), status=1).stdout.split()[: len(shown.split())] == shown.split()
