"""Fixed effects: a mean, covariates and factors, fitted by weighted least squares."""

import numpy as np
from scipy import sparse


class FixedEffects:
    """The sparse design F, and a `root` R for which W^½FR is an orthonormal basis of its columns.

    The factor with the most levels is absorbed, so it may have any number of them. Levels that are
    confounded with others cost nothing but the rank.

    Parameters
    ----------
    covariates : (animals, covariates)
    factors : (animals, factors) integer codes
    weights : (animals,)
    """

    def __init__(self, covariates: np.ndarray, factors: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights
        self._centre, spread = covariates.mean(axis=0), covariates.std(axis=0)
        self._scale = np.where(spread > 1e-12 * np.abs(self._centre), spread, np.inf)
        self._levels = [np.unique(codes) for codes in factors.T]
        self._order = sorted(range(len(self._levels)), key=lambda k: -len(self._levels[k]))
        self.design = self._design(covariates, factors)
        self.root = self._root(len(self._levels[self._order[0]]) if self._levels else 1)
        self.rank: int = self.root.shape[1]

    def basis(self) -> np.ndarray:
        """W^½FR, (animals, rank)."""
        return np.sqrt(self.weights)[:, None] * (self.design @ self.root).toarray()

    def coefficients(self, y: np.ndarray) -> np.ndarray:
        """One least-squares solution for y (..., animals), as (columns of F, ...)."""
        return self.root @ (self.root.T @ (self.design.T @ (self.weights * y).T))

    def fitted(self, y: np.ndarray) -> np.ndarray:
        """The least-squares fit to y (..., animals)."""
        return (self.design @ self.coefficients(y)).T

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """Remove the span of W^½F from vectors (..., animals)."""
        root_weights = np.sqrt(self.weights)
        return vectors - root_weights * self.fitted(vectors / root_weights)

    def deviations(self, coefficients: np.ndarray, covariates: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Other animals' fixed effects, less those of the average animal here; a new level is average."""
        effects = self._design(covariates, factors) @ coefficients
        average = np.asarray(self.design.mean(axis=0)).ravel() * coefficients
        first = 0
        for k in self._order:
            last = first + len(self._levels[k])
            effects[self.unseen(factors)[:, k]] += average[first:last].sum()
            first = last
        return effects - average.sum()

    def unseen(self, factors: np.ndarray) -> np.ndarray:
        """(animals, factors) whether each level is one that no animal here has."""
        known = [np.isin(codes, levels) for codes, levels in zip(factors.T, self._levels, strict=True)]
        return ~np.array(known, bool).reshape(len(known), len(factors)).T

    def _design(self, covariates: np.ndarray, factors: np.ndarray) -> sparse.csr_array:
        seen, blocks = ~self.unseen(factors), []
        for k in self._order:
            rows = np.flatnonzero(seen[:, k])
            cells = (rows, np.searchsorted(self._levels[k], factors[rows, k]))
            blocks.append(sparse.csr_array((np.ones(len(rows)), cells), (len(factors), len(self._levels[k]))))
        dense = np.hstack(
            [np.ones((len(factors), 0 if blocks else 1)), (covariates - self._centre) / self._scale]
        )
        return sparse.hstack([*blocks, sparse.csr_array(dense)], format="csr")

    def _root(self, absorbed: int) -> sparse.csr_array:
        normal = sparse.csr_array(self.design.T @ (self.design * self.weights[:, None]))
        totals = normal.diagonal()[:absorbed]
        first = sparse.diags_array(totals**-0.5, format="csr")
        if absorbed == normal.shape[0]:
            return first
        cross = normal[:absorbed, absorbed:]
        regression = sparse.csr_array(cross * (1 / totals)[:, None])
        values, vectors = np.linalg.eigh((normal[absorbed:, absorbed:] - cross.T @ regression).toarray())
        kept = values > 1e-10 * normal.diagonal()[absorbed:].max()
        rest = vectors[:, kept] / np.sqrt(values[kept])
        blocks = [[first, sparse.csr_array(-(regression @ rest))], [None, sparse.csr_array(rest)]]
        return sparse.block_array(blocks, format="csr")
