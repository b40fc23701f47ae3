"""The field and the reference ensemble, checked from their coordinates alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from anabranch.bootstrap.boxes import box_nodes
from anabranch.bootstrap.settings import MOST_JOINT, BootstrapSettings
from anabranch.bootstrap.surface import Surface
from anabranch.errors import InputError
from anabranch.fields import Fields, vector_field
from anabranch.fields.selection import listing
from anabranch.fields.units import metres_per_second


@dataclass(frozen=True)
class Case:
    """One field, or a time series of them, that the method can serve with these settings."""

    field: Fields
    reference: Fields | None
    settings: BootstrapSettings
    surface: Surface

    @classmethod
    def of(
        cls, field: xr.Dataset | Fields, settings: BootstrapSettings, reference: xr.Dataset | Fields | None
    ) -> "Case":
        field = field if isinstance(field, Fields) else vector_field(field, keep=("time",))
        if extra := {"member", "z"} & set(field.data.dims):
            raise InputError(
                f"The bootstrap takes one field, but this input has a {extra.pop()} axis. Select one."
            )
        if reference is not None:
            reference = reference if isinstance(reference, Fields) else vector_field(reference)
            _check_reference(field, reference)
        elif settings.fit:
            raise InputError("--fit matches the spread of a reference ensemble. Name one with --reference.")
        if settings.joint:
            _check_joint(settings.joint, reference)
        for box in settings.boxes:
            box_nodes(field.grid, box)
        settings = settings.changed(block=settings.block_for(field.grid.shape), form=settings.drawn_form)
        return cls(field, reference, settings, Surface.of(field.grid, field.scales))

    @property
    def steps(self) -> int:
        return len(self.field.times)

    def series(self) -> Iterator[np.ndarray]:
        """Each time's field as float32 (2, ny, nx), as the result stores it. Small ones are read together."""
        ny, nx = self.surface.shape
        size = max(1, 1_000_000 // (ny * nx))
        for start in range(0, self.steps, size):
            parts = [self.field.read(name, time=slice(start, start + size)) for name in "uv"]
            yield from np.stack([part.reshape(-1, ny, nx) for part in parts], axis=1)

    def read_reference(self, step: int, member: int) -> np.ndarray:
        """A member of the reference, in the field's units."""
        assert self.reference is not None
        values = np.stack([self.reference.read(name, time=step, member=member) for name in "uv"])
        own, other = (
            metres_per_second(f.data["u"].attrs.get("units", "")) for f in (self.field, self.reference)
        )
        return values * np.float32(other / own) if own and other else values


def _check_joint(count: int, reference: Fields | None) -> None:
    if reference is None:
        raise InputError("--joint draws from the members of a reference ensemble. Name one with --reference.")
    if reference.members * (1 + count) > MOST_JOINT:
        raise InputError(
            f"The joint plot would hold {reference.members * (1 + count):,} fields, but the limit is "
            f"{MOST_JOINT:,}. Lower joint."
        )


def _check_reference(field: Fields, reference: Fields) -> None:
    own, other = field.grid, reference.grid
    if own.shape != other.shape or not all(
        np.abs(a - b).max() <= 0.02 * np.diff(a).min() for a, b in ((own.x, other.x), (own.y, other.y))
    ):
        raise InputError(
            f"The reference must lie on the field's grid. "
            f"The field has {own}, from ({own.x[0]:g}, {own.y[0]:g}); "
            f"the reference has {other}, from ({other.x[0]:g}, {other.y[0]:g})."
        )
    times = [part.data["time"].values if "time" in part.data.dims else None for part in (field, reference)]
    if not np.array_equal(*times):  # type: ignore[arg-type]
        mine, theirs = ("one time" if values is None else listing(values, 4) for values in times)
        raise InputError(
            f"The reference must have the field's times. The field has {mine}; the reference has {theirs}. "
            "Choose the same ones with --select time=VALUE."
        )
