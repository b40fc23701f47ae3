"""The library's ways in, beside its kernels

One core, on blobs, the best of five passes of a new stream. The floor is the time that `update` spends in its
compiled kernels, plus the plainest conversion of the same input to an array: the frame's own `to_numpy`, or
NumPy's `array` on a dict's values. The adapters get whole groups, or for `learn_one` single records. Imports
and the first call are new processes; the first call has an empty numba cache.
"""

import sys
import time
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl

from anabranch import SubspaceStream, river, sklearn
from benchmarks.harness import Row, best_seconds, one_core
from benchmarks.serving import whole_process
from testbed.data import blobs

SHAPES = [(5, 50, 400), (40, 1_000, 40), (1_000, 1_000, 4), (40, 100_000, 1)]
FIRST_CALL = "import numpy, anabranch; anabranch.SubspaceStream().update(numpy.random.rand(1000, 5))"


def kernels():
    """Each name under which a module of the stream holds a kernel. Only kernels release the GIL."""
    for module in [module for name, module in sys.modules.items() if name.startswith("anabranch.stream")]:
        for name, value in vars(module).items():
            if getattr(value, "targetoptions", {}).get("nogil"):
                yield module, name


def kernel_seconds(groups):
    feed(SubspaceStream().update, groups)
    spent = []

    def timed(kernel):
        def call(*arguments):
            start = time.perf_counter()
            answer = kernel(*arguments)
            spent[-1] += time.perf_counter() - start
            return answer

        return call

    with ExitStack() as patches:
        for module, name in list(kernels()):
            patches.enter_context(patch.object(module, name, timed(getattr(module, name))))
        for _ in range(5):
            spent.append(0.0)
            feed(SubspaceStream().update, groups)
    return min(spent)


def feed(take, items):
    for item in items:
        take(item)


def ways_in(groups):
    """Each way's name, what makes its call, its input, and the bare conversion of one item of that."""
    size = len(groups[0])
    frames = [pd.DataFrame(group).add_prefix("v") for group in groups]
    polars = [pl.from_pandas(frame) for frame in frames]
    batches = [frame.to_arrow().combine_chunks().to_batches()[0] for frame in polars]
    records = [record for frame in polars for record in frame.to_dicts()]
    yield "array", lambda: SubspaceStream().update, groups, np.asarray
    yield "pandas", lambda: SubspaceStream().update, frames, pd.DataFrame.to_numpy
    yield "polars", lambda: SubspaceStream().update, polars, pl.DataFrame.to_numpy
    yield "Arrow", lambda: SubspaceStream().update, batches, lambda batch: batch.to_tensor(row_major=False)
    yield "`partial_fit`", lambda: sklearn.NNGStream(size).partial_fit, groups, np.asarray
    yield "`learn_many`", lambda: river.NNGStream(size).learn_many, frames, pd.DataFrame.to_numpy
    yield "`learn_one`", lambda: river.NNGStream(size).learn_one, records, lambda x: np.array([*x.values()])


def shape_rows(variables, size, number):
    groups = np.split(blobs(np.random.default_rng(2), size * number, variables), number)
    in_kernels, records = kernel_seconds(groups), size * number
    for way, make, items, convert in ways_in(groups):
        ours = best_seconds(lambda: feed(make(), items), 5)  # noqa: B023
        floor = in_kernels + best_seconds(lambda: feed(convert, items), 5)  # noqa: B023
        case = f"{variables:,} variables, groups of {size:,}: {way}"
        yield Row(
            case, 1e9 * ours / records, "ns a record", "the floor", 1e9 * floor / records, "at most 3 times"
        )


def python_seconds(statement, **environment):
    return whole_process([sys.executable, "-c", statement], env=environment)[0]


def rows():
    with one_core():
        for shape in SHAPES:
            yield from shape_rows(*shape)
    ours, numba = (
        min(python_seconds(statement) for _ in range(3))
        for statement in ("from anabranch import SubspaceStream", "import numba")
    )
    yield Row("Importing `SubspaceStream`", ours, "s", "importing numba", numba)
    with TemporaryDirectory() as cache:
        first, second = (python_seconds(FIRST_CALL, NUMBA_CACHE_DIR=cache) for _ in range(2))
    yield Row("The first call, with compiling", first, "s", "the next process", second)
