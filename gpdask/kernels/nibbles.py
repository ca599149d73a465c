"""Two calls make a nibble, and x86 looks up a whole vector of nibbles in 16 bytes with one instruction.

The look-ups need `HAS_BYTE_SHUFFLE`.
"""

from typing import Any

from llvmlite import ir
from numba import types

from gpdask.kernels.jit import cpu_has, inner
from gpdask.kernels.simd import (
    I32,
    INTS,
    LANES,
    address,
    broadcast,
    call,
    floats,
    intrinsic,
    shuffle,
    splat,
    words,
)

HAS_BYTE_SHUFFLE = cpu_has("avx512bw" if LANES == 16 else "avx2")

_BYTES, _SHORTS = ir.VectorType(ir.IntType(8), 4 * LANES), ir.VectorType(ir.IntType(16), 2 * LANES)


@inner
def pair_up(first: Any, second: Any) -> Any:
    """Two variants' packed calls as a nibble for each animal: those of even k, and those of odd k."""
    swapped = ((first >> splat(2)) ^ second) & splat(0x33333333)
    return first ^ (swapped << splat(2)), second ^ swapped


@inner
def split_nibbles(even: Any, odd: Any) -> Any:
    """A byte for each nibble: byte j of a lane of vector f is the animal whose k is 4j + f."""
    low = splat(0x0F0F0F0F)
    return even & low, odd & low, (even >> splat(4)) & low, (odd >> splat(4)) & low


@intrinsic
def load_bytes(_: Any, array: Any, offset: Any) -> Any:
    """The 16 bytes at ``array.flat[offset]``, as a table for `look_up`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        place = builder.bitcast(
            address(context, builder, array, *arguments), ir.VectorType(I32, 4).as_pointer()
        )
        return shuffle(builder, builder.load(place, align=1), [lane % 4 for lane in range(LANES)])

    return words(array, types.intp), generate


def _look_up(builder: Any, table: Any, nibbles: Any) -> Any:
    name = "llvm.x86.avx512.pshuf.b.512" if LANES == 16 else "llvm.x86.avx2.pshuf.b"
    found = call(builder, name, _BYTES, builder.bitcast(table, _BYTES), builder.bitcast(nibbles, _BYTES))
    return builder.bitcast(found, INTS)


@intrinsic
def look_up(_: Any, table: Any, nibbles: Any) -> Any:
    """The table's entry for each byte."""
    return words(words, words), lambda _, builder, __, vectors: _look_up(builder, *vectors)


@intrinsic
def look_up_shorts(_: Any, group: Any, pair: Any, levels: Any) -> Any:
    """Codes ``2 * pair`` and ``2 * pair + 1`` of each 16-bit half of a group, as int16.

    The four bytes of each lane of `levels` are the codes' values, the first 0.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, pair, table = arguments
        shifted = builder.lshr(word, broadcast(builder, builder.mul(builder.trunc(pair, I32), I32(4))))
        index = builder.and_(shifted, INTS(0x000F000F))
        spread = shuffle(builder, builder.bitcast(table, _BYTES), [k % 16 // 4 for k in range(4 * LANES)])
        values = [_look_up(builder, each, index) for each in (table, spread)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(words, 2)(words, types.intp, words), generate


@intrinsic
def store_pair_sums(_: Any, array: Any, offset: Any, first: Any, second: Any) -> Any:
    """For each nibble, round the sum of its calls' entries in two `load_table`s to 16 bits.

    Writes the 16 low bytes at ``array.flat[offset]``, and the 16 high bytes after them.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        terms = (
            shuffle(builder, arguments[2], [0, 1, 2, 3] * 4),
            shuffle(builder, arguments[3], sorted([0, 1, 2, 3] * 4)),
        )
        rounded = call(builder, "llvm.rint.v16f32", terms[0].type, builder.fadd(*terms))
        sums = builder.fptosi(rounded, ir.VectorType(I32, 16))
        octets = builder.bitcast(sums, ir.VectorType(ir.IntType(8), 64))
        planes = shuffle(builder, octets, [*range(0, 64, 4), *range(1, 64, 4)])
        place = address(context, builder, array, *arguments[:2])
        builder.store(planes, builder.bitcast(place, planes.type.as_pointer()), align=1)

    return types.void(array, types.intp, floats, floats), generate


@intrinsic
def add_joined(_: Any, sums: Any, low: Any, high: Any) -> Any:
    """Add the int16 that have these low and high bytes to two vectors of sums, in x86's order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        planes, totals = [builder.bitcast(v, _BYTES) for v in arguments[1:]], []
        for half in (0, 1):
            order = [
                k + plane * 4 * LANES for k in range(4 * LANES) if k // 8 % 2 == half for plane in (0, 1)
            ]
            joined = builder.shuffle_vector(*planes, ir.VectorType(I32, len(order))(order))
            before = builder.extract_value(arguments[0], half)
            totals.append(
                builder.bitcast(builder.add(*(builder.bitcast(v, _SHORTS) for v in (before, joined))), INTS)
            )
        return context.make_tuple(builder, signature.return_type, totals)

    return sums(sums, words, words), generate


@intrinsic
def by_lanes(_: Any, sums: Any) -> Any:
    """Sums from `add_joined`, back in the lanes of their bytes: those of bytes 0 and 1, and of 2 and 3."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = [builder.extract_value(arguments[0], half) for half in (0, 1)]
        order = [lane // 4 * 4 + lane // 2 % 2 * LANES + lane % 2 * 2 for lane in range(LANES)]
        vectors = [builder.shuffle_vector(*halves, INTS([k + part for k in order])) for part in (0, 1)]
        return context.make_tuple(builder, signature.return_type, vectors)

    return sums(sums), generate


def _by_bytes(instruction: str) -> Any:
    """An operation on bytes, each of which wraps around by itself."""

    def generate(_: Any, builder: Any, __: Any, vectors: Any) -> Any:
        return builder.bitcast(
            getattr(builder, instruction)(*(builder.bitcast(v, _BYTES) for v in vectors)), INTS
        )

    return intrinsic(lambda _, left, right: (words(words, words), generate))


add_bytes, subtract_bytes = _by_bytes("add"), _by_bytes("sub")
