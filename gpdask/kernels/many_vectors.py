"""Products of 2-bit calls with many vectors at once, one vector a lane.

An animal's calls at four variants make a byte. One addition to or from that byte's entry in a table then
does four variants' work for every vector. Animals stand in the order that `byte_order` gives.
"""

from typing import NamedTuple

import numpy as np

from gpdask.kernels.codes import GROUP
from gpdask.kernels.columns import aligned_zeros
from gpdask.kernels.jit import inner
from gpdask.kernels.nibbles import pair_up
from gpdask.kernels.simd import LANES, load, prefetch, splat, store

_QUADS = 64 // LANES  # of variants in one pass over the animals, whose tables stay in the CPU's cache
_SMALL = 256 * _QUADS * LANES  # where two tables of 16 entries follow the others


class Work(NamedTuple):
    """Room for either product to work in."""

    entries: np.ndarray
    keys: np.ndarray  # (quads · GROUP,) uint8
    words: np.ndarray  # the same memory, as uint32


def work() -> Work:
    keys = aligned_zeros(_QUADS * GROUP, np.uint8)
    return Work(aligned_zeros(_SMALL + 32 * LANES), keys, keys.view(np.uint32))


def byte_order(padded: int) -> np.ndarray:
    """The animal in each place."""
    return np.arange(padded).reshape(-1, 4, 4, LANES).transpose(0, 2, 3, 1).ravel()


@inner
def _write_keys(data: np.ndarray, first: int, group: int, keys: np.ndarray) -> None:
    """The bytes of a group of animals, for each quad from variant `first` on; the last variant repeats."""
    width, last, low, four = data.shape[1], len(data) - 1, splat(0x0F0F0F0F), splat(4)
    for quad in range(_QUADS):
        j, at = first + 4 * quad, group * LANES
        a, b = min(j, last) * width + at, min(j + 1, last) * width + at
        c, d = min(j + 2, last) * width + at, min(j + 3, last) * width + at
        for start in (a, b, c, d):
            prefetch(data, start + 4 * LANES)
        near, far = pair_up(load(data, a), load(data, b)), pair_up(load(data, c), load(data, d))
        for odd in range(2):
            swapped = ((near[odd] >> four) ^ far[odd]) & low
            store(keys, (4 * quad + odd) * LANES, near[odd] ^ (swapped << four))
            store(keys, (4 * quad + odd + 2) * LANES, far[odd] ^ swapped)


@inner
def combine(data: np.ndarray, tables: np.ndarray, factors: np.ndarray, room: Work, out: np.ndarray) -> None:
    """``out += Z @ factors``, for factors (columns, LANES) and out (padded animals, LANES)."""
    entries, keys, words = room
    for first in range(0, len(data), 4 * _QUADS):
        for quad in range(_QUADS):
            for entry in range(32):
                value, j = splat(0.0), first + 4 * quad + entry // 16 * 2
                for k in range(j, min(j + 2, len(data))):
                    value = value + splat(tables[k, entry >> 2 * (k - j) & 3]) * load(factors, k * LANES)
                store(entries, _SMALL + entry * LANES, value)
            for key in range(256):
                value = load(entries, _SMALL + key % 16 * LANES) + load(
                    entries, _SMALL + (16 + key // 16) * LANES
                )
                store(entries, (256 * quad + key) * LANES, value)
        for group in range(len(out) // GROUP):
            _write_keys(data, first, group, words)
            for place in range(GROUP):
                value = load(out, (group * GROUP + place) * LANES)
                for quad in range(_QUADS):
                    value = value + load(
                        entries, (256 * quad + keys[np.uint64(quad * GROUP + place)]) * LANES
                    )
                store(out, (group * GROUP + place) * LANES, value)


@inner
def correlate(data: np.ndarray, tables: np.ndarray, vectors: np.ndarray, room: Work, out: np.ndarray) -> None:
    """``out += Z' @ vectors``, for vectors (padded animals, LANES) and out (columns, LANES)."""
    entries, keys, words = room
    for first in range(0, len(data), 4 * _QUADS):
        entries[:] = 0
        for group in range(len(vectors) // GROUP):
            _write_keys(data, first, group, words)
            for place in range(GROUP):
                value = load(vectors, (group * GROUP + place) * LANES)
                for quad in range(_QUADS):
                    at = (256 * quad + keys[np.uint64(quad * GROUP + place)]) * LANES
                    store(entries, at, load(entries, at) + value)
        for quad in range(_QUADS):
            for entry in range(32):
                value, j = splat(0.0), first + 4 * quad + entry // 16 * 2
                for other in range(16):
                    key = entry + 16 * other if entry < 16 else other + 16 * (entry - 16)
                    value = value + load(entries, (256 * quad + key) * LANES)
                for k in range(j, min(j + 2, len(data))):
                    term = splat(tables[k, entry >> 2 * (k - j) & 3]) * value
                    store(out, k * LANES, load(out, k * LANES) + term)
