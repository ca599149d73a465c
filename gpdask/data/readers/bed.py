"""PLINK 1 binary files: .bed, .bim and .fam."""

import csv
import re
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.ids import check_ids
from gpdask.data.layout import read_lines
from gpdask.data.readers.codes import known_alleles, name_by_position
from gpdask.data.store import MISSING, variant_table
from gpdask.errors import InputError

_MAGIC = b"\x6c\x1b\x01"  # the last byte says that a row is a variant
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# A byte holds four samples, the lowest bits first: 00 is two copies of A1, 01 missing, 10 one and 11 none.
_CODES_OF_BYTE = np.array(
    [[(2, MISSING, 1, 0)[byte >> shift & 3] for shift in (0, 2, 4, 6)] for byte in range(256)], np.uint8
).view(np.uint32)[:, 0]


class Bed:
    """A .bed read in place, as a `Source`. The counted `allele2` is the .bim's A1."""

    unit = 1

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.n_samples = len(self.samples)
        self._row_bytes = -(-self.n_samples // 4)
        self.n_variants = len(self.variants)
        self._check()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("samples", "variants")}

    @cached_property
    def samples(self) -> np.ndarray:
        fam = self.path.with_suffix(".fam")
        lines, ids = [], []
        for number, line in read_lines(fam):
            fields = line.split()
            if len(fields) < 6:
                raise InputError(
                    f"{fam}, line {number}: {len(fields)} fields, where a .fam has 6. Mend the line."
                )
            lines.append(number)
            ids.append(fields[1])
        samples = np.array(ids, dtype=object)
        check_ids(samples, lambda row: f"{fam}, line {lines[row]}")
        return samples

    @cached_property
    def variants(self) -> pd.DataFrame:
        bim = self.path.with_suffix(".bim")
        kinds = {0: "category", 1: str, 2: np.float32, 3: np.float64, 4: "category", 5: "category"}
        layout = {"sep": r"\s+", "header": None, "na_filter": False, "quoting": csv.QUOTE_NONE}
        try:  # in pieces, since parsing takes several times the memory of the result
            with pd.read_csv(bim, dtype=kinds, chunksize=100_000, **layout) as pieces:
                return pd.concat(map(_bim_variants, pieces), ignore_index=True)
        except ValueError:
            raise _bim_error(bim) from None

    def _check(self) -> None:
        with self.path.open("rb") as file:
            if file.read(3) != _MAGIC:
                raise InputError(
                    f"{self.path} is not a PLINK .bed with one row for each variant. "
                    "Write it again with `plink --make-bed`."
                )
        size, expected = self.path.stat().st_size, 3 + self.n_variants * self._row_bytes
        if size != expected:
            raise InputError(
                f"{self.path} has {size:,} bytes, but the {self.n_samples:,} animals of its .fam and the "
                f"{self.n_variants:,} SNPs of its .bim need {expected:,}. It is truncated, or the three "
                "files do not belong together. Copy or export them again."
            )
        # A .fam that lost up to three lines gives the right size, but leaves genotypes in the padding.
        if used := self.n_samples % 4:
            padding = self.read_bed_bytes(0, 256)[:, -1] >> 2 * used
            if len(np.unique(padding)) > 1:
                raise InputError(
                    f"{self.path} holds more animals than the {self.n_samples:,} of its .fam. Lines cannot "
                    "be deleted from a .fam: restore it, and drop animals with `plink --remove`."
                )

    def read_bed_bytes(self, start: int, stop: int) -> np.ndarray:
        """The file's own rows, uint8 (variants, ceil(samples / 4))."""
        rows = max(min(stop, self.n_variants) - start, 0)
        data = np.fromfile(self.path, np.uint8, rows * self._row_bytes, offset=3 + start * self._row_bytes)
        return data.reshape(rows, self._row_bytes)

    def read(self, start: int, stop: int) -> np.ndarray:
        packed = self.read_bed_bytes(start, stop)
        codes = np.empty((len(packed), self.n_samples), np.uint8)
        step = max(1, (1 << 15) // self._row_bytes)  # `take` widens its indices: keep them in the cache
        for top in range(0, len(packed), step):
            codes[top : top + step] = _CODES_OF_BYTE.take(packed[top : top + step]).view(np.uint8)[
                :, : self.n_samples
            ]
        return codes


def _bim_variants(table: pd.DataFrame) -> pd.DataFrame:
    if table.shape[1] != 6 or (table[5] == "").any():
        raise ValueError("not six fields")
    position = table[3].clip(lower=0).round()
    alleles = known_alleles(table[5]), known_alleles(table[4])
    return name_by_position(variant_table(table[1], table[0].to_numpy(object), position, *alleles))


def _bim_error(bim: Path) -> InputError:
    mend = "A .bim has six fields: chromosome, name, cM and position as numbers, and two alleles."
    for number, line in read_lines(bim):
        fields = line.split()
        if len(fields) != 6 or not all(_NUMBER.fullmatch(field) for field in fields[2:4]):
            return InputError(f"{bim}, line {number} is {line.strip()[:80]!r}. {mend}")
    return InputError(f"{bim} lists no SNP. {mend}")
