"""Fitting models to all the records, and the folder that holds them."""

from typing import Any

import numpy as np
import pandas as pd

from gpdask.data.importing import STORE_NAME
from gpdask.errors import GpdaskError
from gpdask.files import Arrays, atomic, digest, encode_text, file_name, remove, save_arrays, write_table
from gpdask.methods.base import Method
from gpdask.study.collecting import Collector
from gpdask.study.fits import ModelFit
from gpdask.study.folder import MODELS, STEPS, write_manifest
from gpdask.study.results import Results
from gpdask.study.settings import FitSettings
from gpdask.study.study import Study
from gpdask.version import __version__


def fit_models(settings: FitSettings, held: dict[str, Any]) -> Results | str:
    """Fit every method to every trait and save the folder; in a dry run, return the plan."""
    study = Study(settings, held)
    with study.opened("model"):
        fits = {}
        for trait in study.traits:
            chosen = study.training_set(trait, np.arange(len(trait.records)), (), trait.records.rows[:0])
            for label, method in study.methods.items():
                fits[trait.name, label] = ModelFit(
                    label, method, chosen.training, chosen.seed, reliabilities=settings.pev
                )
        study.check_methods(max((fit.training for fit in fits.values()), key=lambda t: t.n_animals))
        if settings.dry_run:
            return study.runner.describe(fits.values())
        config = study.save_settings(fits.values())
        collector = Collector(study, study.runner.run(fits.values()))
        entries, used = [], []
        with atomic(study.folder / "effects") as effects:
            effects.mkdir()
            for (name, label), fit in fits.items():
                place = {"trait": name, "method": label}
                if model := collector.result(fit, place):
                    collector.add(fit, model, place)
                    entries.append(place | {"file": fit.path.name, "name": fit.method.name})
                    entries[-1]["linear"] = type(fit.method).predict is Method.predict
                    entries[-1]["settings"] = fit.method.portable_settings()
                    used.append(model["variants"])
                    if fit.method.additive and "snp_effect" in model:
                        entries[-1]["effects"] = file_name(
                            f"{name}_{label}", [e.get("effects") for e in entries], ".tsv"
                        )
                        write_table(_effects_table(study, model), effects / entries[-1]["effects"])
            if not entries:
                raise GpdaskError(collector.all_failed())
        results = collector.results("model", "all records", config)
        results.save(study.folder)
        _finish(study, entries, np.unique(np.concatenate(used)), complete=results.failures.empty)
        return results


def _effects_table(study: Study, model: Arrays) -> pd.DataFrame:
    """Name, counted allele and effect come first, as PLINK's --score reads them by default."""
    variants = study.store.variants.iloc[model["variants"]].replace("", np.nan)
    table = {"id": variants["id"], "allele": variants["allele2"], "effect": model["snp_effect"]}
    table |= {"other_allele": variants["allele1"], "frequency": study.store.means[model["variants"]] / 2}
    table |= {name: variants[name] for name in ("chromosome", "position")}
    return pd.DataFrame(
        table | {name: model[f"snp_{name}"] for name in ("se", "pip") if f"snp_{name}" in model}
    )


def _finish(study: Study, entries: list[dict[str, Any]], used: np.ndarray, complete: bool) -> None:
    """Save what predict needs beside the fits, switch the manifest to them, and delete the rest."""
    variants, pedigree = study.store.variants.iloc[used], study.resources.pedigree
    shared: Arrays = {
        "index": used,
        "means": study.store.means[used],
        "position": variants["position"].to_numpy(),
    }
    shared |= {name: encode_text(variants[name]) for name in variants.columns.drop("position")}
    if pedigree and any(entry["settings"].get("polygenic") for entry in entries):
        shared |= {
            "pedigree_id": encode_text(pedigree.ids),
            "pedigree_sire": pedigree.sire,
            "pedigree_dam": pedigree.dam,
        }
    file = f"snps-{digest(study.store.digest, used, pedigree and pedigree.digest)}.arrays"
    save_arrays(study.folder / MODELS / file, shared)
    write_manifest(study.folder, "model", gpdask=__version__, snps=len(used), shared=file, models=entries)
    current = {file, *(entry["file"] for entry in entries)}
    for path in list((study.folder / MODELS).iterdir()):
        if path.name not in current:
            remove(path)
    if complete:  # a model is passed around, so it keeps no copy of the training data
        given = [path.resolve() for path in study.settings.genotypes if "genotypes" not in study.held]
        for name in (STEPS, STORE_NAME, "phenotypes.tsv", "pedigree.tsv"):
            if (
                name == STEPS
                or name.partition(".")[0] in study.held
                or (name == STORE_NAME and study.folder / name not in given)
            ):
                remove(study.folder / name)
