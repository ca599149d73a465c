"""Vector primitives for the layout of coded genotypes.

A table look-up is one permute instruction on x86 with AVX, and generic selects elsewhere.
"""

from typing import Any

from llvmlite import ir
from numba import types

from gpdask.kernels.simd import (
    FAST,
    FLOATS,
    I32,
    INTS,
    LANES,
    address,
    broadcast,
    call,
    floats,
    intrinsic,
    shuffle,
    words,
)

GROUP = 16 * LANES
"""Animals in one vector of 2-bit calls: animal ``k * LANES + lane`` is bits 2k and 2k + 1 of a lane."""


@intrinsic
def load_table(_: Any, tables: Any, row: Any) -> Any:
    """Row `row` of a float32 array (rows, 4), repeated across a vector."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        offset = builder.shl(arguments[1], arguments[1].type(2))
        table = builder.load(address(context, builder, tables, arguments[0], offset, lanes=4), align=4)
        return shuffle(builder, table, [lane % 4 for lane in range(LANES)])

    return floats(tables, types.intp), generate


def _look_up_calls(builder: Any, table: Any, word: Any) -> list[Any]:
    """The table's entries for bits 0-1 and for bits 2-3 of each lane."""
    if LANES == 16:
        spread = shuffle(builder, table, [lane // 4 for lane in range(LANES)])
        return [
            call(builder, "llvm.x86.avx512.vpermilvar.ps.512", FLOATS, table, word),
            call(builder, "llvm.x86.avx512.permvar.sf.512", FLOATS, spread, word),
        ]
    fields = (word, builder.lshr(word, INTS(2)))
    if LANES == 8:
        return [call(builder, "llvm.x86.avx.vpermilvar.ps.256", FLOATS, table, field) for field in fields]
    entry = [shuffle(builder, table, [code] * LANES) for code in range(4)]
    values = []
    for field in fields:
        low, high = (builder.icmp_unsigned("!=", builder.and_(field, INTS(b)), INTS(0)) for b in (1, 2))
        pairs = builder.select(low, entry[3], entry[2]), builder.select(low, entry[1], entry[0])
        values.append(builder.select(high, *pairs))
    return values


def _scale_bytes(builder: Any, table: Any, codes: Any, gaps: bool) -> Any:
    origin, step, missing = (shuffle(builder, table, [entry] * LANES) for entry in (0, 1, 3))
    codes = builder.zext(codes, INTS)
    value = builder.fadd(builder.fmul(builder.sitofp(codes, FLOATS), step, flags=FAST), origin, flags=FAST)
    return builder.select(builder.icmp_unsigned("==", codes, INTS(255)), missing, value) if gaps else value


@intrinsic
def open_group(_: Any, data: Any, group: Any) -> Any:
    """What `decode_pair` needs of one group of animals; `group` counts from the start of `data`."""
    packed = data.dtype == types.uint32

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, group = arguments
        place = address(
            context, builder, data, array, builder.mul(group, group.type(LANES if packed else GROUP))
        )
        return builder.load(place, align=4) if packed else builder.bitcast(place, ir.IntType(8).as_pointer())

    return (words if packed else types.CPointer(data.dtype))(data, types.intp), generate


@intrinsic
def decode_pair(_: Any, group: Any, pair: Any, table: Any) -> Any:
    """Vectors ``2 * pair`` and ``2 * pair + 1`` of the 16 in an open group, as floats.

    uint32 data is 2-bit codes, and the table holds their four values. uint8 data stands for
    ``table[0] + code * table[1]``, or ``table[3]`` for code 255. Bytes that are known to hold no 255 come
    viewed as int8, which spares that test.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, pair, table = arguments
        pair = builder.trunc(pair, I32)
        if group == words:
            shift = broadcast(builder, builder.mul(pair, I32(4)))
            values = _look_up_calls(builder, table, builder.lshr(source, shift))
        else:
            pairs = builder.bitcast(source, ir.ArrayType(ir.VectorType(ir.IntType(8), LANES), 2).as_pointer())
            codes = (builder.load(builder.gep(pairs, [pair, I32(half)]), align=1) for half in (0, 1))
            values = [_scale_bytes(builder, table, vector, group.dtype == types.uint8) for vector in codes]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(floats, 2)(group, types.intp, floats), generate


@intrinsic
def pack_group(_: Any, codes: Any, source: Any, data: Any, target: Any) -> Any:
    """Pack the group of codes 0 to 3 at ``codes.flat[source]`` into the vector at ``data.flat[target]``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        first, word = address(context, builder, codes, *arguments[:2]), INTS(0)
        for k in range(16):
            field = builder.zext(builder.load(builder.gep(first, [I32(k)]), align=1), INTS)
            word = builder.or_(word, builder.shl(field, INTS(2 * k)))
        builder.store(word, address(context, builder, data, *arguments[2:]), align=4)

    return types.void(codes, types.intp, data, types.intp), generate


@intrinsic
def unpack_group(_: Any, data: Any, source: Any, codes: Any, target: Any) -> Any:
    """The reverse of `pack_group`, with code 3 written as 255."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        word = builder.load(address(context, builder, data, *arguments[:2]), align=4)
        first, octets = address(context, builder, codes, *arguments[2:]), ir.VectorType(ir.IntType(8), LANES)
        for k in range(16):
            field = builder.and_(builder.trunc(builder.lshr(word, INTS(2 * k)), octets), octets(3))
            field = builder.select(builder.icmp_unsigned("==", field, octets(3)), octets(255), field)
            builder.store(field, builder.gep(first, [I32(k)]), align=1)

    return types.void(data, types.intp, codes, types.intp), generate
