"""The genome as one axis, and thinning of the variants along it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpdask.data.chromosomes import chromosome_key, is_placed

_LEAST_NEIGHBOURS = 20
_LEAST_REACH = 500_000  # base pairs


class Stretch(NamedTuple):
    """A chromosome, or the variants that have no place."""

    name: str
    placed: bool
    start: float
    stop: float


class GenomeAxis:
    """Chromosomes end to end, then any unplaced variants in their stored order.

    Attributes
    ----------
    order
        The variants from left to right, (variants,). Other arrays, and slices, follow this order.
    x
        Places on the axis.
    local
        Base pairs along the chromosome, or an unplaced variant's number in the panel.
    """

    def __init__(self, chromosome: np.ndarray, position: np.ndarray) -> None:
        codes, names = pd.factorize(chromosome)
        placed = is_placed(
            pd.DataFrame({"chromosome": pd.Categorical.from_codes(codes, names), "position": position})
        )
        ranked = sorted(range(len(names)), key=lambda k: _natural(names[k]))
        group = np.where(placed, np.argsort(ranked)[codes], len(names))
        local = np.where(placed, position, np.arange(1, len(position) + 1))
        self.order = np.lexsort((local, group))
        self.local, group = local[self.order], group[self.order]
        self._bounds = np.flatnonzero(np.diff(group, prepend=-1, append=len(names) + 1))
        self.x, self.stretches = np.empty(len(position)), list[Stretch]()
        end = 0.0
        for first, last in zip(self._bounds[:-1], self._bounds[1:], strict=True):
            known = bool(group[first] < len(names))
            # Unplaced variants are as far apart as the others are on average.
            offsets = (
                self.local[first:last] - self.local[first]
                if known
                else np.arange(last - first) * max(end / max(first, 1), 1)
            )
            pad = max(offsets[-1] / (last - first), 1) / 2
            self.x[first:last] = end + pad + offsets
            name = str(names[ranked[group[first]]]) if known else "Un"
            self.stretches.append(Stretch(name, known, end, end := self.x[last - 1] + pad))

    def around(self, index: int) -> tuple[slice, Stretch]:
        """The neighbourhood of a variant, within its chromosome."""
        number = int(np.searchsorted(self._bounds, index, "right")) - 1
        stretch, (first, last) = self.stretches[number], self._bounds[number : number + 2]
        reach = _LEAST_REACH * stretch.placed
        low, high = np.searchsorted(self.x, [self.x[index] - reach, self.x[index] + reach])
        low, high = min(low, index - _LEAST_NEIGHBOURS), max(high, index + _LEAST_NEIGHBOURS + 1)
        return slice(max(low, first), min(high, last)), stretch


class Thinning:
    """Sorted places gathered into `columns` of equal width, of which only the extremes can be seen."""

    def __init__(self, x: np.ndarray, columns: int) -> None:
        edges = np.linspace(x[0], x[-1], columns, endpoint=False)
        self._starts = np.unique(np.searchsorted(x, edges))
        self.x = x[self._starts]

    def extremes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest of zero and each column's values, for the columns that hold any."""
        return np.fmin(np.fmin.reduceat(values, self._starts), 0), np.fmax(
            np.fmax.reduceat(values, self._starts), 0
        )


def _natural(name: str) -> tuple[int, str]:
    """Numbered chromosomes in order, then the others as they come."""
    key = chromosome_key(name)
    return (0, key.zfill(20)) if key.isdecimal() else (1, "")
