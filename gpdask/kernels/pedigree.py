"""Walks through a pedigree. Parents are indices, -1 if unknown, and come first except in `generations`."""

import numpy as np

from gpdask.kernels.jit import kernel

_SIRES_AT_ONCE = 32
_STRETCH = 64
_ANCESTOR_OF_MATE, _ANCESTOR_OF_SIRE = 1, 2


@kernel
def generations(sire: np.ndarray, dam: np.ndarray) -> np.ndarray:
    """The length of each animal's longest line of ancestors, for animals in any order but with no loop."""
    n = len(sire)
    offspring = np.zeros(n + 1, np.int64)  # the last entry absorbs unknown parents
    for i in range(n):
        offspring[sire[i]] += 1
        offspring[dam[i]] += 1
    youngest_first, size = np.empty(n, np.int64), 0
    for i in range(n):
        if offspring[i] == 0:
            youngest_first[size] = i
            size += 1
    for k in range(n):
        for parent in (sire[youngest_first[k]], dam[youngest_first[k]]):
            offspring[parent] -= 1
            if parent >= 0 and offspring[parent] == 0:
                youngest_first[size] = parent
                size += 1
    depth = np.empty(n + 1, np.int64)
    depth[n] = -1
    for k in range(n - 1, -1, -1):
        i = youngest_first[k]
        depth[i] = 1 + max(depth[sire[i]], depth[dam[i]])
    return depth[:n]


@kernel
def mark_ancestors(sire: np.ndarray, dam: np.ndarray, marked: np.ndarray) -> None:
    """Mark, in place, every ancestor of a marked animal."""
    for i in range(len(sire) - 1, -1, -1):
        for parent in (sire[i], dam[i]):
            if marked[i] and parent >= 0:
                marked[parent] = True


@kernel
def pass_up(sire: np.ndarray, dam: np.ndarray, values: np.ndarray) -> None:
    """From youngest to oldest, add half of each row of `values` (animals, k) to the parents' rows."""
    for i in range(len(sire) - 1, -1, -1):
        for parent in (sire[i], dam[i]):
            if parent >= 0:
                for k in range(values.shape[1]):
                    values[parent, k] += 0.5 * values[i, k]


@kernel
def pass_down(sire: np.ndarray, dam: np.ndarray, values: np.ndarray) -> None:
    """From oldest to youngest, add half of the parents' rows to each row of `values` (animals, k)."""
    for i in range(len(sire)):
        for parent in (sire[i], dam[i]):
            if parent >= 0:
                for k in range(values.shape[1]):
                    values[i, k] += 0.5 * values[parent, k]


@kernel
def inbreeding(
    sire: np.ndarray, dam: np.ndarray, depth: np.ndarray, calves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every animal's inbreeding coefficient and Mendelian variance, by Colleau's indirect method.

    A sire's column of A gives the inbreeding of all his calves, and needs only his and his mates'
    ancestors. Sires of one generation share most of those, so their columns are computed side by side.

    Parameters
    ----------
    depth : (animals,)
        The result of `generations`, ascending.
    calves
        The animals with both parents known, sorted by sire.
    """
    n = len(sire)
    coefficient, variance = np.zeros(n + 1), np.ones(n)
    coefficient[n] = -1.0  # an unknown parent then adds nothing below
    marks, stretches = np.zeros(n, np.uint8), np.zeros(n // _STRETCH + 1, np.bool_)
    line, row, lane = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    columns = np.empty((0, _SIRES_AT_ONCE))
    first = known = 0
    while True:
        # The inbreeding of a sire's ancestors was settled with older generations of sires.
        while known < n and (first == len(calves) or depth[known] <= depth[sire[calves[first]]]):
            variance[known] = 0.5 - 0.25 * (coefficient[sire[known]] + coefficient[dam[known]])
            known += 1
        if first == len(calves):
            return coefficient[:n], variance
        last, lanes = first, 0
        while last < len(calves) and lanes < _SIRES_AT_ONCE and sire[calves[last]] < known:
            bull = sire[calves[last]]
            lane[bull], lanes = lanes, lanes + 1
            _mark(marks, stretches, bull, _ANCESTOR_OF_SIRE)
            while last < len(calves) and sire[calves[last]] == bull:
                _mark(marks, stretches, dam[calves[last]], _ANCESTOR_OF_MATE)
                last += 1
        size = _trace(sire, dam, marks, stretches, line, row)
        if size > len(columns):
            columns = np.empty((2 * size, _SIRES_AT_ONCE))
        columns[:size] = 0.0
        for calf in calves[first:last]:
            columns[row[sire[calf]], lane[sire[calf]]] = 1.0
        _relate(sire, dam, variance, marks, line[:size], row, columns)
        for calf in calves[first:last]:
            coefficient[calf] = 0.5 * columns[row[dam[calf]], lane[sire[calf]]]
        first = last


@kernel
def _mark(marks: np.ndarray, stretches: np.ndarray, animal: int, mark: int) -> None:
    marks[animal] |= mark
    stretches[animal // _STRETCH] = True


@kernel
def _trace(
    sire: np.ndarray,
    dam: np.ndarray,
    marks: np.ndarray,
    stretches: np.ndarray,
    line: np.ndarray,
    row: np.ndarray,
) -> int:
    """List the marked animals and their ancestors in `line`, youngest first, with their places in `row`.

    `stretches` tells which runs of animals hold a mark, so that a short line takes a short time.
    """
    size = 0
    for stretch in range(len(stretches) - 1, -1, -1):
        if stretches[stretch]:
            for i in range(min(len(sire), (stretch + 1) * _STRETCH) - 1, stretch * _STRETCH - 1, -1):
                if marks[i]:
                    line[size], row[i] = i, size
                    size += 1
                    for parent in (sire[i], dam[i]):
                        if parent >= 0:
                            _mark(marks, stretches, parent, np.int64(marks[i]))
            stretches[stretch] = False
    return size


@kernel
def _relate(
    sire: np.ndarray,
    dam: np.ndarray,
    variance: np.ndarray,
    marks: np.ndarray,
    line: np.ndarray,
    row: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Multiply `columns` by the block of A for the animals in `line`, and clear their marks."""
    for r, i in enumerate(line):
        if marks[i] & _ANCESTOR_OF_SIRE:
            for parent in (sire[i], dam[i]):
                if parent >= 0:
                    _add_half(columns[r], columns[row[parent]])
            for k in range(columns.shape[1]):
                columns[r, k] *= variance[i]
        marks[i] = 0
    for r in range(len(line) - 1, -1, -1):
        for parent in (sire[line[r]], dam[line[r]]):
            if parent >= 0:
                _add_half(columns[row[parent]], columns[r])


@kernel
def _add_half(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] += 0.5 * source[k]
