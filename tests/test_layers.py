"""Each layer imports only from those below it, and one module moves workloads through their life cycle."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
KERNELS, PACKAGE = ROOT / "kernels", ROOT / "src/shunter"

KERNEL_LAYERS = ["base", "backoff", "quota", "state", "preempt", "cycle", "policy", "persist", "core", "sim"]
STANDING_ALONE = {"backoff", "topology"}  # They know only `base`, and no other kernel knows them.
CORE = {"errors", "_arguments", "_extras", "model", "results", "_kernels", "_core"}


def sources(folder, *suffixes):
    return sorted(path for path in folder.rglob("*") if path.suffix in suffixes)


def imports_of(path):
    """Every module of shunter that a file names, with each imported name appended."""
    found = []
    for module, names in re.findall(r"^\s*from (shunter[\w.]*) c?import (\([^)]*\)|.*)", path.read_text(), re.M):
        found += [f"{module}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", names.partition("#")[0])]
    return [name.split(".")[1:] for name in found]


def layer_of(path, folder):
    return Path(path.relative_to(folder).parts[0]).stem


def test_a_kernel_imports_only_from_the_layers_below_it():
    wrong = []
    for path in sources(KERNELS, ".pyx", ".pxd", ".py"):
        own = layer_of(path, KERNELS)
        below = ["base"] if own in STANDING_ALONE | {"__init__"} else KERNEL_LAYERS[: KERNEL_LAYERS.index(own)]
        allowed = {own, *below} - (STANDING_ALONE - {own})
        for name in imports_of(path):
            if (name[1] not in allowed) if name[0] == "_kernels" else (name[0] not in CORE - {"_core"}):
                wrong.append((path.name, ".".join(name)))
    assert wrong == []


@pytest.mark.parametrize(("package", "allowed"), [("model", {"errors", "model"}), ("_core", CORE)])
def test_the_inner_packages_know_nothing_of_the_outer(package, allowed):
    used = {name[0] for path in sources(PACKAGE / package, ".py") for name in imports_of(path)}
    assert used <= allowed


def test_the_commands_use_no_private_module():
    wrong = [
        (path.name, ".".join(name))
        for path in sources(PACKAGE / "cli", ".py")
        for name in imports_of(path)
        if name[0] not in ("cli", "_extras") and any(re.match(r"_[a-z]", step) for step in name)
    ]
    assert wrong == []


@pytest.mark.parametrize("change", [r"\.phase\s*=[^=]", r"\.admission\s*=[^=]", r"waiting\.(enter|leave|move|park)"])
def test_only_the_life_cycle_moves_a_workload(change):
    writers = [path.name for path in sources(KERNELS, ".pyx", ".pxd") if re.search(change, path.read_text())]
    assert writers == ["lifecycle.pyx"]
