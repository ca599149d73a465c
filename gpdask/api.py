"""The Python API: one function for each command.

Keyword settings have the names of the command's options, with underscores. A study uses the caller's Dask
`Client` if there is one. Modules are imported on demand, so that start-up costs only what a call needs.
"""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpdask.errors import GpdaskError, InputError
from gpdask.study.settings import CvSettings, FitSettings, GrmSettings, ImportSettings, PredictSettings

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from gpdask.cluster.status import Status
    from gpdask.data.simulation.herd import Herd
    from gpdask.study.results import Results

File = str | os.PathLike[str]


class FitsFailed(GpdaskError):
    """Some fits failed. The others finished, were saved, and are in `results`."""

    def __init__(self, results: "Results") -> None:
        first = results.failures.iloc[0]
        super().__init__(
            f"{len(results.failures):,} of the fits failed, the first {first['method']} on {first['trait']}: "
            f"{first['error']} All are listed in failures.tsv; run again to retry them."
        )
        self.results = results


def cv(
    genotypes: Any = None, phenotypes: Any = None, *, config: File | None = None, **settings: Any
) -> "Results":
    """Compare methods under cross-validation.

    Parameters
    ----------
    genotypes
        A store, genotype files, an xarray dataset laid out like a store, or a DataFrame of allele counts
        with the IDs as its index and a column for each SNP.
    phenotypes
        A table: a file, a pandas DataFrame or Series, or an xarray dataset over the animals.
    config
        A study.toml, which the other arguments override.
    **settings
        `trait`, `method`, `out` and the other options of ``gpdask cv``.
        With no `out`, nothing is kept on disk.

    Raises
    ------
    FitsFailed
        After the other fits have finished.
    """
    from gpdask.study.validation import cross_validate

    given = settings | {"genotypes": genotypes, "phenotypes": phenotypes}
    if config or settings.get("out"):
        return _run(CvSettings, cross_validate, config, given)
    if settings.get("cluster") or settings.get("scheduler"):
        raise InputError("A cluster needs `out`: a folder that its workers can see.")
    with tempfile.TemporaryDirectory(prefix="gpdask-") as scratch:
        given |= {"out": scratch, "report": False}
        return _run(CvSettings, partial(cross_validate, save=False), None, given)


def fit(
    genotypes: Any = None, phenotypes: Any = None, *, config: File | None = None, **settings: Any
) -> "Results":
    """Train on all the records, and save the model in the folder `out`. The arguments are as for `cv`."""
    from gpdask.study.models import fit_models

    given = settings | {"genotypes": genotypes, "phenotypes": phenotypes}
    return _run(FitSettings, fit_models, config, given)


def _run(kind: Any, run: Callable[..., Any], config: File | None, given: dict[str, Any]) -> Any:
    """Run a study and write its report. Inputs in memory are `held`, and named for their saved copies."""
    from gpdask.data.tables import as_frame
    from gpdask.study.folder import KEPT_AS

    names_files = str | os.PathLike | list | tuple | None
    held = {name: given[name] for name in KEPT_AS if not isinstance(given.get(name), names_files)}
    held |= {name: as_frame(held[name]) for name in held.keys() - {"genotypes"}}
    out = kind.load(config, **given | {name: KEPT_AS[name] for name in held}).out
    settings = kind.load(config, **given | {name: out / KEPT_AS[name] for name in held})
    results = run(settings, held)
    if settings.dry_run:
        return results
    from gpdask.report.page import discard_report, write_report

    if settings.report:
        write_report(results, settings.out)
    else:
        discard_report(settings.out)
    if len(results.failures):
        raise FitsFailed(results)
    return results


def predict(model: File, genotypes: Any, **settings: Any) -> "pd.DataFrame":
    """New animals' id, trait, method, gebv, reliability, rank, predicted and call_rate."""
    from gpdask.files import check_table_output, write_table
    from gpdask.study import prediction

    table = settings.pop("pedigree") if hasattr(settings.get("pedigree"), "columns") else None
    chosen = PredictSettings.load(**settings)
    check_table_output(chosen.out, "id\ttrait\tmethod\tgebv")
    values = prediction.predict(Path(model), genotypes, chosen, chosen.pedigree or table)
    if chosen.out:
        write_table(values, chosen.out)
    return values


def import_genotypes(sources: Any, out: File | None = None, **settings: Any) -> "xr.Dataset":
    """Read genotype files into the store `out`, and open it lazily."""
    import xarray as xr

    return xr.open_zarr(import_to_store(sources, out=out, **settings))


def import_to_store(sources: Any, **settings: Any) -> Path:
    """`import_genotypes`, without opening the store."""
    from gpdask.data import importing

    chosen = ImportSettings.load(**settings)
    return importing.import_genotypes(sources, chosen.out, **chosen.reading()).path


def info(path: File) -> dict[str, Any]:
    """What a store, a genotype file or a model holds."""
    from gpdask.study.folder import MANIFEST, read_manifest

    if (Path(path) / MANIFEST).exists():
        manifest = read_manifest(Path(path))
        models = [f"{entry['trait']}: {entry['method']}" for entry in manifest.get("models", [])]
        facts = {name: value for name, value in manifest.items() if name not in ("shared", "models")}
        return facts | {"models": models} if models else facts
    from gpdask.data.importing import describe, open_genotypes

    with tempfile.TemporaryDirectory(prefix="gpdask-") as scratch:
        return describe(open_genotypes(Path(path), Path(scratch)))


def grm(genotypes: Any, **settings: Any) -> "xr.Dataset":
    """VanRaden's G, as a dataset with `grm` and `sample_id`; saved if `out` is given."""
    from gpdask.study.grm_export import export_grm

    return export_grm(genotypes, GrmSettings.load(**settings))


def simulate(out: File, **settings: Any) -> "Herd":
    """Simulate a Holstein-like herd, given `animals`, `snps`, `seed`, `typed_qtl` and `plink`."""
    from gpdask.data.simulation import herd

    return herd.simulate(Path(out), **settings)


def deregress(proofs: Any, out: File | None = None, **settings: Any) -> "pd.DataFrame":
    """Deregressed proofs from published breeding values: id, drp, erc, reliability, weight and note."""
    from gpdask.files import check_table_output, write_table
    from gpdask.genetics import deregression

    check_table_output(Path(out) if out else None, "id\tdrp\t")
    table = deregression.deregress(proofs, **settings)
    if out:
        write_table(table, Path(out))
    return table


def status(folder: File) -> "Status":
    """How far a run has come; it can be asked from another process."""
    from gpdask.cluster.status import read_status

    return read_status(Path(folder))


def load_results(folder: File) -> "Results":
    """The results that `cv` or `fit` saved."""
    from gpdask.study.results import Results

    return Results.load(Path(folder))


def make_report(folder: File) -> Path:
    """Write the report of a run or a model again, from its saved results."""
    from gpdask.report.page import write_report

    return write_report(load_results(folder), Path(folder))


def demo(out: File = "demo", **settings: Any) -> "Results":
    """Simulate a small herd in ``out/herd``, and compare the default methods on it in ``out/run``."""
    herd = simulate(Path(out, "herd"), animals=1200, snps=6000)
    traits = ["milk", "fat_percent"]
    reliability = {name: f"{name}_reliability" for name in traits}
    study: dict[str, Any] = {"trait": traits, "reliability": reliability, "replicates": 1}
    return cv(herd.plink, herd.phenotypes, out=Path(out, "run"), **study | settings)
