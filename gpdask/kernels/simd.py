"""Vectors as numba values, so that kernels above this file are ordinary loops.

Everything is generic LLVM IR, which any CPU runs. Nothing here checks bounds: offsets count elements from
the start of a C-ordered array.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from gpdask.kernels.jit import cpu_has

intrinsic: Any = extending.intrinsic  # an intrinsic is called without its typing context

LANES = 16 if cpu_has("avx512f") else 8 if cpu_has("avx") else 4

I32, _F32 = ir.IntType(32), ir.FloatType()
INTS, FLOATS = ir.VectorType(I32, LANES), ir.VectorType(_F32, LANES)
FAST = ("contract", "reassoc")


class Vector(types.Type):
    """`LANES` values of float32, or of 32 bits."""

    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


floats, words = Vector(types.float32), Vector(types.uint32)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, FLOATS if kind == floats else INTS)


def _vector_of(kind: types.Type) -> Vector:
    return floats if isinstance(kind, types.Float) else words


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int = LANES) -> Any:
    """The address of `lanes` elements of an array, and their type."""
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))


def broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, I32(0))
    return shuffle(builder, vector, [0] * LANES)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector at ``array.flat[offset]``."""
    kind = _vector_of(array.dtype)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(
            builder.bitcast(
                address(context, builder, array, *arguments), context.get_value_type(kind).as_pointer()
            ),
            align=4,
        )

    return kind(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at ``array.flat[offset]``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch ``array.flat[offset]``, which may lie past the end."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        place = builder.bitcast(address(context, builder, array, *arguments), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(2), I32(1))

    return types.void(array, types.intp), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""
    kind = _vector_of(value)
    return kind(kind.element), lambda _, builder, __, arguments: broadcast(builder, arguments[0])


def _reduce(builder: Any, vector: Any, join: Callable[[Any, Any], Any]) -> Any:
    width = LANES
    while width := width // 2:
        vector = join(*(shuffle(builder, vector, list(range(at, at + width))) for at in (0, width)))
    return builder.extract_element(vector, I32(0))


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes."""
    return types.float32(floats), lambda _, builder, __, vectors: _reduce(builder, vectors[0], builder.fadd)


@intrinsic
def greatest(_: Any, vector: Any) -> Any:
    """The greatest of a float vector's lanes."""
    return types.float32(floats), lambda _, builder, __, vectors: _reduce(
        builder, vectors[0], partial(_larger, builder)
    )


@intrinsic
def larger_size(_: Any, left: Any, right: Any) -> Any:
    """The larger absolute value in each lane."""

    def generate(_: Any, builder: Any, __: Any, vectors: Any) -> Any:
        return _larger(builder, *(call(builder, f"llvm.fabs.v{LANES}f32", FLOATS, v) for v in vectors))

    return floats(floats, floats), generate


@intrinsic
def as_floats(_: Any, vector: Any) -> Any:
    """Signed 32-bit lanes as floats."""
    return floats(words), lambda _, builder, __, vectors: builder.sitofp(vectors[0], FLOATS)


@intrinsic
def round_pairs(_: Any, low: Any, high: Any) -> Any:
    """Two float vectors, rounded, as the int16 halves of each lane."""

    def generate(_: Any, builder: Any, __: Any, vectors: Any) -> Any:
        # Adding 1.5 · 2²³ leaves the nearest integer in a float's last bits.
        low, high = (
            builder.bitcast(builder.fadd(v, FLOATS(3.0 * 2**22), flags=("contract",)), INTS) for v in vectors
        )
        return builder.or_(builder.and_(low, INTS(0xFFFF)), builder.shl(high, INTS(16)))

    return words(floats, floats), generate


@intrinsic
def popcount(_: Any, vector: Any) -> Any:
    """The number of set bits in each lane."""
    name = f"llvm.ctpop.v{LANES}i32"
    return words(words), lambda _, builder, __, arguments: call(builder, name, INTS, *arguments)


@intrinsic
def multiply_pairs(_: Any, left: Any, right: Any) -> Any:
    """Each lane holds two int16; the sum of their two products, which x86 does in one instruction."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(side, narrow), wide) for side in arguments))
        return builder.add(*(shuffle(builder, products, list(range(k, 2 * LANES, 2))) for k in (0, 1)))

    return words(words, words), generate


def _define(operation: Callable[..., Any], instructions: dict[Vector, str]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            return getattr(builder, instructions[left])(*arguments, flags=FAST if left == floats else ())

        return left(left, right), generate

    @overload(operation, strict=False)
    def _(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right and left in instructions else None


_define(operator.add, {floats: "fadd", words: "add"})
_define(operator.mul, {floats: "fmul"})
_define(operator.and_, {words: "and_"})
_define(operator.lshift, {words: "shl"})
_define(operator.rshift, {words: "lshr"})
_define(operator.xor, {words: "xor"})
