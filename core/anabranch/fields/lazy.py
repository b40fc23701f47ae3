"""xarray variables whose values are read, or computed, only for the part that is asked for."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from xarray.backends import BackendArray
from xarray.core import indexing

Box = tuple[slice, ...]
Data = TypeVar("Data", xr.Dataset, xr.DataArray)


class _OnDemand(BackendArray):
    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, read: Callable[[Box], np.ndarray]) -> None:
        self.shape, self.dtype, self.read = shape, np.dtype(dtype), read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self._basic
        )

    def _basic(self, key: tuple[Any, ...]) -> np.ndarray:
        spans = [range(size)[k] for k, size in zip(key, self.shape, strict=True)]
        kept = [len(span) for span in spans if isinstance(span, range)]
        if 0 in kept:
            return np.empty(kept, self.dtype)
        box = tuple(
            slice(s.start, s.stop, s.step) if isinstance(s, range) else slice(s, s + 1, 1) for s in spans
        )
        return np.asarray(self.read(box), self.dtype).reshape(kept)


def lazy_variable(
    sizes: Mapping[Any, int],
    dtype: DTypeLike,
    read: Callable[[Box], np.ndarray],
    attrs: Mapping[Hashable, Any] | None = None,
) -> xr.Variable:
    """`read` gets one rising, non-empty slice for each dimension, and returns that box. Nothing is cached."""
    array = indexing.LazilyIndexedArray(_OnDemand(tuple(sizes.values()), dtype, read))
    return xr.Variable(tuple(sizes), array, dict(attrs or {}))


def computed(
    sizes: Mapping[Any, int], like: xr.Variable, compute: Callable[[dict[Any, np.ndarray]], np.ndarray]
) -> xr.Variable:
    """A lazy float variable that stands for `like`. `compute` gets the positions along each dimension."""

    def read(box: Box) -> np.ndarray:
        return compute({dim: np.arange(n)[span] for (dim, n), span in zip(sizes.items(), box, strict=True)})

    # Limits may be packed, so they hold for the stored values only.
    attrs = {key: value for key, value in like.attrs.items() if not str(key).startswith("valid_")}
    return lazy_variable(sizes, np.result_type(like.dtype, np.float32), read, attrs)


def reordered(data: Data, dim: Hashable, order: np.ndarray) -> Data:
    """`data.isel({dim: order})`, by a slice where one will do: files serve those faster."""
    steps = np.diff(order)
    if (steps == 1).all():
        return data
    return data.isel({dim: slice(None, None, -1) if (steps == -1).all() else order})


def take(source: xr.Variable, positions: Mapping[Any, np.ndarray]) -> np.ndarray:
    """Reads `source` at the given positions along each dimension, with the axes in the mapping's order.

    It reads one bounding box and rearranges it in memory: files serve scattered or transposed reads slowly.
    A dimension that `source` lacks gets length 1. Of one that `positions` lacks, the first is read.
    """
    source = source.isel({dim: 0 for dim in source.dims if dim not in positions})
    own = {dim: at for dim, at in positions.items() if dim in source.dims}
    values = source.isel({dim: slice(at.min(), at.max() + 1) for dim, at in own.items()}).values
    values = values.transpose([source.dims.index(dim) for dim in own])
    for axis, at in enumerate(own.values()):
        steps = np.diff(at)
        if not (steps == 1).all():
            values = np.flip(values, axis) if (steps == -1).all() else values.take(at - at.min(), axis)
    return values[tuple(slice(None) if dim in own else None for dim in positions)]
