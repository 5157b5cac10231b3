"""Explicit float32 vectors, for the loops that LLVM does not vectorise well by itself.

These are generic LLVM vectors, which the back end splits to fit AVX-512, AVX2 or NEON. Arrays
are indexed flat, whatever their shape, and bounds are checked only under NUMBA_BOUNDSCHECK=1.
Everything here can be called from compiled code alone.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16


def _has_avx512() -> bool:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


#: Whether there are registers enough for sixteen vectors of sums.
MANY_REGISTERS = _has_avx512()

_F32, _I32, _I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FAST = ("contract", "nsz", "arcp")


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_F32, kind.width))


def operation(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """The signature and code generator of an intrinsic, from `emit(context, builder, *values)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(context, builder, *values)
        return context.get_dummy_value() if result is types.none else value

    return result(*arguments), generate


def _call(builder: Any, name: str, result: Any, *values: Any, flags: Any = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, values, fastmath=flags)


def pointer_to(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int = 1
) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, _I64(width - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    pointer = builder.gep(fields.data, [index], inbounds=True)
    return (
        builder.bitcast(pointer, ir.VectorType(_F32, width).as_pointer()) if width > 1 else pointer
    )


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(picks))(picks))


def _splat(builder: Any, scalar: Any, width: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _I32(0))
    return shuffle(builder, single, single, [0] * width)


def _widen(context: Any, builder: Any, kind: Any, value: Any, width: int) -> Any:
    if isinstance(kind, Vector):
        return value
    return _splat(builder, context.cast(builder, value, kind, types.float32), width)


@intrinsic
def at(typing: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, without the test for negative indices."""

    def emit(context: Any, builder: Any, data: Any, position: Any) -> Any:
        pointer = pointer_to(context, builder, array, data, position)
        return context.unpack_value(builder, array.dtype, pointer)

    return operation(array.dtype, (array, types.int64), emit)


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array.flat[index] = value`, without the test for negative indices."""

    def emit(context: Any, builder: Any, data: Any, position: Any, scalar: Any) -> None:
        pointer = pointer_to(context, builder, array, data, position)
        context.pack_value(builder, array.dtype, scalar, pointer)

    return operation(types.none, (array, types.int64, array.dtype), emit)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """`width` entries from `array.flat[index]` on; `width` is a compile-time constant."""
    if not isinstance(width, types.IntegerLiteral) or array.dtype != types.float32:
        return None

    def emit(context: Any, builder: Any, data: Any, position: Any, _: Any) -> Any:
        pointer = pointer_to(context, builder, array, data, position, width.literal_value)
        return builder.load(pointer, align=4)

    return operation(Vector(width.literal_value), (array, types.int64, width), emit)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, data: Any, position: Any, value: Any) -> None:
        builder.store(value, pointer_to(context, builder, array, data, position, vector.width), 4)

    return operation(types.none, (array, types.int64, vector), emit)


@intrinsic(prefer_literal=True)
def splat(typing: Any, scalar: Any, width: Any) -> Any:
    """A vector with `scalar` in each of `width` lanes."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    return operation(
        Vector(width.literal_value),
        (types.float32, width),
        lambda context, builder, value, _: _splat(builder, value, width.literal_value),
    )


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{vector.width}f32"
        return _call(builder, name, _F32, _F32(-0.0), value, flags=("reassoc",))

    return operation(types.float32, (vector,), emit)


@intrinsic
def root(typing: Any, vector: Any) -> Any:
    """The square root of each lane."""
    name = f"llvm.sqrt.v{vector.width}f32"
    return operation(vector, (vector,), lambda _, b, value: _call(b, name, value.type, value))


def _lanewise(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic on two vectors, or on a vector and a number."""

    @intrinsic
    def lanewise(typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit(context: Any, builder: Any, first: Any, second: Any) -> Any:
            first = _widen(context, builder, left, first, vector.width)
            return combine(builder, first, _widen(context, builder, right, second, vector.width))

        return operation(vector, (left, right), emit)

    return lanewise


def _arithmetic(instruction: str, *operators: Any) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FAST))

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the annotations
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    for symbol in operators:
        overload(symbol, jit_options={"forceinline": True})(choose)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)

minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return operation(
        types.int64,
        (types.int64,),
        lambda _, b, value: _call(b, "llvm.cttz.i64", _I64, value, ir.IntType(1)(0)),
    )


@intrinsic
def to_bits(typing: Any, scalar: Any) -> Any:
    """A float32's bits. Positive floats sort as these do."""
    return operation(
        types.int64, (types.float32,), lambda _, b, value: b.zext(b.bitcast(value, _I32), _I64)
    )


@intrinsic
def numbered(typing: Any, vector: Any, first: Any, mask: Any) -> Any:
    """`vector` with the bits in `mask` replaced by `first`, `first` + 1, ... across the lanes."""

    def emit(context: Any, builder: Any, value: Any, start: Any, low: Any) -> Any:
        words = ir.VectorType(_I32, vector.width)
        start, low = (_splat(builder, builder.trunc(v, _I32), vector.width) for v in (start, low))
        kept = builder.and_(builder.bitcast(value, words), builder.not_(low))
        numbers = builder.add(start, words(list(range(vector.width))))
        return builder.bitcast(builder.or_(kept, numbers), value.type)

    return operation(vector, (vector, types.int64, types.int64), emit)
