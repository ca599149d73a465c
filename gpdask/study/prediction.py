"""Scoring new animals with a saved model. Only their genotypes are needed."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpdask.data.aligned import Aligned
from gpdask.data.alignment import align
from gpdask.data.importing import open_source
from gpdask.data.store import Source, variant_table
from gpdask.errors import InputError, log, some
from gpdask.files import Arrays, decode_text, load_arrays
from gpdask.genetics.reliability import reliabilities
from gpdask.methods.base import Prediction, predict_with_pedigree
from gpdask.methods.registry import method_class
from gpdask.study.folder import MODELS, read_manifest
from gpdask.study.settings import PredictSettings

if TYPE_CHECKING:
    from gpdask.genetics.pedigree import Pedigree

LEAST_CALL_RATE = 0.5


def read_models(folder: Path) -> dict[str, Any]:
    """The manifest of a finished model folder."""
    manifest = read_manifest(folder, "model")
    if "models" not in manifest:
        raise InputError(f"{folder} holds no finished model. Run its `gpdask fit` again.")
    return manifest


def predict(
    folder: Path, genotypes: Any, settings: PredictSettings, pedigree: Path | pd.DataFrame | None
) -> pd.DataFrame:
    """One row for each animal, trait and method."""
    manifest = read_models(folder)
    shared = _load(folder, manifest["shared"])
    skip = () if settings.reliability else ("reliability_",)
    models = [(entry, _load(folder, entry["file"], skip)) for entry in manifest["models"]]
    with tempfile.TemporaryDirectory(prefix="gpdask-") as scratch:
        source = open_source(genotypes, Path(scratch), **settings.reading())
        everything = _line_up(shared, source, settings.min_match)
        places = [np.searchsorted(shared["index"], model["variants"]) for _, model in models]
        # Additive models are scored together, in one pass over the genotypes.
        effects = np.zeros((len(models), everything.n_variants), np.float32)
        for row, at, (entry, model) in zip(effects, places, models, strict=True):
            row[at] = model["snp_effect"] if "effects" in entry else 0
        scores, call_rate = everything.score_and_call_rate(effects)
        kin = _pedigree(shared, pedigree, source.samples) if "pedigree_id" in shared else None
        tables = []
        for values, at, (entry, model) in zip(scores, places, models, strict=True):
            animals, prediction = everything.at(at), Prediction(values, values)
            if not ("effects" in entry and entry["linear"]):
                method = method_class(entry["name"]).model_validate(entry["settings"])
                prediction = method.predict(model, animals)
            prediction = predict_with_pedigree(prediction, model, source.samples, kin)
            reliability = reliabilities(model, animals)
            tables.append(_table(source.samples, entry, model, prediction, reliability, call_rate))
    if (poor := call_rate < LEAST_CALL_RATE).any():
        log.warning(
            f"No values for animals with under half of the SNPs called: {some(source.samples[poor])}."
        )
    return pd.concat(tables, ignore_index=True)


def _load(folder: Path, name: str, skip: tuple[str, ...] = ()) -> Arrays:
    try:
        return load_arrays(folder / MODELS / Path(name).name, skip=skip)
    except (OSError, ValueError, EOFError):
        raise InputError(
            f"{folder / MODELS / name} is lost or damaged. Copy the model's whole folder again."
        ) from None


def _line_up(shared: Arrays, source: Source, min_match: float) -> Aligned:
    text = {name: decode_text(shared[name]) for name in ("id", "chromosome", "allele1", "allele2")}
    variants = variant_table(text.pop("id"), position=shared["position"], **text)
    alignment = align(variants, shared["means"], source, min_match)
    log.info(alignment.summary)
    return Aligned(source, alignment.index, alignment.swapped, shared["means"])


def _pedigree(shared: Arrays, given: Path | pd.DataFrame | None, ids: np.ndarray) -> "Pedigree":
    """The training pedigree, with the parents that a new one adds."""
    from gpdask.genetics.pedigree import Pedigree, read_pedigree

    kin = Pedigree(decode_text(shared["pedigree_id"]), shared["pedigree_sire"], shared["pedigree_dam"])
    if given is not None:
        kin = read_pedigree(_parents(kin).combine_first(_parents(read_pedigree(given))).reset_index())
    if (absent := ~kin.holds(ids)).any():
        log.warning(
            f"{absent.sum():,} animals, such as {some(ids[absent][:2])}, are not in the pedigree, so their "
            "polygenic effect is 0. Give their parents with --pedigree."
        )
    return kin


def _parents(pedigree: "Pedigree") -> pd.DataFrame:
    names = np.append(pedigree.ids, [np.nan])  # the last stands for an unknown parent's -1
    parents = {"sire": names[pedigree.sire], "dam": names[pedigree.dam]}
    return pd.DataFrame(parents, pd.Index(pedigree.ids, name="id"))


def _table(
    ids: np.ndarray,
    entry: dict[str, Any],
    model: Arrays,
    values: Prediction,
    reliability: np.ndarray,
    call_rate: np.ndarray,
) -> pd.DataFrame:
    blank = np.where(call_rate < LEAST_CALL_RATE, np.nan, 0.0)
    gebv = pd.Series(values.breeding_value + blank)
    return pd.DataFrame(
        {
            "id": ids,
            "trait": entry["trait"],
            "method": entry["method"],
            "gebv": gebv,
            "reliability": reliability + blank,
            "rank": gebv.rank(ascending=False, method="min").astype("Int64"),
            "predicted": model["mean"] + values.genetic_value + blank,
            "call_rate": call_rate,
        }
    )
