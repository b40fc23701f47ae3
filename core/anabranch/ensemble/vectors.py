"""What the ensemble's kernels need beside `anabranch.simd`: scattered loads and a quick square root.

Offsets count float32 items from the start of a contiguous array, and nothing checks them. numba's cache
does not see changes to this file: after one, delete this folder's `__pycache__`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils

from anabranch import simd
from anabranch.compiling import CAN_CACHE
from anabranch.simd import WIDTH, intrinsic

SQUARE = 16  # float32 items in a cache line, and in the widest register

# These kernels allocate nothing, and counting references to their arrays would take most of their time.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
compiled = njit(cache=CAN_CACHE, nogil=True, **_OPTIONS)
# A helper that melts into its caller, so that the caller's constants remove its branches.
_HELPER: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined = njit(**_OPTIONS, **_HELPER)


_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_FLOATS = simd.Lanes(types.float32)


@inlined
def full(number: float) -> Any:
    return simd.spread(np.float32(number))


@inlined
def load(array: np.ndarray, row: int) -> Any:
    return simd.load(array, (row, 0))


@inlined
def store(array: np.ndarray, row: int, values: Any) -> None:
    simd.store(array, (row, 0), values)


@intrinsic
def floor(typing: Any, values: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _call(builder, f"llvm.floor.v{WIDTH}f32", given[0])

    return _FLOATS(_FLOATS), lower


@intrinsic
def scaled_root(typing: Any, values: Any, factor: Any) -> Any:
    """The square root times `factor`, to about 3e-7 of itself. Infinity may give NaN.

    On Intel's processors the exact instruction takes longer than all the rest of a table's cell, so there
    this is an estimate and one Newton step.
    """

    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        vector, scale = given[0], simd.everywhere(builder, given[1])
        _, processor, features = context.codegen().magic_tuple()
        if processor.startswith("znver") or "+avx" not in features.split(","):
            return builder.fmul(_call(builder, f"llvm.sqrt.v{WIDTH}f32", vector), scale)
        tiny, half, three = (simd.everywhere(builder, _FLOAT(number)) for number in (2.0**-120, 0.5, 3.0))
        inverse = _inverse_root(builder, builder.fadd(vector, tiny), "+avx512f" in features.split(","))
        root = builder.fmul(vector, inverse)
        correction = builder.fsub(three, builder.fmul(root, inverse))
        return builder.fmul(builder.fmul(root, builder.fmul(half, scale)), correction)

    return _FLOATS(_FLOATS, types.float32), lower


@intrinsic
def load_fours(typing: Any, array: Any, starts: Any, cells: Any, strides: Any) -> Any:
    """For each of the `starts`, four vectors: in each lane, the four items from that lane's offset on.

    A lane's offset is the start, plus its `cells` (vectors of whole numbers) times their `strides`.
    """
    result = types.UniTuple(types.UniTuple(_FLOATS, 4), len(starts))

    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        firsts, indices, steps = (cgutils.unpack_tuple(builder, each) for each in given[1:])
        offsets = ir.Constant(ir.VectorType(_INT, WIDTH), None)
        for index, step in zip(indices, steps, strict=True):
            stride = simd.everywhere(builder, builder.trunc(step, _INT))
            offsets = builder.add(offsets, builder.mul(builder.fptosi(index, offsets.type), stride))
        bases = [_address(context, builder, array, given[0], first) for first in firsts]
        read = _read_lanes(builder, bases, offsets)
        fours = [context.make_tuple(builder, result.dtype, _transposed(builder, rows)) for rows in read]
        return context.make_tuple(builder, result, fours)

    whole = (types.UniTuple(types.intp, len(each)) for each in (starts, strides))
    return result(array, next(whole), cells, next(whole)), lower


@intrinsic
def deal(typing: Any, source: Any, starts: Any, offset: Any, target: Any, row: Any) -> Any:
    """Reads `SQUARE` items from each `starts[lane] + offset` into that lane of the rows from `row` on."""

    def lower(context: Any, builder: Any, signature: Any, given: Any) -> None:
        base = _address(context, builder, source, given[0], given[2])
        corner = _address(context, builder, target, given[3], builder.mul(given[4], given[4].type(WIDTH)))
        for first in range(0, WIDTH, SQUARE):
            places = (_address(context, builder, starts, given[1], _INT(first + k)) for k in range(SQUARE))
            rows = [_read(builder, builder.gep(base, [builder.load(place)]), SQUARE) for place in places]
            for k, items in enumerate(_transposed(builder, rows)):
                address = builder.gep(corner, [_INT(k * WIDTH + first)])
                builder.store(items, builder.bitcast(address, items.type.as_pointer()), align=4)

    return types.void(source, starts, types.intp, target, types.intp), lower


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _inverse_root(builder: Any, vector: Any, wide: bool) -> Any:
    """At least 11 bits of 1 / sqrt, by AVX-512 if `wide` and else by AVX."""
    name, count = ("avx512.rsqrt14.ps.512", 16) if wide else ("avx.rsqrt.ps.256", 8)
    unmasked = [ir.Constant(ir.VectorType(_FLOAT, count), None), ir.IntType(16)(-1)] if wide else []
    pieces = (_shuffle(builder, vector, vector, list(range(at, at + count))) for at in range(0, WIDTH, count))
    parts = [_call(builder, f"llvm.x86.{name}", piece, *unmasked) for piece in pieces]
    while len(parts) > 1:
        parts = [_joined(builder, *parts[k : k + 2]) for k in range(0, len(parts), 2)]
    return parts[0]


def _joined(builder: Any, low: Any, high: Any) -> Any:
    return _shuffle(builder, low, high, list(range(2 * low.type.count)))


def _address(context: Any, builder: Any, kind: types.Array, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _read(builder: Any, address: Any, count: int) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(_FLOAT, count).as_pointer()), align=4)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _read_lanes(builder: Any, bases: list[Any], offsets: Any) -> list[list[Any]]:
    """For each base, four vectors. Vector k holds the fours of lanes k, k + 4, k + 8 and so on."""
    # Through memory: loads cost less than extractions. The empty assembly keeps LLVM from undoing that.
    slot = cgutils.alloca_once(builder, offsets.type)
    builder.store(offsets, slot)
    numbers = builder.bitcast(slot, _INT.as_pointer())
    builder.asm(
        ir.FunctionType(ir.VoidType(), [numbers.type]), "", "r,~{memory}", [numbers], side_effect=True
    )

    def joined(chosen: range) -> list[Any]:
        if len(chosen) == 1:
            offset = builder.load(builder.gep(numbers, [_INT(chosen[0])]))
            return [_read(builder, builder.gep(base, [offset]), 4) for base in bases]
        halves = zip(joined(chosen[: len(chosen) // 2]), joined(chosen[len(chosen) // 2 :]), strict=True)
        return [_joined(builder, low, high) for low, high in halves]

    return [list(rows) for rows in zip(*(joined(range(k, WIDTH, 4)) for k in range(4)), strict=True)]


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Transposes each square of `len(rows)` lanes, by zipping rows together log2(len(rows)) times."""
    size, half, width = len(rows), len(rows) // 2, rows[0].type.count
    low = [at + k + side for at in range(0, width, size) for k in range(half) for side in (0, width)]
    orders = low, [lane + half for lane in low]
    for _ in range(half.bit_length()):
        rows = [_shuffle(builder, rows[k], rows[k + half], order) for k in range(half) for order in orders]
    return rows
