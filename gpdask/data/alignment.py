"""Lining up new genotypes with a model's SNPs and alleles.

Every decision follows from names, positions and alleles, so a calf scores the same alone as among
thousands. Allele frequencies only serve as a check that can refuse the file.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpdask.data.alleles import coding, compare_alleles
from gpdask.data.matching import match_variants
from gpdask.data.store import MISSING, Source, Store
from gpdask.errors import InputError, some

_STRAY_FLIPS = 0.01  # more SNPs than this share on the other strand, and the file follows another convention
_CHECKED_SNPS = 500
_FEWEST_CHECKED_SNPS = 20
_MANY_ANIMALS = 20


@dataclass(frozen=True)
class Alignment:
    """Where a model's SNPs are in new genotypes."""

    index: np.ndarray  # (model SNPs,) int64 row of the source; -1 where absent or unusable
    swapped: np.ndarray  # (model SNPs,) bool: the source counts the other allele
    matched_by: str  # "name", "position" or "order"
    counts: dict[str, int]
    summary: str


def align(
    model_variants: pd.DataFrame, model_means: np.ndarray, source: Source, min_match: float = 0.9
) -> Alignment:
    """Match a model's SNPs to `source`, mending swapped alleles and clear strand flips.

    `model_means` are the mean allele counts in training. Fewer usable SNPs than the share `min_match`,
    or a coding that cannot be reconciled, is an `InputError`.
    """
    name = getattr(source, "path", "The genotypes")
    try:
        return _align(model_variants, np.asarray(model_means), source, min_match)
    except InputError as error:
        files = source.attrs.get("files", [name]) if isinstance(source, Store) else [name]
        raise InputError(f"{files[0]}: {error}") from None


def _align(model: pd.DataFrame, means: np.ndarray, source: Source, min_match: float) -> Alignment:
    new = source.variants
    index, by = match_variants(model, new, min_match)
    found = index >= 0
    paired = new.iloc[index]
    _check_codings(coding(model[found]), coding(paired[found]))
    readings = compare_alleles(model, paired)
    direct, other = found & readings.this_strand, found & readings.other_strand
    flipped = other & ~direct
    swapped = np.where(direct, ~readings.same, ~readings.flipped)
    # An A/T or C/G SNP fits both strands, with opposite results. It is safe only if the others keep theirs.
    two_faced = direct & other & (readings.same != readings.flipped)
    mixed_strands = flipped.sum() > _STRAY_FLIPS * (direct ^ other).sum()
    usable = (direct | flipped) & ~(two_faced & mixed_strands)
    unchecked = _has_no_alleles(model) or _has_no_alleles(new)
    counts = {
        "matched": usable,
        "swapped": usable & swapped,
        "flipped": flipped,
        "same_strand_assumed": usable & two_faced,
        "same_allele_assumed": usable & unchecked,
        "absent": ~found,
        "other_alleles": found & ~direct & ~flipped,
        "unknown_strand": two_faced & ~usable,
    }
    totals = {name: int(mask.sum()) for name, mask in counts.items()}
    alignment = Alignment(
        np.where(usable, index, -1), usable & swapped, by, totals, _summary(totals, len(model), by)
    )
    if not usable.any() or usable.mean() < min_match:
        raise InputError(
            f"{alignment.summary} At least {min_match:.0%} are needed. The model has SNPs like "
            f"{some(model['id'][~usable][:3])}, and the genotypes like {some(new['id'][:3])}. "
            "Give genotypes with the training data's SNPs, assembly and strand, imputed if need be."
        )
    _check_frequencies(source, alignment, means, usable, "SNPs")
    _check_frequencies(source, alignment, means, usable & two_faced, "SNPs whose strand is not shown")
    return alignment


def _has_no_alleles(variants: pd.DataFrame) -> bool:
    return all((variants[name] == "").all() for name in ("allele1", "allele2"))


def _check_codings(model: str | None, new: str | None) -> None:
    if model and new and model != new:
        raise InputError(
            f"The alleles are coded as {new}, and the model's as {model}. Export the genotypes in the "
            "model's coding; for an Illumina report that has several, choose the coding."
        )


def _summary(counts: dict[str, int], total: int, by: str) -> str:
    phrases = {
        "swapped": "with swapped alleles, mended",
        "flipped": "on the other strand, mended",
        "same_strand_assumed": "that fit either strand (A/T, C/G), taken to be on the model's",
        "same_allele_assumed": "with no alleles named, taken to count the model's allele",
        "absent": "absent",
        "other_alleles": "with other alleles, not used",
        "unknown_strand": "that fit either strand (A/T, C/G), not used because other SNPs changed strand",
    }
    details = "; ".join(f"{counts[name]:,} {phrase}" for name, phrase in phrases.items() if counts[name])
    return f"Matched {counts['matched']:,} of the model's {total:,} SNPs by {by}{details and ': '}{details}."


def _check_frequencies(
    source: Source, alignment: Alignment, model_means: np.ndarray, among: np.ndarray, what: str
) -> None:
    """Refuse genotypes in which the model's rare alleles are the common ones.

    The slope of (new mean − 1) on (model's mean − 1) is 1 in the training population and falls in another
    breed; it is 0 with half of the SNPs reversed or mismatched, and −1 with all.
    """
    telling = np.flatnonzero(among & (np.abs(model_means - 1) > 0.5))
    telling = telling[:: max(-(-len(telling) // _CHECKED_SNPS), 1)]
    if len(telling) < _FEWEST_CHECKED_SNPS:
        return
    found = (_means(source, alignment.index[telling]) - 1) * np.where(alignment.swapped[telling], -1, 1)
    slopes = (found / (model_means[telling] - 1))[np.isfinite(found)]
    if len(slopes) < _FEWEST_CHECKED_SNPS:
        return
    # A few animals can differ much from their population, so only a plain reversal counts against them.
    least = 0.4 if len(source.samples) >= _MANY_ANIMALS else -0.3
    if slopes.mean() + 3 * slopes.std() / np.sqrt(len(slopes)) < least:
        raise InputError(
            f"The allele frequencies contradict the model's: in {(slopes < 0).mean():.0%} of {len(slopes):,} "
            f"{what} that were checked, the model's rare allele is the common one. The file counts other "
            "alleles, follows another strand or holds another population. Export it coded as in training."
        )


def _means(source: Source, rows: np.ndarray) -> np.ndarray:
    """The mean allele count of some variants; NaN where no animal is called."""
    if isinstance(source, Store):
        return np.where(source.genotype_counts[rows].any(axis=1), source.means[rows], np.nan)
    step = max(len(source.samples) // 1000, 1)
    codes = np.array([source.read(row, row + 1)[0, ::step].copy() for row in rows])
    return (np.ma.masked_equal(codes, MISSING).mean(axis=1) / source.unit).filled(np.nan)
