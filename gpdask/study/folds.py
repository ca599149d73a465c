"""A fold: one trait's split, and the fits that it needs."""

from dataclasses import dataclass

import numpy as np

from gpdask.study.fits import Fit
from gpdask.study.splits import Split
from gpdask.study.study import Study, TrainingSet
from gpdask.study.traits import Trait


@dataclass(frozen=True, eq=False)
class Fold:
    trait: Trait
    split: Split
    partial: TrainingSet
    fits: dict[str, Fit]
    whole: dict[str, Fit]  # forward validation: the same methods on all the records, for the LR statistics

    @classmethod
    def plan(cls, study: Study, trait: Trait, split: Split, forward: bool) -> "Fold":
        # Forward validation predicts the training animals too: they are the LR statistics' common base.
        animals = trait.records.rows if forward else trait.records.rows[split.test]

        def fits(chosen: TrainingSet) -> dict[str, Fit]:
            methods = study.methods.items()
            return {
                name: Fit(name, method, chosen.training, chosen.seed, animals) for name, method in methods
            }

        partial = study.training_set(trait, split.train, (split.replicate, split.fold), animals)
        recorded = split.test[~np.isnan(trait.records.y[split.test])]
        if not (forward and len(recorded)):
            return cls(trait, split, partial, fits(partial), {})
        everything = np.union1d(split.train, recorded)
        whole = study.training_set(
            trait, everything, (split.replicate, f"{split.fold}+"), animals, partial.unit
        )
        return cls(trait, split, partial, fits(partial), fits(whole))

    @property
    def adjusts(self) -> bool:
        """Whether validation records must be freed of fixed effects. A published value is free already."""
        records = self.trait.records
        return self.trait.target is None and bool(records.covariates.size + records.factors.size)

    def steps(self) -> list[Fit]:
        return [*self.fits.values(), *self.whole.values(), *([self.partial.baseline] if self.adjusts else [])]

    def place(self, method: str) -> dict[str, object]:
        """The columns that name one of its fits in every table."""
        split = self.split
        return {"trait": self.trait.name, "method": method, "replicate": split.replicate, "fold": split.fold}
