"""The steps that fit one method to one training set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gpdask.files import Arrays, digest
from gpdask.genetics.training import Training
from gpdask.methods.base import REPORTED, Context, Method, Model, predict_with_pedigree
from gpdask.steps import Cost, Step
from gpdask.study.folder import MODELS


@dataclass(frozen=True, eq=False)
class Fit(Step):
    """Fit, and predict the store's rows `animals`. Only the predictions and what is reported are kept."""

    label: str
    method: Method
    training: Training
    seed: tuple[object, ...]  # the study's seed, the trait, the replicate and the fold
    animals: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @property
    def folder(self) -> Path:
        return self.training.panel.folder

    def identity(self) -> tuple[object, ...]:
        method = self.method.signature(), *self.method.inputs(self.training)
        return *method, self.training.key, self.seed, self.animals

    def title(self) -> tuple[str, str]:
        return self.label, self.training.name

    def needs(self) -> Sequence[Step]:
        return [self.training.panel.selection, *self._upstream.values()]

    def cost(self) -> Cost:
        return self.method.cost(self.training)

    def compute(self) -> Arrays:
        training, model = self.training, self._fit(reliabilities=False)
        result = {name: value for name, value in model.items() if name.startswith(REPORTED)}
        result |= {
            name: value.astype(np.float32) for name, value in result.items() if name.startswith("snp_")
        }
        if len(self.animals):
            ids = training.panel.store.samples[self.animals]
            prediction = self.method.predict(model, training.panel.genotypes(self.animals))
            result |= predict_with_pedigree(prediction, model, ids, training.resources.pedigree)._asdict()
        return result

    @cached_property
    def _upstream(self) -> dict[str, Step]:
        return dict(self.method.needs(self.training))

    def _fit(self, reliabilities: bool) -> Model:
        # The seed comes from names alone: no record, held out or not, and no version changes it.
        seed = int(digest(self.seed, self.method.signature()), 16)
        context = Context(seed, self._upstream, self.checkpoint(), reliabilities)
        model = self.method.fit(replace(self.training), context)  # a copy, whose caches go with it
        return {name: np.asarray(value) for name, value in model.items()}


@dataclass(frozen=True, eq=False)
class ModelFit(Fit):
    """Fit, and keep the whole model, with its SNPs as places in the store."""

    reliabilities: bool = True

    @property
    def path(self) -> Path:
        return self.folder.with_name(MODELS) / super().path.name

    def identity(self) -> tuple[object, ...]:
        return *super().identity(), self.reliabilities

    def cost(self) -> Cost:
        cost = super().cost()
        extra = self.method.reliability_cost(self.training) if self.reliabilities else Cost(0, 0)
        return Cost(cost.seconds + extra.seconds, cost.memory + extra.memory)

    def compute(self) -> Arrays:
        return {"variants": self.training.panel.indices, **self._fit(self.reliabilities)}
