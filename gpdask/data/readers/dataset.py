"""VCF Zarr, as bio2zarr writes it, and xarray datasets that are laid out like it or like the store."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from gpdask.data.maps import unnamed_variants
from gpdask.data.readers.codes import call_codes, check_diploid, dosage_codes, known_alleles, merge_dosages
from gpdask.data.readers.parts import BAND_BYTES, MULTIALLELIC, Contents, Job, Options, Spool
from gpdask.data.store import DOSAGE_UNIT, variant_table
from gpdask.errors import InputError

JOB_GENOTYPES = 1 << 28
_MOST_JOBS = 256
_FIELDS = {
    "auto": ("call_dosage", "call_DS", "call_genotype"),
    "DS": ("call_dosage", "call_DS"),
    "GT": ("call_genotype", "call_dosage"),
}


def jobs(path: Path, options: Options) -> list[Job]:
    """Jobs that each read consecutive chunks of variants."""
    dataset = _open(path)
    calls = dataset[_field(dataset, str(path), options.field)]
    total, height = calls.sizes["variants"], _height(calls)
    step = -(-max(JOB_GENOTYPES // calls.sizes["samples"], total // _MOST_JOBS, 1) // height) * height
    return [partial(_read_rows, path, options.field, slice(s, s + step)) for s in range(0, total, step)]


def _open(path: Path) -> xr.Dataset:
    try:
        return xr.open_zarr(path, consolidated=False, chunks=None, decode_cf=False)
    except (OSError, ValueError, KeyError):
        raise InputError(f"{path} is not a store or a VCF Zarr. Name the genotype file.") from None


def _read_rows(path: Path, field: str, rows: slice, spool: Spool) -> Contents:
    return read_dataset(_open(path).isel(variants=rows), str(path), field, spool)


def _field(dataset: xr.Dataset, name: str, field: str) -> str:
    found = next((variable for variable in _FIELDS[field] if variable in dataset), None)
    if found is None or "sample_id" not in dataset or not {"variants", "samples"} <= set(dataset[found].dims):
        raise InputError(
            f"{name} needs the variables sample_id and {' or '.join(_FIELDS[field])}, "
            "with the dimensions variants and samples."
        )
    return found


def _height(calls: xr.DataArray) -> int:
    """Variants to read at once: the source's own chunk, which would otherwise be decompressed repeatedly."""
    return calls.encoding.get("chunks", [max(BAND_BYTES // 8 // max(calls.sizes["samples"], 1), 1)])[0]


def as_dataset(genotypes: xr.Dataset | pd.DataFrame) -> xr.Dataset:
    """A dataset as it is, or the one for a DataFrame of allele counts (animals, SNPs)."""
    if isinstance(genotypes, xr.Dataset):
        return genotypes
    labelled = isinstance(genotypes, pd.DataFrame) and not _is_numbered(genotypes.index)
    if not (labelled and all(kind.kind in "iuf" for kind in genotypes.dtypes)):
        raise InputError(
            "Genotypes in memory must be an xarray dataset laid out like a store, or a DataFrame with the "
            "IDs as its index and a column of allele counts for each SNP."
        )
    counts = genotypes.to_numpy(np.float32, na_value=np.nan).T
    names = {"sample_id": ("samples", genotypes.index), "variant_id": ("variants", genotypes.columns)}
    text = {name: (axis, labels.astype(str).to_numpy(object)) for name, (axis, labels) in names.items()}
    return xr.Dataset({"call_dosage": (("variants", "samples"), counts), **text})


def _is_numbered(index: pd.Index) -> bool:
    """Whether an index is only pandas' own row numbers."""
    return index.name is None and index.dtype.kind in "iu"


def read_dataset(dataset: xr.Dataset, name: str, field: str, spool: Spool) -> Contents:
    """The job for a dataset. `name` stands for it in messages."""
    variable = _field(dataset, name, field)
    variants, multiallelic = _variants(dataset)
    calls = dataset[variable].transpose("variants", "samples", ...)
    height = _height(calls)
    genotypes = dataset.get("call_genotype")
    if genotypes is not None:
        genotypes = genotypes.transpose("variants", "samples", ...)
        check_diploid(genotypes.shape[-1], name)
    for start in range(0, len(variants), height):
        rows = slice(start, start + height)
        if variable == "call_genotype":
            spool.add_variants(call_codes(calls[rows].to_numpy()))
            continue
        dosages, place = _dosages(calls[rows]), partial(_place, name, variants["id"].iloc[rows])
        dosages[multiallelic[rows]] = np.nan
        if variable == "call_DS" and genotypes is not None:
            spool.add_variants(merge_dosages(dosages, genotypes[rows].to_numpy(), place), DOSAGE_UNIT)
        else:
            spool.add_variants(dosage_codes(dosages, place), DOSAGE_UNIT)
    return Contents(
        _text(dataset["sample_id"]).tolist(), variants, f"Zarr ({variable})", {MULTIALLELIC: multiallelic}
    )


def _place(name: str, ids: pd.Series, row: int) -> str:
    return f"{name}, variant {ids.iloc[row]!r}"


def _dosages(calls: xr.DataArray) -> np.ndarray:
    """float32 with NaN for missing, whether or not xarray has already applied the fill value and scale."""
    values = calls.to_numpy()
    values = values[:, :, 0] if values.ndim == 3 else values
    with np.errstate(invalid="ignore"):  # bio2zarr's missing value is a signalling NaN
        missing = np.isnan(values) | (values == calls.attrs.get("_FillValue", -1)) | (values == -1)
        return np.where(missing, np.nan, values * np.float32(calls.attrs.get("scale_factor", 1)))


def _text(variable: xr.DataArray) -> np.ndarray:
    values = variable.to_numpy()
    return (values if values.dtype.kind == "T" else values.astype(np.dtypes.StringDType())).astype(object)


def _variants(dataset: xr.Dataset) -> tuple[pd.DataFrame, np.ndarray]:
    count = dataset.sizes["variants"]
    alleles = np.full((count, 2), "", dtype=object)
    if "variant_allele" in dataset:
        alleles = np.hstack([_text(dataset["variant_allele"]), alleles])
    placed = {"contig_id", "variant_contig", "variant_position"} <= set(dataset.variables)
    ids = np.full(count, "") if placed else unnamed_variants(count)["id"]
    variants = variant_table(
        _text(dataset["variant_id"]) if "variant_id" in dataset else ids,
        _text(dataset["contig_id"])[dataset["variant_contig"].to_numpy()] if placed else "",
        dataset["variant_position"].to_numpy() if placed else 0,
        known_alleles(alleles[:, 0]),
        known_alleles(alleles[:, 1]),
    )
    return variants, (alleles[:, 2:] != "").any(axis=1)
