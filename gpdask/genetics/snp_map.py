"""Variants in map order, whatever the order of their table."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpdask.data.chromosomes import chromosome_key, is_placed
from gpdask.genetics.annotation import Annotation
from gpdask.genetics.linkage import Slabs

_POSITION_BITS = 40
_SORT_BYTES = 2**29


class SnpMap:
    """A variant's *rank* is its place in map order, in which the unplaced come last.

    Attributes
    ----------
    order, rank : (variants,)
        The table's row at each rank, and each row's rank.
    placed : int
    contig, position : (placed,)
        By rank. `contig` indexes `labels`, which are in the order that the table first names them.
    """

    def __init__(self, variants: pd.DataFrame) -> None:
        self.variants = variants
        placed = np.asarray(is_placed(variants))
        rows = np.flatnonzero(placed)
        spelling, spellings = pd.factorize(variants["chromosome"].iloc[rows])
        contigs, _ = pd.factorize(np.array([chromosome_key(label) for label in spellings], object))
        self.labels = spellings.to_numpy(object)[np.unique(contigs, return_index=True)[1]]
        contig, position = contigs[spelling], variants["position"].to_numpy(np.int64)[rows]
        by_place = np.argsort(_key(contig, position), kind="stable")
        self.contig, self.position, self.placed = contig[by_place], position[by_place], len(rows)
        self.order = np.concatenate([rows[by_place], np.flatnonzero(~placed)])
        self.rank = np.argsort(self.order, kind="stable")

    def locate(self, annotation: Annotation) -> tuple[np.ndarray, np.ndarray]:
        """For each region, the rank of its first SNP and the rank after its last."""
        regions = annotation.regions
        ours = {annotation.key(label): contig for contig, label in enumerate(self.labels)}
        spelling, spellings = pd.factorize(regions["chromosome"])
        theirs = [annotation.key(label) for label in spellings]
        if "29" in theirs and "30" not in theirs and "30" in ours:  # cattle maps often number X
            ours.setdefault("X", ours["30"])
        contig = np.array([ours.get(key, -1) for key in theirs], np.int64)[spelling]
        keys = _key(self.contig, self.position)
        start, end = (_key(contig, regions[name].to_numpy(np.int64)) for name in ("start", "end"))
        return np.searchsorted(keys, start), np.searchsorted(keys, end, side="right")

    def changes(self, ranks: np.ndarray | slice, group: np.ndarray) -> np.ndarray:
        """Where, along ascending ranks, the chromosome or the (non-negative) group changes."""
        return (np.diff(self.contig[ranks], prepend=-1) != 0) | (np.diff(group, prepend=-1) != 0)

    def runs(
        self, ranks: np.ndarray, starts: np.ndarray, prefix: str
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cut ranks where `starts` is true: each run's name, and each rank's run and row of the table."""
        first, last = ranks[starts], ranks[np.roll(starts, -1)]
        names = prefix + self.spans(first, self.position[first], self.position[last])
        return names, np.cumsum(starts) - 1, self.order[ranks]

    def spans(self, ranks: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Names such as ``14:100001-200000``, on the chromosomes of `ranks`."""
        places = zip(self.labels[self.contig[ranks]], start.tolist(), end.tolist(), strict=True)
        return np.array([f"{label}:{first}-{last}" for label, first, last in places], object)

    def stream(self, slabs: Callable[[], Slabs]) -> Slabs:
        """The placed variants' codes as (first rank, codes): one pass if they are sorted, else several."""
        if np.all(np.diff(self.order[: self.placed]) > 0):
            for start, codes in slabs():
                ranks = self.rank[start : start + len(codes)]
                if (placed := ranks < self.placed).any():
                    yield ranks[placed][0], codes if placed.all() else codes[placed]
            return
        samples = next(iter(slabs()))[1].shape[1]
        height = max(1, _SORT_BYTES // samples)
        for first in range(0, self.placed, height):
            batch = np.empty((min(height, self.placed - first), samples), np.uint8)
            for start, codes in slabs():
                rows = self.rank[start : start + len(codes)] - first
                wanted = (rows >= 0) & (rows < len(batch))
                batch[rows[wanted]] = codes[wanted]
            yield first, batch


def _key(contig: np.ndarray, position: np.ndarray) -> np.ndarray:
    """One integer that sorts by chromosome, then by position."""
    return (contig << _POSITION_BITS) + np.minimum(position, 2**_POSITION_BITS - 1)
