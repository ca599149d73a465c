"""Opening genotypes of any format, and deciding when they need importing."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpdask.data import formats
from gpdask.data.readers.bed import Bed
from gpdask.data.readers.parts import Options
from gpdask.data.store import Source, Store, is_store
from gpdask.errors import InputError, log
from gpdask.files import digest, file_digest
from gpdask.version import __version__

if TYPE_CHECKING:
    import xarray as xr

Paths = Path | str | Sequence[Path | str]
STORE_NAME = "genotypes.zarr"


def import_genotypes(
    sources: Paths,
    out: Path,
    *,
    format: str | None = None,
    map: Path | None = None,
    field: Literal["auto", "GT", "DS"] = "auto",
    coding: str | None = None,
    workers: int | None = None,
    replace: bool = False,
) -> Store:
    """Import genotype files of the same animals into a store, unless it already holds their content.

    Parameters
    ----------
    format
        One of `formats.FORMATS`; by default it is recognised from the name and the first line.
    map
        Names and places of the SNPs, for formats that lack them.
    field
        Calls (GT) or dosages (DS); by default dosages where there are any.
    coding
        Which alleles of an Illumina report to read: AB, Top, Forward, Plus or Design.
    workers
        Threads, when there is no Dask `Client`; by default one for each core.
    replace
        Whether to write over a store made from other files. One made from these files is always renewed.
    """
    if field not in ("auto", "GT", "DS"):
        raise InputError(f"There is no genotype field {field!r}. Choose auto, GT or DS.")
    out, options = Path(os.path.abspath(out)), Options(map and Path(map).absolute(), field, coding)  # noqa: PTH100
    files = _identify(sources, format)
    origin = digest(*sorted(os.path.relpath(path, out) for _, path in files))
    content = _content_digest(files, options, workers)
    if is_store(out) and Store(out).attrs.get("import_digest") == content:
        log.info(f"{out} already holds these genotypes.")
        return Store(out)
    if is_store(out) and not replace and Store(out).attrs.get("import_origin") != origin:
        raise InputError(f"{out} is a store of other genotypes. Give another name, or delete it first.")
    attrs = {"import_digest": content, "import_origin": origin, "files": [path.name for _, path in files]}
    from gpdask.data.conversion import convert_files  # Dask and compiled code, which only an import needs

    return convert_files(files, out, options, attrs, workers)


def open_genotypes(sources: "Paths | Store | xr.Dataset", folder: Path, **options: Any) -> Store:
    """A store as it is, or other genotypes imported once into ``folder/genotypes.zarr``.

    The options are those of `import_genotypes`. A dataset in memory is laid out like the store.
    """
    if isinstance(sources, Store):
        return sources
    if not isinstance(sources, Path | str | Sequence):
        from gpdask.data.conversion import convert_dataset

        choices = Options(options.get("map"), options.get("field", "auto"))
        return convert_dataset(sources, Path(folder).absolute() / STORE_NAME, choices, options.get("workers"))
    files = _identify(sources, options.get("format"))
    if [format for format, _ in files] == ["store"] and not options.get("map"):
        return Store(files[0][1])
    return import_genotypes(sources, Path(folder) / STORE_NAME, replace=True, **options)


def open_source(sources: "Paths | Store | xr.Dataset", scratch: Path, **options: Any) -> Source:
    """Genotypes to read once: like `open_genotypes`, but a single .bed is read in place."""
    if isinstance(sources, Path | str | Sequence) and not options.get("map"):
        (format, path), *others = _identify(sources, options.get("format"))
        if format == "bed" and not others:
            formats.members(format, path)
            return Bed(path)
    return open_genotypes(sources, scratch, **options)


def describe(store: Store) -> dict[str, Any]:
    """What a store holds, as plain values."""
    called = store.genotype_counts.sum(axis=1)
    frequency = np.minimum(store.means, 2 - store.means) / 2
    return {
        "animals": store.n_samples,
        "variants": store.n_variants,
        "chromosomes": [label for label in store.array("contig_id") if label],
        "genotypes": "calls" if store.unit == 1 else "dosages",
        "call_rate": float(called.mean() / store.n_samples),
        "mean_maf": float(frequency.mean()),
        "monomorphic": int((frequency == 0).sum()),
        "animals_with_identical_genotypes": int((np.bincount(store.twins)[store.twins] > 1).sum()),
        "skipped_variants": len(store.skipped),
        "format": store.attrs.get("format", ""),
        "files": store.attrs.get("files", []),
        "digest": store.digest,
    }


def _identify(sources: Paths, format: str | None) -> list[tuple[str, Path]]:
    paths = [sources] if isinstance(sources, Path | str) else sources
    if not paths:
        raise InputError("No genotypes are given. Name a file or a store.")
    files = [formats.identify(Path(path), format) for path in paths]
    return list(dict.fromkeys(files))  # herd.* names one set of PLINK files three times


def _content_digest(files: list[tuple[str, Path]], options: Options, workers: int | None) -> str:
    paths = [member for format, path in files for member in formats.members(format, path, options.map)]
    try:
        with ThreadPoolExecutor(workers) as pool:
            digests = list(pool.map(file_digest, paths + ([options.map] if options.map else [])))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    return digest(__version__, [format for format, _ in files], options.field, options.coding, digests)
