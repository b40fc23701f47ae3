"""Loads the pipeline's compiled code. After an install, that compiles it."""

import gc
import subprocess
import sys
from pkgutil import resolve_name
from typing import Any

from anabranch_service.hosting.startup import lasting_objects

_NOTICE = "Compiling the kernels for this machine. This happens once, and takes under a minute."
_CLUSTERING = "anabranch.stream.engine:warm_up"
_WATCHING = "anabranch.incidents.detector:warm_up", "anabranch_service.processing.telemetry:warm_up"


def load_kernels() -> None:
    """Says so if they must be compiled. numba compiles on one core, so a second process then takes half."""
    with lasting_objects():
        from numba.core import event

        class FirstCompilation(event.Listener):
            began, helper = False, None

            def on_start(self, _: Any) -> None:
                if not self.began:
                    self.began, self.helper = True, _begin_compiling(with_helper=warming == _CLUSTERING)

            def on_end(self, _: Any) -> None:
                pass

        with event.install_listener("numba:compile", first := FirstCompilation()):
            for warming in (_CLUSTERING, *_WATCHING):
                resolve_name(warming)()
                if first.helper:
                    first.helper.wait()  # Whatever it did not cache is compiled here.


def _begin_compiling(with_helper: bool) -> subprocess.Popen | None:
    gc.enable()  # a compiler, unlike an import, makes garbage
    print(_NOTICE, file=sys.stderr, flush=True)
    command = [sys.executable, "-P", "-m", __name__]
    return (
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        if with_helper
        else None
    )


if __name__ == "__main__":
    for name in _WATCHING:
        resolve_name(name)()
