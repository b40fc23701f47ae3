"""Anabranch's methods. Nothing in this package reads a file or opens a socket."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anabranch.errors import InputError

if TYPE_CHECKING:
    from anabranch.incidents.detector import IncidentDetector
    from anabranch.stream.engine import SubspaceStream

__all__ = ["IncidentDetector", "InputError", "SubspaceStream"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without numba.
    if name == "SubspaceStream":
        return import_module("anabranch.stream.engine").SubspaceStream
    if name == "IncidentDetector":
        return import_module("anabranch.incidents.detector").IncidentDetector
    raise AttributeError(f"module 'anabranch' has no attribute {name!r}")
