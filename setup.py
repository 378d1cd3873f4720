"""Compile `kernels/` and install it as `shunter._kernels`."""

import gc
import os
import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

KERNELS = Path("kernels")
PACKAGE = "shunter._kernels"
RUNTIME = KERNELS / "_runtime.c"  # Cython's support code, which it would otherwise compile into every kernel
SANITIZE = os.environ.get("SHUNTER_SANITIZE") == "1"
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"]

gc.set_threshold(100_000)  # Cython spends two fifths of its time in the collector otherwise.


def declarations() -> str:
    """Show the .pxd files under their installed name, which is where Cython looks for them."""
    root = Path("build/include")
    for source in [*KERNELS.rglob("*.pxd"), *KERNELS.rglob("__init__.py")]:
        target = root / "shunter/_kernels" / source.relative_to(KERNELS)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
    (root / "shunter/__init__.py").touch()
    return str(root)


def extension(source: Path) -> Extension:
    name = ".".join([PACKAGE, *source.relative_to(KERNELS).with_suffix("").parts])
    # Shares are compared as doubles, so fused multiply-adds would make decisions depend on the processor.
    flags = ["-ffp-contract=off", *(["-O1", "-g", *SANITIZER_FLAGS] if SANITIZE else ["-O2", "-g0"])]
    return Extension(name, [str(source)], extra_compile_args=flags, extra_link_args=SANITIZER_FLAGS * SANITIZE)


if __name__ == "__main__":  # Cython's worker processes may import this file.
    setup(
        packages=[*find_packages("src"), PACKAGE, *(f"{PACKAGE}.{name}" for name in find_packages(str(KERNELS)))],
        package_dir={"shunter": "src/shunter", PACKAGE: str(KERNELS)},
        package_data={"shunter": ["py.typed"], "": ["*.pyi"]},
        ext_modules=cythonize(
            [extension(source) for source in [*sorted(KERNELS.rglob("*.pyx")), RUNTIME]],
            shared_utility_qualified_name=extension(RUNTIME).name,
            build_dir="build/sanitize" if SANITIZE else "build/release",
            nthreads=os.cpu_count(),
            include_path=[declarations()],
            compiler_directives={
                "language_level": 3,
                "boundscheck": SANITIZE,
                "initializedcheck": SANITIZE,
                "nonecheck": SANITIZE,
                "wraparound": False,
                "cdivision": True,
                "auto_pickle": False,
                "emit_code_comments": False,
            },
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
