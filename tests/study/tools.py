"""What the tests of studies share."""

import numpy as np
import pandas as pd

import gpdask
from gpdask.data.store import Store
from gpdask.methods.registry import METHODS, SHORTHANDS
from tests.data.genotype_files import Herd

QUICK = {"progress": False, "report": False}
_SHORT = {
    "gblup": "",
    "rf": ":trees=4,tune=none",
    **dict.fromkeys(("bann", "bann-100kb", "bann-gene", "bann-gblup"), ":models=2"),
}
EVERY_METHOD = [name + _SHORT.get(name, ":iterations=40") for name in (*METHODS, *SHORTHANDS)]
EVERY_METHOD.append("ssvs:iterations=40,polygenic=true")


def cv(genotypes, phenotypes, **settings):
    defaults = {"trait": "milk", "method": "gblup", "folds": 3, "replicates": 1}
    return gpdask.cv(genotypes, phenotypes, **QUICK | defaults | settings)


def fit(genotypes, phenotypes, out, **settings):
    return gpdask.fit(
        genotypes, phenotypes, out=out, **QUICK | {"trait": "milk", "method": "gblup"} | settings
    )


def read(path):
    return pd.read_csv(path, sep="\t", dtype={"id": str, "fold": str})


def in_memory(path):
    """A store's animals, for the writers of other formats."""
    store = Store(path)
    return Herd(store.samples, store.variants, store.read(0, store.n_variants))


def vanraden(codes):
    """G from codes (variants, animals), with missing calls at the mean."""
    counts = np.where(codes == 255, np.nan, codes)
    means = np.nanmean(counts, axis=1)
    centred = np.nan_to_num(counts - means[:, None])
    return centred.T @ centred / np.sum(means * (1 - means / 2))


def blup(grm, y, train, ratio, design=None, weights=None):
    """The textbook solution: fixed effects, and every animal's breeding value."""
    design = np.ones((len(y), 1)) if design is None else design
    weights = np.ones(len(y)) if weights is None else weights
    inverse, x = np.linalg.inv(ratio * grm[np.ix_(train, train)] + np.diag(1 / weights[train])), design[train]
    fixed = np.linalg.solve(x.T @ inverse @ x, x.T @ inverse @ y[train])
    return fixed, ratio * grm[:, train] @ inverse @ (y[train] - x @ fixed)


def snapshot(folder):
    """When each file under a folder was written."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.stat().st_mtime_ns for path in files}
