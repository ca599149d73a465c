"""Writing a store: chunks of genotypes, in any order and from any process, and then the rest."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr
from numcodecs import Blosc

from gpdask.data.store import FORMAT_VERSION, MISSING, is_store
from gpdask.errors import InputError
from gpdask.files import Arrays, digest, remove
from gpdask.kernels.counts import count_samples, count_variants
from gpdask.version import __version__

SLAB_BYTES = 32 << 20  # one chunk of variants, for all samples
SAMPLE_CHUNK = 8192
_ROWS_PER_CHUNK = 1 << 17  # of the variables beside the genotypes


def check_replaceable(path: Path) -> None:
    """Refuse to write over anything but a store or an empty folder."""
    if path.exists() and not is_store(path) and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not a genotype store. Give another name for the output.")


def chunk_shape(n_variants: int, n_samples: int) -> tuple[int, int]:
    """Variants (256 times a power of two, unless one chunk holds them all) and samples in a chunk."""
    height = 256
    while height < 8192 and 2 * height * n_samples <= SLAB_BYTES:
        height *= 2
    width = n_samples if n_samples <= 2 * SAMPLE_CHUNK else SAMPLE_CHUNK
    return min(height, -(-n_variants // 256) * 256), width


def rechunk(blocks: Iterable[np.ndarray], height: int) -> Iterator[np.ndarray]:
    """The rows of `blocks`, `height` at a time."""
    held: list[np.ndarray] = []
    room = height
    for block in blocks:
        while len(block) >= room:
            yield np.concatenate([*held, block[:room]]) if held else block[:room]
            block, held, room = block[room:], [], height
        if len(block):
            held.append(block.copy())  # the caller may fill its buffer again
            room -= len(block)
    if held:
        yield np.concatenate(held)


def _compressor(unit: int) -> Blosc:
    # Calls fill two of the eight bit planes. Dosages fill all, and compress better as whole bytes.
    return Blosc("zstd", 1, Blosc.BITSHUFFLE if unit == 1 else Blosc.NOSHUFFLE, blocksize=1 << 18)


def write_chunks(
    draft: Path, shape: tuple[int, int], first: int, slabs: Iterable[np.ndarray], unit: int
) -> Arrays:
    """Write consecutive slabs of all samples, from chunk number `first` on, and return their tally."""
    folder = draft / "call_dosage"
    folder.mkdir(parents=True, exist_ok=True)

    def write(i: int, slab: np.ndarray) -> Arrays:
        for j, left in enumerate(range(0, slab.shape[1], shape[1])):
            chunk = slab[:, left : left + shape[1]]
            if chunk.shape != shape:  # Zarr's edge chunks have the full shape
                chunk = np.pad(chunk, [(0, shape[0] - chunk.shape[0]), (0, shape[1] - chunk.shape[1])])
            (folder / f"{i}.{j}").write_bytes(_compressor(unit).encode(np.ascontiguousarray(chunk)))
        return _tally(slab, i, unit)

    return add_tallies(write(i, np.ascontiguousarray(s).view(np.uint8)) for i, s in enumerate(slabs, first))


def _tally(slab: np.ndarray, number: int, unit: int) -> Arrays:
    """Counts by variant, and by sample the missing calls and a hash that adds up over slabs."""
    counts = np.empty((len(slab), 4), np.int64)
    hashes, missing = np.zeros(slab.shape[1], np.uint64), np.zeros(slab.shape[1], np.uint32)
    count_variants(slab, unit, counts)
    count_samples(slab, np.random.PCG64(number).random_raw(len(slab)) | np.uint64(1), hashes, missing)
    means = counts[:, 3] / (unit * np.maximum(counts[:, :3].sum(axis=1), 1))
    return {"counts": counts[:, :3].astype(np.int32), "means": means, "hashes": hashes, "missing": missing}


def add_tallies(tallies: Iterable[Arrays]) -> Arrays:
    """The tally of consecutive runs of variants."""
    counts, means = [], []
    sums: dict[str, Any] = {"hashes": 0, "missing": 0}
    for tally in tallies:
        counts.append(tally["counts"])
        means.append(tally["means"])
        sums = {name: total + tally[name] for name, total in sums.items()}
    return {"counts": np.concatenate(counts), "means": np.concatenate(means), **sums}


def finish(
    draft: Path,
    samples: np.ndarray,
    variants: pd.DataFrame,
    unit: int,
    tally: Arrays,
    skipped: pd.DataFrame | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> None:
    """Write everything but the genotypes' chunks. The attribute that marks a store is left to the end."""
    shape = len(variants), len(samples)
    if (len(tally["means"]), len(tally["hashes"])) != shape:
        raise ValueError(f"The genotypes do not have the shape of the variants and samples, {shape}.")
    remove(draft / "call_dosage" / ".zarray")  # of an attempt that was interrupted
    group = zarr.open_group(draft, mode="a", zarr_format=2, use_consolidated=False)
    _declare_dosages(group, shape, unit)
    contig, contigs = pd.factorize(variants["chromosome"])
    named = {
        "sample_id": (["samples"], samples),
        "sample_hash": (["samples"], tally["hashes"]),
        "contig_id": (["contigs"], contigs.astype(str).to_numpy(object)),
        "variant_id": (["variants"], variants["id"].to_numpy(object)),
        "variant_contig": (["variants"], contig.astype(np.int32)),
        "variant_position": (["variants"], variants["position"].to_numpy(np.int64)),
        "variant_allele": (["variants", "alleles"], variants[["allele1", "allele2"]].to_numpy(object)),
    }
    derived = {
        "sample_call_count": (["samples"], shape[0] - tally["missing"].astype(np.int64)),
        "variant_genotype_count": (["variants", "genotypes"], tally["counts"]),
        "variant_mean_dosage": (["variants"], tally["means"]),
    }
    for name in ("id", "reason"):
        values = np.empty(0, object) if skipped is None else skipped[name].to_numpy(object)
        derived[f"skipped_{name}"] = (["skipped"], values)
    for name, (dimensions, values) in (named | derived).items():
        write_variable(group, name, dimensions, values)
    parts = (part for _, values in named.values() for part in _digests(values))
    sizes: dict[str, Any] = {
        "n_variants": shape[0],
        "n_samples": shape[1],
        "chunks": chunk_shape(*shape),
        "unit": unit,
    }
    marks: dict[str, Any] = {"gpdask_store": FORMAT_VERSION, "source": f"gpdask {__version__}"}
    group.attrs.update({**(attrs or {}), **sizes, **marks, "digest": digest(unit, *parts)})
    zarr.consolidate_metadata(draft, zarr_format=2)


def _digests(values: np.ndarray) -> Iterator[str]:
    for start in range(0, len(values), _ROWS_PER_CHUNK):
        rows = values[start : start + _ROWS_PER_CHUNK]
        yield digest("\0".join(rows.ravel()).encode() if rows.dtype == object else rows)


def _declare_dosages(group: zarr.Group, shape: tuple[int, int], unit: int) -> None:
    attributes: dict[str, Any] = {"_ARRAY_DIMENSIONS": ["variants", "samples"]}
    if unit == 1:
        attributes["description"] = "Copies of the second allele; -1 is missing"
    else:
        attributes |= {"description": "Expected copies of the second allele", "scale_factor": 1 / unit}
    group.create_array(
        "call_dosage",
        shape=shape,
        chunks=chunk_shape(*shape),
        dtype=np.int8 if unit == 1 else np.uint8,
        fill_value=None if unit == 1 else MISSING,  # xarray turns a fill value into NaN
        compressors=_compressor(unit),
        attributes=attributes,
    )


def write_variable(group: zarr.Group, name: str, dimensions: list[str], values: np.ndarray) -> None:
    """Write a variable that xarray can read, a chunk at a time."""
    array = group.create_array(
        name,
        shape=values.shape,
        chunks=(min(max(len(values), 1), _ROWS_PER_CHUNK), *values.shape[1:]),
        dtype=str if values.dtype.kind in "OT" else values.dtype,
        fill_value=None,
        compressors=Blosc("zstd", 1),
        attributes={"_ARRAY_DIMENSIONS": dimensions},
        overwrite=True,
        config={"write_empty_chunks": True},
    )
    for start in range(0, len(values), _ROWS_PER_CHUNK):
        array[start : start + _ROWS_PER_CHUNK] = values[start : start + _ROWS_PER_CHUNK]
