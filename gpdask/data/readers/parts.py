"""Genotypes on their way into a store.

Most formats can only be read from the top, by variant or by animal. A *job* reads one file or region into
a `Spool` of compressed tiles, and the resulting `Part` can then be read by blocks of variants.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from numcodecs import Blosc, blosc

from gpdask.data.readers.codes import name_by_position, rescale
from gpdask.data.store import MISSING, variant_table
from gpdask.files import atomic, load_arrays, save_arrays

TILE_ROWS = 256
BAND_BYTES = 32 << 20  # of animals, held until they can be turned into tiles
MULTIALLELIC = "more than two alleles"


@dataclass(frozen=True)
class Options:
    """The user's choices that readers need."""

    map: Path | None = None
    field: str = "auto"
    coding: str | None = None


@dataclass(frozen=True)
class Contents:
    """What a job put in its spool."""

    samples: list[str]
    variants: pd.DataFrame
    format: str  # for the user: "VCF (DS)"
    left_out: Mapping[str, np.ndarray] | None = None  # for each reason, (variants,) bool
    reversed: np.ndarray | None = None  # (variants,) bool: the spooled codes count the first allele


class Spool:
    """Takes codes either by variant or by animal, in order, and keeps little of them in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._band: list[np.ndarray] = []
        self._band_unit = 1
        self._top = self._left = 0
        self.tiles: list[tuple[int, ...]] = []  # top, bottom, left, right, unit, offset, size

    def add_variants(self, codes: np.ndarray, unit: int = 1) -> None:
        """Add the next variants, as codes (variants, samples)."""
        self._write(codes, self._top, unit)
        self._top += len(codes)

    def add_animal(self, codes: np.ndarray, unit: int = 1) -> None:
        """Add the next animal, as codes (variants,)."""
        if unit != self._band_unit or len(self._band) * codes.size >= BAND_BYTES:
            self.flush()
        self._band.append(codes)
        self._band_unit = unit

    def flush(self) -> None:
        """Write the animals that are held."""
        if self._band:
            self._write(np.stack(self._band).T, 0, self._band_unit)
            self._left += len(self._band)
            self._band = []

    def _write(self, codes: np.ndarray, top: int, given_unit: int) -> None:
        for start in range(0, len(codes), TILE_ROWS):
            tile, unit = np.ascontiguousarray(codes[start : start + TILE_ROWS]), given_unit
            if unit > 1 and ((tile % unit == 0) | (tile == MISSING)).all():
                tile, unit = rescale(tile, unit, 1), 1  # whole dosages are calls, which pack far better
            data = Blosc("lz4", 5, Blosc.BITSHUFFLE).encode(tile)
            corners = top + start, top + start + len(tile), self._left, self._left + tile.shape[1]
            self.tiles.append((*corners, unit, self._file.tell(), len(data)))
            self._file.write(data)


Job = Callable[[Spool], Contents]


def write_part(job: Job, folder: Path) -> None:
    """Run a job, unless an earlier import finished it."""
    if folder.exists():
        return
    with atomic(folder) as draft:
        draft.mkdir()
        with (draft / "tiles").open("wb") as file:
            spool = Spool(file)
            contents = job(spool)
            spool.flush()
        none = np.zeros(len(contents.variants), bool)
        left_out = contents.left_out or {}
        dropped = np.any([none, *left_out.values()], axis=0)
        index = {
            "tiles": np.array(spool.tiles, np.int64).reshape(-1, 7),
            "kept": np.flatnonzero(~dropped),
            "reversed": none if contents.reversed is None else contents.reversed,
        }
        save_arrays(draft / "index", index)
        variants = name_by_position(contents.variants)
        skipped = [(name, reason) for reason, rows in left_out.items() for name in variants["id"][rows]]
        notes = {"samples": contents.samples, "format": contents.format, "skipped": skipped}
        (draft / "notes.json").write_text(json.dumps(notes))
        (draft / "variants.json").write_text(json.dumps([variants[c][~dropped].tolist() for c in variants]))


class Part:
    """A finished job's genotypes, as a `Source`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Part, (self.folder,)

    @cached_property
    def notes(self) -> dict[str, Any]:
        """The samples, the format, and the ID and reason of each site that was skipped."""
        return json.loads((self.folder / "notes.json").read_bytes())

    @cached_property
    def _index(self) -> dict[str, np.ndarray]:
        return load_arrays(self.folder / "index")

    @property
    def samples(self) -> np.ndarray:
        return np.array(self.notes["samples"], dtype=object)

    @property
    def variants(self) -> pd.DataFrame:
        return variant_table(*json.loads((self.folder / "variants.json").read_bytes()))

    @cached_property
    def unit(self) -> int:
        return int(self._index["tiles"][:, 4].max(initial=1))

    def read(self, start: int, stop: int) -> np.ndarray:
        rows, tiles = self._index["kept"][start:stop], self._index["tiles"]
        codes = np.empty((len(rows), tiles[:, 3].max()), np.uint8)
        with (self.folder / "tiles").open("rb") as file:
            needed = (tiles[:, 0] <= rows[-1]) & (tiles[:, 1] > rows[0])
            for top, bottom, left, right, unit, offset, size in tiles[needed].tolist():
                file.seek(offset)
                tile = np.frombuffer(blosc.decompress(file.read(size)), np.uint8).reshape(bottom - top, -1)
                low, high = np.searchsorted(rows, [top, bottom])
                codes[low:high, left:right] = rescale(tile[rows[low:high] - top], unit, self.unit)
        turn = self._index["reversed"][rows]
        turned = codes[turn]
        codes[turn] = np.where(turned == MISSING, turned, 2 * self.unit - turned)
        return codes
