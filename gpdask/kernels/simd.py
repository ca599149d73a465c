"""Vectors as numba values, so that kernels above this file are ordinary loops.

Everything is generic LLVM IR, which any CPU runs, except the table look-up in `decode_pair`, which
uses a permute instruction where there is one. Nothing here checks bounds: offsets count elements from
the start of a C-ordered array.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from gpdask.kernels.jit import cpu_has

intrinsic: Any = extending.intrinsic  # an intrinsic is called without its typing context

LANES = 16 if cpu_has("avx512f") else 8 if cpu_has("avx") else 4
GROUP = 16 * LANES
"""Animals in one vector of 2-bit calls: animal ``k * LANES + lane`` is bits 2k and 2k + 1 of a lane."""

_I32, _F32 = ir.IntType(32), ir.FloatType()
_INTS, _FLOATS = ir.VectorType(_I32, LANES), ir.VectorType(_F32, LANES)
_FAST = ("contract", "reassoc")


class Vector(types.Type):
    """`LANES` values of float32, or of 32 bits."""

    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


floats, words = Vector(types.float32), Vector(types.uint32)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == floats else _INTS)


def _vector_of(kind: types.Type) -> Vector:
    return floats if isinstance(kind, types.Float) else words


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int = LANES) -> Any:
    """The address of `lanes` elements of an array, and their type."""
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(lanes))


def _splat(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _I32(0))
    return _shuffle(builder, vector, [0] * LANES)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector at ``array.flat[offset]``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return _vector_of(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at ``array.flat[offset]``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch ``array.flat[offset]``, which may lie past the end."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(2), _I32(1))

    return types.void(array, types.intp), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""
    kind = _vector_of(value)
    return kind(kind.element), lambda _, builder, __, arguments: _splat(builder, arguments[0])


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        value, width = arguments[0], LANES
        while width := width // 2:
            halves = (_shuffle(builder, value, list(range(at, at + width))) for at in (0, width))
            value = builder.fadd(*halves)
        return builder.extract_element(value, _I32(0))

    return types.float32(floats), generate


@intrinsic
def popcount(_: Any, vector: Any) -> Any:
    """The number of set bits in each lane."""
    name = f"llvm.ctpop.v{LANES}i32"
    return words(words), lambda _, builder, __, arguments: _call(builder, name, _INTS, *arguments)


@intrinsic
def multiply_pairs(_: Any, left: Any, right: Any) -> Any:
    """Each lane holds two int16; the sum of their two products, which x86 does in one instruction."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(side, narrow), wide) for side in arguments))
        return builder.add(*(_shuffle(builder, products, list(range(k, 2 * LANES, 2))) for k in (0, 1)))

    return words(words, words), generate


def _define(operation: Callable[..., Any], instructions: dict[Vector, str]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            return getattr(builder, instructions[left])(*arguments, flags=_FAST if left == floats else ())

        return left(left, right), generate

    @overload(operation, strict=False)
    def _(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right and left in instructions else None


_define(operator.add, {floats: "fadd", words: "add"})
_define(operator.mul, {floats: "fmul"})
_define(operator.and_, {words: "and_"})
_define(operator.xor, {words: "xor"})


@intrinsic
def load_table(_: Any, tables: Any, row: Any) -> Any:
    """Row `row` of a float32 array (rows, 4), repeated across a vector."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        offset = builder.shl(arguments[1], arguments[1].type(2))
        table = builder.load(_address(context, builder, tables, arguments[0], offset, lanes=4), align=4)
        return _shuffle(builder, table, [lane % 4 for lane in range(LANES)])

    return floats(tables, types.intp), generate


def _look_up_calls(builder: Any, table: Any, word: Any) -> list[Any]:
    """The table's entries for bits 0-1 and for bits 2-3 of each lane."""
    if LANES == 16:
        spread = _shuffle(builder, table, [lane // 4 for lane in range(LANES)])
        return [
            _call(builder, "llvm.x86.avx512.vpermilvar.ps.512", _FLOATS, table, word),
            _call(builder, "llvm.x86.avx512.permvar.sf.512", _FLOATS, spread, word),
        ]
    fields = (word, builder.lshr(word, _INTS(2)))
    if LANES == 8:
        return [_call(builder, "llvm.x86.avx.vpermilvar.ps.256", _FLOATS, table, field) for field in fields]
    entry = [_shuffle(builder, table, [code] * LANES) for code in range(4)]
    values = []
    for field in fields:
        low, high = (builder.icmp_unsigned("!=", builder.and_(field, _INTS(b)), _INTS(0)) for b in (1, 2))
        pairs = builder.select(low, entry[3], entry[2]), builder.select(low, entry[1], entry[0])
        values.append(builder.select(high, *pairs))
    return values


def _scale_bytes(builder: Any, table: Any, codes: Any) -> Any:
    origin, step, missing = (_shuffle(builder, table, [entry] * LANES) for entry in (0, 1, 3))
    codes = builder.zext(codes, _INTS)
    value = builder.fadd(builder.fmul(builder.sitofp(codes, _FLOATS), step, flags=_FAST), origin, flags=_FAST)
    return builder.select(builder.icmp_unsigned("==", codes, _INTS(255)), missing, value)


@intrinsic
def open_group(_: Any, data: Any, group: Any) -> Any:
    """What `decode_pair` needs of one group of animals; `group` counts from the start of `data`."""
    packed = data.dtype == types.uint32

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, group = arguments
        address = _address(
            context, builder, data, array, builder.mul(group, group.type(LANES if packed else GROUP))
        )
        return builder.load(address, align=4) if packed else builder.bitcast(address, cgutils.voidptr_t)

    return (words if packed else types.voidptr)(data, types.intp), generate


@intrinsic
def decode_pair(_: Any, group: Any, pair: Any, table: Any) -> Any:
    """Vectors ``2 * pair`` and ``2 * pair + 1`` of the 16 in an open group, as floats.

    uint32 data is 2-bit codes, and the table holds their four values. uint8 data stands for
    ``table[0] + code * table[1]``, or ``table[3]`` for code 255.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, pair, table = arguments
        pair = builder.trunc(pair, _I32)
        if group == words:
            shift = _splat(builder, builder.mul(pair, _I32(4)))
            values = _look_up_calls(builder, table, builder.lshr(source, shift))
        else:
            pairs = builder.bitcast(source, ir.ArrayType(ir.VectorType(ir.IntType(8), LANES), 2).as_pointer())
            codes = (builder.load(builder.gep(pairs, [pair, _I32(half)]), align=1) for half in (0, 1))
            values = [_scale_bytes(builder, table, vector) for vector in codes]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(floats, 2)(group, types.intp, floats), generate


@intrinsic
def pack_group(_: Any, codes: Any, source: Any, data: Any, target: Any) -> Any:
    """Pack the group of codes 0 to 3 at ``codes.flat[source]`` into the vector at ``data.flat[target]``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        first, word = _address(context, builder, codes, *arguments[:2]), _INTS(0)
        for k in range(16):
            field = builder.zext(builder.load(builder.gep(first, [_I32(k)]), align=1), _INTS)
            word = builder.or_(word, builder.shl(field, _INTS(2 * k)))
        builder.store(word, _address(context, builder, data, *arguments[2:]), align=4)

    return types.void(codes, types.intp, data, types.intp), generate


@intrinsic
def unpack_group(_: Any, data: Any, source: Any, codes: Any, target: Any) -> Any:
    """The reverse of `pack_group`, with code 3 written as 255."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        word = builder.load(_address(context, builder, data, *arguments[:2]), align=4)
        first, octets = _address(context, builder, codes, *arguments[2:]), ir.VectorType(ir.IntType(8), LANES)
        for k in range(16):
            field = builder.and_(builder.trunc(builder.lshr(word, _INTS(2 * k)), octets), octets(3))
            field = builder.select(builder.icmp_unsigned("==", field, octets(3)), octets(255), field)
            builder.store(field, builder.gep(first, [_I32(k)]), align=1)

    return types.void(data, types.intp, codes, types.intp), generate
