"""How kernels are compiled and cached."""

import functools
import hashlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

FAST_MATH = ("reassoc", "contract", "nsz")  # NaN and infinity keep their meaning
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": set(FAST_MATH),
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk for later processes.

    Each variant gets a cache file of its own. Numba numbers the variants within a file without
    a lock, so two workers that compile at once could otherwise load each other's code.
    """

    @functools.cache
    def variant(kinds: tuple[object, ...]) -> Callable[..., Any]:
        constants = [cell.cell_contents for cell in function.__closure__ or ()]
        identity = repr((kinds, constants, _toolchain()))
        copy = types.FunctionType(
            function.__code__, function.__globals__, closure=function.__closure__
        )
        copy.__qualname__ += "_" + hashlib.sha256(identity.encode()).hexdigest()[:16]
        try:
            return numba.njit(copy, cache=True, **_OPTIONS)
        except RuntimeError:  # neither the install nor the user's cache folder is writable
            return numba.njit(copy, **_OPTIONS)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        arguments = tuple(map(_contiguous, arguments))
        return variant(tuple(map(_kind, arguments)))(*arguments)

    return cast(Function, call)


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def _contiguous(argument: Any) -> Any:
    """Inputs from Arrow are read-only; one copy is cheaper than compiling a variant for them."""
    if isinstance(argument, np.ndarray) and not argument.flags.carray:
        return np.array(argument, order="C")
    return argument


def _kind(argument: Any) -> object:
    if isinstance(argument, np.ndarray):
        return argument.dtype.char, argument.ndim
    return type(argument).__name__


@functools.cache
def _toolchain() -> tuple[object, ...]:
    """What else shapes the code: the processor, and helpers, whose changes numba overlooks."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    return digest, numba.core.registry.cpu_target.target_context.codegen().magic_tuple()
