"""Lines of 1,024 bits that kernels keep in vector registers, as generic LLVM IR that any CPU can run.

In memory a line is a row of 64 uint16 words in a C-ordered array; its bit ``64·k + j`` is bit k of word j.
In a kernel it is a value with the operators ``&``, ``|``, ``^`` and ``~``. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from gpdask.kernels.columns import aligned_zeros
from gpdask.kernels.jit import cpu_has

intrinsic: Any = extending.intrinsic  # its own annotation keeps the typing context, which callers leave out

WORDS = 64
WORD_BITS = 16
LINE_BITS = WORDS * WORD_BITS

_WORD = ir.IntType(WORD_BITS)
_LINE = ir.VectorType(_WORD, WORDS)
_REGISTER = ir.VectorType(_WORD, 32 if cpu_has("avx512bw") else 16)


class Line(types.Type):
    """The numba type of a line."""


@register_model(Line)
class _LineModel(models.PrimitiveModel):
    def __init__(self, manager: Any, line: Line) -> None:
        super().__init__(manager, line, _LINE)


_line = Line("Line")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, at: int = 0) -> Any:
    """Where a line is, from arguments `at` (an array) and `at` + 1 (a row)."""
    array = context.make_array(signature.args[at])(context, builder, arguments[at])
    row = context.cast(builder, arguments[at + 1], signature.args[at + 1], types.intp)
    return builder.gep(builder.bitcast(array.data, _LINE.as_pointer()), [row])


@intrinsic
def load(_typing: Any, lines: Any, row: Any) -> Any:
    """``lines[row]``, counting rows through all the leading axes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=2)

    return _line(lines, row), emit


@intrinsic
def store(_typing: Any, lines: Any, row: Any, line: Any) -> Any:
    """``lines[row] = line``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=2)

    return types.void(lines, row, line), emit


@intrinsic
def no_bits(_typing: Any) -> Any:
    """The line of zeros."""
    return _line(), lambda *_: ir.Constant(_LINE, None)


@intrinsic
def transpose(_typing: Any, source: Any, source_row: Any, target: Any, target_row: Any) -> Any:
    """Transpose the bits of 16 lines, word by word: bit k of line i becomes bit i of line k.

    That turns 16 binary digits of 1,024 numbers into the numbers themselves, in order.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (
            builder.bitcast(_address(context, builder, signature, arguments, at), _REGISTER.as_pointer())
            for at in (0, 2)
        )
        parts = WORDS // _REGISTER.count
        for part in range(parts):
            places = [[cgutils.int32_t(row * parts + part)] for row in range(WORD_BITS)]
            rows = [builder.load(builder.gep(source, place), align=2) for place in places]
            _swap_quadrants(builder, rows)
            for row, place in zip(rows, places, strict=True):
                builder.store(row, builder.gep(target, place), align=2)

    return types.void(source, source_row, target, target_row), emit


def _swap_quadrants(builder: Any, rows: list[Any]) -> None:
    """Transpose a square of bits by swapping the off-diagonal quadrants of ever smaller squares."""
    for step, pattern in ((8, 0x00FF), (4, 0x0F0F), (2, 0x3333), (1, 0x5555)):
        shift, low, high = (_REGISTER([n] * _REGISTER.count) for n in (step, pattern, pattern << step))
        for i in (i for i in range(WORD_BITS) if not i & step):
            upper, lower = rows[i], rows[i + step]
            rows[i] = builder.or_(builder.and_(upper, low), builder.and_(builder.shl(lower, shift), high))
            rows[i + step] = builder.or_(
                builder.and_(builder.lshr(upper, shift), low), builder.and_(lower, high)
            )


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Give lines a binary operator."""

    @intrinsic
    def apply(_typing: Any, a: Any, b: Any) -> Any:
        return _line(a, b), lambda _context, builder, _types, lines: getattr(builder, instruction)(*lines)

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _line else None)


@intrinsic
def _invert(_typing: Any, a: Any) -> Any:
    return _line(a), lambda _context, builder, _types, lines: builder.not_(*lines)


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
overload(operator.invert)(lambda a: (lambda a: _invert(a)) if a == _line else None)


def empty_lines(*shape: int) -> np.ndarray:
    """(*shape, WORDS) zeros, aligned so that a line takes two cache lines and not three."""
    return aligned_zeros((*shape, WORDS), np.uint16)
