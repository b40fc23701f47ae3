"""The passes over a volume: its extremes, the histogram of its nodes, and the upsampled histogram."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from anabranch.errors import InputError
from anabranch.threads import in_threads
from anabranch.volume import kernels
from anabranch.volume.bins import Histogram
from anabranch.volume.grid import Volume
from anabranch.volume.scratch import ScratchFolder, make_scratch
from anabranch.volume.settings import (
    MAX_DEPTH,
    MAX_OCCUPIED,
    USUAL_OCCUPIED,
    check_samples,
    deepest_affordable,
    default_depth,
)
from anabranch.volume.table import BinTable, CrowdedError, combine, key_layout

LARGEST_VALUE = 1e300
"""Past this, the sum of a cell's corners could overflow."""


class Counter:
    """Makes histograms of one volume. No result depends on `threads` or on `planes`, a slab's thickness.

    `report` is called with the share of the current pass that is done.
    """

    def __init__(self, volume: Volume, threads: int | None = None, planes: int | None = None) -> None:
        self.volume, self.threads, self.planes = volume, threads, planes
        self.report: Callable[[float], None] = lambda share: None
        self.jumps = [float(volume.jumps.get(name, np.inf)) for name in volume.names]

    def survey(self) -> None:
        """Finds each field's range, whether it has gaps, and its largest span within an unbroken cell."""
        found = np.array(self._each(self._survey_slab, overlap=1))
        self.ranges = np.column_stack([found[..., 0].min(axis=0), found[..., 1].max(axis=0)])
        self.broken, spans = found[..., 2].any(axis=0), found[..., 3].max(axis=0)
        for index, name in enumerate(self.volume.names):
            if self.ranges[index, 0] > self.ranges[index, 1]:
                where = "" if self.volume.mask is None else " inside the mask"
                raise InputError(f'Field "{name}" has no finite value{where}. Leave it out.')
            self.ranges[index] = self.volume.ranges.get(name, self.ranges[index])
            if np.abs(self.ranges[index]).max() > LARGEST_VALUE:
                raise InputError(f'Field "{name}" has values beyond {LARGEST_VALUE:g}. Mask them as missing.')
        self.present = max(int(found[..., 4].sum(axis=0).min()), 1)  # about how many nodes have values
        widths = np.diff(self.ranges)[:, 0]
        self.largest_span = min(float((spans / np.where(widths > 0, widths, np.inf)).max()), 1.0)

    def default_depth(self, bins: int) -> int:
        return default_depth(self.largest_span * bins, self.volume.cells, self.volume.axes)

    def nodes(self, bins: int) -> tuple[Histogram, np.ndarray]:
        """The histogram of the nodes, and each node's row in it (-1 where a field is missing)."""
        volume = self.volume
        layout, tables = key_layout(len(volume.names), bins), defaultdict[int, BinTable](BinTable)
        unit = self._unit(int(np.prod(volume.box)))
        rows = np.empty(volume.box, np.int32)

        def count(slab: slice) -> tuple[slice, int]:
            values = self._scaled(volume.read(slab), bins, grain=0.0).reshape(len(layout), -1)
            weights = _whole(volume.node_weights(slab), unit, rows[slab].shape).ravel()
            table = tables[threading.get_ident()]
            table.reserve(min(len(weights), bins ** len(layout)))
            kernels.count_nodes(values, weights, bins, layout, table.arrays, rows[slab].reshape(-1))
            return slab, threading.get_ident()

        owners = self._each(count, overlap=0)
        indices, counts, places = combine(list(tables.values()), layout, bins)
        histogram = self._histogram(bins, 0, indices, counts / unit)
        by_thread = dict(zip(tables, places, strict=True))
        for slab, thread in owners:
            rows[slab] = by_thread[thread].take(rows[slab])
        return histogram, rows.reshape(volume.shape)

    def upsampled(self, bins: int, depth: int, share: float = 1.0, limit: int = MAX_OCCUPIED) -> Histogram:
        """Counts one sample at each subcell's midpoint, over an evenly spread `share` of the cells."""
        volume = self.volume
        check_samples(volume.cells, volume.axes, depth)
        layout, tables = (
            key_layout(len(volume.names), bins),
            defaultdict[int, BinTable](lambda: BinTable(limit)),
        )
        scratch = defaultdict[int, ScratchFolder](lambda: make_scratch(len(layout), volume.box))
        unit = self._unit(volume.cells << volume.axes * depth)
        # Interpolation adds depth + 1 bits for each axis, and float64 must hold them all.
        grain = 2.0 ** (bins.bit_length() + volume.axes * (depth + 1) - 52)

        def count(slab: slice) -> None:
            values, nearest = volume.closed(volume.read(slab)), volume.material_breaks(slab)
            for index in np.flatnonzero(self.broken).tolist():
                self._find_breaks(values, index, nearest)
            weights = _whole(volume.cell_weights(slab), unit, nearest.shape)
            if share < 1:
                kernels.thin(weights.reshape(-1), slab.start * nearest[0].size, share)
            slab_part = self._scaled(values, bins, grain), weights, nearest, volume.skip_breaks
            table, work, cell = tables[threading.get_ident()], scratch[threading.get_ident()], 0
            while cell >= 0:
                cell, room = kernels.count_cells(*slab_part, depth, bins, layout, work, table.arrays, cell)
                table.reserve(room)

        self._each(count, overlap=1)
        indices, counts, _ = combine(list(tables.values()), layout, bins)
        return self._histogram(bins, depth, indices, counts / unit)

    def upsampled_by_default(self, bins: int) -> Histogram:
        """At the default depth, or less if the fields are so rough that more samples only fill more bins."""
        for depth in range(self.default_depth(bins), 1, -1):
            with suppress(CrowdedError):
                return self.upsampled(bins, depth, limit=USUAL_OCCUPIED)
        return self.upsampled(bins, 1)

    def sampled(self, bins: int, budget: int, deepest: int = MAX_DEPTH) -> Histogram:
        """From about `budget` samples at most: at a lower depth, and if need be from only some cells."""
        axes, cells = self.volume.axes, min(self.volume.cells, self.present)
        depth = min(self.default_depth(bins), deepest, deepest_affordable(cells, axes, budget))
        return self.upsampled(bins, depth, share=budget / (cells << axes * depth))

    def _each(self, work: Callable[[slice], Any], overlap: int) -> list[Any]:
        slabs, results = self.volume.slabs(overlap, self.planes), []
        for result in in_threads(work, slabs, self.threads):
            results.append(result)
            self.report(len(results) / len(slabs))
        return results

    def _survey_slab(self, slab: slice) -> list[tuple[float, float, bool, float, int]]:
        values, nearest = self.volume.closed(self.volume.read(slab)), self.volume.material_breaks(slab)
        found = []
        for index, field in enumerate(values):
            low, high, finite = field.min(), field.max(), field
            if gaps := not (np.isfinite(low) and np.isfinite(high)):
                finite = field[np.isfinite(field)]
                low, high = finite.min(initial=np.inf), finite.max(initial=-np.inf)
            span = self._find_breaks(values, index, nearest)
            found.append((low, high, gaps or self.jumps[index] < np.inf, span, finite.size))
        return found

    def _find_breaks(self, values: np.ndarray, index: int, nearest: np.ndarray) -> float:
        spans = np.zeros(nearest.shape[2])
        kernels.find_breaks(values[index], self.jumps[index], 1 << index, nearest, spans)
        return spans.max()

    def _scaled(self, values: np.ndarray, bins: int, grain: float) -> np.ndarray:
        for field, (low, high) in zip(values, self.ranges, strict=True):
            kernels.to_bin_units(field.reshape(-1), low, high, bins, grain)
        return values

    def _unit(self, samples: int) -> int:
        """The whole number that stands for a weight of 1. Sums of whole numbers are the same in any order."""
        return 1 << min(62 - samples.bit_length(), 32) if self.volume.weighted else 1

    def _histogram(self, bins: int, depth: int, indices: np.ndarray, counts: np.ndarray) -> Histogram:
        if not counts.any():
            what = "cell is free of gaps and boundaries" if depth and self.volume.skip_breaks else ""
            raise InputError(
                f"No {what or 'node has a value in every field'}, so there is nothing to cluster."
            )
        return Histogram(self.volume.names, self.ranges, bins, depth, indices, counts)


def _whole(weights: np.ndarray, unit: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(np.ceil(weights * unit).astype(np.int64), shape).copy()
