"""K: the training animals' G, whitened by their weights and freed of fixed effects."""

import numpy as np

from gpdask.data.columns import Columns
from gpdask.genetics import lapack
from gpdask.genetics.grm import Grm
from gpdask.genetics.training import Training
from gpdask.genetics.transform import transformed


def relationship_matrix(training: Training) -> np.ndarray:
    """K = M·W^½·G·W^½·M as float32, where M projects out W^½F."""
    matrix = Grm.of(training).scaled(training.records.rows, np.sqrt(training.weights))
    basis = np.ascontiguousarray(training.fixed.basis().T, np.float32)
    image = basis @ matrix
    image = (image @ basis.T / 2) @ basis - image
    lapack.add_product(matrix, np.vstack([basis, image]), np.vstack([image, basis]))
    return matrix


class Whitened:
    """X = M·W^½·Z/√c on the packed genotypes, so that K = XX' is never formed. Vectors are rows."""

    def __init__(self, training: Training, memory: float | None = None) -> None:
        self.columns, self.shift = training.columns(memory=memory)
        self._fixed, self._root_weights = training.fixed, np.sqrt(training.weights)
        self.scale = training.panel.heterozygosity**-0.5

    def to_snps(self, vectors: np.ndarray) -> np.ndarray:
        """X'v."""
        return self.columns.correlate(self._fixed.project(vectors) * self._root_weights * self.scale)

    def to_animals(self, factors: np.ndarray) -> np.ndarray:
        """Xa."""
        return self._fixed.project(self.columns.combine(factors) * self._root_weights * self.scale)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        """Kv."""
        return self.to_animals(self.to_snps(vectors))

    def absorb(self, transform: np.ndarray) -> np.ndarray:
        """Turn T, in place, into T·M·W^½, which applies to columns that are not whitened."""
        for start in range(0, len(transform), 256):
            rows = transform[start : start + 256]
            rows[:] = self._fixed.project(rows) * self._root_weights
        return transform

    def transformed(self, absorbed: np.ndarray, factor: float) -> Columns:
        """factor · TX in 8 bits, for a T that went through `absorb`."""
        rotated = transformed(absorbed, (block for _, block in self.columns.dense(96)), len(self.columns))
        return rotated.scaled(np.full(len(rotated), factor * self.scale))

    def genetic_values(self, effects: np.ndarray) -> np.ndarray:
        """The training animals' values, on the panel's base, for effects per allele copy."""
        return self.columns.combine(effects) + self.shift @ effects
