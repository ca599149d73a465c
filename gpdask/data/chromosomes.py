"""Chromosomes are labels: no species is assumed."""

import re

import numpy as np
import pandas as pd

_PREFIX = re.compile(r"^(?:CHROMOSOME|CHROM|CHR|BTA)[ _.-]?")
_UNPLACED = {"", "0", "99", ".", "NA", "U", "UN", "UNKNOWN"}


def chromosome_key(label: object) -> str:
    """One spelling for each chromosome: ``chr14``, ``BTA14`` and ``014`` are all ``14``."""
    key = _PREFIX.sub("", str(label).strip().upper())
    if key.isdecimal():
        return str(int(key))
    return "MT" if key == "M" else key


def chromosome_keys(labels: pd.Series) -> np.ndarray:
    """`chromosome_key` of every label."""
    index, distinct = pd.factorize(labels, use_na_sentinel=False)
    return np.array([chromosome_key(label) for label in distinct], dtype=object)[index]


def is_placed(variants: pd.DataFrame) -> np.ndarray:
    """Which variants have both a chromosome (not 0, 99 or Un) and a position."""
    index, distinct = pd.factorize(variants["chromosome"], use_na_sentinel=False)
    known = np.array([chromosome_key(label) not in _UNPLACED for label in distinct], dtype=bool)
    return known[index] & (variants["position"].to_numpy() > 0)
