"""An ensemble from one vector field, by resampling the potentials of its Helmholtz-Hodge decomposition."""

from typing import TYPE_CHECKING

from anabranch.exports import lazy_exports

if TYPE_CHECKING:
    from anabranch.bootstrap.decomposition import Parts, decompose
    from anabranch.bootstrap.measuring import circulation, find_vortices
    from anabranch.bootstrap.noise import estimate_noise
    from anabranch.bootstrap.redrawing import realization
    from anabranch.bootstrap.resampling import realize
    from anabranch.bootstrap.result import analyze
    from anabranch.bootstrap.settings import BootstrapSettings
    from anabranch.bootstrap.summary import summarize

__all__ = [
    "BootstrapSettings",
    "Parts",
    "analyze",
    "circulation",
    "decompose",
    "estimate_noise",
    "find_vortices",
    "realization",
    "realize",
    "summarize",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "decomposition": ("Parts", "decompose"),
        "measuring": ("circulation", "find_vortices"),
        "noise": ("estimate_noise",),
        "redrawing": ("realization",),
        "resampling": ("realize",),
        "result": ("analyze",),
        "settings": ("BootstrapSettings",),
        "summary": ("summarize",),
    },
)
