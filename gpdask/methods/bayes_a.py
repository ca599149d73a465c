"""BayesA (Meuwissen, Hayes and Goddard 2001)."""

from typing import ClassVar

from pydantic import Field

from gpdask.methods.gibbs import Prior, Sampler


class BayesA(Sampler):
    """Every SNP has an effect with a variance of its own, so effects follow a t distribution."""

    name: ClassVar[str] = "bayes-a"

    df: float = Field(4.012, gt=2)

    def prior(self) -> Prior:
        return Prior(own_variance=True, df=self.df)
