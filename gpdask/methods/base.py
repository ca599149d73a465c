"""What a prediction method is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from gpdask.data.genotypes import Genotypes
from gpdask.files import Arrays
from gpdask.genetics.training import Training
from gpdask.steps import Checkpoint, Cost, Step

if TYPE_CHECKING:
    from gpdask.genetics.pedigree import Pedigree

REPORTED = ("mean", "fixed", "snp_", "set_", "stat_", "trace_")

Model = Arrays
"""A fitted model is named arrays, so it is saved with no pickle. A name's prefix says where it is reported:

``mean``       what an animal of genetic value zero is predicted to be
``fixed``      the coefficients of the fixed effects
``snp_*``      one value per SNP: ``snp_effect``, ``snp_se``, ``snp_pip``, ``snp_importance``
``set_*``      one value per SNP set
``stat_*``     one number: a variance, a diagnostic, a tuned setting
``trace_*``    a chain's history, (chains, draws)

Other names are the method's own, for `Method.predict`.
"""


class Prediction(NamedTuple):
    """Deviations from the model's mean, each (animals,)."""

    breeding_value: np.ndarray
    genetic_value: np.ndarray


@dataclass(frozen=True)
class Context:
    """What one fit is given beside its training records."""

    seed: int = 0
    upstream: Mapping[str, Step] = field(default_factory=dict)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    reliabilities: bool = False  # keep what prediction error variances need


class Method(BaseModel):
    """A frozen value: settings, the upstream steps that it needs, and how to fit and predict."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    name: ClassVar[str]
    additive: ClassVar[bool] = True  # breeding values are sums of ``snp_effect``, where the model has it
    file_settings: ClassVar[tuple[str, ...]] = ()  # those that may name a file

    def portable_settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults, with each file by its name alone."""
        values = self.model_dump(mode="json", exclude_defaults=True)
        return {k: Path(v).name if k in self.file_settings else v for k, v in sorted(values.items())}

    def signature(self) -> tuple[object, ...]:
        """Equal for methods that are the same, however they were spelt."""
        return self.name, self.portable_settings()

    def check(self, training: Training) -> None:
        """Raise `InputError` if this study cannot run the method. Called before any cluster starts."""

    def inputs(self, training: Training) -> tuple[object, ...]:
        """What determines a fit beside the settings and the training set, such as a file's digest."""
        return ()

    def needs(self, training: Training) -> Mapping[str, Step]:
        """The steps that must finish first; `fit` finds them in ``context.upstream``."""
        return {}

    def cost(self, training: Training) -> Cost:
        """Rough time and peak memory of one fit."""
        return Cost(seconds=1.0, memory=training.genotypes_memory)

    def reliability_cost(self, training: Training) -> Cost:
        """What ``context.reliabilities`` adds to `cost`."""
        return Cost(0, 0)

    def fit(self, training: Training, context: Context) -> Model:
        """Fit to the training records, which are all that a method ever sees of the phenotypes."""
        raise NotImplementedError

    def predict(self, model: Model, animals: Genotypes) -> Prediction:
        """Score animals. The default suits any model with additive SNP effects."""
        value = animals.score(model["snp_effect"])
        return Prediction(value, value)


def as_statistics(values: Mapping[str, Any]) -> Model:
    """Numbers as a model's ``stat_*`` arrays."""
    return {f"stat_{name}": np.array(value, float) for name, value in values.items()}


def predict_with_pedigree(
    prediction: Prediction, model: Model, ids: np.ndarray, pedigree: "Pedigree | None"
) -> Prediction:
    """Add what the training animals' polygenic effects, if the model has them, imply for these animals."""
    if pedigree is None or "polygenic_id" not in model:
        return prediction
    values = pedigree.extend(model["polygenic_id"].astype(object), model["polygenic_value"], ids)
    return Prediction(prediction.breeding_value + values, prediction.genetic_value + values)
