"""Choosing SNPs, from the counts that the store keeps: no genotype is read."""

import re

import numpy as np
import pandas as pd

from gpdask.data.chromosomes import chromosome_key
from gpdask.data.store import Store
from gpdask.errors import InputError, log, some

_ROUNDING = 1e-12  # a SNP exactly at a threshold is kept


def select_variants(
    store: Store, maf: float = 0.01, call_rate: float = 0.9, hwe: float = 0.0, chromosomes: str | None = None
) -> tuple[np.ndarray, pd.DataFrame]:
    """The indices of the variants that pass, and the id and first reason of each that does not.

    A threshold of 0 is off. `chromosomes` holds labels and ranges, such as ``1-29,X``.
    The sites that the import left out are in `Store.skipped`, and are not repeated here.
    """
    keys = np.array([chromosome_key(label) for label in store.array("contig_id")], dtype=object)
    contig, counts = store.array("variant_contig"), store.genotype_counts
    failures = {}
    if chromosomes:
        chosen = _chosen(chromosomes, keys.tolist(), store)
        failures[f"not on chromosomes {chromosomes}"] = ~np.isin(keys, chosen)[contig]
    failures[f"call rate below {call_rate:g}"] = counts.sum(axis=1) / store.n_samples < call_rate - _ROUNDING
    failures[f"MAF below {maf:g}"] = np.minimum(store.means, 2 - store.means) / 2 < maf - _ROUNDING
    if hwe > 0:
        # Males have one copy of these, which the test would take for a lack of heterozygotes.
        haploid = np.isin(keys, [_x_key(keys.tolist()), "Y", "MT", "Z", "W"])
        if haploid.any():
            log.info(f"The Hardy-Weinberg test leaves out the sex chromosomes and MT: {some(keys[haploid])}.")
        failures[f"Hardy-Weinberg p below {hwe:g}"] = _fails_hardy_weinberg(counts, hwe) & ~haploid[contig]
    first = np.select(list(failures.values()), range(len(failures)), -1)
    kept, dropped = np.flatnonzero(first < 0), np.flatnonzero(first >= 0)
    if not kept.size:
        tally = [f"{n:,} {reason}" for reason, n in zip(failures, np.bincount(first), strict=False) if n]
        raise InputError(f"No SNP of {store.path} passes the filters ({'; '.join(tally)}). Loosen them.")
    reasons = np.array(list(failures), dtype=object)[first[dropped]]
    return kept, pd.DataFrame({"id": store.array("variant_id", dropped), "reason": reasons}, dtype=str)


def hardy_weinberg(counts: np.ndarray) -> np.ndarray:
    """Exact p-values from (variants, 3) counts of the animals with 0, 1 and 2 copies."""
    from gpdask.kernels.hardy_weinberg import exact_test

    p_values = np.empty(len(counts))
    exact_test(np.ascontiguousarray(counts, np.int32), p_values)
    return p_values


def _fails_hardy_weinberg(counts: np.ndarray, threshold: float) -> np.ndarray:
    """A p-value is at least the probability of the counts themselves, which clears most SNPs at once."""
    zero, one, two = counts.T
    animals = zero + one + two
    log_factorial = np.log(np.arange(2 * animals.max() + 1).clip(1)).cumsum()
    above = sum(log_factorial[n] for n in (animals, 2 * zero + one, 2 * two + one)) + one * np.log(2)
    below = sum(log_factorial[n] for n in (zero, one, two, 2 * animals))
    fails = above - below < np.log(2 * threshold)  # twice, to be clear of rounding
    fails[fails] = hardy_weinberg(counts[fails]) < threshold
    return fails


def _x_key(keys: list[str]) -> str:
    """X's label. Cattle maps number it 30, with at most Y, XY and MT after it; a dog's 30 is an autosome."""
    last = max((int(key) for key in keys if key.isdecimal() and key != "99"), default=0)
    return "30" if "X" not in keys and "30" in keys and last <= 33 else "X"


def _chosen(chromosomes: str, keys: list[str], store: Store) -> list[str]:
    """The keys that a list of labels and ranges names. Each item must name at least one."""
    chosen = []
    for item in re.split(r"[,;\s]+", re.sub(r"\s*[-–]\s*", "-", chromosomes).strip(" ,;")):
        key, ends = chromosome_key(item), [chromosome_key(end) for end in item.split("-")]
        if key == "X" and _x_key(keys) != "X":
            log.warning(f"{store.path} has no chromosome X: taking chromosome 30 for it, as in cattle.")
            key = "30"
        found = [key] if key in keys else []
        if not found and len(ends) == 2 and all(end.isdecimal() for end in ends):
            found = [k for k in keys if k.isdecimal() and int(ends[0]) <= int(k) <= int(ends[1])]
        if not found:
            present = (
                f"Its chromosomes: {some(keys, 40)}." if any(keys) else "It has no map: import it with one."
            )
            raise InputError(f"{store.path} has no chromosome {item!r}. {present}")
        chosen += found
    return chosen
