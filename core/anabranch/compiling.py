"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

_njit: Any = numba.njit  # its annotation lacks the options below


def _can_cache() -> bool:
    """A read-only install with no home has no place for a cache, and numba would refuse every kernel."""
    try:
        _njit(cache=True)(_can_cache)
    except RuntimeError:
        return False
    return True


CAN_CACHE = _can_cache()


@cache
def _version(package: str) -> str:
    here = Path(__file__)
    sources = [path.read_bytes() for path in sorted((here.parent / package).rglob("*.py"))]
    compiled = [source for source in sources if __name__.encode() in source]
    return hashlib.sha256(b"".join([here.with_name("simd.py").read_bytes(), *compiled])).hexdigest()[:8]


def kernel(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls. numba would keep it cached after a change to what it calls in another
    file, so its cache entry is named for all the files of its package that import this one."""
    function.__qualname__ += "_" + _version(function.__module__.split(".")[1])
    return _njit(cache=CAN_CACHE, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)


def step(function: Callable[..., Any]) -> Any:
    """A part of a kernel. It has no Python entry point, which shortens compilation."""
    return _njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def leaf(function: Callable[..., Any]) -> Any:
    """A step for inner loops: inlined, and free of reference counts, so it may not allocate."""
    return _njit(
        error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False
    )(function)


def routine(function: Callable[..., Any]) -> Any:
    """A leaf that is too large to copy into each caller."""
    return _njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)(function)


def stage(function: Callable[..., Any]) -> Any:
    """A step that mostly calls others, and has one caller. numba compiles all that a function calls once
    more at each level, so this is pasted into its caller instead."""
    return _njit(inline="always")(function)
