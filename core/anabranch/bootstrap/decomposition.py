"""The natural Helmholtz-Hodge decomposition: what arises inside the grid, and what comes from outside."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anabranch.bootstrap.poisson import solve
from anabranch.bootstrap.surface import Surface
from anabranch.errors import InputError
from anabranch.fields import Fields, vector_field


@dataclass(frozen=True, eq=False)
class Parts:
    """`field = curl_free + divergence_free + harmonic`. Each is (u, v): (2, ny, nx), NaN where masked.

    `curl_free` is the gradient of `phi`, and `divergence_free` is (psi_y, -psi_x). The two potentials have no
    gaps: they run smoothly through masked nodes, and so does `filled`, which is the field elsewhere.

    >>> y, x = np.mgrid[-1:1:33j, -1:1:33j]
    >>> parts = decompose(x - y, x + y, dx=1 / 16, dy=1 / 16)
    >>> np.allclose(parts.curl_free + parts.divergence_free + parts.harmonic, parts.field)
    True
    """

    field: np.ndarray
    curl_free: np.ndarray
    divergence_free: np.ndarray
    harmonic: np.ndarray
    phi: np.ndarray
    psi: np.ndarray
    curl: np.ndarray
    divergence: np.ndarray
    masked: np.ndarray
    surface: Surface
    filled: np.ndarray


def decompose(u: Any, v: ArrayLike | None = None, dx: float = 1.0, dy: float = 1.0) -> Parts:
    """Splits a field into a curl-free, a divergence-free and a harmonic part.

    `u` and `v` are arrays [y, x] with steps `dx` and `dy`; a negative step means a falling axis. NaN marks
    a masked vector. A Dataset, or two DataArrays with coordinates, bring their own grid, and the parts are
    then in standard form: [y, x], both rising.

    >>> y, x = np.mgrid[-1:1:65j, -1:1:65j]
    >>> parts = decompose(-y, x, dx=1 / 32, dy=1 / 32)
    >>> round(float(parts.divergence_free[1, 32, 48]), 5)
    0.51328
    """
    if v is not None and getattr(u, "indexes", None) and hasattr(v, "dims") and dx == dy == 1:
        u, v = u.to_dataset(name="u").assign(v=v), None
    if v is None:
        if not isinstance(u, Fields) and not hasattr(u, "data_vars"):
            raise InputError("decompose takes u and v as two arrays, or one Dataset that holds both.")
        fields = u if isinstance(u, Fields) else vector_field(u, keep=())
        if len(fields.data.sizes) > 2:
            raise InputError(f"decompose takes one field, but this one has {dict(fields.data.sizes)}.")
        u, v = (fields.read(name, fields.data[name].dtype) for name in "uv")
        surface = Surface.of(fields.grid, fields.scales)
    else:
        u, v = _floats(u), _floats(v)
        if u.ndim != 2 or u.shape != v.shape:
            raise InputError(
                f"u and v have the shapes {u.shape} and {v.shape}. They must be equal, and [y, x]."
            )
        if not (np.isfinite([dx, dy]).all() and dx and dy):
            raise InputError(f"The steps are dx={dx} and dy={dy}. They must be finite, and not zero.")
        surface = Surface(np.arange(u.shape[1]) * float(dx), np.arange(u.shape[0]) * float(dy))
    if min(u.shape) < 3:
        raise InputError(f"The grid has {u.shape[1]} x {u.shape[0]} nodes. At least 3 x 3 are needed.")
    return decompose_on(surface, np.stack([u, v]))


def _floats(values: Any) -> np.ndarray:
    array = np.asanyarray(values)
    return np.ma.filled(array if array.dtype == np.float32 else array.astype(float, copy=False), np.nan)


def decompose_on(surface: Surface, field: np.ndarray) -> Parts:
    """`field` is (2, ny, nx), and becomes the result's own."""
    masked = ~np.isfinite(field).all(axis=0)
    whole = field.astype(np.float64, copy=False)
    gaps = masked.any()
    if masked.all():
        raise InputError("Every vector of the field is missing or masked.")
    if gaps:
        from anabranch.bootstrap.filling import filled

        field[:, masked] = np.nan
        whole = np.stack([filled(part, masked, surface.periodic) for part in whole])
    divergence, curl = surface.divergence(*whole), surface.curl(*whole)
    phi, psi = solve(divergence, surface), -solve(curl, surface)
    curl_free, divergence_free = surface.gradient(phi), surface.gradient(psi)[::-1]
    divergence_free[1] *= -1
    harmonic = whole - curl_free
    harmonic -= divergence_free
    if gaps:
        for values in (curl_free, divergence_free, harmonic, curl, divergence):
            np.copyto(values, np.nan, where=masked)
    return Parts(
        field=field,
        curl_free=curl_free,
        divergence_free=divergence_free,
        harmonic=harmonic,
        phi=phi,
        psi=psi,
        curl=curl,
        divergence=divergence,
        masked=masked,
        surface=surface,
        filled=whole,
    )


def turned(vectors: np.ndarray) -> np.ndarray:
    """A quarter turn clockwise: the paper's J."""
    return np.stack([vectors[1], -vectors[0]])
