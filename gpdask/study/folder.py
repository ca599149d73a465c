"""The output folder of a run or a model: claiming it, and knowing it again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpdask.cluster.lock import LOCK, exclusive
from gpdask.errors import InputError, some
from gpdask.files import atomic, remove

MANIFEST = "gpdask.json"
FORMAT_VERSION = 1
STEPS = "steps"
MODELS = "models"
EFFECTS = "effects"
# Inputs that are given in memory are saved under these names, so that study.toml can repeat the run.
KEPT_AS = {"genotypes": "genotypes.zarr", "phenotypes": "phenotypes.tsv", "pedigree": "pedigree.tsv"}
_NAMES = {"run": "a cross-validation", "model": "a model"}


def read_manifest(folder: Path, kind: str | None = None) -> dict[str, Any]:
    """The manifest of a folder that gpdask wrote, checked for its kind and format."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        found, version = _NAMES[manifest["kind"]], int(manifest["format"])
    except (OSError, ValueError, KeyError, TypeError):
        problem = "was not written by gpdask cv or gpdask fit" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a newer gpdask (format {version}). Upgrade gpdask.")
    if kind and manifest["kind"] != kind:
        raise InputError(f"{folder} holds {found}, not {_NAMES[kind]}. Name another folder.")
    return manifest


def write_manifest(folder: Path, kind: str, **content: Any) -> None:
    write_text(folder / MANIFEST, json.dumps({"kind": kind, "format": FORMAT_VERSION, **content}, indent=1))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def claim(folder: Path, kind: str) -> Iterator[None]:
    """Hold a folder that is new, empty, or an earlier one of this kind. Any other is refused untouched."""
    new = not folder.exists()
    if not new:
        _check_ours(folder, kind)
    with exclusive(folder):
        if not (folder / MANIFEST).exists():
            write_manifest(folder, kind)
        for draft in [*folder.glob(".*.draft"), *folder.glob("*/.*.draft")]:  # of a run that was killed
            remove(draft)
        try:
            yield
        except InputError:
            # Leave nothing behind after a mistake, unless there is work that the next try can use.
            if new and not any(folder.glob("*.zarr")) and not (folder / "cluster").exists():
                remove(folder)
            raise


def _check_ours(folder: Path, kind: str) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for --out.")
    others = sorted(
        path.name for path in folder.iterdir() if not path.name.startswith((LOCK, f".{MANIFEST}"))
    )
    if MANIFEST in others:
        read_manifest(folder, kind)
    elif others:
        raise InputError(
            f"{folder} holds other files ({some(others, 3)}). Name a new or empty folder for --out."
        )
