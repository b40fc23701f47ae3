"""State that has a row for each key or variable, of which more may come."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def grown(array: NDArray[Any], *shape: int) -> NDArray[Any]:
    """The array, or a copy padded with zeros to at least that shape. Its first axis grows in large steps."""
    if all(have >= need for have, need in zip(array.shape, shape, strict=False)):
        return array
    rows = len(array) if len(array) >= shape[0] else max(shape[0], len(array) * 5 // 4)
    larger = np.zeros((rows, *map(max, array.shape[1:], shape[1:]), *array.shape[len(shape) :]), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
