"""Fitting models to all the records, and the folder that holds them."""

from typing import Any

import numpy as np
import pandas as pd

from gpdask.data.importing import STORE_NAME
from gpdask.files import Arrays, atomic, digest, encode_text, file_name, remove, save_arrays, write_table
from gpdask.methods.base import Method
from gpdask.study.collecting import Collector
from gpdask.study.fits import ModelFit
from gpdask.study.folder import EFFECTS, KEPT_AS, MODELS, STEPS, write_manifest
from gpdask.study.results import Results
from gpdask.study.settings import FitSettings
from gpdask.study.study import Study
from gpdask.version import __version__

Entry = dict[str, Any]  # one model's line in the manifest


def fit_models(settings: FitSettings, held: dict[str, Any]) -> Results | str:
    """Fit every method to every trait and save the folder; in a dry run, return the plan."""
    study = Study(settings, held)
    with study.opened("model"):
        fits = _plan(study, settings.pev)
        study.check_methods(fit.training for fit in fits)
        if settings.dry_run:
            return study.runner.describe(fits)
        config = study.save_settings(fits)
        collector = Collector(study, study.runner.run(fits))
        entries, used = _collect(study, fits, collector)
        results = collector.results("model", "all records", config)
        results.save(study.folder)
        _publish(study, entries, used)
        if results.failures.empty:
            _forget_training_data(study)
        return results


def _plan(study: Study, reliabilities: bool) -> list[ModelFit]:
    fits = []
    for trait in study.traits:
        chosen = study.training_set(trait, np.arange(len(trait.records)), (), trait.records.rows[:0])
        for label, method in study.methods.items():
            fits.append(ModelFit(label, method, chosen.training, chosen.seed, reliabilities=reliabilities))
    return fits


def _collect(study: Study, fits: list[ModelFit], collector: Collector) -> tuple[list[Entry], np.ndarray]:
    """Write the tables of effects. Returns the finished models, and the store's variants that they use."""
    entries, used = [], np.zeros(study.store.n_variants, bool)
    with atomic(study.folder / EFFECTS) as effects:
        effects.mkdir()
        for fit in fits:
            place: Entry = {"trait": fit.training.name, "method": fit.label}
            if not (model := collector.result(fit, place)):
                continue
            collector.add(fit, model, place)
            entry = place | _how_to_predict(fit)
            if fit.method.additive and "snp_effect" in model:
                taken = {path.name for path in effects.iterdir()}
                entry["effects"] = file_name(f"{fit.training.name}_{fit.label}", taken, ".tsv")
                write_table(_effects_table(study, model), effects / entry["effects"])
            entries.append(entry)
            used[model["variants"]] = True
        collector.require_a_result()
        if any(effects.iterdir()):
            write_table(_frequency_table(study, np.flatnonzero(used)), effects / "training.afreq")
    return entries, np.flatnonzero(used)


def _how_to_predict(fit: ModelFit) -> Entry:
    return {
        "file": fit.path.name,
        "name": fit.method.name,
        "settings": fit.method.portable_settings(),
        "linear": type(fit.method).predict is Method.predict,
    }


def _effects_table(study: Study, model: Arrays) -> pd.DataFrame:
    """Name, counted allele and effect come first, as PLINK's --score reads them by default."""
    variants = study.store.variants_at(model["variants"]).replace("", np.nan)
    table = {
        "id": variants["id"],
        "allele": variants["allele2"],
        "effect": model["snp_effect"],
        "other_allele": variants["allele1"],
        "frequency": study.store.means[model["variants"]] / 2,
        "chromosome": variants["chromosome"],
        "position": variants["position"],
    }
    table |= {name: model[f"snp_{name}"] for name in ("se", "pip") if f"snp_{name}" in model}
    return pd.DataFrame(table, copy=False)


def _frequency_table(study: Study, used: np.ndarray) -> pd.DataFrame:
    """For PLINK's --read-freq, without which it centres on the calves that it scores."""
    variants = study.store.variants_at(used).replace("", ".")
    table = {"#ID": variants["id"], "REF": variants["allele1"], "ALT": variants["allele2"]}
    return pd.DataFrame(table | {"ALT_FREQS": study.store.means[used] / 2}, copy=False)


def _publish(study: Study, entries: list[Entry], used: np.ndarray) -> None:
    """Save what the models share, switch the manifest to them, and delete those of earlier runs."""
    variants, pedigree = study.store.variants_at(used), study.resources.pedigree
    shared = {"index": used, "means": study.store.means[used], "position": variants["position"].to_numpy()}
    shared |= {name: encode_text(variants[name]) for name in variants.columns.drop("position")}
    if pedigree and any(entry["settings"].get("polygenic") for entry in entries):
        links = {"id": encode_text(pedigree.ids), "sire": pedigree.sire, "dam": pedigree.dam}
        shared |= {f"pedigree_{name}": values for name, values in links.items()}
    file = f"snps-{digest(study.store.digest, used, pedigree and pedigree.digest, list(shared))}.arrays"
    save_arrays(study.folder / MODELS / file, shared)
    write_manifest(study.folder, "model", gpdask=__version__, snps=len(used), shared=file, models=entries)
    current = {file, *(entry["file"] for entry in entries)}
    for path in list((study.folder / MODELS).iterdir()):
        if path.name not in current:
            remove(path)


def _forget_training_data(study: Study) -> None:
    """A model is passed around, so it keeps no copy of its input. The user's own files are left alone."""
    copies = {STEPS, *(KEPT_AS[name] for name in study.held)}
    if study.folder / STORE_NAME not in [path.resolve() for path in study.settings.genotypes]:
        copies.add(STORE_NAME)
    for name in copies:
        remove(study.folder / name)
