"""Counting alleles in formats that spell each genotype as two letters."""

import numpy as np
import pandas as pd

from gpdask.data.readers.parts import MULTIALLELIC, Contents
from gpdask.data.store import MISSING

_LETTERS = np.array(["", *map(chr, range(1, 256))], dtype=object)


class AlleleCounter:
    """Learns each variant's two alleles as the animals come. The later in the alphabet is counted."""

    def __init__(self, n_variants: int) -> None:
        self._first = np.zeros(n_variants, np.uint8)
        self._second = np.zeros(n_variants, np.uint8)
        self._multiallelic = np.zeros(n_variants, bool)

    def codes(self, pairs: np.ndarray) -> np.ndarray:
        """One animal's copies of the allele seen second, from its letters (variants, 2); 0 is no call."""
        codes = np.zeros(len(pairs), np.uint8)
        for letters in np.ascontiguousarray(pairs.T):
            np.copyto(self._first, letters, where=self._first == 0)
            other = (letters != self._first) & (letters != 0)
            np.copyto(self._second, letters, where=other & (self._second == 0))
            self._multiallelic |= other & (letters != self._second)
            codes += other
        codes[(pairs[:, 0] == 0) | (pairs[:, 1] == 0)] = MISSING
        return codes

    def contents(self, samples: list[str], variants: pd.DataFrame, format: str) -> Contents:
        """The job's result, with the alleles filled in."""
        turn = (self._second != 0) & (self._second < self._first)
        first, second = np.where(turn, [self._second, self._first], [self._first, self._second])
        variants = variants.assign(allele1=_LETTERS[first], allele2=_LETTERS[second])
        return Contents(samples, variants, format, {MULTIALLELIC: self._multiallelic}, turn)
