"""Each tutorial is followed from start to finish in an empty folder, and its commands print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TUTORIALS = sorted(Path(__file__).resolve().parents[1].glob("docs/tutorials/*.md"))
BLOCK = re.compile(r"(?:Save \w+ as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run(command, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "COLUMNS": "100"}
    result = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def is_shown(printed, shown):
    """Spacing and the rules of tables don't count, and `...` stands for anything."""
    printed, *parts = (re.sub(r"[\s─]", "", text) for text in (printed, *shown.split("...")))
    return re.fullmatch(".*".join(map(re.escape, parts)), printed)


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_can_be_followed(tutorial, tmp_path):
    program, commands = "", 0
    for file_name, language, text in BLOCK.findall(tutorial.read_text()):
        if file_name:
            (tmp_path / file_name).write_text(text)
        elif language == "python":
            program += text
        elif language == "console":
            for command, shown in COMMAND.findall(text):
                printed = run(command, tmp_path)
                assert is_shown(printed, shown), f"$ {command}\n{printed}"
                commands += 1
    assert program or commands
    if program:
        (tmp_path / "tutorial.py").write_text(program)
        run("python tutorial.py", tmp_path)
