"""One driver at a time for a run's folder. The system frees the lock when its holder dies."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gpdask.errors import GpdaskError, log

LOCK = ".lock"


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold `folder`, creating it if need be, or raise `GpdaskError` if another driver does."""
    folder.mkdir(parents=True, exist_ok=True)
    # The file is never deleted: two drivers could then lock two different files of one name.
    with (folder / LOCK).open("a+") as file:
        try:
            _acquire(file)
        except BlockingIOError:
            file.seek(0)
            raise GpdaskError(
                f"{folder} is in use by another gpdask ({file.read().strip() or 'just starting'}). "
                "Wait for it to end, stop it, or choose another output folder."
            ) from None
        except OSError as error:  # such as Lustre mounted without flock
            log.warning("%s cannot be locked (%s): run one gpdask on it at a time.", folder, error.strerror)
        file.truncate(0)
        file.write(f"process {os.getpid()} on {socket.gethostname()}\n")
        file.flush()
        yield


def _acquire(file: IO[str]) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        time.sleep(0.2)  # `is_held` takes the lock for an instant
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def is_held(folder: Path) -> bool:
    """Whether a driver holds `folder`, as far as this machine can see."""
    try:
        with (folder / LOCK).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
