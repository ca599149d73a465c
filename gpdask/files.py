"""Writing files whole or not at all, and naming things by their content."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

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


def load_arrays(path: Path, first: int | None = None) -> Arrays:
    """Read what `save_arrays` wrote: all of it, or the `first` few arrays."""
    with path.open("rb") as file:
        return {str(name): np.load(file) for name in np.load(file)[:first]}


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
