"""How kernels are declared and compiled, and how they see the memory of views.pxd."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from shunter._kernels.topology.views import ANSWERS, CHUNK_SIZE, FIT_VIEW, QUERY, TASKS, TREE_VIEW

# The structs of views.pxd.
Span: TypeAlias = Any
TreeView: TypeAlias = Any
FitView: TypeAlias = Any
Query: TypeAlias = Any
PackView: TypeAlias = Any

Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]

MAX_COUNT = 2**31 - 1

wide = cast(Callable[[Any], int], np.int64)
"""Make an int64. Numba compiles a kernel anew for each mix of integer widths that it is called with."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Entry: TypeAlias = Callable[..., int]


def kernel(function: _Function) -> _Function:
    """Declare a function that allocates nothing, to be compiled as part of its caller."""
    return cast(_Function, register_jitable(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)(function))


def allocating_kernel(function: _Function) -> _Function:
    """Declare a function that makes arrays or lists, to be compiled as part of its caller."""
    return cast(_Function, register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function))


def _viewer(item: Any) -> Any:
    """Make a function that shows a `Span` as an array. Kernels that allocate nothing can't call `numba.carray`."""
    array_type = numba.types.Array(item, 1, "C")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = context.get_value_type(numba.int64)
        span = builder.bitcast(arguments[0], word.as_pointer())
        address, length = (builder.load(builder.gep(span, [word(field)])) for field in range(2))
        array = context.make_array(array_type)(context, builder)
        data, size = builder.inttoptr(address, array.data.type), word(item.bitwidth // 8)
        context.populate_array(array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    def view(_context: Any, span: Any) -> Any:
        return array_type(span), generate

    return intrinsic(view)


int32s: Callable[[Span], Int32s] = _viewer(numba.int32)
int64s: Callable[[Span], Int64s] = _viewer(numba.int64)
floats: Callable[[Span], NDArray[np.float64]] = _viewer(numba.float64)


def _edition() -> str:
    """A digest of all that the machine code depends on. Numba itself watches the entry's file alone."""
    digest = hashlib.sha256(repr((ANSWERS, CHUNK_SIZE, TASKS, numba.config.BOUNDSCHECK)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


class _Notice(event.Listener):  # type: ignore[misc]
    """Tells a person at a terminal why nothing happens for a while. Loading from the cache raises no event."""

    given = False

    def on_start(self, _: object) -> None:
        if not self.given and sys.stderr is not None and sys.stderr.isatty():
            print("shunter: compiling the placement kernels; this takes some seconds, once.", file=sys.stderr)
        self.given = True

    def on_end(self, _: object) -> None:
        pass


def compile_entry(enclose: Callable[[str], _Entry], *more: np.dtype[np.void]) -> Any:
    """Compile a C callback of type `Kernel`, or load it from Numba's cache. Its `address` lasts as long as it does.

    `enclose` returns the function with the string in its closure, which Numba makes part of the cache key. `more` are
    the structs of any further arguments.
    """
    signature = numba.int64(*(numba.from_dtype(dtype) for dtype in (TREE_VIEW, FIT_VIEW, QUERY, *more)))
    function = enclose(_edition())
    with event.install_listener("numba:compile", _Notice()):
        try:
            return numba.cfunc(signature, cache=True)(function)
        except (RuntimeError, OSError):  # No folder can hold the cache, so every process compiles.
            return numba.cfunc(signature)(function)
