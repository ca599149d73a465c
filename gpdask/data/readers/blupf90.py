"""BLUPF90's SNP file: an ID, then all genotypes as one word. 5 is missing."""

from functools import partial
from pathlib import Path

import numpy as np

from gpdask.data.layout import read_lines
from gpdask.data.maps import unnamed_variants
from gpdask.data.readers.codes import dosage_codes
from gpdask.data.readers.parts import Contents, Job, Options, Spool
from gpdask.data.store import DOSAGE_UNIT, MISSING
from gpdask.errors import InputError

_CODES = bytes.maketrans(b"0125", bytes([0, 1, 2, MISSING]))


def jobs(path: Path, options: Options) -> list[Job]:
    """One job for the file."""
    return [partial(_read, path)]


def _read(path: Path, spool: Spool) -> Contents:
    samples, width = [], 0
    for number, line in read_lines(path):
        fields, place = line.split(), f"{path}, line {number}"
        if len(fields) != 2:
            raise InputError(
                f"{place} has {len(fields)} fields. Give an ID, then the genotypes with no spaces."
            )
        unit = DOSAGE_UNIT if "." in fields[1] else 1
        codes = _calls(fields[1], place) if unit == 1 else _dosages(fields[1], place)
        width = width or len(codes)
        if len(codes) != width:
            raise InputError(
                f"{place} has {len(codes):,} genotypes, and the first has {width:,}. Mend the line."
            )
        samples.append(fields[0])
        spool.add_animal(codes, unit)
    return Contents(samples, unnamed_variants(width), "BLUPF90")


def _calls(word: str, place: str) -> np.ndarray:
    digits = word.encode()
    if digits.translate(None, b"0125"):
        rest = word.lstrip("0125")
        raise InputError(
            f"{place}, SNP {len(word) - len(rest) + 1}: {rest[0]!r} is not a genotype. "
            "Write 0, 1 or 2, and 5 for missing."
        )
    return np.frombuffer(digits.translate(_CODES), np.uint8)


def _dosages(word: str, place: str) -> np.ndarray:
    """Dosages take four characters each: ``0.501.122.00``."""
    try:
        dosages = np.frombuffer(word.encode(), "S4").astype(np.float32)
    except ValueError:
        raise InputError(f"{place}: write each dosage in four characters, like 0.50.") from None
    dosages[dosages == 5] = np.nan
    return dosage_codes(dosages[:, None], lambda row: f"{place}, SNP {row + 1}")[:, 0]
