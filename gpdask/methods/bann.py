"""The biologically annotated neural network as published (Demetci et al. 2021).

y = Σ_sets w·h(Σ_SNPs x·θ) + b, where h is the leaky ReLU. The SNP layer and then the set layer are each
fitted to the same records; nothing flows back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from gpdask.data.columns import Columns
from gpdask.data.genotypes import Genotypes
from gpdask.files import Arrays
from gpdask.genetics.training import Training
from gpdask.methods.base import Context, Model, Prediction
from gpdask.methods.network import Network, Neurons, describe_sets, hidden_layer
from gpdask.methods.variational import Average, Layer, Schedule
from gpdask.steps import Checkpoint, Cost, Step

_DENSEST = 2.0  # log10 odds of inclusion: the published prior reaches π = 1
_MOST_SETS = 60_000  # for planning: 100 kb windows over a mammal's genome, twice over


class Bann(Network):
    """The published BANN. Its output is not additive, so breeding value and genetic value are one."""

    name: ClassVar[str] = "bann"
    additive: ClassVar[bool] = False

    def needs(self, training: Training) -> Mapping[str, Step]:
        schedule = self.schedule((0.001, 0.01, 0.1), learn_sigma=True, top=_DENSEST)
        return {**super().needs(training), "snps": SnpLayer(training, schedule)}

    def cost(self, training: Training) -> Cost:
        sets = min(training.n_variants, _MOST_SETS)
        seconds = 0.05 + 25 * self.models * sets * (5e-11 * training.n_animals + 3e-8)
        return Cost(seconds, _layer_memory(training) + min(sets * training.n_animals, _neuron_room(training)))

    def fit(self, training: Training, context: Context) -> Model:
        sets, snps = context.upstream["sets"].load(), context.upstream["snps"].load()
        columns, shift = training.columns()
        neurons = Neurons(sets, snps["effect"])
        blocks = neurons.train(columns, keep_trend=True)
        hidden = Columns.rounded(blocks, len(neurons), training.n_animals, _neuron_room(training))
        schedule = self.schedule((0.01,), learn_sigma=True, top=_DENSEST)
        layer, pve = _fit_layer(hidden, training, schedule, context.checkpoint)
        weights = np.sqrt(training.variance) * layer.mean
        return {
            **neurons.output(weights, shift),
            **training.mean_and_fixed(hidden.combine(weights)),
            **describe_sets(sets, effect=weights, pip=layer.pip),
            "snp_effect": snps["effect"],
            "snp_pip": snps["pip"],
            "stat_pve_snp": snps["pve"],
            "stat_pve_set": np.array(pve),
            "stat_sweeps": snps["sweeps"] + layer.sweeps,
        }

    def predict(self, model: Model, animals: Genotypes) -> Prediction:
        value = hidden_layer(model, animals.columns())
        return Prediction(value, value)


@dataclass(frozen=True, eq=False)
class SnpLayer(Step):
    """The SNP layer mentions no sets, so all partitions share it."""

    training: Training
    schedule: Schedule

    large = True

    @property
    def folder(self) -> Path:
        return self.training.panel.folder

    def identity(self) -> tuple[object, ...]:
        return self.training.key, self.schedule

    def title(self) -> tuple[str, str]:
        return "bann SNP layer", self.training.name

    def needs(self) -> Sequence[Step]:
        return [self.training.panel.selection]

    def cost(self) -> Cost:
        sweep = self.training.n_variants * (3e-11 * self.training.n_animals + 5e-8)
        return Cost(0.05 + 40 * self.schedule.models * sweep, _layer_memory(self.training))

    def compute(self) -> Arrays:
        training, n = self.training, self.training.n_animals
        columns, _ = training.columns()
        squares = columns.squares(np.ones(n)) - n * columns.correlate(np.full(n, 1 / n)) ** 2.0
        # Less spread than one heterozygote gives comes from filled calls, and standardising would inflate it.
        scale = np.where(squares > 0.4, squares / n, np.inf) ** -0.5
        layer, pve = _fit_layer(columns.scaled(scale), training, self.schedule, self.checkpoint())
        effect = np.sqrt(training.variance) * layer.mean * scale
        return {"effect": effect, "pip": layer.pip, "pve": np.array(pve), "sweeps": np.array(layer.sweeps)}


def _fit_layer(
    columns: Columns, training: Training, schedule: Schedule, checkpoint: Checkpoint
) -> tuple[Average, float]:
    """Regress the standardised records on standardised columns; also the share of variance explained."""
    y, fixed = training.adjusted / np.sqrt(training.variance), training.fixed
    layer = Layer(columns, y, training.weights, training.n_animals - fixed.rank, fixed)
    average = layer.fit(schedule, checkpoint, "layer")
    explained = np.var(columns.combine(average.mean))
    return average, explained / (explained + average.tau)


def _layer_memory(training: Training) -> float:
    return training.genotypes_memory + 8 * training.fixed.rank * training.n_variants


def _neuron_room(training: Training) -> float:
    """The bytes of neurons to hold in memory; more are streamed."""
    spare = 0.9 * training.memory - _layer_memory(training)
    return max(min(spare, min(training.n_variants, _MOST_SETS) * (training.n_animals + 256)), 0)
