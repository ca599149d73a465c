"""Errors that a user can act on, and the log that tells them what was done."""

import logging
from collections.abc import Iterable

log = logging.getLogger("gpdask")


class GpdaskError(Exception):
    """A failure whose message is complete: the command line prints it with no traceback."""


class InputError(GpdaskError, ValueError):
    """A mistake in the input. The message names the file, the place and the mend."""


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, for a message: ``'a', 'b' and 7 more``."""
    listed = list(items)
    shown = ", ".join(repr(str(item)) for item in listed[:most])
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most:,} more"
