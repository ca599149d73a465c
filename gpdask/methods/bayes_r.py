"""BayesR (Erbe et al. 2012)."""

from pathlib import Path
from typing import ClassVar

from gpdask.methods.gibbs import Prior, Sampler, Share


class BayesR(Sampler):
    """Effects are nil, small, medium or large, in unknown shares. `pi` is where the first share starts."""

    name: ClassVar[str] = "bayes-r"

    pi: Share = 0.95
    priors: Path | None = None

    def prior(self) -> Prior:
        rest = 1 - self.pi
        return Prior(
            ratios=(0, 0.01, 0.1, 1),
            shares=(0.95, 0.03, 0.015, 0.005),
            start=(self.pi, 0.6 * rest, 0.3 * rest, 0.1 * rest),
            file=self.priors,
        )
