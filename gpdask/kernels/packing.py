"""Moving between one byte and two bits a genotype. Code 3, like 255, is a missing call."""

import numpy as np

from gpdask.kernels.codes import GROUP, pack_group, unpack_group
from gpdask.kernels.jit import kernel
from gpdask.kernels.simd import LANES


@kernel
def pack(codes: np.ndarray, out: np.ndarray) -> None:
    """Pack calls (variants, animals) into `out`, (variants, padded animals / 16) uint32."""
    row = np.zeros(out.shape[1] * 16, np.uint8)
    for j in range(len(codes)):
        source, words = codes[j], out[j]
        for i in range(source.size):
            row[i] = source[i] & 3
        for group in range(words.size // LANES):
            pack_group(row, group * GROUP, words, group * LANES)


@kernel
def unpack(data: np.ndarray, out: np.ndarray) -> None:
    """The reverse of `pack`, into (variants, padded animals) uint8."""
    for group in range(data.size // LANES):
        unpack_group(data, group * LANES, out, group * GROUP)


@kernel
def take_animals(codes: np.ndarray, variants: np.ndarray, animals: np.ndarray, out: np.ndarray) -> None:
    """``out[j, i] = codes[variants[j], animals[i]]``; `animals` is unsigned."""
    for j in range(variants.size):
        source, target = codes[variants[j]], out[j]
        for i in range(animals.size):
            target[i] = source[animals[i]]


@kernel
def quantise(values: np.ndarray, out: np.ndarray, tables: np.ndarray) -> None:
    """Round each row of `values` to 255 even steps over its range, and write the table that undoes it."""
    for j in range(len(values)):
        row, codes = values[j], out[j]
        low, high = _extremes(row)
        step = np.float32((high - low) / 254)
        inverse = np.float32(1 / step if step > 1e-30 else 0)
        for i in range(row.size):
            codes[i] = np.int32((row[i] - low) * inverse + np.float32(0.5))
        tables[j, 0], tables[j, 1] = low, step


@kernel
def _extremes(row: np.ndarray) -> tuple[np.float32, np.float32]:
    # Flipping the magnitude bits of negative floats orders them as integers, whose extremes vectorise.
    bits = row.view(np.int32)
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for i in range(bits.size):
        key = np.int32(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF))
        low, high = min(low, key), max(high, key)
    low, high = np.int32(low ^ ((low >> 31) & 0x7FFFFFFF)), np.int32(high ^ ((high >> 31) & 0x7FFFFFFF))
    return np.int32(low).view(np.float32), np.int32(high).view(np.float32)


@kernel
def take_entries(
    matrix: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    row_factors: np.ndarray,
    column_factors: np.ndarray,
    out: np.ndarray,
    top: int,
    left: int,
) -> None:
    """Copy some rows and columns of a matrix, each times its factor, to `out` from (top, left) on."""
    for i in range(rows.size):
        source, target = matrix[rows[i]], out[top + i, left:]
        for k in range(columns.size):
            target[k] = source[columns[k]] * (row_factors[i] * column_factors[k])
