"""GBLUP: y = Fβ + g + e, with g ~ N(0, σg²G) and e ~ N(0, σe²/weight)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from gpdask.files import Arrays
from gpdask.genetics import krylov, lapack, reliability
from gpdask.genetics.grm import Grm, tile_memory, tile_seconds
from gpdask.genetics.relationship import Whitened, relationship_matrix
from gpdask.genetics.reml import Spectrum, Variances, heritability
from gpdask.genetics.training import Training
from gpdask.methods.base import Context, Method, Model, as_statistics
from gpdask.steps import Cost, Step

_ALWAYS_DENSE = 12_000  # animals; beyond this the quicker route is taken
_HELD_BYTES = 2**27  # with G at hand the genotypes are read only a few times, so more are streamed
_FEW_DRAWS = 32  # of the prediction errors, where each costs a solution on the packed genotypes
_EXACT_RELIABILITY = 6e8  # animals × SNPs: the bytes that it adds to a model


class Gblup(Method):
    """Genomic BLUP, with variances by REML unless both are given."""

    name: ClassVar[str] = "gblup"

    genetic_variance: PositiveFloat | None = None
    residual_variance: PositiveFloat | None = None
    solver: Literal["auto", "dense", "iterative"] = "auto"  # with G, or on the packed genotypes

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.genetic_variance is None) != (self.residual_variance is None):
            raise ValueError("give both genetic_variance and residual_variance, or neither")
        return self

    def inputs(self, training: Training) -> tuple[object, ...]:
        return (self._uses_g(training),)

    def needs(self, training: Training) -> Mapping[str, Step]:
        return Grm.of(training).steps() if self._uses_g(training) else {}

    def cost(self, training: Training) -> Cost:
        return _dense_cost(training) if self._uses_g(training) else _iterative_cost(training)

    def reliability_cost(self, training: Training) -> Cost:
        n, snps = training.n_animals, training.n_variants
        if self._uses_g(training) and n * snps <= _EXACT_RELIABILITY:
            return Cost(1e-11 * n * n * snps, 2 * n * snps)
        draws = reliability.draws_to_keep(snps) if self._uses_g(training) else _FEW_DRAWS
        return Cost(_iterative_cost(training).seconds, draws * (16 * snps + 80 * n))

    def fit(self, training: Training, context: Context) -> Model:
        rng = np.random.default_rng(0)  # the same probes always: GBLUP has one answer
        matrix = relationship_matrix(training) if self._uses_g(training) else None
        whitened = Whitened(training, None if matrix is None else _HELD_BYTES)
        multiply = whitened.multiply if matrix is None else lambda v: v.astype(np.float32) @ matrix
        y = np.sqrt(training.weights) * training.adjusted
        size = np.linalg.norm(y)  # single precision never meets the trait's own scale
        dof = training.n_animals - training.fixed.rank
        subspace = krylov.lanczos(multiply, y / size, dof, _probes(training.n_animals), rng)
        spectrum = replace(subspace.spectrum, energy=subspace.spectrum.energy * size**2)
        variances = self._variances(training, spectrum, matrix)

        ratio = variances.ratio
        solution, steps = krylov.solve(multiply, ratio, y[None] / size, subspace, 1e-6)
        effects = whitened.to_snps(solution[0]).astype(float) * (ratio * size * whitened.scale)
        model = {"snp_effect": effects, **training.mean_and_fixed(whitened.genetic_values(effects))}
        if context.reliabilities and matrix is not None and len(y) * len(effects) <= _EXACT_RELIABILITY:
            model |= _exact_reliability(whitened, matrix, ratio, training.key)
        elif context.reliabilities:  # from the errors of effects that are simulated and then estimated
            count = _FEW_DRAWS if matrix is None else reliability.draws_to_keep(len(effects))
            true = rng.standard_normal((count, len(effects)), np.float32) * np.float32(ratio**0.5)
            records = whitened.to_animals(true) + rng.standard_normal((count, len(y)))
            solution, _ = krylov.solve(multiply, ratio, records, subspace, 1e-2)
            model |= reliability.from_errors(true - ratio * whitened.to_snps(solution), ratio)
        work = {
            "condition": 1 + ratio * spectrum.values[-1],
            "lanczos_steps": subspace.steps,
            "pcg_steps": steps,
        }
        return model | as_statistics(_describe(variances, training.mean_residual) | work)

    def _uses_g(self, training: Training) -> bool:
        if self.solver != "auto":
            return self.solver == "dense"
        dense, iterative = _dense_cost(training), _iterative_cost(training)
        seconds = dense.seconds + tile_seconds(training.panel, training.n_animals**2 / 2)
        quick = training.n_animals <= _ALWAYS_DENSE or seconds < iterative.seconds
        side = _tile_side(training)
        return quick and max(dense.memory, tile_memory(side, side)) <= max(training.memory, iterative.memory)

    def _variances(self, training: Training, spectrum: Spectrum, matrix: np.ndarray | None) -> Variances:
        if self.genetic_variance and self.residual_variance:
            return Variances(self.genetic_variance, self.residual_variance * training.mean_residual)
        ratio = spectrum.best_ratio()
        if matrix is None or len(spectrum.values) == len(matrix):
            return spectrum.variances(ratio)
        # The probes leave an error in one trace. With K at hand, a factorisation gives it exactly.
        for _ in range(6):
            at = float(np.clip(ratio, 0.01, 100))
            factor = _inverse_factor(matrix, at)
            exact = len(factor) - np.einsum("ij,ij->i", factor, factor).sum(dtype=float)
            spectrum = replace(spectrum, counts=spectrum.counts * exact / spectrum.effective_effects(at))
            ratio = spectrum.best_ratio()
            if abs(heritability(float(np.clip(ratio, 0.01, 100))) - heritability(at)) < 0.01:
                break
        return spectrum.variances(ratio)


def _probes(animals: int) -> int:
    """Probes add an error of about h²'s own standard error over √probes, so large herds need few."""
    return 31 if animals <= 20_000 else 15 if animals <= 50_000 else 7


def _tile_side(training: Training) -> int:
    return min(len(Grm.of(training).animals), Grm.tile)


def _dense_cost(training: Training) -> Cost:
    n = training.n_animals
    tile = _tile_side(training) ** 2
    genotypes = min(training.panel.packed_bytes(n), _HELD_BYTES) + 150 * training.n_variants + 2**26
    memory = genotypes + 4 * (2 * n * n + max(n * n, 2 * tile)) + 8192 * n
    return Cost(0.02 + 6e-12 * n**3 + 4e-8 * n * n + 1e-9 * n * training.n_variants, memory)


def _iterative_cost(training: Training) -> Cost:
    n = training.n_animals
    return Cost(2.5e-8 * n * training.n_variants, training.genotypes_memory + 6000 * n)


def _inverse_factor(matrix: np.ndarray, ratio: float) -> np.ndarray:
    """L⁻¹, where LL' = I + κK."""
    factor = matrix * np.float32(ratio)
    factor.flat[:: len(factor) + 1] += 1
    lapack.invert_cholesky(factor)
    return factor


def _exact_reliability(whitened: Whitened, matrix: np.ndarray, ratio: float, key: str) -> Arrays:
    """B = √κ·L⁻¹X, after a rotation that leaves |Bz| alone and makes no row of B any one animal's."""
    from scipy.fft import dct

    factor = _inverse_factor(matrix, ratio)
    factor *= np.random.default_rng(int(key, 16)).choice(np.array([-1, 1], np.float32), (len(factor), 1))
    factor = np.ascontiguousarray(dct(factor, norm="ortho", axis=0, overwrite_x=True))
    return reliability.from_explained(whitened.transformed(whitened.absorb(factor), ratio**0.5))


def _describe(variances: Variances, mean_residual: float) -> dict[str, float]:
    return {
        "genetic_variance": variances.genetic,
        "genetic_variance_se": variances.genetic_se,
        "residual_variance": variances.residual / mean_residual,
        "residual_variance_se": variances.residual_se / mean_residual,
        "mean_inverse_weight": mean_residual,
        "h2": variances.heritability,
        "h2_se": variances.heritability_se,
        "boundary": variances.boundary,
    }
