"""A method of your own, compared with GBLUP on a simulated herd: ``python examples/three_classes.py``."""

import tempfile
from typing import ClassVar

import gpdask
from gpdask.methods.gibbs import Prior, Sampler, Share
from gpdask.methods.registry import register


@register
class ThreeClasses(Sampler):
    """Most SNPs have no effect, a tenth have a small one, and the share `large` have a large one."""

    name: ClassVar[str] = "three-classes"

    large: Share = 0.01

    def prior(self) -> Prior:
        return Prior(ratios=(0, 0.05, 1), shares=(0.9 * (1 - self.large), 0.1 * (1 - self.large), self.large))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        herd = gpdask.simulate(folder, animals=400, snps=1500)
        methods = ["gblup", "three-classes:large=0.005"]
        print(gpdask.cv(herd.genotypes, herd.phenotypes, trait="fat_percent", method=methods, replicates=1))
