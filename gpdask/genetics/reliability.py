"""Reliabilities of new animals' breeding values, from a matrix that a model carries in 8 bits.

For centred genotypes z and that matrix B (k × SNPs), |Bz|²/|z|² is a share of the animal's genetic
variance: the share that the prediction explains, where B is exact, or the share left as prediction error,
where B's rows are random draws of the SNP effects' errors.
"""

import numpy as np

from gpdask.data.coded import Coded
from gpdask.data.columns import Columns
from gpdask.data.genotypes import Genotypes
from gpdask.data.store import DOSAGE_UNIT
from gpdask.files import Arrays
from gpdask.genetics import lapack
from gpdask.kernels.columns import aligned_zeros, decode, padded

_ANIMALS_AT_ONCE = 16 * 256
_SNPS_AT_ONCE = 1024


def draws_to_keep(variants: int) -> int:
    """How many draws of the errors a model has room for."""
    return int(np.clip(5e7 // variants, 32, 400))


def from_explained(root: Columns) -> Arrays:
    """A model's arrays for a B that gives the explained share."""
    codes = np.concatenate([rows[:, : root.animals] for _, rows in root.coded.slabs()])
    return {
        "reliability_codes": codes,
        "reliability_tables": root.tables,
        "reliability_explains": np.array(True),
    }


def from_errors(errors: np.ndarray, snp_variance: float) -> Arrays:
    """A model's arrays for draws (draws, SNPs) of the errors of effects whose prior variance is given."""
    scale = (len(errors) * snp_variance) ** -0.5
    blocks = (scale * errors[:, start : start + 4096].T for start in range(0, errors.shape[1], 4096))
    root = Columns.rounded(blocks, errors.shape[1], len(errors))
    return {**from_explained(root), "reliability_explains": np.array(False)}


def reliabilities(model: Arrays, animals: Genotypes) -> np.ndarray:
    """1 − PEV/σg²G_ii for each animal; NaN if the model has no prediction error variances."""
    if "reliability_codes" not in model:
        return np.full(animals.n_animals, np.nan)
    codes = model["reliability_codes"]
    root = Columns(Coded(len(codes), codes.shape[1], DOSAGE_UNIT), model["reliability_tables"])
    root.coded.write(np.arange(len(codes)), codes)
    columns = animals.columns()
    shares = [_shares(root, columns, first) for first in range(0, animals.n_animals, _ANIMALS_AT_ONCE)]
    share = np.concatenate(shares)
    return np.clip(share if model["reliability_explains"] else 1 - share, 0, 1)


def _shares(root: Columns, columns: Columns, first: int) -> np.ndarray:
    count = min(_ANIMALS_AT_ONCE, columns.animals - first)
    image, squares = np.zeros((count, root.animals), np.float32), np.zeros(count)
    buffer = aligned_zeros((_SNPS_AT_ONCE, padded(count)))
    per_element = 16 if columns.coded.unit == 1 else 1
    span = slice(first // per_element, (first + padded(count)) // per_element)
    for part, block in root.dense(_SNPS_AT_ONCE):
        rows = np.ascontiguousarray(columns.coded.take(np.arange(part.start, part.stop))[:, span])
        decode(rows, columns.tables[part], 0, len(rows), buffer)
        z = buffer[: len(rows), :count]
        lapack.add_product(image, z, block)
        squares += np.einsum("ji,ji->i", z, z)
    return np.einsum("ik,ik->i", image, image) / np.where(squares > 0, squares, np.nan)
