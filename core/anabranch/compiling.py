"""How kernels are compiled and cached."""

import gc
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags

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


class _LazyLibrary(JITCodeLibrary):
    """numba makes machine code of each function, and of it again within each of its callers. This makes
    it only of a function that Python can call. Any other is just linked into those that call it."""

    _is_part = True

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None) if self._is_part else self._codegen

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):
                self._is_part = False
            elif not function.is_declaration and not function.name.startswith("cfunc."):
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        if not self._is_part:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_part:
            self._finalized = True
        else:
            super()._finalize_final_module()

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0 if self._is_part else super().get_pointer_to_function(name)

    @classmethod
    def _unserialize(cls, codegen: Any, state: Any) -> Any:
        """A cached kernel that this one calls is machine code already."""
        codegen._library_class = JITCodeLibrary
        try:
            return JITCodeLibrary._unserialize(codegen, state)
        finally:
            codegen._library_class = cls


_flags: Any = Flags
_DEFAULT_FLAGS = _flags().values()


def _flag_values(flags: Any) -> dict[str, Any]:
    """numba compares its flags for every call that it types, and would read them one by one for that."""
    return _DEFAULT_FLAGS | flags._values


class _KernelCompiler(Compiler):
    """Compiles in about half the time. numba's lock is held meanwhile, so no other compilation is touched."""

    def compile_extra(self, function: Any) -> Any:
        codegen, collecting = self.state.targetctx.codegen(), gc.isenabled()
        library, codegen._library_class = codegen._library_class, _LazyLibrary
        values, _flags.values = _flags.values, _flag_values
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            codegen._library_class, _flags.values = library, values
            if collecting:
                gc.enable()

    # CPython keeps frames in 16 kB chunks, and maps a new one for each call that crosses the end of one. The
    # compiler's recursion does that a million times. So large a frame gets 2 MB, and leaves half to callees.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=2**17)


def kernel(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls. numba would keep it cached after a change to what it calls in another
    file, so its cache entry is named for all the files of its package that import this one."""
    function.__qualname__ += "_" + _version(function.__module__.split(".")[1])
    return _njit(
        cache=CAN_CACHE,
        nogil=True,
        error_model="numpy",
        no_cfunc_wrapper=True,
        pipeline_class=_KernelCompiler,
    )(function)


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
    """A step that mostly calls others, and has one caller, into which it is pasted."""
    return _njit(inline="always")(function)
