"""The genotype store: an xarray dataset in Zarr, under the names of the VCF Zarr specification.

Genotypes travel as *codes*: uint8 arrays (variants, samples) holding the copies of the second allele
times `unit`, or `MISSING`. The unit is 1 for calls and `DOSAGE_UNIT` for imputed dosages.
"""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numcodecs import blosc

from gpdask.errors import InputError
from gpdask.files import atomic

MISSING = 255
DOSAGE_UNIT = 100
FORMAT_VERSION = 1
_FEWEST_CALLS_OF_TWINS = 100  # on fewer SNPs, relatives are often identical by chance

blosc.use_threads = False  # tasks are the parallelism, and Blosc's own threads share one lock


class Source(Protocol):
    """Genotypes that can be read by blocks of variants."""

    @property
    def samples(self) -> np.ndarray:
        """The animals' IDs, as text."""

    @property
    def variants(self) -> pd.DataFrame:
        """id, chromosome, position (0 if unknown), allele1 and the counted allele2 ("" if unknown)."""

    @property
    def unit(self) -> int:
        """The code of one copy of the second allele."""

    def read(self, start: int, stop: int) -> np.ndarray:
        """The codes of variants `start` to `stop`, for all samples."""


def is_store(path: Path) -> bool:
    """Whether `path` is a finished store, of any format version."""
    attributes = path / ".zattrs"
    return attributes.is_file() and b'"gpdask_store"' in attributes.read_bytes()


class Store:
    """A store on disk. Cheap to open, safe in threads, and pickled as its path."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).absolute()
        if not is_store(self.path):
            problem = "is not a genotype store" if self.path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Make a store with `gpdask import`.")
        self.attrs: dict[str, Any] = json.loads((self.path / ".zattrs").read_bytes())
        if self.attrs["gpdask_store"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has store format {self.attrs['gpdask_store']}, and this gpdask reads up to "
                f"{FORMAT_VERSION}. Upgrade gpdask, or import the genotypes again."
            )
        self.unit: int = self.attrs["unit"]
        self.digest: str = self.attrs["digest"]
        self.n_variants: int = self.attrs["n_variants"]
        self.n_samples: int = self.attrs["n_samples"]
        self.chunk: int = self.attrs["chunks"][0]
        self.sample_chunk: int = self.attrs["chunks"][1]

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Store, (self.path,)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def read(self, start: int, stop: int, samples: slice = slice(None)) -> np.ndarray:
        """The codes (variants, samples) of variants `start` to `stop`; fastest for whole chunks."""
        stop = min(stop, self.n_variants)
        left, right, step = samples.indices(self.n_samples)
        if step != 1:
            return np.ascontiguousarray(self.read(start, stop)[:, samples])
        codes = np.empty((max(stop - start, 0), max(right - left, 0)), np.uint8)
        spare = np.empty((self.chunk, self.sample_chunk), np.uint8)
        for i, rows, chunk_rows in _overlaps(start, stop, self.chunk):
            for j, columns, chunk_columns in _overlaps(left, right, self.sample_chunk):
                target = codes[rows, columns]
                if target.shape == spare.shape and target.flags.c_contiguous:
                    self._decompress(i, j, target)
                else:
                    self._decompress(i, j, spare)
                    target[:] = spare[chunk_rows, chunk_columns]
        return codes

    def _decompress(self, i: int, j: int, target: np.ndarray) -> None:
        # Straight into the caller's array: going through zarr costs two more copies and an event loop.
        file = self.path / "call_dosage" / f"{i}.{j}"
        try:
            data = file.read_bytes()
            # Blosc trusts the sizes in its header: uncompressed at byte 4, compressed at byte 12.
            if np.frombuffer(data, "<u4", 4)[1::2].tolist() != [target.size, len(data)]:
                raise ValueError("wrong size")
            blosc.decompress(data, target)
        except (FileNotFoundError, RuntimeError, ValueError):
            raise InputError(f"{file} is lost or damaged. Delete the store and import it again.") from None

    def array(self, name: str, index: np.ndarray | slice = slice(None)) -> np.ndarray:
        """One of the dataset's variables, or some of its rows; text comes as Python strings."""
        values = self.compact(name, index)
        return values.astype(object) if values.dtype.kind == "T" else values

    def compact(self, name: str, index: np.ndarray | slice = slice(None)) -> np.ndarray:
        """`array`, with text as NumPy's StringDType, in which millions of names take far less memory."""
        import zarr

        return np.asarray(zarr.open_array(self.path / name, mode="r", zarr_format=2).oindex[index])

    @cached_property
    def samples(self) -> np.ndarray:
        """The animals' IDs, as text."""
        return self.array("sample_id")

    @cached_property
    def variants(self) -> pd.DataFrame:
        """id, chromosome, position (0 if unknown), allele1 and the counted allele2 ("" if unknown)."""
        return self.variants_at(slice(None))

    def variants_at(self, index: np.ndarray | slice) -> pd.DataFrame:
        """Some rows of `variants`, read without keeping the whole map."""
        ids, contig, position, alleles = (
            self.array(f"variant_{name}", index) for name in ("id", "contig", "position", "allele")
        )
        return variant_table(ids, self.array("contig_id")[contig], position, *alleles.T)

    @cached_property
    def genotype_counts(self) -> np.ndarray:
        """(variants, 3) animals with 0, 1 and 2 copies; a dosage counts as the nearest of these."""
        return self.array("variant_genotype_count")

    @cached_property
    def means(self) -> np.ndarray:
        """(variants,) mean allele count of the called samples; 0 where there is none."""
        return self.array("variant_mean_dosage")

    @cached_property
    def sample_call_rate(self) -> np.ndarray:
        """(samples,) share of the variants that are called."""
        return self.array("sample_call_count") / self.n_variants

    @cached_property
    def twins(self) -> np.ndarray:
        """(samples,) the index of the first animal with the same genotypes: its own, for most."""
        _, first, group = np.unique(self.array("sample_hash"), return_index=True, return_inverse=True)
        telling = self.array("sample_call_count") >= _FEWEST_CALLS_OF_TWINS
        return np.where(telling, first[group], np.arange(self.n_samples))

    @cached_property
    def skipped(self) -> pd.DataFrame:
        """id and reason of the sites that the import left out."""
        return pd.DataFrame({name: self.array(f"skipped_{name}") for name in ("id", "reason")}, dtype=str)


def _overlaps(start: int, stop: int, size: int) -> Iterable[tuple[int, slice, slice]]:
    """Each chunk that meets start:stop, with their overlap as a part of that range and of the chunk."""
    for index in range(start // size, -(-stop // size)):
        low, high = max(start, index * size), min(stop, (index + 1) * size)
        yield index, slice(low - start, high - start), slice(low - index * size, high - index * size)


def variant_table(
    ids: Any, chromosome: Any = "", position: Any = 0, allele1: Any = "", allele2: Any = ""
) -> pd.DataFrame:
    """The `variants` of a `Source`, from arrays or single values."""
    columns = {"chromosome": chromosome, "position": position, "allele1": allele1, "allele2": allele2}
    table = pd.DataFrame({"id": ids, **columns}, copy=False)
    return table.astype({name: np.int64 if name == "position" else str for name in table.columns})


def write_store(
    path: Path, samples: Iterable[str], variants: pd.DataFrame, blocks: Iterable[np.ndarray], unit: int = 1
) -> Store:
    """Write a store from consecutive blocks of codes (variants, samples) of any height."""
    from gpdask.data import writing  # compiled code, which reading a store does not need

    ids = np.array([str(sample) for sample in samples], dtype=object)
    writing.check_replaceable(Path(path))
    with atomic(Path(path)) as draft:
        shape = writing.chunk_shape(len(variants), len(ids))
        tally = writing.write_chunks(draft, shape, 0, writing.rechunk(blocks, shape[0]), unit)
        writing.finish(draft, ids, variants, unit, tally)
    return Store(path)
