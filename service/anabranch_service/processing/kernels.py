"""Loads the pipeline's compiled code. After an install, that compiles it."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from anabranch_service.hosting.startup import lasting_objects

_NOTICE = "Compiling the kernels for this machine. This happens once, and takes about half a minute."
_WARM_UPS = (  # Two helpers take a half each. The short ones come last, so that both end together.
    "anabranch.stream.model:warm_up_clusters",
    "anabranch_service.processing.warming:fleets",
    "anabranch_service.processing.warming:shaping",
    "anabranch.incidents.detector:warm_up",
    "anabranch.stream.engine:warm_up",
    "anabranch_service.processing.warming:events",
)


class _LeftToOthers(Exception):
    pass


def load_kernels() -> None:
    """Says so if they must be compiled. numba uses one core and much memory, so helper processes do that."""
    with lasting_objects():
        if all(_warm_up(name, may_compile=lambda kernel: False) for name in _WARM_UPS):
            return
        print(_NOTICE, file=sys.stderr, flush=True)
        _compile_in_helpers()
        for name in _WARM_UPS:
            resolve_name(name)()  # Whatever they did not cache is compiled here.
        gc.collect()


def _warm_up(name: str, may_compile: Callable[[str], bool]) -> bool:
    """Gives up, with False, at the first kernel that is not cached and that it may not compile.

    Kernels release the GIL, and their parts do not.
    """
    from numba.core import event

    class Gate(event.Listener):
        def on_start(self, started: Any) -> None:
            kernel, types = started.data["dispatcher"], started.data["args"]
            if kernel.targetoptions.get("nogil") and not may_compile(
                f"{kernel.__module__}.{kernel.__name__}{types}"
            ):
                raise _LeftToOthers

        def on_end(self, _: Any) -> None:
            pass

    with suppress(_LeftToOthers), event.install_listener("numba:compile", Gate()):
        resolve_name(name)()
        return True
    return False


def _compile_in_helpers() -> None:
    from anabranch.compiling import CAN_CACHE

    if not CAN_CACHE:
        return
    with suppress(OSError), tempfile.TemporaryDirectory() as claims:
        command, nothing = [sys.executable, "-P", "-m", __name__, claims], subprocess.DEVNULL
        firsts = range(0, len(_WARM_UPS), 1 if (os.cpu_count() or 1) > 2 else len(_WARM_UPS) // 2)
        for helper in [subprocess.Popen([*command, str(at)], stdin=nothing, stderr=nothing) for at in firsts]:
            while helper.poll() is None:  # Lying still in `wait`, this process would be taken for frozen.
                time.sleep(0.05)


def _help(claims: Path, first: int) -> None:
    """Goes round the warm-ups from `first`, and compiles the kernels that no other helper has claimed."""

    def claim(kernel: str) -> bool:
        with suppress(FileExistsError):
            (claims / sha256(kernel.encode()).hexdigest()).touch(exist_ok=False)
            return True
        return False

    gc.disable()
    for name in _WARM_UPS[first:] + _WARM_UPS[:first]:
        _warm_up(name, claim)
    os._exit(0)  # Freeing the compiler's objects would take a second.


if __name__ == "__main__":
    _help(Path(sys.argv[1]), int(sys.argv[2]))
