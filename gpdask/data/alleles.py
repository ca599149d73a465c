"""Whether two files count the same allele of a SNP. An allele that a file never saw is ""."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A", "": ""}
_Pair = tuple[str, str]


@dataclass(frozen=True)
class Readings:
    """For each pair of SNPs, whether each way of reading the new alleles agrees with the model's."""

    same: np.ndarray
    swapped: np.ndarray
    flipped: np.ndarray  # on the other strand
    flipped_and_swapped: np.ndarray

    @property
    def this_strand(self) -> np.ndarray:
        return self.same | self.swapped

    @property
    def other_strand(self) -> np.ndarray:
        return self.flipped | self.flipped_and_swapped


def compare_alleles(model: pd.DataFrame, new: pd.DataFrame) -> Readings:
    """Compare `allele1` and `allele2` row by row. Each distinct combination is worked out once."""
    columns = [table[name].to_numpy(object) for table in (model, new) for name in ("allele1", "allele2")]
    index, distinct = pd.factorize(np.fromiter(zip(*columns, strict=True), object, len(model)))
    answers = np.array([_readings(*map(_known, alleles)) for alleles in distinct], bool).reshape(-1, 4)
    return Readings(*answers[index].T)


def coding(variants: pd.DataFrame) -> str | None:
    """How a panel spells its alleles, or None where it has too few to tell."""
    alleles = {_known(allele) for name in ("allele1", "allele2") for allele in variants[name].unique()}
    if alleles & {"C", "G", "T"}:
        return "nucleotides"
    if "B" in alleles:
        return "A/B"
    return "numbers" if alleles & {"1", "2"} else None


def _known(allele: object) -> str:
    return allele.upper() if isinstance(allele, str) and allele not in ("0", ".") else ""


def _readings(first: str, second: str, new_first: str, new_second: str) -> list[bool]:
    model, new = (first, second), (new_first, new_second)
    readings = [_agree(model, new), _agree(model, new[::-1])]
    if not all(allele in _COMPLEMENT for allele in model + new):
        return [*readings, False, False]
    flipped = _COMPLEMENT[new_first], _COMPLEMENT[new_second]
    return [*readings, _agree(model, flipped), _agree(model, flipped[::-1])]


def _agree(model: _Pair, new: _Pair) -> bool:
    """Whether filling each side's unknown alleles from the other gives one pair of different alleles."""
    if any(ours and theirs and ours != theirs for ours, theirs in zip(model, new, strict=True)):
        return False
    first, second = model[0] or new[0], model[1] or new[1]
    return first != second or not first
