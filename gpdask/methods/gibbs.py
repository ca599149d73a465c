"""The Gibbs engine: y = Fβ + Za + u + e, for any `Prior` on the SNP effects a."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from scipy import sparse

from gpdask.data.columns import Columns
from gpdask.errors import InputError
from gpdask.files import cached_file_digest
from gpdask.genetics import reliability
from gpdask.genetics.training import Training
from gpdask.kernels.columns import aligned_zeros, as_vector, gram_diagonal
from gpdask.kernels.gibbs_state import OTHER_DF, POLYGENIC, RESIDUAL, SNP, Data, Mixture, Sparse, State
from gpdask.kernels.short_dots import call_levels
from gpdask.methods.base import Context, Method, Model
from gpdask.methods.chain import Chain
from gpdask.methods.inclusion import read_inclusion
from gpdask.methods.posterior import summarise
from gpdask.steps import Cost

Share = Annotated[float, Field(gt=0, lt=1)]

_POLYGENIC_SHARE = 0.1  # of the genetic variance, as the prior's mean


@dataclass(frozen=True)
class Prior:
    """A SNP falls in class k with probability ``shares[k]``, and its effect is then N(0, ``ratios[k]``·v).

    v is scaled inverse chi-square, with the mean at which the SNPs explain the guessed genetic variance.
    """

    ratios: tuple[float, ...] = (1.0,)
    shares: tuple[float, ...] = (1.0,)
    own_variance: bool = False  # a v for each SNP, or one for all
    df: float = 4.0
    start: tuple[float, ...] | None = None  # learn the shares from here on; `shares` then only sets v's prior
    file: Path | None = None  # each SNP's probability of not being in the first class
    proposals: int = 0  # Metropolis-Hastings steps for each SNP; 0 is Gibbs
    every: int = 1  # draw the classes in one iteration out of this many


class Sampler(Method):
    """A method that is a prior. Without `iterations`, a chain runs until its predictions converge."""

    iterations: PositiveInt | None = None
    burn_in: NonNegativeInt | None = None
    thin: PositiveInt = 1
    chains: int = Field(1, ge=1, le=64)
    polygenic: bool = False
    h2: Share = 0.5  # the guess behind the variances' priors

    file_settings: ClassVar[tuple[str, ...]] = ("priors",)

    def prior(self) -> Prior:
        raise NotImplementedError

    @model_validator(mode="after")
    def _keeps_draws(self) -> Self:
        if (self.iterations or self._burn_in + 1000) - self._burn_in < self.thin:
            raise ValueError("no draw would be kept: iterations must be at least burn_in + thin")
        return self

    @property
    def _burn_in(self) -> int:
        return (self.iterations or 0) // 4 if self.burn_in is None else self.burn_in

    def check(self, training: Training) -> None:
        if self.polygenic and training.resources.pedigree is None:
            raise InputError("polygenic=true needs a pedigree. Give one with --pedigree.")
        read_inclusion(self.prior().file, training.panel)

    def inputs(self, training: Training) -> tuple[object, ...]:
        pedigree, file = training.resources.pedigree, self.prior().file
        return self.polygenic and pedigree and pedigree.digest, file and cached_file_digest(file)

    def cost(self, training: Training) -> Cost:
        dense = self.prior().ratios[0] > 0 or training.panel.store.unit != 1
        sweep = training.n_variants * (training.n_animals * 1.3e-11 + 2e-8) * (2.2 if dense else 1) + 2e-5
        state = (32 if self.iterations else 200) * training.n_variants * self.chains
        return Cost(0.05 + sweep * (self.iterations or 2500) * self.chains, training.genotypes_memory + state)

    def reliability_cost(self, training: Training) -> Cost:
        return Cost(0.5, 14 * training.n_variants * reliability.draws_to_keep(training.n_variants))

    def fit(self, training: Training, context: Context) -> Model:
        prior = self.prior()
        columns, shift = training.columns()
        data = self._data(training, columns)
        mixture = self._mixture(prior, training, data.squares > 0)
        draws = reliability.draws_to_keep(len(columns)) // self.chains * context.reliabilities
        posteriors = []
        for number, rng in enumerate(np.random.default_rng(context.seed).spawn(self.chains)):
            state = _initial_state(data, mixture, prior, rng if number else None)
            chain = Chain(columns, data, mixture, state, self.iterations, draws)
            posteriors.append(chain.run(rng, context.checkpoint, f"chain{number}"))
        model = summarise(posteriors, data, mixture, training)
        genetic = columns.combine(model["snp_effect"]) + shift @ model["snp_effect"]
        return model | training.mean_and_fixed(genetic + model.get("polygenic_value", 0))

    def _data(self, training: Training, columns: Columns) -> Data:
        a_inverse, record = sparse.csr_array((0, 0)), np.zeros(0, np.int64)
        if self.polygenic and training.resources.pedigree:
            kin = training.resources.pedigree.ancestors_of(training.ids)
            a_inverse, record = kin.a_inverse(), np.full(len(kin), -1)
            record[kin.index(training.ids)] = np.arange(training.n_animals)
        gram, levels = columns.gram(training.weights), np.zeros(len(columns), np.uint32)
        for part, rows, tables in columns.slabs() if columns.coded.unit == 1 else ():
            call_levels(rows, tables, levels[part])
        return Data(
            y=training.adjusted / np.sqrt(training.variance),
            weights=as_vector(training.weights),
            gram=gram,
            squares=gram_diagonal(gram),
            levels=levels,
            effects=training.fixed.design.shape[1],
            design=_rows(training.fixed.design),
            root=_rows(training.fixed.root.T),
            a_inverse=_rows(a_inverse),
            record=record,
            burn_in=self._burn_in,
            thin=self.thin,
        )

    def _mixture(self, prior: Prior, training: Training, varies: np.ndarray) -> Mixture:
        """The prior in numbers, for records of unit variance."""
        ratios, shares, means = np.array(prior.ratios, float), np.array(prior.shares), training.panel.means
        inclusion = read_inclusion(prior.file, training.panel)
        expected = np.full(len(means), ratios @ shares)
        given = np.flatnonzero(~np.isnan(inclusion))
        if len(given):
            if_included = ratios[1:] @ shares[1:] / (1 - shares[0])
            expected[given] = ratios[0] + inclusion[given] * (if_included - ratios[0])
        scale, polygenic = np.empty(3), _POLYGENIC_SHARE * self.polygenic
        scale[RESIDUAL] = (1 - self.h2) * (OTHER_DF - 2)
        scale[SNP] = self.h2 * (1 - polygenic) / (expected @ (means * (1 - means / 2))) * (prior.df - 2)
        scale[POLYGENIC] = self.h2 * polygenic * (OTHER_DF - 2)
        return Mixture(
            ratio=ratios,
            df=float(prior.df),
            scale=scale,
            own_variance=prior.own_variance,
            learn_shares=prior.start is not None,
            inclusion=inclusion,
            counts=(int(varies.sum()), int(np.isnan(inclusion[varies]).sum())),
            proposals=prior.proposals,
            every=prior.every,
        )


def _rows(matrix: sparse.sparray) -> Sparse:
    matrix = sparse.csr_array(matrix)
    return Sparse(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)


def _initial_state(data: Data, mixture: Mixture, prior: Prior, rng: np.random.Generator | None) -> State:
    """No effects, and the variances at their prior means: or, given `rng`, scattered about them for R-hat."""
    n, snps, ratios = len(data.y), len(data.gram), mixture.ratio
    variance = mixture.scale / (np.array([OTHER_DF, mixture.df, OTHER_DF]) - 2)
    shares = np.array(prior.start or prior.shares, float)
    variance[SNP] *= ratios @ prior.shares / (ratios @ shares)
    if rng:
        variance *= np.exp(rng.uniform(-1, 1, 3))
    return State(
        residual=as_vector(data.weights[:n] * data.y),
        effect=np.zeros(snps, np.float32),
        kind=np.zeros(snps, np.int8),
        own=np.full(snps, variance[SNP], np.float32),
        shares=shares,
        variance=variance,
        rest=np.zeros(n),
        polygenic=np.zeros(len(data.record)),
        tally=np.zeros(2 * len(ratios) + 1),
        sums=np.zeros((snps, 3)),
        polygenic_sum=np.zeros(len(data.record)),
        key=np.zeros(1, np.int64),
        shorts=aligned_zeros(data.weights.size // 2, np.uint32),
        zoom=np.zeros(1),
    )
