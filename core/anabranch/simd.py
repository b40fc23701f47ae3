"""Explicit vector arithmetic for numba kernels: 32 floats handled as one value.

LLVM maps such a value to whatever registers the processor has. Lanes support + - * /, with scalars
spread over all lanes. A comparison gives a mask: an integer whose bit i is the answer for lane i.
But for `aligned`, these names work only inside kernels, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 32
ALL = 2**WIDTH - 1
NARROW = 8
"""The lanes of `load8` and `spread8`, for code that has many values in hand, or few items in a row."""

intrinsic: Any = extending.intrinsic  # numba's own annotation counts the typing context as an argument


def aligned(shape: tuple[int, ...], dtype: type = np.float32) -> NDArray:
    """Zeros that start on a cache line. A vector load across two lines takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, count: int = WIDTH) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count)
        )


_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_INTEGERS = ir.VectorType(_I32, WIDTH)
_SINGLE = Lanes(types.float32)


def _lanes_among(*kinds: types.Type) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def everywhere(builder: Any, scalar: Any, count: int = WIDTH) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(empty, scalar, _I32(0)), empty, ir.Constant(ir.VectorType(_I32, count), None)
    )


def _spread(context: Any, builder: Any, value: Any, kind: types.Type, lanes: Lanes) -> Any:
    return (
        value
        if isinstance(kind, Lanes)
        else everywhere(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)
    )


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    lanes = _lanes_among(*kinds)
    return [_spread(context, builder, value, kind, lanes) for value, kind in zip(values, kinds, strict=True)]


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    vector = vectors[0].type
    signature = ir.FunctionType(vector, [vector] * len(vectors))
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def _define(operation: Any, emit: Callable[..., Any], result: Any = None) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda left, right: (result or lanes) if (lanes := _lanes_among(left, right)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values))

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *kinds)(lower)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        flags = compare(symbol, left, right)
        mask = builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _I64)
        mask.lane_flags = flags  # spares `where` the way back, when it is given this very mask
        return mask

    return emit


def _smaller(builder: Any, kept: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", other, kept), other, kept)


def _larger(builder: Any, kept: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", other, kept), other, kept)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
for _symbol, _name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}.items():
    _define(getattr(operator, _name), _comparison(_symbol), types.int64)


def _pairwise(emit: Callable[..., Any]) -> Any:
    def infer(typing: Any, kept: Any, other: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *_operands(context, builder, signature.args, values))

        return _lanes_among(kept, other)(kept, other), lower

    return intrinsic(infer)


def _each(name: str) -> Any:
    def infer(typing: Any, lanes: Any) -> Any:
        return lanes(lanes), lambda context, builder, signature, values: _call(builder, name, values[0])

    return intrinsic(infer)


def _fold(builder: Any, emit: Callable[..., Any], vector: Any) -> Any:
    """Folds the lanes in halves: a fixed order, so sums are the same on every processor."""
    while (half := vector.type.count // 2) > 0:
        picks = (ir.Constant(ir.VectorType(_I32, half), list(range(at, at + half))) for at in (0, half))
        vector = emit(builder, *(builder.shuffle_vector(vector, vector, pick) for pick in picks))
    return builder.extract_element(vector, _I32(0))


def _across(emit: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, emit, values[0])

    return intrinsic(lambda typing, lanes: (lanes.dtype(lanes), lower))


smaller = _pairwise(_smaller)  # a NaN in the second argument is passed over
larger = _pairwise(_larger)
magnitude = _each("fabs")
square_root = _each("sqrt")
least = _across(_smaller)
greatest = _across(_larger)
total = _across(ir.IRBuilder.fadd)


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "fmuladd", *_operands(context, builder, signature.args, values))

    return _lanes_among(left, right, addend)(left, right, addend), lower


def _has_mask_registers(context: Any) -> bool:
    return "+avx512bw" in context.codegen().magic_tuple()[2]


@intrinsic
def holds_four(typing: Any) -> Any:
    """Whether the registers hold four running sums of 32 lanes and their terms. It is a constant."""
    return types.boolean(), lambda context, *_: context.get_constant(
        types.boolean, _has_mask_registers(context)
    )


def _opaque(builder: Any, value: Any) -> Any:
    """The same value, with its origin hidden from the optimiser."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)


def _flags(context: Any, builder: Any, mask: Any, count: int = WIDTH) -> Any:
    if hasattr(mask, "lane_flags"):
        return mask.lane_flags
    if count == NARROW or _has_mask_registers(context):
        return builder.bitcast(builder.trunc(mask, ir.IntType(count)), ir.VectorType(ir.IntType(1), count))
    # Here LLVM would unpack the bits one at a time, which takes eight times as long.
    bits = ir.Constant(_INTEGERS, [1 << lane for lane in range(WIDTH)])
    copies = everywhere(builder, builder.trunc(_opaque(builder, mask), _I32))
    return builder.icmp_unsigned("==", builder.and_(copies, bits), bits)


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = _operands(context, builder, signature.args[1:], values[1:])
        return builder.select(_flags(context, builder, values[0], signature.return_type.count), *choices)

    return _lanes_among(chosen, otherwise)(types.int64, chosen, otherwise), lower


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """A float32 or float64 in every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], value, signature.return_type)

    return Lanes(value)(value), lower


@intrinsic
def narrow(typing: Any, lanes: Any) -> Any:
    """float64 lanes as float32."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptrunc(values[0], context.get_value_type(signature.return_type))

    return Lanes(types.float32, lanes.count)(lanes), lower


@intrinsic
def split_exponent(typing: Any, lanes: Any) -> Any:
    """(m, e) with m in [1, 2) and m * 2**e equal to the positive float32 lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(value: int) -> Any:
            return ir.Constant(_INTEGERS, [value] * WIDTH)

        bits = builder.bitcast(values[0], _INTEGERS)
        mantissa = builder.or_(builder.and_(bits, constant(0x007FFFFF)), constant(0x3F800000))
        exponent = builder.sub(builder.lshr(bits, constant(23)), constant(127))
        parts = builder.bitcast(mantissa, values[0].type), builder.sitofp(exponent, values[0].type)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_SINGLE, 2)(_SINGLE), lower


class Addressed(types.Type):
    """Not an array, but `load` and `store` can find its items."""

    def address(self, builder: Any, value: Any, indices: list[Any]) -> Any:
        raise NotImplementedError


def item_address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    (array_kind, index_kind), (array, index) = kinds[:2], values[:2]
    several = isinstance(index_kind, types.BaseTuple)
    parts = (
        zip(cgutils.unpack_tuple(builder, index), index_kind, strict=True)
        if several
        else [(index, index_kind)]
    )
    indices = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    if isinstance(array_kind, Addressed):
        return array_kind.address(builder, array, indices)
    view = context.make_array(array_kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_kind, view, indices)


def _pointer(context: Any, builder: Any, kinds: Any, values: Any, count: int = WIDTH) -> Any:
    vector = ir.VectorType(context.get_data_type(kinds[0].dtype), count)
    return builder.bitcast(item_address(context, builder, kinds, values), vector.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 32 items from `array[index]` on, along the last axis. int32 items come as float32."""
    whole = array.dtype == types.int32

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = builder.load(_pointer(context, builder, signature.args, values), align=4)
        return builder.sitofp(items, context.get_value_type(_SINGLE)) if whole else items

    return (_SINGLE if whole else Lanes(array.dtype))(array, index), lower


@intrinsic
def load8(typing: Any, array: Any, index: Any) -> Any:
    """The 8 floats from `array[index]` on, along the last axis."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature.args, values, NARROW), align=4)

    return Lanes(array.dtype, NARROW)(array, index), lower


@intrinsic
def spread8(typing: Any, value: Any) -> Any:
    """The value as float32, in 8 lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], value, signature.return_type)

    return Lanes(types.float32, NARROW)(value), lower


class _PlainStore(ir.StoreInstr):
    """LLVM turns a store of a choice between old and new items into a masked store, unless it is volatile.
    On AMD's AVX2 that takes ten times as long."""

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store", "store volatile", 1)


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        items = builder.fptosi(values[2], _INTEGERS) if array.dtype == types.int32 else values[2]
        stored = builder.store(
            items, _pointer(context, builder, signature.args, values, lanes.count), align=4
        )
        if lanes.count == NARROW:
            stored.__class__ = _PlainStore

    return types.void(array, index, lanes), lower


@intrinsic
def transposed(typing: Any, rows: Any) -> Any:
    """The columns of a square, which is given as a tuple of its rows."""
    size = len(rows)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors, half = cgutils.unpack_tuple(builder, values[0]), size // 2
        picks = [
            ir.Constant(ir.VectorType(_I32, size), [at + lane // 2 + lane % 2 * size for lane in range(size)])
            for at in (0, half)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [builder.shuffle_vector(one, two, pick) for one, two in pairs for pick in picks]
        return context.make_tuple(builder, rows, vectors)

    return rows(rows), lower


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Asks for the cache line of `array[index]`, which may lie beyond the array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_pointer(context, builder, signature.args, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(array, index), lower


@intrinsic
def flush_subnormals(typing: Any, wanted: Any) -> Any:
    """Says if this thread rounds subnormal results to zero, and then sets that. Only x86 is slow at them."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not context.codegen().magic_tuple()[0].startswith("x86"):
            return values[0]
        control, flag = cgutils.alloca_once(builder, _I32), _I32(1 << 15)

        def move(instruction: str) -> None:
            kind = ir.FunctionType(ir.VoidType(), [control.type])
            builder.call(
                cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{instruction}"), [control]
            )

        move("stmxcsr")
        before = builder.load(control)
        builder.store(
            builder.select(values[0], builder.or_(before, flag), builder.and_(before, builder.not_(flag))),
            control,
        )
        move("ldmxcsr")
        return builder.icmp_unsigned("==", builder.and_(before, flag), flag)

    return types.boolean(types.boolean), lower


@intrinsic
def borrow(typing: Any, array: Any) -> Any:
    """The same array with no count of references, which is dear to keep. Python must hold it meanwhile."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()

    return array(array), lower


@intrinsic
def count(typing: Any, mask: Any) -> Any:
    """How many lanes the mask holds."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = getattr(values[0], "lane_flags", None)
        if flags is None or flags.operands[0].type.element != ir.DoubleType() or _has_mask_registers(context):
            return builder.ctpop(values[0])
        # Packing the flags of doubles into a mask would take longer than adding them up.
        return builder.neg(_fold(builder, ir.IRBuilder.add, builder.sext(flags, ir.VectorType(_I64, WIDTH))))

    return types.int64(types.int64), lower


@intrinsic
def first(typing: Any, mask: Any) -> Any:
    """The lowest lane of a mask that is not empty."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), lower


@intrinsic
def fill(typing: Any, array: Any, index: Any, mask: Any, value: Any) -> Any:
    """Sets the masked items of an int32 array, for integers too large to pass through float32."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, signature.args, values)
        chosen = everywhere(builder, context.cast(builder, values[3], value, types.int32))
        items = builder.select(_flags(context, builder, values[2]), chosen, builder.load(pointer, align=4))
        # Seeing one address, LLVM would use a masked store, which AMD's AVX2 does slowly.
        builder.store(items, pointer if _has_mask_registers(context) else _opaque(builder, pointer), align=4)

    return types.void(array, index, types.int64, value), lower
