"""The volume analysis as a command and a job."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from anabranch.analysis import Analysis, Estimate, Example, Inputs, Options, Outcome, Progress
from anabranch.errors import InputError
from anabranch.fields import Fields, scalar_fields
from anabranch.volume import examples, settings
from anabranch.volume.dataset import as_volume
from anabranch.volume.grid import Volume
from anabranch.volume.stored import preview_variable, tree_variables
from anabranch.volume.summary import summarise

HELD_BYTES = 600e6
"""Fields smaller than this are read once and held. Larger ones are read again for each pass."""


class VolumeOptions(Options):
    bins: int | None = Field(
        None,
        ge=2,
        le=settings.MAX_BINS,
        description="Bins for each field. By default, a number at which the segments are stable.",
    )
    depth: int | None = Field(
        None,
        ge=0,
        le=settings.MAX_DEPTH,
        description="A cell gives 2^depth samples along each axis. By default, enough to skip no bin.",
    )
    persistence: float = Field(
        settings.PERSISTENCE,
        ge=0,
        le=1,
        description="A mode stands if its peak rises above its saddle by this part of its height.",
    )
    min_share: float | None = Field(
        None, ge=0, le=1, description="The least share of the volume in a mode. By default, persistence / 50."
    )
    ranges: list[str] = Field(
        [], description="FIELD=LOW..HIGH: the span of a field's bins, in place of its extremes."
    )
    jumps: list[str] = Field(
        [], description="FIELD=SIZE: the field is not interpolated in cells where it differs by more."
    )
    materials: str | None = Field(
        None, description="A variable, such as a land-sea mask, across whose changes nothing is interpolated."
    )
    sharp: list[str] = Field([], description="The fields that materials applies to. By default, all.")
    skip_breaks: bool = Field(
        False,
        description="Leave out the cells at gaps, jumps and materials, in place of using the nearest node.",
    )
    weights: str | None = Field(
        None, description="A variable that weighs the nodes, beyond the cells' sizes."
    )


def estimate(inputs: Inputs, options: VolumeOptions) -> Estimate:
    volume = _volume(inputs, options, read=False)[1]
    settings.check_samples(volume.cells, volume.axes, options.depth or 0)
    nodes, held = float(np.prod(volume.shape)), _bytes(volume.fields)
    return Estimate(
        seconds=sum(_stage_seconds(volume, options).values()),
        memory=400e6 + nodes * (12 + 16 * bool(options.weights)) + held * (held < HELD_BYTES),
        disk=12 * nodes + 20e6,
        lower="Choose fewer fields or a region, or lower the depth or the bins.",
    )


def run(inputs: Inputs, options: VolumeOptions, progress: Progress) -> Outcome:
    from anabranch.volume.clustering import grow_tree
    from anabranch.volume.counting import Counter

    fields, volume = _volume(inputs, options, read=True)
    seconds = _stage_seconds(volume, options)

    def stage(name: str) -> Any:
        before = sum(list(seconds.values())[: list(seconds).index(name)])
        return lambda share: progress((before + share * seconds[name]) / sum(seconds.values()), name)

    counter, dims = Counter(volume), tuple(fields.grid.axes)
    tree = grow_tree(counter, options.bins, options.depth, stage).pruned(
        options.persistence, options.min_share
    )
    counter.report = stage("Sampling the scatterplots")
    preview = preview_variable(volume, dims, tree.histogram.ranges)
    result = fields.result(tree_variables(tree, dims) | {"preview": preview})
    centroids = tree.histogram.centroids(tree.placement.fine(), result["fine_target"].values)
    summary = summarise(
        tree, fields, centroids, settings.needed_depth(counter.largest_span * tree.histogram.bins)
    )
    return Outcome(result, summary, exports={"labels": ("segment", "cluster")})


def _volume(inputs: Inputs, options: VolumeOptions, read: bool) -> tuple[Fields, Volume]:
    """Unless `read` is set, this touches no values."""
    extras = {"materials": options.materials, "weights": options.weights}
    unwanted = {options.materials, options.weights} - {
        inputs.selection.mask,
        *inputs.selection.variables,
        None,
    }
    fields = scalar_fields(inputs.data.drop_vars(unwanted, errors="ignore"), inputs.selection)
    if len(fields.names) > settings.MAX_FIELDS:
        raise InputError(
            f"The input has {len(fields.names)} fields, but the method takes up to {settings.MAX_FIELDS}. "
            f"Choose with --fields from {', '.join(fields.names)}."
        )
    grid: dict[str, Any] = {}
    for option, name in extras.items():
        if name is not None:
            beside = replace(
                inputs.selection, variables=tuple(dict.fromkeys([*fields.names, name])), mask=None
            )
            grid[option] = scalar_fields(inputs.data, beside).data[name]
    if not read:
        grid.pop("weights", None)
    elif (sizes := fields.weights()) is not None:
        grid["weights"] = sizes * np.asarray(grid.get("weights", 1))
    data = fields.data.compute() if read and _bytes(fields.data.values()) < HELD_BYTES else fields.data
    volume, _ = as_volume(
        dict(data.items()),
        sharp=options.sharp or None,
        jumps={name: size for name, (size,) in _numbers("jumps", options.jumps, "SIZE").items()},
        ranges=_numbers("ranges", options.ranges, "LOW..HIGH"),
        skip_breaks=options.skip_breaks,
        **grid,
    )
    return fields, volume


def _numbers(option: str, entries: list[str], form: str) -> dict[str, tuple[float, ...]]:
    found = {}
    for entry in entries:
        name, _, text = entry.rpartition("=")
        try:
            found[name.strip()] = tuple(
                float(part) for part, _ in zip(text.split(".."), form.split(".."), strict=True)
            )
        except ValueError:
            raise InputError(f'{option} holds "{entry}", but each entry must be FIELD={form}.') from None
    return found


def _bytes(arrays: Any) -> int:
    return sum(array.size * array.dtype.itemsize for array in arrays)


def _stage_seconds(volume: Volume, options: VolumeOptions) -> dict[str, float]:
    """Rough times on one core, for fields of middling roughness."""
    values = volume.cells * len(volume.names)
    depth = (
        min(settings.deepest_affordable(volume.cells, volume.axes), 4)
        if options.depth is None
        else options.depth
    )
    bins = options.bins or settings.usual_bins(len(volume.names))
    rows = values * 2 ** (depth * (volume.axes - 1))
    return {
        "Finding the ranges": 0.1 + 4e-9 * values,
        "Choosing the bins": 0.0 if options.bins else 0.2 + 5e-9 * values,
        "Counting the nodes": 7e-9 * values,
        "Upsampling": 2e-8 * values + 3e-11 * bins * rows,
        "Growing the tree": 0.1,
        "Sampling the scatterplots": 0.7 + 5e-9 * values,
    }


ANALYSIS = Analysis(
    options=VolumeOptions,
    examples={
        "four-clusters": Example(
            "Two fields that step at two surfaces: 39 modes on the nodes, and 4 after upsampling.",
            examples.four_clusters,
            {"bins": 30},
        ),
        "radial": Example("One field with two clusters: a ball and its background.", examples.radial),
        "tornado": Example("The speed and upward wind of a leaning funnel.", examples.tornado),
    },
    estimate=estimate,
    run=run,
)
