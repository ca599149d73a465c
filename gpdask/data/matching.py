"""Finding a model's SNPs among those of another file, by name, by position or by order."""

import numpy as np
import pandas as pd

from gpdask.data.alleles import compare_alleles
from gpdask.data.chromosomes import chromosome_keys, is_placed
from gpdask.data.maps import panel_order
from gpdask.errors import InputError


def match_variants(model: pd.DataFrame, new: pd.DataFrame, enough: float) -> tuple[np.ndarray, str]:
    """Each model SNP's row in `new`, or -1, and how they were matched.

    Names are used when they find the share `enough`, and otherwise whichever finds more.
    """
    ours, theirs = panel_order(model), panel_order(new)
    if ours or theirs:
        index, size = ours or (np.arange(len(model)), len(model))
        if size != len(new):
            raise InputError(
                f"The model's {size:,} SNPs and these {len(new):,} cannot be matched, because one side has "
                "no SNP names. Give the same panel in the same order, or give a map with the names."
            )
        return index, "order"
    if np.array_equal(model["id"], new["id"]) and (model["id"].is_unique or _is_same_panel(model, new)):
        return np.arange(len(model)), "name"
    pairs, by = _candidates(_names(model), _names(new)), "name"
    if pairs["model"].nunique() < enough * len(model):
        placed = _candidates(_places(model), _places(new))
        if placed["model"].nunique() > pairs["model"].nunique():
            pairs, by = placed, "position"
    pairs = _resolve(pairs, model, new, by)
    index = np.full(len(model), -1, np.int64)
    index[pairs["model"]] = pairs["new"]
    return index, by


def _is_same_panel(model: pd.DataFrame, new: pd.DataFrame) -> bool:
    return np.array_equal(_places(model), _places(new)) and bool(_alleles_fit(model, new).all())


def _names(variants: pd.DataFrame) -> np.ndarray:
    names = variants["id"].to_numpy(object, copy=True)
    names[variants["id"].isin(["", "."])] = None
    return names


def _places(variants: pd.DataFrame) -> np.ndarray:
    places = chromosome_keys(variants["chromosome"]) + ":" + variants["position"].astype(str).to_numpy(object)
    places[~is_placed(variants)] = None
    return places


def _candidates(ours: np.ndarray, theirs: np.ndarray) -> pd.DataFrame:
    """Every pair of rows with equal keys."""
    key = pd.factorize(np.concatenate([ours, theirs]))[0]
    model = pd.DataFrame({"key": key[: len(ours)], "model": np.arange(len(ours))})
    new = pd.DataFrame({"key": key[len(ours) :], "new": np.arange(len(theirs))})
    return model[model["key"] >= 0].merge(new, on="key")


def _alleles_fit(model: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    return compare_alleles(model, new).this_strand


def _resolve(pairs: pd.DataFrame, model: pd.DataFrame, new: pd.DataFrame, by: str) -> pd.DataFrame:
    """Where a key is repeated, let the name, the position and the alleles decide; or else refuse."""
    repeated = pairs["key"].duplicated(keep=False)
    if not repeated.any():
        return pairs
    rivals = pairs[repeated]
    ours, theirs = model.iloc[rivals["model"]], new.iloc[rivals["new"]]
    score = (
        2 * _alleles_fit(ours, theirs) + (_names(ours) == _names(theirs)) + (_places(ours) == _places(theirs))
    )
    rivals = rivals.assign(score=score)
    best = [rivals["score"] == rivals.groupby(side)["score"].transform("max") for side in ("model", "new")]
    rivals = rivals[best[0] & best[1]]
    unclear = rivals["model"].duplicated(keep=False) | rivals["new"].duplicated(keep=False)
    if unclear.any():
        snp = model.iloc[rivals["model"][unclear].iloc[0]]
        raise InputError(
            f"The model's SNP {snp['id']!r} ({snp['chromosome']}:{snp['position']}) cannot be matched "
            f"by {by}, which is repeated ({rivals['model'][unclear].nunique():,} such SNPs). "
            "Give SNPs the same unique names as in training, or remove the repeats."
        )
    return pd.concat([pairs[~repeated], rivals])
