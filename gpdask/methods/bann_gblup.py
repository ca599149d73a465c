"""A BANN over a GBLUP background: y = Fβ + Xθ + u + Σ w·N + e.

θ is the sparse SNP layer, u ~ N(0, κτG) is integrated out exactly, and N is the part of each set's neuron
that is not linear. With θ = w = 0 this is GBLUP.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from gpdask.data.columns import Columns
from gpdask.data.genotypes import Genotypes
from gpdask.errors import InputError
from gpdask.genetics import lapack
from gpdask.genetics.grm import Grm
from gpdask.genetics.relationship import Whitened, relationship_matrix
from gpdask.genetics.reml import Spectrum, heritability
from gpdask.genetics.training import Training
from gpdask.genetics.transform import transformed
from gpdask.methods.base import Context, Model, Prediction
from gpdask.methods.network import Network, Neurons, describe_sets, hidden_layer
from gpdask.methods.variational import Layer
from gpdask.steps import Cost, Step

_DENSEST = -1.0  # log10 odds of inclusion
_RATIO_BOUNDS = (-7.0, 5.0)
_EARLY_MODELS = 5
MOST_ANIMALS = 30_000  # LAPACK's 32-bit workspace ends soon after, and the time grows with the cube


class BannGblup(Network):
    """Breeding values are additive; genetic values add the neurons, which capture dominance."""

    name: ClassVar[str] = "bann-gblup"

    def check(self, training: Training) -> None:
        super().check(training)
        if training.n_animals > MOST_ANIMALS:
            raise InputError(
                f"bann-gblup takes up to {MOST_ANIMALS:,} training animals, and there are "
                f"{training.n_animals:,}. Choose other methods, such as gblup and bayes-cpi, with --method."
            )

    def needs(self, training: Training) -> Mapping[str, Step]:
        return {**super().needs(training), **Grm.of(training).steps()}

    def cost(self, training: Training) -> Cost:
        n, snps = training.n_animals, training.n_variants
        seconds = 0.05 + 6e-11 * n**3 + 1e-11 * n * n * snps + 400 * snps * (5e-11 * n + 5e-8)
        return Cost(
            seconds, training.genotypes_memory + max(13 * n * n, 6 * n * n + (n + 256) * snps) + 2**28
        )

    def fit(self, training: Training, context: Context) -> Model:
        sd, sets = np.sqrt(training.variance), context.upstream["sets"].load()
        background = _Background(training, training.adjusted / sd)
        whitened, gblup_ratio = background.whitened, background.ratio
        sparse, pip, rest = self._snp_layer(background, context)
        neurons = Neurons(sets, sparse + background.effects(rest))
        hidden = transformed(
            background.transform, neurons.train(whitened.columns, keep_trend=False), len(neurons)
        )
        schedule = self.schedule((0.01,), learn_sigma=False, top=_DENSEST)
        layer = background.layer(hidden, rest).fit(schedule, context.checkpoint, "sets")
        spread = background.effects(rest - hidden.combine(layer.mean))
        model = {"snp_effect": sd * (sparse + spread), **neurons.output(sd * layer.mean, whitened.shift)}
        nonadditive = hidden_layer(model, whitened.columns.shifted(whitened.shift))
        unselected = np.multiply.reduceat(1 - pip[sets["member"]], sets["start"][:-1])
        parts = whitened.columns.combine(np.stack([sparse, spread]))
        return {
            **model,
            **training.mean_and_fixed(whitened.genetic_values(model["snp_effect"]) + nonadditive),
            **describe_sets(sets, effect=sd * layer.mean, pip=1 - unselected, nonadditive_pip=layer.pip),
            "snp_pip": pip,
            "stat_h2": np.array(heritability(gblup_ratio)),
            "stat_pve_snp": np.var(parts[0]),
            "stat_pve_background": np.var(parts[1]),
            "stat_pve_set": np.var(nonadditive / sd),
        }

    def predict(self, model: Model, animals: Genotypes) -> Prediction:
        columns = animals.columns()
        breeding_value = columns.combine(model["snp_effect"])
        return Prediction(breeding_value, breeding_value + hidden_layer(model, columns))

    def _snp_layer(
        self, background: "_Background", context: Context
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit θ and κ in turn. Returns θ per allele copy, its PIPs, and the rotated records less Xθ."""
        whitened = background.whitened
        root_snps = np.sqrt(len(whitened.columns))  # one scale for all SNPs, so that XX'/J is G
        snps = whitened.transformed(background.transform, root_snps)
        # A selected SNP explains about 0.1%, 1% or 10% of the genetic variance.
        sigma = np.array([0.001, 0.01, 0.1]) * max(background.ratio, 0.05)
        schedule = self.schedule(sigma.tolist(), learn_sigma=False, top=_DENSEST)
        for early in (0, 1):
            brief = replace(schedule, models=min(self.models, _EARLY_MODELS))
            layer = background.layer(snps, background.y).fit(brief, context.checkpoint, f"round{early}")
            uncertainty = sum(
                layer.variance[part].astype(np.float32) @ block**2 for part, block in snps.dense(32)
            )
            background.estimate((background.y - snps.combine(layer.mean)) ** 2 + uncertainty)
        layer = background.layer(snps, background.y).fit(schedule, context.checkpoint, "snps")
        return root_snps * whitened.scale * layer.mean, layer.pip, background.y - snps.combine(layer.mean)


class _Background:
    """The records in the eigenvectors of K, where background and residual are independent across rows.

    Row i has variance τ(1 + κλ). It is also divided by about √λ, the size of its genotypes, so that rotated
    columns are even and lose little in 8 bits; the weights allow for both.
    """

    def __init__(self, training: Training, y: np.ndarray) -> None:
        self.whitened, vectors = Whitened(training), relationship_matrix(training)
        self._values = np.maximum(lapack.eigen(vectors), 0).astype(float)
        self._size = self._values + 0.05 * self._values.mean()
        self._dof = training.n_animals - training.fixed.rank
        self.transform = self.whitened.absorb(vectors)
        self.transform /= np.sqrt(self._size)[:, None].astype(np.float32)
        self.y = (self.transform @ y.astype(np.float32)).astype(float)
        self.estimate(self.y**2)

    def estimate(self, squares: np.ndarray) -> None:
        """Set κ by REML, given each row's expected squared residual."""
        spectrum = Spectrum(self._values, np.ones(len(squares)), squares * self._size, self._dof)
        self.ratio = spectrum.best_ratio(_RATIO_BOUNDS)
        self._weights = self._size / (1 + self.ratio * self._values)

    def layer(self, columns: Columns, y: np.ndarray) -> Layer:
        return Layer(columns, y, self._weights, self._dof)

    def effects(self, rest: np.ndarray) -> np.ndarray:
        """The background that rotated residuals imply, as effects per allele copy."""
        by_animal = (rest * self._weights).astype(np.float32) @ self.transform
        return self.ratio * self.whitened.scale**2 * self.whitened.columns.correlate(by_animal).astype(float)
