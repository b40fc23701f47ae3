"""A result's realizations, drawn again from their seeds when they are read."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from anabranch.bootstrap.decomposition import decompose_on
from anabranch.bootstrap.resampling import Drawer, drawer_for
from anabranch.bootstrap.settings import BootstrapSettings
from anabranch.bootstrap.surface import Surface
from anabranch.errors import InputError
from anabranch.fields import Fields, Selection, in_standard_form, like_input, vector_field
from anabranch.fields.lazy import Box, lazy_variable

DRAWN_BY = ("seed", "block", "rate", "smoothing", "form")
"""The settings that a result records, so that it can be drawn again."""


def _drawer(result: xr.Dataset, surface: Surface) -> Callable[[int, range], np.ndarray]:
    """A function of (time step, members) that draws them again. It keeps the last step's set-up."""
    settings = BootstrapSettings().changed(
        **{name: np.asarray(result.attrs[name]).item() for name in DRAWN_BY},
        spread=float(result.attrs.get("stated_spread", 0)) or None,
    )

    @lru_cache(maxsize=1)
    def drawer(step: int) -> Drawer | None:
        parts = [
            result[name].variable.isel({"time": step}, missing_dims="ignore")
            for name in ("field_u", "field_v")
        ]
        field = np.array([part.values for part in parts], np.float32)
        return None if np.isnan(field).all() else drawer_for(decompose_on(surface, field), settings)

    def draw(step: int, members: range) -> np.ndarray:
        if (source := drawer(step)) is None:
            return np.full((len(members), 2, *surface.shape), np.nan, np.float32)
        return source.realizations(members, float(result.attrs["gain"]))

    return draw


def lazy_realizations(result: xr.Dataset, surface: Surface) -> dict[str, xr.Variable]:
    # Time comes first, so that writing in storage order sets each step up once.
    sizes = {dim: result.sizes[dim] for dim in ("time", "member", "y", "x") if dim in result.dims}
    draw, lock = _drawer(result, surface), threading.Lock()
    unread: dict[tuple[Any, ...], np.ndarray] = {}

    def reader(component: int) -> Callable[[Box], np.ndarray]:
        def read(box: Box) -> np.ndarray:
            spans = tuple(range(size)[span] for size, span in zip(sizes.values(), box, strict=True))
            steps, members = spans[0] if "time" in sizes else range(1), spans[-3]
            with lock:
                if (component, spans) in unread:
                    return unread.pop((component, spans))
                both = np.empty((2, len(steps), *map(len, spans[-3:])), np.float32)
                size = max(1, 4_000_000 // (surface.shape[0] * surface.shape[1]))
                for i, step in enumerate(steps):
                    for k in range(0, len(members), size):
                        both[:, i, k : k + size] = draw(step, members[k : k + size])[
                            ..., box[-2], box[-1]
                        ].swapaxes(0, 1)
                # u and v are drawn together, and the other is nearly always read next.
                unread.clear()
                unread[1 - component, spans] = both[1 - component]
                return both[component]

        return read

    units = {key: value for key, value in result["field_u"].attrs.items() if key == "units"}
    return {
        name: lazy_variable(
            sizes, np.float32, reader(i), units | {"long_name": f"{name} of each realization"}
        )
        for i, name in enumerate("uv")
    }


def realization(result: xr.Dataset, member: int, time: int = 0) -> np.ndarray:
    """One realization of an `analyze` result, drawn again from its seed, as float32 (2, ny, nx).

    `time` is the index of a time step. It equals the result's own `u` and `v`, and needs neither.

    >>> from anabranch.bootstrap import analyze
    >>> from anabranch.bootstrap.examples import vortices
    >>> realization(analyze(vortices(), count=5), member=3).shape
    (2, 106, 144)
    """
    standard = in_standard_form(result)
    check_position(standard, "member", member)
    check_position(standard, "time", time)
    field = stored_field(standard)
    drawn = _drawer(standard, Surface.of(field.grid, field.scales))(time, range(member, member + 1))[0]
    if not any("analysis_axis" in variable.attrs for variable in result.variables.values()):
        return drawn
    # The input's axes may run the other way.
    frame = standard[["field_u"]].isel(time=time, drop=True, missing_dims="ignore")
    return like_input(frame.assign(drawn=(("part", "y", "x"), drawn)))["drawn"].values


def stored_field(result: xr.Dataset) -> Fields:
    """The field that a result was made from."""
    return vector_field(in_standard_form(result), Selection(variables=("field_u", "field_v")))


def check_position(result: xr.Dataset, name: str, position: int) -> None:
    if not 0 <= position < result.sizes.get(name, 1):
        raise InputError(f"{name} is {position}, but the result has 0 to {result.sizes.get(name, 1) - 1}.")
