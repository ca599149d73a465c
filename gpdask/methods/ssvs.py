"""Stochastic search variable selection (Verbyla et al. 2009)."""

from pathlib import Path
from typing import ClassVar

from pydantic import Field

from gpdask.methods.gibbs import Prior, Sampler


class Ssvs(Sampler):
    """As BayesB, but the share `pi` of unselected SNPs keep an effect, with a variance `k` times smaller."""

    name: ClassVar[str] = "ssvs"

    pi: float = Field(0.95, ge=0, lt=1)
    k: float = Field(100, gt=1)
    df: float = Field(4.234, gt=2)
    priors: Path | None = None

    def prior(self) -> Prior:
        shares = (self.pi, 1 - self.pi)
        return Prior(ratios=(1 / self.k, 1), shares=shares, own_variance=True, df=self.df, file=self.priors)
