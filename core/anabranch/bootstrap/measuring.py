"""Circulations and vortices of a finished result, at any of its times."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from anabranch.bootstrap.boxes import box_nodes
from anabranch.bootstrap.decomposition import decompose_on
from anabranch.bootstrap.noise import estimate_noise
from anabranch.bootstrap.redrawing import check_position, stored_field
from anabranch.bootstrap.surface import Surface
from anabranch.bootstrap.vortices import Circulation, Vortex, VortexGauge
from anabranch.errors import InputError


def _gauge(result: xr.Dataset, time: int) -> VortexGauge:
    field = stored_field(result)
    check_position(field.data, "time", time)
    values = np.stack([field.read(name, time=time) for name in "uv"])
    parts = decompose_on(Surface.of(field.grid, field.scales), values)
    return VortexGauge(field.grid, parts, estimate_noise(parts))


def circulation(result: xr.Dataset, box: Sequence[float], time: int = 0) -> Circulation:
    """The circulation round the box (x0, x1, y0, y1) of an `analyze` result, and its standard error.

    >>> from anabranch.bootstrap import analyze, examples
    >>> round(circulation(analyze(examples.vortices(), count=1), (1, 6.6, 4.2, 9.8)).value, 1)
    9.0
    """
    if len(box) != 4:
        raise InputError(f"The box has {len(box)} numbers, but it needs x0, x1, y0 and y1.")
    gauge = _gauge(result, time)
    return gauge.circulation(*box_nodes(gauge.grid, box))


def find_vortices(result: xr.Dataset, time: int = 0) -> list[Vortex]:
    """The strongest vortices of an `analyze` result, with the standard errors of their centres.

    >>> from anabranch.bootstrap import analyze, examples
    >>> [(round(at.x, 1), round(at.y, 1)) for at in find_vortices(analyze(examples.vortices(), count=1))]
    [(3.8, 7.0), (9.8, 3.4)]
    """
    return _gauge(result, time).vortices()
