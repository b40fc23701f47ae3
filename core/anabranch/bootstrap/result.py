"""The whole analysis, from a Dataset to a Dataset."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from anabranch.analysis import Progress
from anabranch.bootstrap.boxes import box_nodes
from anabranch.bootstrap.coverage import Coverage
from anabranch.bootstrap.decomposition import Parts, decompose_on
from anabranch.bootstrap.inputs import Case
from anabranch.bootstrap.joint import joint_points
from anabranch.bootstrap.mds import place, surrounded
from anabranch.bootstrap.moments import Probe, gather
from anabranch.bootstrap.noise import Noise, estimate_noise
from anabranch.bootstrap.redrawing import DRAWN_BY, lazy_realizations
from anabranch.bootstrap.resampling import drawer_for, gain_for
from anabranch.bootstrap.settings import MOST_PLACED, SAMPLED_NODES, BootstrapSettings
from anabranch.bootstrap.variables import ERRORS, SCALARS, SPREADS, VECTORS, descriptions
from anabranch.bootstrap.vortices import Vortex, VortexGauge
from anabranch.errors import InputError
from anabranch.fields import Fields, like_input

CAVEAT = (
    "The members are perturbations of one field, so they show how sensitive a result is to that field. "
    "They are not a forecast of its errors."
)
"""For any analysis that takes the realizations as an ensemble."""


class _Survey:
    """One pass over all times and realizations. Its figures are those before any gain."""

    def __init__(self, case: Case) -> None:
        shape, count = (case.steps, *case.surface.shape), case.settings.count
        self.case = case
        self.vectors = {name: np.full((2, *shape), np.nan, np.float32) for name in VECTORS}
        self.scalars = {name: np.full(shape, np.nan, np.float32) for name in (*SCALARS, *ERRORS, *SPREADS)}
        self.suspect, self.noise_lengths = np.zeros(shape, bool), np.full(case.steps, np.nan, np.float32)
        self.circulations = np.full((3, case.steps, len(case.settings.boxes)), np.nan)
        self.vortices: list[Vortex] = []
        self.coverage = case.reference and Coverage(case, case.reference.members)
        self.norms, self.area = np.zeros(count), 0.0
        self.energies = dict.fromkeys(VECTORS, 0.0)
        self.probes: dict[int, Probe] = {}
        self._probed = min(max(SAMPLED_NODES // case.steps, 4), int(np.prod(shape[1:])))
        # Two more rows, for the closest and the farthest; then the reference's.
        rows = min(count, MOST_PLACED) + 2 + (case.reference.members if case.reference else 0)
        self.samples = np.zeros((rows, 2 * self._probed * case.steps), np.float32)

    def columns(self, step: int) -> slice:
        start = 2 * self._probed * step
        return slice(start, start + 2 * len(self.probes[step].nodes))

    def add(self, step: int, parts: Parts, progress: Callable[[float], None]) -> None:
        settings = self.case.settings
        weights = np.where(parts.masked, 0, parts.surface.areas).astype(np.float32)
        probe = self.probes[step] = Probe.of(weights, self._probed, step)
        samples = self.samples[: min(settings.count, MOST_PLACED), self.columns(step)]
        noise = estimate_noise(parts)
        drawer, extremes = drawer_for(parts, settings, noise), self.coverage is not None
        moments = gather(parts, drawer, settings.count, weights, probe, samples, extremes, progress)
        self.norms += moments.norms
        self.area += weights.sum(dtype=np.float64)
        for name, values in self.vectors.items():
            values[:, step] = getattr(parts, name)
            self.energies[name] += np.nansum(weights * values[:, step] ** 2, dtype=np.float64)
        u, v, curl, divergence = moments.squares / settings.count
        derivative_error = noise.derivative_error(parts.surface)
        maps = [getattr(parts, name) for name in SCALARS]
        maps += [noise.velocity_error, derivative_error, derivative_error]
        maps += [np.sqrt(mean) for mean in (u + v, curl, divergence)]
        for kept, computed in zip(self.scalars.values(), maps, strict=True):
            np.copyto(kept[step], computed, where=~parts.masked)
        self._measure(step, parts, noise)
        if self.coverage:
            members = self.coverage.add(step, parts.field, weights, probe, moments)
            self.samples[-len(members) :, self.columns(step)] = members

    def _measure(self, step: int, parts: Parts, noise: Noise) -> None:
        self.suspect[step], self.noise_lengths[step] = noise.strays > 0, noise.correlation.length
        gauge = VortexGauge(self.case.field.grid, parts, noise)
        for i, box in enumerate(self.case.settings.boxes):
            found = gauge.circulation(*box_nodes(self.case.field.grid, box))
            self.circulations[:, step, i] = found.value, found.error, found.gaps
        if step == 0:
            self.vortices = gauge.vortices()

    def placed(self, extremes: list[int], gain: float) -> tuple[np.ndarray, np.ndarray]:
        """The MDS points of the realizations, NaN for those left out, and of the reference's members."""
        first = min(self.case.settings.count, MOST_PLACED)
        late = sorted({member for member in extremes if member >= first})
        for step, probe in self.probes.items() if late else ():
            field = self.vectors["field"][:, step].copy()
            drawer = drawer_for(decompose_on(self.case.surface, field), self.case.settings)
            for row, member in enumerate(late, first + 2 - len(late)):
                self.samples[row, self.columns(step)] = probe(drawer.deviations(range(member, member + 1)))
        # Rows that no late member needs are dropped by moving the others up, which spares a copy.
        self.samples[first : len(self.samples) - 2 + len(late)] = self.samples[first + 2 - len(late) :]
        rows, drawn = self.samples[: len(self.samples) - 2 + len(late)], first + len(late)
        rows[:drawn] *= gain
        points = place(rows) / np.sqrt(self.area)
        own = np.full((self.case.settings.count, 2), np.nan, np.float32)
        own[[*range(first), *late]] = points[:drawn]
        return own, points[drawn:]


def analyze(
    field: xr.Dataset | Fields,
    settings: BootstrapSettings | None = None,
    *,
    reference: xr.Dataset | Fields | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """The parts, the errors, the realizations and their MDS, of a field or of each field of a time series.

    `options` are those of `BootstrapSettings`. The realizations `u` and `v` are computed when they are read.
    The result has the input's own axes.

    >>> from anabranch.bootstrap.examples import EXAMPLES
    >>> result = analyze(EXAMPLES["vortices"].build(), count=20)
    >>> result.u.shape, result.curl_rmse.shape
    ((20, 106, 144), (106, 144))
    """
    case = Case.of(field, (settings or BootstrapSettings()).changed(**options), reference)
    settings, survey, report = case.settings, _Survey(case), progress or (lambda share, stage: None)
    for step, values in enumerate(case.series()):

        def drawing(share: float, step: int = step) -> None:
            report(0.95 * (step + share) / case.steps, "Drawing realizations")

        drawing(0)
        if np.isfinite(values).all(axis=0).any():
            survey.add(step, decompose_on(case.surface, values), drawing)
    if not survey.area:
        raise InputError("Every vector of the field is missing or masked.")
    report(0.95, "Placing the realizations")
    result = _assemble(case, survey)
    if settings.realizations:
        result = result.assign(lazy_realizations(result, case.surface))
    return like_input(result)


def _assemble(case: Case, survey: _Survey) -> xr.Dataset:
    settings, coverage = case.settings, survey.coverage
    distances = np.sqrt(survey.norms / survey.area)
    attrs: dict[str, Any] = {
        f"{name}_rms": np.sqrt(energy / survey.area) for name, energy in survey.energies.items()
    }
    own_spread = float(np.sqrt(np.mean(distances**2)))
    wanted = coverage.spread if coverage and settings.fit else settings.spread
    gain = 1.0 if wanted is None else gain_for(wanted, own_spread, attrs["field_rms"])
    closest, farthest = int(distances.argmin()), int(distances.argmax())
    points, reference_points = survey.placed([closest, farthest], gain)
    for name in SPREADS:
        survey.scalars[name] *= gain
    maps = {
        f"{name}_{part}": values[i] for name, values in survey.vectors.items() for i, part in enumerate("uv")
    }
    maps |= survey.scalars | {"suspect": survey.suspect}
    lists: dict[str, Any] = {
        "distance": ("member", distances * gain),
        "mds": (("member", "mds_axis"), points),
    }
    masked = np.isnan(maps["field_u"])
    attrs |= {name: getattr(settings, name) for name in DRAWN_BY}
    attrs |= {"gain": gain, "spread": own_spread * gain, "closest": closest, "farthest": farthest}
    attrs |= {"masked": int(masked.sum()), "empty_times": int(masked.all(axis=(1, 2)).sum())}
    attrs |= {
        "grid": str(case.field.grid),
        "whole_globe": int(case.surface.closed),
        "notes": "\n".join(case.field.notes),
    }
    attrs |= {"chosen": ", ".join(f"{dim}={value}" for dim, value in case.field.chosen.items())}
    attrs |= {"stated_spread": settings.spread or 0.0, "caveat": CAVEAT}
    attrs["vortices"] = json.dumps([asdict(vortex) for vortex in survey.vortices])
    if settings.boxes:
        attrs["circulation_boxes"] = json.dumps(settings.boxes)
    if settings.joint:
        joint = joint_points(case, survey.vectors["field"], survey.probes, gain) / np.sqrt(survey.area)
        lists["joint_mds"] = (("reference_member", "joint_draw", "mds_axis"), joint)
    if coverage:
        maps["coverage"], shares = coverage.test(survey.vectors["field"], gain)
        reference_points[np.isnan(coverage.distances)] = np.nan
        inside = surrounded(reference_points[coverage.others], points[~np.isnan(points[:, 0])])
        attrs |= shares | {"reference_spread": coverage.spread, "reference_surrounded": int(inside.sum())}
        lists["reference_distance"] = ("reference_member", coverage.distances)
        lists["reference_mds"] = (("reference_member", "mds_axis"), reference_points)
    by_time: dict[str, Any] = {name: (("y", "x"), values) for name, values in maps.items()}
    by_time["noise_length"] = ((), survey.noise_lengths)
    if settings.boxes:
        names = ("circulation", "circulation_error", "circulation_gaps")
        by_time |= {name: (("box",), values) for name, values in zip(names, survey.circulations, strict=True)}
    series = "time" in case.field.data.dims
    data = lists | {
        name: (("time", *dims), values) if series else (dims, values[0])
        for name, (dims, values) in by_time.items()
    }
    attributes = descriptions(case.field)
    variables = {name: (*entry, attributes[name]) for name, entry in data.items()}
    members = np.arange(settings.count, dtype=np.int32)
    variables["member"] = ("member", members, {"standard_name": "realization"})
    return case.field.result(variables, **attrs)
