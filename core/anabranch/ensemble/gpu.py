"""Distances of pairs of paths on an NVIDIA GPU: one pair in each thread, and a warp's 32 in step."""

import math
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import Any

import numpy as np

from anabranch.ensemble import table
from anabranch.errors import InputError

BATCH_PAIRS = 2**18
SCRATCH_BYTES = 2**30
WARP, BLOCK, WHOLE_WARP = 32, 128, 0xFFFFFFFF
LEAST_BLOCKS = 128  # numba warns of a smaller launch
FAST = {"afn", "arcp", "contract"}  # fast arithmetic that keeps infinity

_one_at_a_time = Lock()  # bounds the card's memory, whatever the number of threads that prepare batches


@cache
def require() -> None:
    """Raises `InputError` unless a kernel runs on a GPU."""
    if find_spec("numba_cuda") is None:
        raise InputError('device "cuda" needs the numba-cuda package. Install it, or leave device as "cpu".')
    try:
        from numba import cuda

        cuda.jit(lambda: None)[LEAST_BLOCKS, BLOCK]()
    except Exception as error:  # no card, no driver, or versions that do not go together
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f'numba-cuda cannot run here ({cause}). Mend that, or leave device as "cpu".'
        ) from error


def align(paths: np.ndarray, pairs: np.ndarray, measure: int, delta: float, banded: bool) -> np.ndarray:
    """As `cpu.align`."""
    from numba import cuda

    _, points, dimensions = paths.shape
    size = (points + table.STRIP + 1) * dimensions
    blocks = max(1, min(-(-len(pairs) // BLOCK), SCRATCH_BYTES // (3 * size * 4 * BLOCK)))
    with _one_at_a_time:
        # A warp's threads are the last axis, so that it reads and writes whole cache lines.
        scratch = cuda.device_array((blocks * BLOCK // WARP, 3, size, WARP), np.float32)
        distances = cuda.device_array(len(pairs), np.float32)
        given = (cuda.to_device(array) for array in (paths.reshape(len(paths), -1), pairs))
        launch = _kernel(measure, dimensions)[max(blocks, LEAST_BLOCKS), BLOCK]
        launch(*given, np.float32(delta), banded, scratch, distances)
        return distances.copy_to_host()


@cache
def _kernel(measure: int, dimensions: int) -> Any:
    from numba import cuda

    jit: Callable[..., Any] = cuda.jit(device=True, fastmath=FAST)

    def store(array: Any, index: int, value: float) -> None:
        array[index] = value

    back_end = table.BackEnd(
        jit,
        full=jit(lambda number: number),
        load=jit(lambda array, index: array[index]),
        store=jit(store),
        where=jit(lambda mask, chosen, other: chosen if mask else other),
        some=jit(lambda mask: cuda.any_sync(WHOLE_WARP, mask)),
        smaller=min,
        larger=max,
        magnitude=abs,
        square_root=math.sqrt,
        scaled_root=jit(lambda value, factor: math.sqrt(value) * factor),
    )
    solve, normalised = table.solver(back_end), jit(table.normalised)

    @jit
    def pack(path: Any, length: int, packed: Any) -> int:
        """Copies the path from point 1 on, and returns the warp's longest length."""
        for k in range(dimensions):
            packed[k] = 0
        for k in range(length * dimensions):
            packed[dimensions + k] = path[k]
        for bit in range(5):
            length = max(length, cuda.shfl_xor_sync(WHOLE_WARP, length, 1 << bit))
        return length

    @cuda.jit(fastmath=FAST)
    def kernel(paths: Any, pairs: Any, delta: Any, banded: bool, scratch: Any, distances: Any) -> None:
        warp, lane = divmod(cuda.blockIdx.x * BLOCK + cuda.threadIdx.x, WARP)  # type: ignore[operator]
        if warp >= len(scratch):
            return
        p, q, row = scratch[warp, 0, :, lane], scratch[warp, 1, :, lane], scratch[warp, 2, :, lane]
        for first in range(warp * WARP, len(pairs), len(scratch) * WARP):
            pair = min(first + lane, len(pairs) - 1)
            a, b = pairs[pair, 0], pairs[pair, 1]
            n, m = pairs[pair, 2], pairs[pair, 3]
            rows, columns = pack(paths[a], n, p), pack(paths[b], m, q)
            solve(measure, dimensions, delta, banded, p, q, n, m, rows, columns, row)
            distances[pair] = normalised(measure, row[m], n, m)

    return kernel
