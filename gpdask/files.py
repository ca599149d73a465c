"""Writing files whole or not at all, and naming things by their content."""

import hashlib
import itertools
import os
import re
import shutil
import uuid
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpdask.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Arrays = dict[str, np.ndarray]


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    old = draft.with_suffix(".old")
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(old)
        draft.replace(path)
        remove(old)
    finally:
        remove(draft)


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write named arrays as consecutive .npy records, the names first."""
    with atomic(path) as draft, draft.open("wb") as file:
        for array in (list(arrays), *arrays.values()):
            np.save(file, array, allow_pickle=False)


def load_arrays(path: Path, first: int | None = None, skip: tuple[str, ...] = ()) -> Arrays:
    """Read what `save_arrays` wrote: all or the `first` few, less those whose names start with `skip`."""
    arrays = {}
    with path.open("rb") as file:
        for name in np.load(file)[:first].tolist():
            if not name.startswith(skip):
                arrays[name] = np.load(file)
                continue
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            file.seek(int(np.prod(shape)) * dtype.itemsize, os.SEEK_CUR)
    return arrays


def encode_text(values: Iterable[str]) -> np.ndarray:
    """Text as an array of UTF-8, which is saved with no pickle."""
    return np.array([value.encode() for value in values], bytes)


def decode_text(values: np.ndarray) -> np.ndarray:
    """The reverse of `encode_text`, as Python strings."""
    return values.astype(np.dtypes.StringDType()).astype(object)


def file_name(text: str, taken: Container[object], suffix: str) -> str:
    """A name made from a user's text that is safe on any system, and not among those `taken`."""
    stem = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:100] or "unnamed"
    names = (f"{stem}{f'_{k}' if k > 1 else ''}{suffix}" for k in itertools.count(1))
    return next(name for name in names if name not in taken)


def check_table_output(path: Path | None, header: str) -> None:
    """Refuse to write over anything but an earlier table of the same kind, known by how it starts."""
    if path is None or not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(header)) in (b"", header.encode()):
                return
    raise InputError(f"{path} exists and holds something else. Name another file for --out.")


def write_table(table: "pd.DataFrame", path: Path) -> None:
    """Write a tab-separated table, with ``NA`` for what is undefined.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    formula = r"^(?![+-](?:\d*\.?\d+)?$)(?=[=+\-@\t\r])"
    text = [name for name, column in table.items() if column.dtype.kind not in "biufM"]
    safe = table.copy(deep=False)
    for name in text:
        values = table[name].astype("category")
        levels = values.cat.categories.astype(str).str.replace(formula, "'", regex=True)
        safe[name] = np.append(levels.to_numpy(object), [np.nan])[values.cat.codes]
    safe.columns = safe.columns.astype(str).str.replace(formula, "'", regex=True)
    with atomic(path) as draft:
        safe.to_csv(draft, sep="\t", index=False, na_rep="NA", float_format="%.10g")


def digest(*parts: object) -> str:
    """A short name for arrays, bytes and values with a stable ``repr``."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            data = f"{part.dtype}{part.shape}".encode() + part.tobytes()
        elif isinstance(part, np.ndarray):
            data = repr(part.tolist()).encode()
        else:
            data = part if isinstance(part, bytes) else repr(part).encode()
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()[:24]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached_file_digest(path: Path) -> str:
    """`file_digest`, read again only when the file has changed: thousands of fits may ask for it."""
    status = path.stat()
    return _digest_once(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=32)
def _digest_once(path: Path, *_: int) -> str:
    return file_digest(path)
