"""BayesB (Meuwissen, Hayes and Goddard 2001)."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from gpdask.methods.gibbs import Prior, Sampler


class BayesB(Sampler):
    """A share `pi` of the SNPs have no effect; the others' effects follow a t distribution.

    The three samplers have one posterior. ``mh`` is the original, with 100 Metropolis-Hastings steps for each
    SNP. ``modified`` (Verbyla et al. 2009) takes those steps once in 100 iterations, and is BayesA between.
    """

    name: ClassVar[str] = "bayes-b"

    pi: float = Field(0.95, ge=0, lt=1)
    df: float = Field(4.0, gt=2)
    sampler: Literal["gibbs", "mh", "modified"] = "gibbs"
    priors: Path | None = None

    def prior(self) -> Prior:
        return Prior(
            ratios=(0, 1),
            shares=(self.pi, 1 - self.pi),
            own_variance=True,
            df=self.df,
            file=self.priors,
            proposals=0 if self.sampler == "gibbs" else 100,
            every=100 if self.sampler == "modified" else 1,
        )
