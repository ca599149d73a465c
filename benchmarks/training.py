"""Training sets in this process, for timing methods without a cluster around them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.harness import PAPER, fresh, herd, peer
from gpdask.data.panel import Listed
from gpdask.data.store import Store
from gpdask.genetics.training import Records, Resources, Training
from gpdask.methods.base import Context
from gpdask.methods.registry import parse_method


@cache
def _steps():
    return fresh("steps")


@dataclass
class Fold:
    """Four fifths of the animals that have a record, and the fifth that is held out."""

    training: Training
    held_out: np.ndarray

    @classmethod
    def of(cls, store, table, trait, weighted=False, factor=None, **resources):
        table = table.set_index("id").loc[store.samples]
        rows = np.random.default_rng(0).permutation(np.flatnonzero(table[trait].notna()))
        train, test = map(np.sort, np.split(rows, [int(0.8 * len(rows))]))
        reliability = (
            table[f"{trait}_reliability"].to_numpy()[train] if weighted else np.full(len(train), 0.5)
        )
        factors = np.zeros((len(train), 0), int) if factor is None else factor[train, None]
        y, weights = table[trait].to_numpy()[train], reliability / (1 - reliability)
        panel = Listed.panel(store, np.arange(store.n_variants), _steps())
        records = Records(train, y, weights, np.zeros((len(train), 0)), factors)
        return cls(Training(trait, panel, records, Resources(np.sort(rows), 16e9, **resources)), test)

    @classmethod
    def simulated(cls, trait="milk", store=None, **options):
        folder = herd(*PAPER)
        table = pd.read_csv(folder / "phenotypes.tsv", sep="\t")
        return cls.of(
            store or Store(folder / "genotypes.zarr"), table, trait, genes=folder / "genes.gtf", **options
        )

    def prepare(self, label):
        """Run the study-wide steps that a method needs, such as G."""
        for step in parse_method(label).needs(self.training).values():
            if not step.per_fit:
                step.load()

    def fit(self, label, seed=0):
        method = parse_method(label)
        return method.fit(self.training, Context(seed, method.needs(self.training)))

    def predict(self, effects):
        return self.training.panel.genotypes(self.held_out).score(effects)

    def codes(self):
        return np.concatenate([codes for _, codes in self.training.genotypes.slabs()])

    def bglr(self, model, iterations, burn_in):
        """BGLR's run under the priors of bayes-b or bayes-cpi, with its held-out predictions."""
        training, folder = self.training, fresh("bglr")
        folder.mkdir()
        training.y.tofile(folder / "y")
        with (folder / "z").open("wb") as file:
            for _, block in training.columns()[0].dense():
                block.astype(float).tofile(file)
        scales = training.variance / (0.05 * training.panel.heterozygosity), training.variance
        result = peer("bglr.R", folder, model, iterations, burn_in, *scales)
        return result | {"predicted": self.predict(np.fromfile(folder / "effects"))}
