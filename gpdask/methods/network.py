"""What both BANNs share: their settings, their SNP sets, and a hidden layer of one neuron for each set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from gpdask.data.columns import Columns
from gpdask.data.panel import Panel
from gpdask.files import Arrays, cached_file_digest, encode_text
from gpdask.genetics.snp_sets import build_sets, check_sets, sets_file
from gpdask.genetics.training import Training
from gpdask.methods.base import Method, Model
from gpdask.methods.variational import Schedule
from gpdask.steps import Cost, Step

# The leaky ReLU, a for a > 0 and 0.01a below, is SLOPE·a + KINK·|a|.
SLOPE, KINK = 0.505, 0.495


@dataclass(frozen=True, eq=False)
class Sets(Step):
    """The panel's SNPs, grouped."""

    panel: Panel
    spec: str
    genes: Path | None

    @property
    def per_fit(self) -> bool:
        return not self.panel.shared

    @property
    def folder(self) -> Path:
        return self.panel.folder

    def identity(self) -> tuple[object, ...]:
        file = sets_file(self.spec, self.genes)
        return self.panel.selection.key, cached_file_digest(file) if file else self.spec

    def title(self) -> tuple[str, str]:
        return "sets", Path(self.spec).name

    def needs(self) -> Sequence[Step]:
        return [self.panel.selection]

    def cost(self) -> Cost:
        return Cost(0.1 + 5e-6 * self.panel.size, 2**27 + 400 * self.panel.size)

    def compute(self) -> Arrays:
        everyone = self.panel.genotypes(np.arange(self.panel.store.n_samples))
        sets = build_sets(self.spec, self.panel.variants(), self.genes, everyone.slabs, everyone.unit)
        labels = {"name": encode_text(sets.name), "chromosome": encode_text(sets.chromosome)}
        return {"start": sets.start, "member": sets.member, "position": sets.position, **labels}


class Network(Method):
    """SNPs feed the neurons of their sets, and the neurons feed the trait."""

    sets: str = "100kb"
    models: int = Field(20, ge=1, le=1000)
    tolerance: NonNegativeFloat = 0.01
    alpha_tolerance: NonNegativeFloat = 1e-3
    max_iterations: PositiveInt = 100

    file_settings: ClassVar[tuple[str, ...]] = ("sets",)

    def check(self, training: Training) -> None:
        check_sets(self.sets, training.panel.variants(), training.resources.genes)

    def inputs(self, training: Training) -> tuple[object, ...]:
        return (self.sets_step(training).key,)

    def needs(self, training: Training) -> Mapping[str, Step]:
        return {"sets": self.sets_step(training)}

    def sets_step(self, training: Training) -> Sets:
        return Sets(training.panel, self.sets, training.resources.genes)

    def schedule(self, sigma: Sequence[float], learn_sigma: bool, top: float) -> Schedule:
        limits = self.models, self.tolerance, self.alpha_tolerance, self.max_iterations
        return Schedule(tuple(sigma), learn_sigma, top, *limits)


class Neurons:
    """For each set, a = Σ x·input over its SNPs, turned into ``linear·a + kink·|a − bend| + constant``.

    Inputs are rescaled within each set, as they can be tiny and a standardised neuron ignores their size.
    """

    def __init__(self, sets: Arrays, effects: np.ndarray) -> None:
        self.start, self.member = sets["start"], sets["member"]
        self.sizes, inputs = np.diff(self.start), effects[self.member]
        largest = np.maximum.reduceat(np.abs(inputs), self.start[:-1])
        self.inputs = inputs / np.repeat(np.where(largest > 0, largest, 1), self.sizes)
        self.linear, self.kink, self.bend, self.constant = np.zeros((4, len(self.sizes)))

    def __len__(self) -> int:
        return len(self.sizes)

    def train(self, columns: Columns, keep_trend: bool) -> Iterator[np.ndarray]:
        """Fix the constants on these animals, and yield the standardised neurons in blocks (sets, animals).

        Without `keep_trend`, a neuron is only the part of the activation that is not linear in its input.
        """
        for part, a in columns.set_sums(self.start, self.member, self.inputs):
            centre = a.mean(axis=1)
            a -= centre[:, None]
            neuron = np.abs(a)
            level = neuron.mean(axis=1)
            neuron -= level[:, None]
            spread = _inner(a, a)
            trend = SLOPE / KINK if keep_trend else -_inner(neuron, a) / np.where(spread > 0, spread, 1)
            neuron += a * np.float32(trend).reshape(-1, 1)
            left = _inner(neuron, neuron)
            scale = np.where((spread > 1e-10) & (left > 1e-6 * spread), left, np.inf) ** -0.5
            self.kink[part], self.bend[part] = scale, centre
            self.linear[part], self.constant[part] = scale * trend, -scale * (level + trend * centre)
            neuron *= scale[:, None]
            yield neuron

    def output(self, weights: np.ndarray, shift: np.ndarray) -> Model:
        """A model's arrays for Σ weight · neuron, on genotypes `shift` above those that `train` saw."""
        offset = np.add.reduceat(self.inputs * shift[self.member], self.start[:-1])
        linear = np.repeat(weights * self.linear, self.sizes) * self.inputs
        return {
            "neuron_start": self.start,
            "neuron_member": self.member,
            "neuron_input": self.inputs.astype(np.float32),
            "neuron_kink": weights * self.kink,
            "neuron_bend": self.bend + offset,
            "neuron_linear": np.bincount(self.member, linear, len(shift)),
            "neuron_constant": np.array(weights @ (self.constant - self.linear * offset)),
        }


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("gi,gi->g", a, b) / a.shape[1]


def hidden_layer(model: Model, columns: Columns) -> np.ndarray:
    """The neurons' output for animals whose centred genotypes are `columns`."""
    value = columns.combine(model["neuron_linear"]) + model["neuron_constant"]
    for part, a in columns.set_sums(model["neuron_start"], model["neuron_member"], model["neuron_input"]):
        a -= model["neuron_bend"][part, None].astype(np.float32)
        value += model["neuron_kink"][part].astype(np.float32) @ np.abs(a, out=a)
    return value


def describe_sets(sets: Arrays, **values: np.ndarray) -> Model:
    """A model's ``set_*`` arrays."""
    known = {name: sets[name] for name in ("name", "chromosome", "position")} | {
        "size": np.diff(sets["start"])
    }
    return {f"set_{name}": value for name, value in (known | values).items()}
