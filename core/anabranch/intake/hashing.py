"""Text as numbers that are the same in every process."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel


def text_hashes(cells: Any) -> NDArray[np.uint64]:
    """A hash for each value in an Arrow array of strings. A null or an empty string has 0."""
    hashes = np.zeros(len(cells), np.uint64)
    _, offsets, data = (cells.fill_null("") if cells.null_count else cells).buffers()
    if data is not None and len(cells):
        first = 0 if cells.null_count else cells.offset
        ends, letters = (
            np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * first),
            np.frombuffer(data, np.uint8),
        )
        ends.flags.writeable = letters.flags.writeable = False  # so that one compiled form serves
        _hash(ends, letters, hashes)
    return hashes


@kernel
def _hash(ends: NDArray[np.int32], letters: NDArray[np.uint8], hashes: NDArray[np.uint64]) -> None:
    """FNV-1a, with its high bits folded into the low ones."""
    for index in range(len(hashes)):
        if ends[index + 1] > ends[index]:
            value = np.uint64(0xCBF29CE484222325)
            for at in range(ends[index], ends[index + 1]):
                value = (value ^ np.uint64(letters[at])) * np.uint64(0x100000001B3)
            hashes[index] = value ^ (value >> np.uint64(32))
