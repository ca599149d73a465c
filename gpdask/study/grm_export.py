"""G for all the animals of a store, written as a dataset."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gpdask.cluster.lock import exclusive
from gpdask.data.importing import open_genotypes
from gpdask.errors import InputError
from gpdask.files import atomic, remove
from gpdask.genetics.grm import Grm
from gpdask.study.exclusions import Exclusions
from gpdask.study.selection import choose_panels
from gpdask.study.settings import GrmSettings
from gpdask.study.study import make_runner, run_or_raise

MOST_ANIMALS = 200_000
_MARK = "gpdask_grm"
_DIMENSIONS = ("samples_0", "samples_1")


def export_grm(genotypes: Any, settings: GrmSettings) -> xr.Dataset:
    """Compute G tile by tile. With no `out` it is returned in memory."""
    if settings.out is None:
        with tempfile.TemporaryDirectory(prefix="gpdask-") as scratch:
            return export_grm(genotypes, settings.model_copy(update={"out": Path(scratch, "G.zarr")})).load()
    out = settings.out.resolve()
    if out.exists() and not ((out / ".zattrs").is_file() and _MARK in (out / ".zattrs").read_text()):
        raise InputError(f"{out} exists and is not a G that gpdask wrote. Name another for --out.")
    work = out.with_name(f".{out.name}.work")  # beside the output, where a cluster's nodes can see it
    runner, excluded = make_runner(settings, work), Exclusions()
    try:
        with exclusive(work):
            store = open_genotypes(genotypes, work, **settings.reading())
            if store.n_samples > MOST_ANIMALS:
                raise InputError(
                    f"G takes up to {MOST_ANIMALS:,} animals. cv and fit need no G for larger herds."
                )
            panel, _ = choose_panels(
                store, settings, work / "steps", excluded, lambda steps: run_or_raise(runner, steps)
            )
            grm = Grm(panel, np.arange(store.n_samples))
            run_or_raise(runner, list(grm.tiles.values()))
            _write(out, grm, excluded)
    except InputError:
        remove(work)
        raise
    remove(work)
    return xr.open_zarr(out, chunks=None)


def _write(out: Path, grm: Grm, excluded: Exclusions) -> None:
    import zarr

    store, table = grm.panel.store, excluded.table()
    variables = {"sample_id": (_DIMENSIONS[0], store.samples)}
    variables |= {
        f"excluded_{name}": ("excluded", table[name].to_numpy(object))
        for name in ("id", "reason")
        if len(table)
    }
    attributes = {
        _MARK: 1,
        "snps": grm.panel.size,
        "heterozygosity": grm.panel.heterozygosity,
        "genotypes": store.digest,
    }
    with atomic(out) as draft:
        xr.Dataset(variables, attrs=attributes).to_zarr(draft, zarr_format=2, consolidated=False)
        side = len(grm.tiles[0, 0].rows)
        matrix = zarr.create_array(
            draft / "grm",
            shape=(store.n_samples,) * 2,
            chunks=(side, side),
            dtype=np.float32,
            compressors=None,  # the digits of G are noise to a compressor
            fill_value=np.nan,
            zarr_format=2,
            attributes={"_ARRAY_DIMENSIONS": list(_DIMENSIONS)},
            config={"write_empty_chunks": True},
        )
        for rows, columns, block in grm.blocks():
            matrix[rows, columns] = block
        zarr.consolidate_metadata(draft, zarr_format=2)
