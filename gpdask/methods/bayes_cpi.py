"""BayesCπ (Habier et al. 2011)."""

from pathlib import Path
from typing import ClassVar

from gpdask.methods.gibbs import Prior, Sampler, Share


class BayesCpi(Sampler):
    """An unknown share π of the SNPs have no effect; the others' effects are normal, with one variance.

    π is uniform a priori. `pi` is where the chain starts, and does not change the posterior.
    """

    name: ClassVar[str] = "bayes-cpi"

    pi: Share = 0.95
    priors: Path | None = None

    def prior(self) -> Prior:
        return Prior(ratios=(0, 1), shares=(0.95, 0.05), start=(self.pi, 1 - self.pi), file=self.priors)
