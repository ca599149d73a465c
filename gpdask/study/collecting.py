"""Gathering what the fits report: statistics, SNP and set effects, and traces."""

import platform
from collections import defaultdict
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gpdask.data.store import Store
from gpdask.errors import GpdaskError, log
from gpdask.files import Arrays, cached_file_digest
from gpdask.study.fits import Fit, ModelFit
from gpdask.study.results import Results
from gpdask.study.study import Study
from gpdask.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "xarray", "zarr", "dask", "distributed")
_FIRST_COLUMNS = ("trait", "method", "replicate", "fold", "n_train", "seconds")
_SET_KEYS = ["name", "chromosome", "position"]


class Collector:
    """Takes the fits one at a time, so that only running sums of their SNP effects are held."""

    def __init__(self, study: Study, failures: dict[str, str]) -> None:
        self._study, self._failures = study, failures
        self._traits, self._methods = [trait.name for trait in study.traits], list(study.methods)
        self._fits: list[dict[str, Any]] = []
        self._failed: list[dict[str, Any]] = []
        self._snps: dict[str, np.ndarray] = {}
        self._counts = np.zeros((len(self._traits), len(self._methods), 1), np.float32)
        self._sets: dict[tuple[str, str], list[tuple[Arrays, int]]] = defaultdict(list)
        self._traces: dict[str, dict[int, np.ndarray]] = defaultdict(dict)

    def result(self, fit: Fit, place: dict[str, Any]) -> Arrays | None:
        """A fit's result, or None after noting its failure."""
        if fit.key not in self._failures:
            return fit.load()
        self._failed.append(place | {"error": self._failures[fit.key]})
        return None

    def require_a_result(self) -> None:
        """Stop if there is nothing to report."""
        if not self._fits:
            raise GpdaskError(
                f"Every fit failed, the first with: {self._failed[0]['error']} "
                f"See {self._study.settings.out / 'cluster' / 'failures.log'}."
            )

    def add(self, fit: Fit, result: Arrays, place: dict[str, Any]) -> None:
        """Note a fit; `place` holds its trait and method, and in a run its replicate and fold."""
        row = place | {"n_train": fit.training.n_animals, "seconds": float(result["seconds"])}
        row |= {name: float(value) for name, value in _prefixed(result, "stat_").items()}
        for name in result.keys() & {"snp_se", "snp_pip", "set_pip", "set_nonadditive_pip"}:
            row |= {
                f"{name}_{kind}": float(getattr(np, kind)(result[name])) for kind in ("mean", "min", "max")
            }
        for name, trace in _prefixed(result, "trace_").items():
            self._traces[name][len(self._fits)] = trace
        self._fits.append(row)
        self._add_snps(
            fit, result, (self._traits.index(place["trait"]), self._methods.index(place["method"]))
        )
        if sets := _prefixed(result, "set_"):
            _add_sets(self._sets[place["trait"], place["method"]], sets)

    def _add_snps(self, fit: Fit, result: Arrays, cell: tuple[int, int]) -> None:
        panel = self._study.panel
        where: slice | np.ndarray = slice(None)
        if not fit.training.panel.shared:  # a preselected SNP counts as zero in the folds that lack it
            own = result["variants"] if isinstance(fit, ModelFit) else fit.training.panel.indices
            where = np.searchsorted(panel.indices, own)
        for name, values in _prefixed(result, "snp_").items():
            if name not in self._snps:
                self._snps[name] = np.full((*self._counts.shape[:2], panel.size), np.nan, np.float32)
            if not self._counts[cell]:
                self._snps[name][cell] = 0
            self._snps[name][cell][where] += values
        self._counts[cell] += 1

    def results(self, kind: str, design: str, config: str, **tables: pd.DataFrame) -> Results:
        """Everything gathered, with the tables that the caller has made."""
        fits = pd.DataFrame(self._fits)
        first = [name for name in _FIRST_COLUMNS if name in fits]
        fits = fits[first + sorted(set(fits.columns) - set(first))]
        _warn(fits)
        return Results(
            self._about() | {"kind": kind, "design": design, "study": config},
            self._snp_dataset(),
            self._trace_dataset(),
            self._study.settings.out,
            traits=self._trait_table(),
            fits=fits,
            sets=self._set_table(),
            excluded=self._study.excluded.table(),
            twins=self._study.twins,
            failures=pd.DataFrame(self._failed),
            **tables,
        )

    def _about(self) -> dict[str, Any]:
        study, settings = self._study, self._study.settings
        files = {name: getattr(settings, name) for name in ("phenotypes", "pedigree", "genes", "keep_snps")}
        digests = {name: cached_file_digest(file) for name, file in files.items() if file}
        versions = {"gpdask": __version__, "python": platform.python_version()}
        return {
            "animals": study.store.n_samples,
            "snps_in_store": study.store.n_variants,
            "standardized": settings.standardize,
            "versions": versions | {name: version(name) for name in _LIBRARIES},
            "digests": {"genotypes": study.store.digest} | digests,
        }

    def _snp_dataset(self) -> xr.Dataset:
        panel, dimensions = self._study.panel, ("trait", "method", "variant")
        values = {name: (dimensions, sums / np.maximum(self._counts, 1)) for name, sums in self._snps.items()}
        places = {name: ("variant", column) for name, column in _map(panel.store, panel.indices).items()}
        names = {"trait": np.array(self._traits, object), "method": np.array(self._methods, object)}
        return xr.Dataset(values | places | {"frequency": ("variant", panel.means / 2)}, names)

    def _trace_dataset(self) -> xr.Dataset:
        fits = sorted({fit for traces in self._traces.values() for fit in traces})
        shapes = [trace.shape for traces in self._traces.values() for trace in traces.values()]
        variables = {}
        for name, traces in self._traces.items():
            values = np.full((len(fits), *np.max(shapes, axis=0)), np.nan, np.float32)
            for row, fit in zip(np.searchsorted(fits, list(traces)), traces, strict=True):
                values[row, : len(traces[fit])] = traces[fit]
            variables[name] = (("fit", "chain", "point"), values)
        return xr.Dataset(variables, {"fit": np.array(fits, int)})

    def _trait_table(self) -> pd.DataFrame:
        rows = []
        for trait in self._study.traits:
            y, reliability = pd.Series(trait.records.y), pd.Series(trait.reliability)
            rows.append({"trait": trait.name, "animals": y.count(), "mean": y.mean(), "sd": y.std()})
            rows[-1]["reliability"] = reliability.mean()
        return pd.DataFrame(rows)

    def _set_table(self) -> pd.DataFrame:
        tables = []
        for (trait, method), partitions in self._sets.items():
            table = pd.concat([pd.DataFrame(sums).assign(fits=count) for sums, count in partitions])
            if len(partitions) > 1:
                table = table.groupby(_SET_KEYS[:2], sort=False, as_index=False).agg(
                    dict.fromkeys(table.columns.drop(_SET_KEYS), "sum") | {"position": "min"}
                )
            values = table.drop(columns=[*_SET_KEYS, "fits"]).div(table["fits"], axis=0)
            labels = {name: table[name].str.decode("utf-8") for name in _SET_KEYS[:2]}
            place = {"trait": trait, "method": method}
            tables.append(pd.DataFrame({**place, **labels, "position": table["position"], **values}))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _map(store: Store, variants: np.ndarray) -> Arrays:
    """Names, places and alleles, with no Python string for each variant."""
    other_allele, allele = store.array("variant_allele", variants).T
    return {
        "variant_id": store.compact("variant_id", variants),
        "chromosome": store.array("contig_id")[store.array("variant_contig", variants)],
        "position": store.array("variant_position", variants),
        "other_allele": other_allele,
        "allele": allele,
    }


def _prefixed(result: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): value for name, value in result.items() if name.startswith(prefix)}


def _add_sets(partitions: list[tuple[Arrays, int]], sets: Arrays) -> None:
    """Sum the values of fits that share a partition, as all folds do unless SNPs are preselected."""
    count = 1
    if partitions and all(np.array_equal(partitions[-1][0][name], sets[name]) for name in _SET_KEYS):
        sums, before = partitions.pop()
        sets, count = {k: v if k in _SET_KEYS else v + sums[k] for k, v in sets.items()}, before + 1
    partitions.append((sets, count))


def _warn(fits: pd.DataFrame) -> None:
    troubles = {
        "ended with a variance at its boundary, so h² has no standard error": ("boundary", 1),
        "stopped before their predictions had converged": ("converged", 0),
    }
    for trouble, (column, value) in troubles.items():
        if column in fits and (found := fits[fits[column] == value]).size:
            names = ", ".join((found["method"] + " on " + found["trait"]).unique()[:4])
            log.warning(f"{len(found):,} of {len(fits):,} fits {trouble}: {names}. See fits.tsv.")
