"""Several files or regions of the same animals, as one run of variants."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpdask.data.ids import check_ids
from gpdask.data.readers.codes import as_dosages
from gpdask.data.store import Source
from gpdask.errors import InputError, log, some


@dataclass(frozen=True)
class _Piece:
    source: Source
    start: int
    stop: int
    order: np.ndarray | None  # of its samples, where it differs from the first file's


class Joined:
    """The genotypes of consecutive sources. It holds no map, so that it is small enough for a task."""

    def __init__(self, pieces: Sequence[_Piece], unit: int) -> None:
        self._pieces = pieces
        self.unit = unit

    def between(self, start: int, stop: int) -> "Joined":
        """The same, knowing only the sources that hold these variants."""
        return Joined([p for p in self._pieces if p.start < stop and p.stop > start], self.unit)

    def read(self, start: int, stop: int) -> np.ndarray:
        """The codes of variants `start` to `stop`."""
        blocks = []
        for piece in self.between(start, stop)._pieces:
            codes = piece.source.read(max(start - piece.start, 0), min(stop, piece.stop) - piece.start)
            codes = codes if piece.order is None else codes[:, piece.order]
            blocks.append(codes if piece.source.unit == self.unit else as_dosages(codes))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def join(sources: Sequence[tuple[str, Source]]) -> tuple[np.ndarray, pd.DataFrame, Joined]:
    """The samples, variants and genotypes of named sources. Animals take the first one's order."""
    first, samples = sources[0][0], sources[0][1].samples
    if not len(samples):
        raise InputError(f"{first} holds no animals.")
    check_ids(samples, lambda row: f"{first}, animal {row + 1}")
    pieces, tables, start = [], [], 0
    for name, source in sources:
        order = _order(name, source.samples, first, samples)
        if len(variants := source.variants):
            pieces.append(_Piece(source, start, start + len(variants), order))
            tables.append((name, variants))
            start += len(variants)
    if not pieces:
        raise InputError(f"{first} holds no variants with two alleles.")
    variants = pd.concat([table for _, table in tables], ignore_index=True)
    _refuse_overlap(variants, [(name, len(table)) for name, table in tables])
    return samples, variants, Joined(pieces, max(piece.source.unit for piece in pieces))


def _order(name: str, found: np.ndarray, first: str, samples: np.ndarray) -> np.ndarray | None:
    if np.array_equal(found, samples):
        return None
    check_ids(found, lambda row: f"{name}, animal {row + 1}")
    if odd := sorted(set(found) ^ set(samples)):
        raise InputError(
            f"{name} and {first} hold different animals: {some(odd, 3)} in only one of them. "
            "Files that are imported together must have the same animals and different variants."
        )
    log.info(f"{name} has the animals in another order than {first}; they are matched by ID.")
    return pd.Index(found).get_indexer(pd.Index(samples))


def _refuse_overlap(variants: pd.DataFrame, sizes: list[tuple[str, int]]) -> None:
    """A file given twice, or beside a merged one, would count its variants twice."""
    file, names = pd.factorize(np.array([name for name, _ in sizes], dtype=object))
    if len(names) == 1:
        return
    rows = variants.assign(file=np.repeat(file, [size for _, size in sizes]))
    rows = rows[rows["id"].duplicated(keep=False)].drop_duplicates()
    shared = rows[rows.duplicated(list(variants.columns), keep=False)]
    if len(shared):
        one = shared[shared["id"] == shared["id"].iloc[0]]
        raise InputError(
            f"{' and '.join(names[one['file'].to_numpy()[:2]])} both hold the variant {one['id'].iloc[0]!r}. "
            "Give files that do not overlap."
        )
