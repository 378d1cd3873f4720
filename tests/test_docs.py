"""The examples in the README, the docs and the docstrings run, and the docs' links lead somewhere."""

import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import doc_references
import pytest

import shunter

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(script, folder):
    result = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_the_blocks_of_a_page_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks_of(page)))
    run(script, tmp_path)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.name)
def test_an_example_runs(example, tmp_path):
    assert run(example, tmp_path)


def test_the_readme_shows_what_explain_prints(monkeypatch):
    command, output = re.search(r"^\$ shunter (explain .*?)\n(.*?)^```", PAGES[0].read_text(), re.S | re.M).groups()
    monkeypatch.setenv("COLUMNS", "80")
    printed = subprocess.check_output([sys.executable, "-m", "shunter", *command.split()], cwd=ROOT, text=True)
    assert printed.split() == output.split()


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", doc_references.REFERENCES)
def test_a_reference_says_what_the_code_says(page):
    is_current = (ROOT / "docs" / page).read_text() == doc_references.text_of(page)
    assert is_current, f"docs/{page} is out of date: run `python tests/doc_references.py`, or `make docs`"


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text()
    names = [*shunter.__all__, *(name for name in dir(shunter.Scheduler) if not name.startswith("_"))]
    assert [name for name in names if f"`{name}" not in reference] == []


def test_every_page_is_in_the_readme_and_the_site():
    pages = [str(page.relative_to(ROOT)) for page in sorted(ROOT.glob("docs/**/*.md"))]
    for index in ("README.md", "mkdocs.yml"):
        assert [page for page in pages if page not in (ROOT / index).read_text()] == [], index


def test_the_schedulers_docstring():
    results = doctest.testmod(importlib.import_module("shunter.scheduler"))
    assert results.attempted and not results.failed
