"""Calls, dosages and alleles as the formats give them, in the store's terms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gpdask.data.store import DOSAGE_UNIT, MISSING
from gpdask.errors import InputError

_ROUNDING = 0.011  # imputation programs print 2.001 and -0.00


def rescale(codes: np.ndarray, unit: int, new_unit: int) -> np.ndarray:
    """Codes of whole allele counts, in another unit."""
    if unit == new_unit:
        return codes
    return np.where(codes == MISSING, codes, codes // np.uint8(unit) * np.uint8(new_unit))


def as_dosages(calls: np.ndarray) -> np.ndarray:
    """Codes of calls, as codes of dosages."""
    return rescale(calls, 1, DOSAGE_UNIT)


def dosage_codes(dosages: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
    """Dosages (variants, samples), NaN where missing, as codes. `place` names a row for the error."""
    dosages = np.where(np.isnan(dosages), np.nan, dosages)  # htslib's NaN signals, and would warn
    wrong = np.abs(dosages - 1) > 1 + _ROUNDING
    if wrong.any():
        row, value = int(wrong.any(axis=1).argmax()), dosages[wrong][0]
        raise InputError(f"{place(row)}: the dosage {value:g} is not between 0 and 2. Correct it.")
    codes = np.rint(np.clip(dosages, 0, 2) * DOSAGE_UNIT)
    codes[np.isnan(codes)] = MISSING
    return codes.astype(np.uint8)


def merge_dosages(dosages: np.ndarray, genotypes: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
    """Codes from a VCF's DS (variants, samples) with its GT, as `call_codes` takes it.

    GT stands in where an animal has no DS. A haploid's dosage, which runs to 1, is doubled like its call.
    """
    codes = dosage_codes(dosages, place)
    haploid = (genotypes[:, :, 0] >= 0) & ((genotypes[:, :, -1] == -2) | (genotypes.shape[2] == 1))
    haploid &= codes != MISSING
    if haploid.any():
        haploid &= ~(haploid & (codes > DOSAGE_UNIT)).any(axis=1, keepdims=True)  # unless it is doubled
        codes[haploid] *= 2
    absent = codes == MISSING
    codes[absent] = as_dosages(call_codes(genotypes[absent]))
    return codes


def call_codes(genotypes: np.ndarray) -> np.ndarray:
    """Codes from allele numbers (..., ploidy), where -1 is missing and -2 pads a haploid call."""
    first, last = genotypes[..., 0], genotypes[..., -1]
    last = np.where(last == -2, first, last)
    return np.where((first >= 0) & (last >= 0), (first > 0).astype(np.uint8) + (last > 0), np.uint8(MISSING))


def check_diploid(ploidy: int, place: str) -> None:
    """Refuse polyploids, whose counts would not fit."""
    if ploidy > 2:
        raise InputError(f"{place} has {ploidy} alleles in a genotype. gpdask reads diploids only.")


def known_alleles(alleles: Any) -> np.ndarray:
    """Alleles in capitals, with "" for PLINK's and VCF's marks of an allele that was never seen."""
    index, distinct = pd.factorize(pd.Series(alleles))
    return np.array(["" if a in ("0", ".") else a.upper() for a in distinct] + [""], dtype=object)[index]


def name_by_position(variants: pd.DataFrame) -> pd.DataFrame:
    """Give variants with no name one like ``14:1801116``."""
    blank = variants[variants["id"].isin(["", "."])]
    if len(blank):
        variants.loc[blank.index, "id"] = blank["chromosome"] + ":" + blank["position"].astype(str)
    return variants
