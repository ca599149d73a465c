"""Errors that a user can act on, and the log that tells them what was done."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

log = logging.getLogger("gpdask")


class GpdaskError(Exception):
    """A failure whose message is complete: the command line prints it with no traceback."""


class InputError(GpdaskError, ValueError):
    """A mistake in the input. The message names the file, the place and the mend."""


@contextmanager
def without_repeats() -> Iterator[None]:
    """Log each message once, where several traits or methods may have the same thing to say."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, for a message: ``'a', 'b' and 7 more``."""
    listed = list(items)
    shown = ", ".join(repr(str(item)) for item in listed[:most])
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most:,} more"


def main_complaint(error: "ValidationError") -> Any:
    """The first of pydantic's complaints; a misspelt name comes before what it leaves missing."""
    return min(error.errors(), key=lambda complaint: complaint["type"] != "extra_forbidden")


def explain(error: "ValidationError", prefix: str = "") -> str:
    """The main complaint of a pydantic validation, as a sentence."""
    first = main_complaint(error)
    name = prefix + str(first["loc"][0]).replace("_", "-" if prefix else "_") if first["loc"] else ""
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    if first["type"] == "missing":
        return f"{name} is missing."
    if first["type"] == "extra_forbidden":
        return f"there is no setting {first['loc'][0]!r}."
    return f"{name} is {first['input']!r}: {message[0].lower()}{message[1:]}." if name else f"{message}."
