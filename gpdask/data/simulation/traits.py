"""QTL effects, true breeding values, and the proofs that progeny tests would give."""

from dataclasses import dataclass

import numpy as np

from gpdask.files import Arrays

_MEDIAN_DAUGHTERS = 50
_LATER_INFORMATION = 19.0  # r²/(1 − r²) of the daughters still to come, so published proofs pass 0.95
_QTL_AT_ONCE = 64


@dataclass(frozen=True)
class Trait:
    name: str
    genetic_sd: float
    heritability: float  # of one daughter's record
    major_share: float = 0.0  # of the additive variance
    dominance_ratio: float = 0.0  # dominance variance over additive variance


TRAITS = (
    Trait("milk", 600.0, 0.30),
    Trait("protein", 18.0, 0.25),
    Trait("conformation", 4.0, 0.15),
    Trait("feet_legs", 3.0, 0.08),
    Trait("scs", 0.4, 0.12),
    Trait("fat_percent", 0.25, 0.45, major_share=0.3),
    Trait("fertility", 5.0, 0.06, dominance_ratio=0.5),
)


def express(codes: np.ndarray, is_major: np.ndarray, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
    """Columns for the bulls and columns for the QTL, from allele counts (QTL, bulls)."""
    daughters = _MEDIAN_DAUGHTERS * rng.lognormal(0.0, 0.7, len(codes[0]))
    bulls: Arrays = {}
    qtl: Arrays = {"frequency": codes.mean(axis=1) / 2}
    centred = np.arange(3) - 2 * qtl["frequency"][:, None]
    for trait in TRAITS:
        effects = _additive_effects(trait, codes, centred, is_major, rng)
        true = _total(codes, effects[:, None] * centred)
        qtl[trait.name] = effects
        bulls |= _proofs(trait, true, daughters, rng)
        if trait.dominance_ratio:
            dominance, deviation = _dominance(trait, codes, qtl["frequency"], effects, rng)
            qtl[f"{trait.name}_dominance"] = dominance
            bulls[trait.name] += deviation
            bulls[f"{trait.name}_total"] = true + deviation
    return bulls, qtl


def _total(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each bull's sum over QTL of its genotype's value; `values` is (QTL, 3)."""
    total = np.zeros(codes.shape[1])
    for start in range(0, len(codes), _QTL_AT_ONCE):
        rows = slice(start, start + _QTL_AT_ONCE)
        total += np.take_along_axis(values[rows], codes[rows], axis=1).sum(axis=0)
    return total


def _scale(codes: np.ndarray, values: np.ndarray, sd: float) -> float:
    """The factor that gives these values' total the standard deviation `sd`; 0 if the total is constant."""
    spread = _total(codes, values).std()
    return sd / spread if spread > 1e-9 else 0.0


def _additive_effects(
    trait: Trait, codes: np.ndarray, centred: np.ndarray, is_major: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Normal effects at a random half of the QTL, and the major QTL's."""
    effects = rng.normal(size=len(codes)) * (rng.permutation(len(codes)) % 2) * ~is_major
    effects *= _scale(codes, effects[:, None] * centred, (1 - trait.major_share) ** 0.5)
    effects[is_major] = _scale(codes[is_major], centred[is_major], trait.major_share**0.5)
    return effects * _scale(codes, effects[:, None] * centred, trait.genetic_sd)


def _dominance(
    trait: Trait, codes: np.ndarray, frequency: np.ndarray, additive: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Dominance effects, mostly in favour of heterozygotes, and the bulls' dominance deviations.

    Deviations are coded −2p², 2pq, −2q², so that the additive effects remain the substitution effects.
    """
    p, q = frequency, 1 - frequency
    effects = np.abs(additive) * rng.normal(0.3, 1.0, len(codes))
    values = effects[:, None] * np.column_stack([-2 * p * p, 2 * p * q, -2 * q * q])
    scale = _scale(codes, values, trait.genetic_sd * trait.dominance_ratio**0.5)
    return scale * effects, _total(codes, scale * values)


def _proofs(trait: Trait, true: np.ndarray, daughters: np.ndarray, rng: np.random.Generator) -> Arrays:
    """A deregressed proof from the first daughters, and the regressed proof once many more have records."""
    recorded = daughters * rng.uniform(0.7, 1.0, len(true))
    information = recorded * trait.heritability / (4 - trait.heritability)  # r²/(1 − r²)
    first = rng.normal(true, trait.genetic_sd / information**0.5)
    later = rng.normal(true, trait.genetic_sd / _LATER_INFORMATION**0.5)
    published = (information * first + _LATER_INFORMATION * later) / (1 + information + _LATER_INFORMATION)
    return {
        trait.name: first,
        f"{trait.name}_reliability": information / (1 + information),
        f"{trait.name}_true": true,
        f"{trait.name}_published": published,
    }
