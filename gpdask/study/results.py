"""The results of a study, in memory and in results.zarr."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gpdask.errors import InputError
from gpdask.files import atomic, remove, write_table
from gpdask.study.folder import read_manifest

STORE = "results.zarr"
_ALWAYS_WRITTEN = {
    "run": {"predictions", "metrics", "summary", "comparisons", "excluded"},
    "model": {"excluded"},
}


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What cv or fit found. A table that does not apply is empty.

    Attributes
    ----------
    about
        kind (``run`` or ``model``), design, the study.toml, versions and the inputs' digests.
    snps
        effect, se, pip and importance (trait, method, variant), averaged over folds, with the map.
    traces
        Chain histories (fit, chain, point), where `fit` is a row of `fits`.
    traits
        Each trait's animals, mean, standard deviation and mean reliability.
    fits
        One row for each fit: its variances, diagnostics and other statistics.
    sets
        SNP sets' sizes, effects and PIPs, averaged over folds.
    twins
        Animals whose genotypes are the same as another's.
    years, lr
        Forward validation: metrics by year, and the LR statistics.
    """

    about: dict[str, Any]
    snps: xr.Dataset
    traces: xr.Dataset
    folder: Path
    traits: pd.DataFrame = field(default_factory=pd.DataFrame)
    fits: pd.DataFrame = field(default_factory=pd.DataFrame)
    sets: pd.DataFrame = field(default_factory=pd.DataFrame)
    excluded: pd.DataFrame = field(default_factory=pd.DataFrame)
    twins: pd.DataFrame = field(default_factory=pd.DataFrame)
    failures: pd.DataFrame = field(default_factory=pd.DataFrame)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame)
    summary: pd.DataFrame = field(default_factory=pd.DataFrame)
    comparisons: pd.DataFrame = field(default_factory=pd.DataFrame)
    years: pd.DataFrame = field(default_factory=pd.DataFrame)
    lr: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        table = self.summary if len(self.summary) else self.fits
        shown = table.filter(
            ["trait", "method", "correlation", "correlation_se", "accuracy", "slope", "h2", "seconds"]
        )
        return shown.dropna(axis=1, how="all").to_string(index=False, float_format="{:.3f}".format)

    def tables(self) -> dict[str, pd.DataFrame]:
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, pd.DataFrame)}

    def save(self, folder: Path) -> None:
        """Write each table as a TSV file, and everything to results.zarr."""
        groups = {"traces": self.traces}
        for name, table in self.tables().items():
            if len(table) or name in _ALWAYS_WRITTEN[self.about["kind"]]:
                groups[name] = _to_dataset(table)
                if name != "sets":
                    write_table(table, folder / f"{name}.tsv")
            else:
                remove(folder / f"{name}.tsv")  # of an earlier run in this folder
        with atomic(folder / STORE) as draft:
            _write_tree(draft, self.snps.assign_attrs(self.about), groups)

    @classmethod
    def load(cls, folder: Path | str) -> "Results":
        """The results that a run or a model saved."""
        read_manifest(folder := Path(folder))
        if not (folder / STORE).exists():
            raise InputError(f"{folder} has no results yet. Run its study to the end first.")
        with xr.open_datatree(folder / STORE, engine="zarr", chunks=None) as tree:
            groups = {name: node.to_dataset(inherit=False).load() for name, node in tree.children.items()}
            snps = tree.to_dataset().load()
        traces = groups.pop("traces")
        tables = {name: _to_table(dataset) for name, dataset in groups.items()}
        return cls(dict(snps.attrs), snps.drop_attrs(), traces, folder, **tables)


def _write_tree(path: Path, snps: xr.Dataset, groups: dict[str, xr.Dataset]) -> None:
    """The map's text is written apart: xarray would copy it whole, and pad each name to the longest."""
    import zarr

    from gpdask.data.writing import write_variable

    text = [str(name) for name, values in snps.data_vars.items() if values.dtype.kind in "OT"]
    xr.DataTree.from_dict({"/": snps.drop_vars(text), **groups}).to_zarr(
        path, zarr_format=2, consolidated=False
    )
    root = zarr.open_group(path, mode="a", zarr_format=2)
    for name in text:
        write_variable(root, name, ["variant"], snps[name].to_numpy())
    zarr.consolidate_metadata(path, zarr_format=2)


def _to_dataset(table: pd.DataFrame) -> xr.Dataset:
    columns = {}
    for column, values in table.items():
        numeric = values.dtype.kind in "biuf"
        data = values.to_numpy() if numeric else values.astype(object).fillna("").astype(str).to_numpy(object)
        columns[_stored(str(column))] = ("row", data if len(data) else np.zeros(0))
    return xr.Dataset(columns, attrs={"columns": list(table.columns)})


def _stored(column: str) -> str:
    """A name that does not clash with the root's coordinates, which every group inherits."""
    return f"{column}_name" if column in ("trait", "method") else column


def _to_table(dataset: xr.Dataset) -> pd.DataFrame:
    table = pd.DataFrame({name: dataset[_stored(name)].to_numpy() for name in dataset.attrs["columns"]})
    text = [name for name, column in table.items() if column.dtype.kind not in "biuf"]
    return table.assign(**{str(name): table[name].astype(str).replace("", np.nan) for name in text})
