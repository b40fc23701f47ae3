"""The engine's compiled code."""

import gc
import sys

from anabranch_service.hosting.startup import lasting_objects

_NOTICE = "Compiling the kernels for this machine. This happens once, and takes under a minute."


def load_kernels() -> None:
    """Says so if they must be compiled first."""
    with lasting_objects():
        from anabranch.incidents import detector
        from anabranch.stream import engine
        from anabranch_service.processing import telemetry

        engine.warm_up(on_compile=_announce)
        detector.warm_up()
        telemetry.warm_up()


def _announce() -> None:
    gc.enable()  # a compiler, unlike an import, makes garbage
    print(_NOTICE, file=sys.stderr, flush=True)
