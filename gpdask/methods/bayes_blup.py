"""Bayes BLUP (Verbyla et al. 2009), or Bayesian ridge regression."""

from typing import ClassVar

from gpdask.methods.gibbs import Prior, Sampler


class BayesBlup(Sampler):
    """Every SNP has an effect, and all share one variance."""

    name: ClassVar[str] = "bayes-blup"

    def prior(self) -> Prior:
        return Prior()
