"""The working arrays of the counting kernels, which allocate nothing themselves."""

from typing import NamedTuple

import numpy as np

KEY_WORDS = 3
TOP_LEVEL = 4  # a row of 2^4 samples fills one uint16 of a mask
MOST_SAMPLES = 8**TOP_LEVEL
MOST_ROWS = 4**TOP_LEVEL
MOST_EDGES = 64


class ScratchFolder(NamedTuple):
    """One thread's working arrays, and the sample positions that they go with."""

    samples: np.ndarray  # (level, zyx, sample): the midpoints of a block's subcells, rows first
    rows: np.ndarray  # (level,): how many rows along x a block has
    blocks: np.ndarray  # the octree's stack
    levels: np.ndarray
    parent: np.ndarray
    spans: np.ndarray  # (2, field): the lowest and highest bin of the block at hand
    keys: np.ndarray  # (word, sample or part)
    lines: np.ndarray  # (2, row): a row's first value and its step
    masks: np.ndarray  # uint16 (edge, row): the samples at or above a bin edge
    mask_words: np.ndarray  # the same memory as uint64
    parts: np.ndarray  # uint64 (part, word): the samples that share a bin
    sizes: np.ndarray
    row_keys: np.ndarray  # (word, x)
    row_busy: np.ndarray


def make_scratch(fields: int, shape: tuple[int, ...]) -> ScratchFolder:
    """Working arrays for a grid of (z, y, x) nodes. An axis of length 1 takes one sample."""
    samples = np.zeros((TOP_LEVEL + 1, 3, MOST_SAMPLES))
    rows = np.zeros(TOP_LEVEL + 1, np.int64)
    for level in range(TOP_LEVEL + 1):
        z, y, x = ((np.arange(1 << level) + 0.5) / (1 << level) if size > 1 else [0.0] for size in shape)
        positions = np.reshape(np.meshgrid(x, z, y, indexing="ij"), (3, -1))[[1, 2, 0]]
        samples[level, :, : positions.shape[1]] = positions
        rows[level] = len(z) * len(y)
    masks = np.zeros((MOST_EDGES, MOST_ROWS), np.uint16)
    return ScratchFolder(
        samples=samples,
        rows=rows,
        blocks=np.zeros((64, fields, 8)),
        levels=np.zeros(64, np.int64),
        parent=np.zeros((fields, 8)),
        spans=np.zeros((2, fields), np.int64),
        keys=np.zeros((KEY_WORDS, MOST_SAMPLES + 1), np.int64),
        lines=np.zeros((2, MOST_ROWS)),
        masks=masks,
        mask_words=masks.view(np.uint64),
        parts=np.empty((MOST_SAMPLES + 1, MOST_ROWS // 4), np.uint64),
        sizes=np.zeros(MOST_SAMPLES + 1, np.int64),
        row_keys=np.zeros((KEY_WORDS, shape[2]), np.int64),
        row_busy=np.zeros(shape[2], np.int64),
    )
