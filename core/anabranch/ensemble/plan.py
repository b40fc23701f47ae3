"""What a run settles before it traces: its seeds, its duration, its members and its delta."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from anabranch.ensemble.flow import Flow
from anabranch.ensemble.measures import MOST_MEMBERS
from anabranch.ensemble.options import EnsembleOptions
from anabranch.errors import InputError
from anabranch.fields import Fields, Selection, vector_field
from anabranch.fields.selection import label, listing

PILOT_SEEDS = 512
PILOT_TIMES = np.append(0, np.geomspace(1e-5, 1, 400))
MOST_CROSSINGS = 5  # a default duration ends once a typical particle has gone this many domain lengths
MOST_CELLS = 1e6  # that a typical particle may cross


@dataclass(frozen=True)
class Seeds:
    """The nodes that paths start from. `axes` are their coordinates, in the order (z,) y, x."""

    axes: dict[str, xr.Variable]
    wraps: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes.values())

    def coordinates(self) -> np.ndarray:
        """(*shape, 2 or 3), as x, y, z."""
        return np.stack(
            np.meshgrid(*(axis.values for axis in self.axes.values()), indexing="ij")[::-1], axis=-1
        )


def check_members(fields: Fields) -> None:
    if fields.members < 2:
        raise InputError(
            "The input has one member, and uncertainty needs at least two. To draw an ensemble from one "
            "field, run `anabranch bootstrap` on it and analyse its result.nc. If a dimension does hold the "
            "members, pass --axis member=DIM."
        )
    if fields.members > MOST_MEMBERS:
        raise InputError(
            f"The input has {fields.members:,} members, and the limit is {MOST_MEMBERS:,}. "
            f"Pass --index member=0:{MOST_MEMBERS}."
        )


def choose_seeds(fields: Fields, options: EnsembleOptions) -> Seeds:
    box = options.seed_region or []
    axes = {"z": _levels(fields.data["z"].variable, box[4:])} if fields.grid.z is not None else {}
    if box:
        try:
            fields = vector_field(fields.data, Selection(region=tuple(box[:4]), variables=fields.names))
        except InputError as error:
            raise InputError(str(error).replace("--region", "--seed-region")) from None
    axes |= {name: fields.data[name].variable[:: options.stride] for name in "yx"}
    if min(axes["x"].size, axes["y"].size) < 2:
        raise InputError(f"stride is {options.stride}, which leaves one row or column of seeds. Lower it.")
    return Seeds(axes, fields.grid.periodic and axes["x"].size > 2)


def _levels(z: xr.Variable, edges: list[float]) -> xr.Variable:
    inside = z[(z.values >= min(edges)) & (z.values <= max(edges))] if edges else z
    if not inside.size:
        raise InputError(f"--seed-region keeps no level. The levels are {listing(z.values)}.")
    return inside


def choose_duration(flow: Flow, seeds: np.ndarray, wanted: float | None, notes: list[str]) -> float:
    """How long to trace: as asked, or else the median time for which the paths from some `seeds` last."""
    if np.isnan(flow.speeds[:, :2]).any(axis=1).all():
        raise InputError(f"No member has data just after {flow.date(flow.start)}. Choose another start.")
    speed = float(np.nanmedian(flow.speeds)) or float(np.nanmax(flow.speeds))
    crossing = max(flow.space.sides) / speed if speed else math.inf
    if wanted := abs(wanted or 0):
        if wanted / crossing * max(flow.fields.grid.shape) > MOST_CELLS:
            raise InputError(
                f"In a duration of {flow.when(wanted)}, a typical particle would cross over "
                f"{MOST_CELLS:,.0f} cells. Lower it, or correct the units with --units."
            )
        return min(wanted, flow.available)

    crossings = 1 if flow.steady else MOST_CROSSINGS
    still = 1.0 if flow.steady else math.inf
    horizon = min(flow.available, _rounded(crossings * crossing) if speed else still)
    chosen = np.random.default_rng(0).permutation(len(seeds))
    # Where most of the grid is masked, the first few seeds may all miss the data.
    for first in range(0, len(seeds), PILOT_SEEDS):
        pilot = seeds[chosen[first : first + PILOT_SEEDS]]
        paths = flow.trace(
            pilot,
            horizon * PILOT_TIMES,
            np.flatnonzero(~np.isnan(flow.speeds[:, :2]).any(axis=1))[:32].tolist(),
        )
        lengths = np.count_nonzero(~np.isnan(paths[..., 0]), axis=-1)
        if (lengths > 1).any():
            break
    else:
        raise InputError(
            "Every path leaves the grid or meets missing data at once. Check the seeds' region and the units."
        )
    lasting = horizon * float(np.median(PILOT_TIMES[lengths[lengths > 1] - 1]))
    if lasting < horizon:
        lasting = _rounded(lasting)
        notes.append(
            f"Half of the paths leave the grid or meet missing data within about {flow.when(lasting)}, "
            "so that is the duration. --duration sets another."
        )
    elif horizon < flow.available:
        notes.append(
            f"The duration is {flow.when(lasting)}, in which a typical particle goes the length of the "
            f"domain {'once' if flow.steady else f'{crossings} times'}. --duration sets another."
        )
    return lasting


def choose_members(flow: Flow, duration: float, notes: list[str]) -> list[int]:
    """Leaves out members that lack whole time steps: their cut paths would pass for uncertainty."""
    used = max(2, np.searchsorted(flow.times, flow.start + duration * (1 - 1e-6)) + 1)
    missing = np.isnan(flow.speeds[:, :used])
    if (empty := missing.all(axis=0)).any():
        notes.append(f"No member has data at {flow.date(flow.times[empty.argmax()])}, so no path reaches it.")
        missing = missing[:, : empty.argmax()]
    lacking = missing.any(axis=1)
    if np.count_nonzero(~lacking) < 2:
        lacking = missing[:, :2].any(axis=1)
    names = listing([label(name) for name in flow.fields.data["member"].values[lacking]])
    if np.count_nonzero(~lacking) < 2:
        raise InputError(
            f"Fewer than two members have data just after {flow.date(flow.start)}. These have none: {names}."
        )
    if lacking.any():
        notes.append(f"Members left out because whole time steps of theirs are missing: {names}.")
    return np.flatnonzero(~lacking).tolist()


def _rounded(value: float) -> float:
    """Down, to two digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.floor(value / unit) * unit:.2g}")
