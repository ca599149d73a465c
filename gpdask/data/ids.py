"""Animals' IDs: always text, matched exactly, with near misses pointed out."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from gpdask.errors import InputError, log, some

# Excel always writes the exponent's sign, which an ear tag such as 12E45 lacks.
_SCIENTIFIC = re.compile(r"^\d(?:[.,]\d+[eE]\+?|[eE]\+)\d+$", re.MULTILINE)
_NEAR_MISSES: dict[str, Callable[[str], str]] = {
    "leading zeros, which spreadsheets drop": lambda text: text.lstrip("0"),
    "letter case": str.casefold,
    "a decimal ending": lambda text: text.removesuffix(".0"),
    "spaces or punctuation": lambda text: re.sub(r"[\W_]", "", text),
}


def check_ids(ids: np.ndarray, place: Callable[[int], str], unique: bool = True) -> None:
    """Refuse IDs that are missing, rounded by a spreadsheet, or repeated. `place` says where one stands."""
    listed = ids.tolist()
    if not all(listed):
        row = next(row for row, text in enumerate(listed) if not text)
        raise InputError(f"{place(row)}: the ID is missing. Fill it in, or remove the row.")
    if rounded := _SCIENTIFIC.search("\n".join(listed)):
        row = next(row for row, text in enumerate(listed) if rounded[0] in text)
        raise InputError(
            f"{place(row)}: the ID {rounded[0]!r} is in scientific notation, so a spreadsheet has dropped "
            "some of its digits. Export the IDs again, from a column formatted as text."
        )
    if unique and len(set(listed)) < len(listed):
        row = int(pd.Index(ids).duplicated().argmax())
        raise InputError(
            f"{place(row)}: the ID {listed[row]!r} is repeated "
            f"(first at {place(listed.index(listed[row]))}). Remove or rename one of them."
        )


def match_ids(wanted: np.ndarray, available: np.ndarray, wanted_name: str, available_name: str) -> np.ndarray:
    """The index of each wanted ID among the `available` ones, which are unique, or -1.

    The names say where the IDs come from, in the warning about near misses and the error when none matches.
    """
    index = pd.Index(available, dtype=object).get_indexer(pd.Index(wanted, dtype=object))
    if (index >= 0).all():
        return index
    unused = np.ones(len(available), bool)
    unused[index[index >= 0]] = False
    hint = _near_misses(np.asarray(wanted)[index < 0][:2000].tolist(), np.asarray(available)[unused].tolist())
    if (index < 0).all():
        raise InputError(
            f"No ID of {wanted_name} ({some(wanted, 3)}) is in {available_name} ({some(available, 3)}). "
            + (
                f"{hint} Spell them the same in both."
                if hint
                else "Check that the right column holds the IDs."
            )
        )
    if hint:
        log.warning(f"{(index < 0).sum():,} IDs of {wanted_name} are not in {available_name}. {hint}")
    return index


def _near_misses(wanted: list[str], available: list[str]) -> str:
    """A sentence on the first way in which unmatched IDs resemble each other, if there is one."""
    for difference, simplify in _NEAR_MISSES.items():
        simple = {simplify(text): text for text in available}
        for text in wanted:
            if simplify(text) in simple:
                return f"{text!r} and {simple[simplify(text)]!r} differ only in {difference}."
    for long, short in ((wanted, set(available)), (available, set(wanted))):
        for text in long:
            for tail in (text[mark.end() :] for mark in re.finditer("_", text)):
                if tail in short:
                    return (
                        f"{text!r} and {tail!r} differ only in a family ID in front, as PLINK puts in a VCF."
                    )
    return ""
