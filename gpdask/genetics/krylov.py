"""Block Lanczos and conjugate gradients for (I + κK), given only products with K. Vectors are rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpdask.errors import GpdaskError
from gpdask.genetics.reml import Spectrum

Product = Callable[[np.ndarray], np.ndarray]

_EXACT_UP_TO = 500  # animals, below which one eigendecomposition is quicker
_MOST_VECTORS = 1024
_MOST_ITERATIONS = 3000


@dataclass(frozen=True)
class Subspace:
    """Ritz pairs of K: the vectors are the rows of ``rotation.T @ basis``."""

    spectrum: Spectrum
    basis: np.ndarray
    rotation: np.ndarray
    steps: int = 0  # of Lanczos

    def precondition(self, vectors: np.ndarray, ratio: float) -> np.ndarray:
        """Roughly (I + κK)⁻¹ · vectors: exact in the subspace, and by an average eigenvalue outside it."""
        values, counts = self.spectrum.values, self.spectrum.counts
        outside = 1 / (1 + ratio * values[np.searchsorted(np.cumsum(counts), 0.75 * counts.sum())])
        along = (vectors.astype(self.basis.dtype) @ self.basis.T) @ self.rotation
        along = (along * (1 / (1 + ratio * values) - outside)) @ self.rotation.T
        return outside * vectors + along.astype(self.basis.dtype) @ self.basis


def lanczos(multiply: Product, y: np.ndarray, dof: int, probes: int, rng: np.random.Generator) -> Subspace:
    """Grow a subspace from y and random probes until its REML estimate has settled.

    The probes estimate traces (stochastic Lanczos quadrature); sharing one block with y, they also remove
    the large eigenvalues of family structure early.
    """
    n, width = len(y), probes + 1
    if n <= _EXACT_UP_TO:
        values, vectors = np.linalg.eigh(multiply(np.eye(n)).astype(float))
        spectrum = Spectrum(np.maximum(values, 0), np.ones(n), (y @ vectors) ** 2, dof)
        return Subspace(spectrum, np.eye(n), vectors)
    start = np.vstack([y, rng.choice([-1.0, 1.0], (probes, n))])
    most = min(_MOST_VECTORS, n) // width * width
    basis, projected = np.empty((most, n), np.float32), np.zeros((most, most))
    block, last = start, np.inf
    for size in range(width, most + 1, width):
        new = slice(size - width, size)
        basis[new] = _orthonormal(block, basis[: new.start])
        block = multiply(basis[new])
        projected[new, :size] = block.astype(np.float32) @ basis[:size].T
        if size // width % 2 and size < most:
            continue
        values, rotation = np.linalg.eigh(projected[:size, :size])
        weights = (start @ basis[:width].T @ rotation[:width]) ** 2
        spectrum = Spectrum(np.maximum(values, 0), weights[1:].mean(axis=0), weights[0], dof)
        ratio = spectrum.best_ratio()
        # The part of K·x that leaves the subspace, for the solution x, bounds the quadrature's error.
        solution = rotation[new] @ (rotation[0] / (1 + ratio * spectrum.values))
        leak = solution @ block - (solution @ projected[new, :size]).astype(np.float32) @ basis[:size]
        if max(ratio, 0.01) * np.linalg.norm(leak) < 5e-3 and abs(np.log(ratio) - last) < 0.05:
            break
        last = np.log(ratio)
    return Subspace(spectrum, basis[:size], rotation, size // width)


def _orthonormal(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    for _ in range(2):  # twice, because the block may have lain almost within the basis
        block = block.astype(np.float32)
        block = np.linalg.qr((block - (block @ basis.T) @ basis).T)[0].T
    return block


def solve(
    multiply: Product, ratio: float, targets: np.ndarray, subspace: Subspace, tolerance: float
) -> tuple[np.ndarray, int]:
    """(I + κK)⁻¹ · targets by preconditioned conjugate gradients, to a relative residual; and the steps."""

    def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("ki,ki->k", a, b)[:, None]

    solution, residual, direction = np.zeros_like(targets), targets.copy(), np.zeros_like(targets)
    goal, alignment = tolerance**2 * inner(targets, targets), np.ones((len(targets), 1))
    for steps in range(_MOST_ITERATIONS):
        active = np.flatnonzero(inner(residual, residual) > goal)
        if not len(active):
            return solution, steps
        guess = subspace.precondition(residual[active], ratio)
        before, alignment[active] = alignment[active], inner(residual[active], guess)
        direction[active] = step = guess + alignment[active] / before * direction[active]
        image = step + ratio * multiply(step)
        length = alignment[active] / inner(step, image)
        solution[active] += length * step
        residual[active] -= length * image
    raise GpdaskError("The mixed model equations did not converge. Check the weights for extreme values.")
