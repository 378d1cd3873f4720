"""The examples of the README, the docs and examples/. As a program, it writes them to a folder, for mypy."""

import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def script_of(page, languages="python"):
    """A page's blocks as one script, on the lines that they have in the page. Blocks marked `py` can't be run here."""
    script, inside = [], False
    for line in page.read_text().splitlines():
        is_fence = line.startswith("```")
        script.append(line if inside and not is_fence else "")
        inside = bool(re.fullmatch(f"```({languages})", line)) if is_fence else inside
    return "\n".join(script).rstrip()


if __name__ == "__main__":
    folder = shutil.copytree(ROOT / "examples", Path(sys.argv[1]), ignore=shutil.ignore_patterns("lab"))
    (folder / "__init__.py").touch()
    for page in PAGES:
        (folder / f"{page.stem.replace('-', '_')}_md.py").write_text(script_of(page, "python|py"))
