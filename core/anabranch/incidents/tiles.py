"""Tables of rows by variables, stored one tile of variables after another.

A row then lies at a fixed distance from its tile's start, so a kernel needs one address for all the rows.
Kernels index `Tiles` by (row, column) and check no bounds. anabranch.compiling keys its cache on this file.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from anabranch.simd import NARROW, Addressed, intrinsic, item_address

_I64 = ir.IntType(64)


Tiles = Any
"""For annotations. `_TilesType` is what numba sees."""


class _TilesType(Addressed):
    dtype = types.float32

    def __init__(self, height: int) -> None:
        self.height = height
        super().__init__(f"Tiles({height})")

    def address(self, builder: Any, start: Any, indices: list[Any]) -> Any:
        row, column = indices
        tile, lane = builder.udiv(column, _I64(NARROW)), builder.urem(column, _I64(NARROW))
        top = builder.gep(start, [builder.add(builder.mul(tile, _I64(self.height * NARROW)), lane)], True)
        return builder.gep(top, [builder.mul(row, _I64(NARROW))], True)


@register_model(_TilesType)
class _TilesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tiles: _TilesType) -> None:
        super().__init__(manager, tiles, ir.FloatType().as_pointer())


def tiles_of(height: int) -> Any:
    """A function for kernels, which takes an array of shape (tiles, height, lanes) as `Tiles`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(signature.args[0])(context, builder, values[0]).data

    return intrinsic(lambda typing, array: (_TilesType(height)(array), lower))


@type_callable(operator.getitem)
def _type_reading(context: Any) -> Any:
    return lambda tiles, index: types.float32 if isinstance(tiles, _TilesType) else None


@type_callable(operator.setitem)
def _type_writing(context: Any) -> Any:
    return lambda tiles, index, value: types.none if isinstance(tiles, _TilesType) else None


@lower_builtin(operator.getitem, _TilesType, types.BaseTuple)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(item_address(context, builder, signature.args, values))


@lower_builtin(operator.setitem, _TilesType, types.BaseTuple, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = context.cast(builder, values[2], signature.args[2], types.float32)
    builder.store(value, item_address(context, builder, signature.args, values))
    return context.get_dummy_value()
