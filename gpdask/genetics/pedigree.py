"""A pedigree and its numerator relationship matrix A, which is never formed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import linalg

from gpdask import files
from gpdask.errors import GpdaskError, InputError, some
from gpdask.genetics.pedigree_file import read_links
from gpdask.kernels import pedigree as walks

Ids = Sequence[str] | np.ndarray


@dataclass(frozen=True, eq=False)
class Pedigree:
    """Animals by generation and then by ID, so that parents come before their offspring."""

    ids: np.ndarray  # (animals,) text
    sire: np.ndarray  # (animals,) an index into `ids`, -1 if unknown
    dam: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def digest(self) -> str:
        """A name for the content, whatever the order and the layout of the file."""
        return files.digest(self.ids, self.sire, self.dam)

    def holds(self, ids: Ids) -> np.ndarray:
        """Whether each of these animals is in the pedigree."""
        return self._find(ids) >= 0

    def index(self, ids: Ids) -> np.ndarray:
        """Where these animals are. All must be there: see `including`."""
        places = self._find(ids)
        if (places < 0).any():
            raise InputError(f"The pedigree lacks {some(np.asarray(ids)[places < 0])}. Add a row for each.")
        return places

    def including(self, ids: Ids) -> "Pedigree":
        """The pedigree with those of these animals that it lacks added as founders."""
        new = pd.unique(np.asarray(ids, object)[~self.holds(ids)])
        if not len(new):
            return self
        unknown = np.full(len(new), -1)
        return _ordered(np.append(self.ids, new), np.append(self.sire, unknown), np.append(self.dam, unknown))

    def ancestors_of(self, ids: Ids) -> "Pedigree":
        """These animals and their ancestors only. Relationships among them are unchanged."""
        marked = np.zeros(len(self), bool)
        marked[self.index(ids)] = True
        walks.mark_ancestors(self.sire, self.dam, marked)
        return _take(self.ids, self.sire, self.dam, np.flatnonzero(marked))

    @property
    def inbreeding(self) -> np.ndarray:
        """Each animal's inbreeding coefficient: half the relationship of its parents."""
        return self._inbreeding_and_variance[0]

    @property
    def mendelian_variance(self) -> np.ndarray:
        """The variance of each animal's value given its known parents', as a share of the genetic one."""
        return self._inbreeding_and_variance[1]

    def a_inverse(self) -> sparse.csr_array:
        """A⁻¹, with inbreeding: symmetric, both triangles stored, indices sorted."""
        deviation = self._deviation
        inverse = (deviation.T @ sparse.diags_array(1 / self.mendelian_variance) @ deviation).tocsr()
        inverse.sort_indices()
        return inverse

    def multiply(self, x: np.ndarray) -> np.ndarray:
        """A·x, for x of shape (animals,) or (animals, k)."""
        values = np.array(x, np.float64, order="C").reshape(len(self), -1)
        walks.pass_up(self.sire, self.dam, values)
        values *= self.mendelian_variance[:, None]
        walks.pass_down(self.sire, self.dam, values)
        return values.reshape(np.shape(x))

    def solve(self, known_ids: Ids, known_values: np.ndarray) -> np.ndarray:
        """A_rr⁻¹·u, where r are the (distinct) animals `known_ids` and u their values."""
        kin, inverse, values = self._fill(known_ids, known_values)
        return (inverse @ values)[kin.index(known_ids)]

    def extend(self, known_ids: Ids, known_values: np.ndarray, ids: Ids) -> np.ndarray:
        """The expected values A_or·A_rr⁻¹·u of `ids`, given the values u of `known_ids`.

        An animal that is unrelated to them, or not in the pedigree, gets 0; one of them gets its own.
        """
        whole = self.including(np.append(np.asarray(known_ids, object), np.asarray(ids, object)))
        kin, _, values = whole._fill(known_ids, known_values)
        # Outside the known animals' ancestry the expected Mendelian deviation is zero.
        expected = np.zeros((len(whole), 1))
        expected[whole.index(kin.ids), 0] = kin._deviation @ values
        walks.pass_down(whole.sire, whole.dam, expected)
        return expected[whole.index(ids), 0]

    def _fill(self, ids: Ids, known_values: np.ndarray) -> tuple["Pedigree", sparse.csr_array, np.ndarray]:
        """The animals' ancestry, its A⁻¹, and its values, with the expectations for the ancestors."""
        kin = self.including(ids).ancestors_of(ids)
        known, inverse, values = kin.index(ids), kin.a_inverse(), np.zeros(len(kin))
        values[known] = known_values
        others = np.delete(np.arange(len(kin)), known)
        if len(others):
            # Conjugate gradients, because a sparse factor of a large pedigree fills in.
            rows = inverse[others]
            block, jacobi = rows[:, others], sparse.diags_array(1 / inverse.diagonal()[others])
            values[others], failed = linalg.cg(block, -(rows @ values), rtol=1e-13, M=jacobi, maxiter=10_000)
            if failed:
                raise GpdaskError(
                    "The pedigree equations did not converge. Check that all values are finite."
                )
        return kin, inverse, values

    def _find(self, ids: Ids) -> np.ndarray:
        return self._lookup.get_indexer(pd.Index(ids, dtype=object))

    @cached_property
    def _lookup(self) -> pd.Index:
        return pd.Index(self.ids, dtype=object)

    @cached_property
    def _inbreeding_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        calves = np.flatnonzero((self.sire >= 0) & (self.dam >= 0))
        by_sire = calves[np.argsort(self.sire[calves], kind="stable")]
        return walks.inbreeding(self.sire, self.dam, walks.generations(self.sire, self.dam), by_sire)

    @property
    def _deviation(self) -> sparse.csr_array:
        """The matrix that takes from each animal's value half of each known parent's."""
        parent = np.append(self.sire, self.dam)
        calf, known = np.tile(np.arange(len(self)), 2), parent >= 0
        halves = (np.full(known.sum(), 0.5), (calf[known], parent[known]))
        return sparse.eye_array(len(self), format="csr") - sparse.csr_array(halves, shape=(len(self),) * 2)


def read_pedigree(source: Path | pd.DataFrame) -> Pedigree:
    """Read a table of animal, sire and dam, in any row order. A parent with no row is a founder."""
    return _ordered(*read_links(source))


def _ordered(ids: np.ndarray, sire: np.ndarray, dam: np.ndarray) -> Pedigree:
    by_id = np.argsort(ids.astype(np.dtypes.StringDType()), kind="stable")
    order = by_id[np.argsort(walks.generations(sire, dam)[by_id], kind="stable")]
    return _take(ids, sire, dam, order)


def _take(ids: np.ndarray, sire: np.ndarray, dam: np.ndarray, chosen: np.ndarray) -> Pedigree:
    renumbered = np.full(len(ids) + 1, -1)  # the last entry keeps an unknown parent unknown
    renumbered[chosen] = np.arange(len(chosen))
    return Pedigree(ids[chosen], renumbered[sire[chosen]], renumbered[dam[chosen]])
