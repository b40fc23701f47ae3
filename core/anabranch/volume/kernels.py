"""The compiled loops that fill a histogram from one slab. They share a file so that numba's cache stays true.

Values are in bin units, and are multiples of a power of two coarse enough that every interpolated value is
exact in float64. So all the ways of counting below agree with each other, and with brute force, to the
sample.

A *table* is `(slots, entries, used)`: an open-addressing index into rows of three key words and a count.
A *layout* is int64 (fields, 2): the key word and the bit shift of each field's bin.
A *block* is a cell, or a part of one, given by float64 (fields, 8) corner values in z, y, x order. At
*level* L it holds 2^L samples along each axis. Nothing here allocates, and everything releases the GIL.
"""

from typing import Any

import numpy as np
from numba import njit

from anabranch import simd
from anabranch.compiling import CAN_CACHE
from anabranch.volume.scratch import KEY_WORDS, MOST_EDGES, TOP_LEVEL, ScratchFolder

MISSING = -1.0

Table = tuple[np.ndarray, np.ndarray, np.ndarray]

# Without the runtime (`_nrt`), a view of an array costs no reference count.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
kernel = njit(cache=CAN_CACHE, **_OPTIONS)
inlined = njit(forceinline=True, **_OPTIONS)


@inlined
def _add(table: Table, first: int, second: int, third: int, amount: int) -> int:
    """Adds to a key's count and returns its entry. The caller has made sure of room."""
    slots, entries, used = table
    mixed = (first + second * 0x2545F4914F6CDD1D + third * 0x369DEA0F31A53F85) * 0x61C8864680B583EB
    slot = ((mixed ^ (mixed >> 32)) * 0x61C8864680B583EB) >> 32
    while True:
        slot &= slots.size - 1
        entry = np.uint64(slots[np.uint64(slot)])
        if entry == 0:
            used[0] += 1
            entry = np.uint64(used[0])
            slots[slot] = entry
            entries[entry, 0], entries[entry, 1], entries[entry, 2] = first, second, third
            break
        if (entries[entry, 0] == first) & (entries[entry, 1] == second) & (entries[entry, 2] == third):
            break
        slot += 1
    entries[entry, 3] += amount
    return np.int64(entry)  # type: ignore[return-value]


@kernel
def add_entries(table: Table, entries: np.ndarray, places: np.ndarray) -> None:
    """Adds int64 (n, 4) rows of key and count, and writes each one's entry to `places`."""
    for row in range(len(entries)):
        places[row] = _add(table, entries[row, 0], entries[row, 1], entries[row, 2], entries[row, 3])


@inlined
def _bilinear(corners: np.ndarray, x: int, y: float, z: float) -> float:
    near = corners[x] + y * (corners[2 + x] - corners[x])
    far = corners[4 + x] + y * (corners[6 + x] - corners[4 + x])
    return near + z * (far - near)


@inlined
def _trilinear(corners: Any, x: float, y: float, z: float) -> float:
    left = _bilinear(corners, 0, y, z)
    return left + x * (_bilinear(corners, 1, y, z) - left)


@inlined
def _held(corners: np.ndarray) -> Any:
    """The corners as a tuple: in registers, where no store can alias them, so that loops vectorise."""
    return corners[0], corners[1], corners[2], corners[3], corners[4], corners[5], corners[6], corners[7]


@inlined
def _extremes(corners: Any) -> tuple[float, float]:
    a, b, c, d, e, f, g, h = corners
    return min(min(min(a, b), min(c, d)), min(min(e, f), min(g, h))), max(
        max(max(a, b), max(c, d)), max(max(e, f), max(g, h))
    )


@inlined
def _count_samples(
    block: np.ndarray, level: int, weight: int, layout: np.ndarray, work: ScratchFolder, table: Table
) -> None:
    """Finds every sample's key, and adds the runs. Best when the block is small or meets many bins."""
    count = work.rows[level] << level
    zs, ys, xs = work.samples[level, 0], work.samples[level, 1], work.samples[level, 2]
    keys = work.keys
    for word in range(layout[-1, 0] + 1):
        line, base = keys[word], keys[word, 0]
        for sample in range(count):
            line[sample] = base
    for field in range(len(layout)):
        low, high = work.spans[0, field], work.spans[1, field]
        if low < high:
            corners, line, shift = _held(block[field]), keys[layout[field, 0]], layout[field, 1]
            for sample in range(count):
                value = np.int32(_trilinear(corners, xs[sample], ys[sample], zs[sample]))
                line[sample] += (min(value, high) - low) << shift
    first, second, third = keys[0], keys[1], keys[2]
    start = 0
    for sample in range(count):
        after = sample + 1
        changed = (first[sample] ^ first[after]) | (second[sample] ^ second[after])
        if changed | (third[sample] ^ third[after]) or after == count:
            _add(table, first[sample], second[sample], third[sample], (after - start) * weight)
            start = after


@inlined
def _mark_edges(corners: Any, level: int, low: int, high: int, work: ScratchFolder) -> None:
    """Sets `work.masks[i]` to the samples in bin `low + 1 + i` or above.

    A field is linear along a row, so one division tells where the row crosses an edge.
    """
    rows, length = work.rows[level], np.float64(1 << level)
    zs, ys, firsts, steps = work.samples[level, 0], work.samples[level, 1], work.lines[0], work.lines[1]
    spacing = 1.0 / length
    for row in range(rows):
        left = _bilinear(corners, 0, ys[row], zs[row])
        step = (_bilinear(corners, 1, ys[row], zs[row]) - left) * spacing
        firsts[row] = left + 0.5 * step
        steps[row] = step if step != 0 else 1e-100
    for edge in range(high - low):
        mask, value = work.masks[edge], np.float64(low + 1 + edge)
        for row in range(rows):
            crossing = (value - firsts[row]) / steps[row]
            rising = steps[row] > 0
            before = np.ceil(crossing) if rising else np.floor(crossing) + 1.0
            after = -1 << np.int32(min(max(before, 0.0), length))
            mask[row] = after if rising else ~after


@inlined
def _count_parts(
    block: np.ndarray, level: int, weight: int, layout: np.ndarray, work: ScratchFolder, table: Table
) -> None:
    """Holds the samples as bits and cuts the set at each bin edge. Best when the block meets few bins."""
    words = work.rows[level] // 4
    keys, parts, sizes = work.keys, work.parts, work.sizes
    whole = np.uint64((1 << (1 << level)) - 1) * np.uint64(0x0001000100010001)
    for word in range(words):
        parts[0, word] = whole
    sizes[0] = work.rows[level] << level
    count = 1
    for field in range(len(layout)):
        low, high = work.spans[0, field], work.spans[1, field]
        if low == high:
            continue
        _mark_edges(_held(block[field]), level, low, high, work)
        for start in range(count):
            part = start
            for edge in range(high - low):
                lower, upper, mask = parts[part], parts[count], work.mask_words[edge]
                size = 0
                for word in range(words):
                    size += simd.count(lower[word] & mask[word])
                if size == 0:
                    break
                if size < sizes[part]:
                    for word in range(words):
                        upper[word] = lower[word] & mask[word]
                        lower[word] &= ~mask[word]
                    for word in range(KEY_WORDS):
                        keys[word, count] = keys[word, part]
                    sizes[part] -= size
                    sizes[count] = size
                    part = count
                    count += 1
                keys[layout[field, 0], part] += 1 << layout[field, 1]
    for part in range(count):
        _add(table, keys[0, part], keys[1, part], keys[2, part], sizes[part] * weight)


@kernel
def _split(work: ScratchFolder, top: int, nearest: int, flat: int) -> int:
    """Replaces the stack's block `top` with its octants, and returns the new height of the stack.

    A field whose bit is set in `nearest` takes the value of the octant's own node; an octant whose node is
    missing is dropped. `flat` has a bit for each axis of length 1.
    """
    parent, level = work.parent, work.levels[top] - 1
    for field in range(len(parent)):
        for corner in range(8):
            parent[field, corner] = work.blocks[top, field, corner]
    for octant in range(8):
        present = octant & flat == 0
        for field in range(len(parent)):
            present &= parent[field, octant] != MISSING
        if not present:
            continue
        for field in range(len(parent)):
            corners = _held(parent[field])
            for corner in range(8):
                x = 0.5 * ((octant & 1) + (corner & 1))
                y = 0.5 * ((octant >> 1 & 1) + (corner >> 1 & 1))
                z = 0.5 * ((octant >> 2) + (corner >> 2))
                smooth = _trilinear(corners, x, y, z)
                work.blocks[top, field, corner] = parent[field, octant] if nearest >> field & 1 else smooth
        work.levels[top] = level
        top += 1
    return top


@kernel
def _count_blocks(
    top: int, flat: int, weight: int, bins: int, layout: np.ndarray, work: ScratchFolder, table: Table
) -> None:
    """Empties the stack into the table, splitting blocks that are too large to count at once."""
    axes = 3 - (flat >> 1 & 1) - (flat >> 2)
    while top:
        top -= 1
        block, level = work.blocks[top], work.levels[top]
        edges, product = 0, 1.0
        for word in range(KEY_WORDS):
            work.keys[word, 0] = 0
        for field in range(len(layout)):
            least, most = _extremes(_held(block[field]))
            low, high = min(int(least), bins - 1), min(int(most), bins - 1)
            work.spans[0, field], work.spans[1, field] = low, high
            work.keys[layout[field, 0], 0] += low << layout[field, 1]
            edges += high - low
            product *= high - low + 1
        if edges == 0:
            _add(table, work.keys[0, 0], work.keys[1, 0], work.keys[2, 0], weight << axes * level)
        elif level > TOP_LEVEL:
            top = _split(work, top, 0, flat)
        elif (
            work.rows[level] >= 16
            and edges <= MOST_EDGES
            # About how many bins the block meets, against its samples.
            and min(product, edges**axes / 32) < work.rows[level] << level
        ):
            _count_parts(block, level, weight, layout, work, table)
        else:
            _count_samples(block, level, weight, layout, work, table)


@inlined
def _cell(plane: np.ndarray, z: int, y: int, x: int, up: int, back: int) -> Any:
    a, b, c, d = plane[z, y], plane[z, y + back], plane[z + up, y], plane[z + up, y + back]
    return a[x], a[x + 1], b[x], b[x + 1], c[x], c[x + 1], d[x], d[x + 1]


@kernel
def count_cells(
    values: np.ndarray,
    weights: np.ndarray,
    nearest: np.ndarray,
    skip: bool,
    depth: int,
    bins: int,
    layout: np.ndarray,
    work: ScratchFolder,
    table: Table,
    start: int,
) -> tuple[int, int]:
    """Adds the samples of a slab's cells, from flat cell index `start`, to the table.

    `values` is float64 (field, z, y, x) on nodes. On cells, `weights` is int64, and uint16 `nearest` has a
    bit for each field that must not be interpolated. Returns the cell at which the table was too full and the
    room that it needs, or (-1, 0) when done.
    """
    fields = len(values)
    up, back = int(values.shape[1] > 1), int(values.shape[2] > 1)
    flat = (1 - up) * 4 + (1 - back) * 2
    samples = 1 << (1 + up + back) * depth
    most_bins = int(min(samples, float(bins) ** fields))
    height, width = weights.shape[1:]
    keys, busy, last = work.row_keys, work.row_busy, bins - 1
    for row in range(start // width, len(weights) * height):
        z, y = row // height, row % height
        for x in range(width):
            keys[0, x] = keys[1, x] = keys[2, x] = 0
            busy[x] = 0
        for field in range(fields):
            plane, line, shift = values[field], keys[layout[field, 0]], layout[field, 1]
            for x in range(width):
                least, most = _extremes(_cell(plane, z, y, x, up, back))
                low = min(np.int32(least), last)
                line[x] += low << shift
                busy[x] += min(np.int32(most), last) - low  # type: ignore[operator]
        for x in range(max(start - row * width, 0), width):
            weight, sharp = weights[z, y, x], np.int64(nearest[z, y, x])
            if weight == 0 or (skip and sharp):
                continue
            room = min(most_bins, 1 << min(busy[x], 30))
            if table[2][0] + room >= len(table[1]):
                return row * width + x, room
            if busy[x] | sharp == 0:
                _add(table, keys[0, x], keys[1, x], keys[2, x], weight * samples)
                continue
            for field in range(fields):
                for corner, value in enumerate(_cell(values[field], z, y, x, up, back)):
                    work.blocks[0, field, corner] = value
            work.levels[0] = depth
            top = _split(work, 0, sharp, flat) if sharp else 1
            _count_blocks(top, flat, weight, bins, layout, work, table)
    return -1, 0


@kernel
def count_nodes(
    values: np.ndarray, weights: np.ndarray, bins: int, layout: np.ndarray, table: Table, places: np.ndarray
) -> None:
    """Adds float64 (field, node) values to the table. Writes each node's entry, 0 if missing, to `places`."""
    for node in range(values.shape[1]):
        first = second = third = 0
        present = True
        for field in range(len(values)):
            present &= values[field, node] != MISSING
            word, bits = layout[field, 0], min(np.int32(values[field, node]), bins - 1) << layout[field, 1]
            first += bits * (word == 0)
            second += bits * (word == 1)
            third += bits * (word == 2)
        places[node] = _add(table, first, second, third, weights[node]) if present else 0


@kernel
def thin(weights: np.ndarray, first: int, share: float) -> None:
    """Zeroes all but `share` of the weights of cells `first` onwards, by a golden-ratio sequence."""
    for cell in range(len(weights)):
        place = (first + cell) * 0.6180339887498949
        weights[cell] *= place - np.floor(place) < share


@kernel
def to_bin_units(values: np.ndarray, low: float, high: float, bins: int, grain: float) -> None:
    """Rescales a flat float64 array in place, rounding up to a multiple of `grain` unless that is 0.

    Rounding up keeps a sample that lies on a bin edge in the upper bin, where `numpy.histogram` has it.
    """
    span = high - low if high > low else np.inf
    per_grain = 1.0 / grain
    for index in range(len(values)):
        scaled = min(max((values[index] - low) / span * bins, 0.0), bins)
        if grain:
            scaled = np.ceil(scaled * per_grain) * grain
        values[index] = scaled if abs(values[index]) < np.inf else MISSING


@kernel
def find_breaks(values: np.ndarray, jump: float, bit: int, nearest: np.ndarray, ranges: np.ndarray) -> None:
    """Sets `bit` in `nearest` where a cell of one (z, y, x) field lacks a corner or spans over `jump`.

    Raises float64 (x,) `ranges` to the largest span of the other cells.
    """
    up, back = int(values.shape[0] > 1), int(values.shape[1] > 1)
    for z in range(nearest.shape[0]):
        for y in range(nearest.shape[1]):
            line = nearest[z, y]
            for x in range(len(line)):
                a, b, c, d, e, f, g, h = corners = _cell(values, z, y, x, up, back)
                least, most = _extremes(corners)
                smooth = (most - least <= jump) & (abs(a + b + c + d + e + f + g + h) < np.inf)
                line[x] |= 0 if smooth else bit
                ranges[x] = max(ranges[x], 0.0 if line[x] & bit else most - least)
