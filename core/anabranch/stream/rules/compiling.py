"""How the stream's kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from anabranch import lanes

_SOURCES = [Path(lanes.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]
_njit: Any = numba.njit  # its annotation lacks the options below


def kernel(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls. numba would keep it cached after a change to what it calls in another
    file, so its cache entry is named for all the rules' sources."""
    function.__qualname__ += f"_{_VERSION}"
    return _njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)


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
