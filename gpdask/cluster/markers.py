"""The files by which tasks show that they are running, or have finished."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from gpdask.files import atomic

MARKERS = Path("cluster", "running")
FINISHED = MARKERS / "finished"


@dataclass(frozen=True)
class Marker:
    """An attempt under way: where, how many in a row, and from which checkpoint."""

    worker: str
    attempts: int
    checkpoint: int


def write_marker(folder: Path, token: str, marker: Marker) -> None:
    with atomic(folder / MARKERS / token) as draft:
        draft.write_text(json.dumps(asdict(marker)))


def read_marker(folder: Path, token: str) -> Marker | None:
    with suppress(OSError):
        return Marker(**json.loads((folder / MARKERS / token).read_text()))
    return None
