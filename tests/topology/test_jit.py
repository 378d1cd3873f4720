"""Numba's cache must neither go stale nor be needed. A tiny kernel beside a copy of jit.py shows both."""

import os
import shutil
import subprocess
import sys

import pytest

from shunter._kernels.topology import jit

MAIN = """
import ctypes, os, sys
from callee import answer
from jit import compile_entry

def enclose(edition):
    def entry(terrain, tally, query):
        _ = edition
        return answer()
    return entry

sys.stderr = sys.stdout
sys.stdout.isatty = lambda: "TERMINAL" in os.environ
callback = compile_entry(enclose)
print(ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3)(callback.address)(None, None, None), callback.cache_hits)
"""


@pytest.fixture
def run(tmp_path):
    shutil.copy(jit.__file__, tmp_path)
    (tmp_path / "main.py").write_text(MAIN)

    def run(answer, **variables):
        (tmp_path / "callee.py").write_text(f"from jit import kernel\n@kernel\ndef answer():\n    return {answer}\n")
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
        command = [sys.executable, "-B", str(tmp_path / "main.py")]
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout.split()

    return run


def test_a_change_to_a_callee_in_another_file_is_seen(run):
    assert [run(1), run(1, TERMINAL="1")] == [["1", "0"], ["1", "1"]]
    *notice, answer, hits = run(2, TERMINAL="1")
    assert (notice.count("compiling"), answer, hits) == (1, "2", "0")


def test_kernels_compile_where_no_cache_can_be_written(run, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # A file where a folder must be stops even root.
    assert run(3, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["3", "0"]
    assert not list(tmp_path.rglob("*.nbi"))
