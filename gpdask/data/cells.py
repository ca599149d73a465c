"""What the text in a table's cells means: names, missing values, numbers and dates."""

import datetime
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from gpdask.errors import InputError

Place = Callable[[str], str]  # says where a value first stands

# Not "none", which may be a treatment, nor "Nan", which may be a cow.
MISSING_TEXT = frozenset(
    ["", ".", "-", "--", "–", "—", "?", "*", "None", "NaT", "<NA>", "#N/A", "#NA", r"\N"]
    + [
        case
        for word in ("NA", "N/A", "N.A.", "NaN", "Null", "Missing")
        for case in (word, word.lower(), word.upper())
    ]
)
_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\u200b\ufeff")
_GROUPING = " '’"
_NUMBER = {
    mark: re.compile(
        rf"[+\-−]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+|\d*)(?:[{mark}]\d*)?"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_TIME_OF_DAY = r"(?i)[T ]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)? ?(?:Z|UTC|[+-]\d\d:?\d\d)?$"
_CLEAR_DATES = {
    r"\d{4}": "%Y",
    r"\d{8}": "%Y%m%d",
    r"\d{4} \d\d?": "%Y %m",
    r"\d{4} \d\d? \d\d?": "%Y %m %d",
    r"\d\d? [A-Za-z]{3} \d{4}": "%d %b %Y",
    r"\d\d? [A-Za-z]{3} \d\d": "%d %b %y",
    r"[A-Za-z]{3} \d\d? \d{4}": "%b %d %Y",
}
_DAY_MONTH_ORDERS = ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")


def plain_text(text: str) -> str:
    """Text that looks the same, spelled the same: accents composed, and no invisible characters."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_INVISIBLE)


def name_key(name: str) -> str:
    """A column name without case, spacing or PLINK's leading ``#``."""
    return re.sub(r"[\s_]+", "", name.casefold()).lstrip("#")


def is_value(text: str) -> bool:
    """Whether a cell holds a number or a missing value, as no column name does."""
    return text in MISSING_TEXT or any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def cell_text(value: object) -> str:
    """A value from a spreadsheet or a DataFrame, as it would stand in a text file."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        # From 16 digits on, a float may have lost some: the exponent lets IDs be refused.
        return str(int(value)) if abs(float(value)) < 1e15 else f"{value:.17e}"
    if isinstance(value, datetime.datetime) and value is not pd.NaT:
        return value.date().isoformat()
    return "" if value is None else plain_text(str(value)).strip()


def parse_numbers(texts: list[str], place: Place, decimal_mark: Callable[[], str | None]) -> np.ndarray:
    """Numbers with one decimal mark throughout; `decimal_mark` is asked when either would do."""
    readings = {}
    for mark, pattern in _NUMBER.items():
        if all(map(pattern.fullmatch, texts)):
            plain = str.maketrans(dict.fromkeys(".," + _GROUPING) | {mark: ".", "−": "-"})
            readings[mark] = np.array([float(text.translate(plain)) for text in texts])
    if not readings:
        word = next((text for text in texts if not is_value(text)), None)
        if word is not None:
            raise InputError(f"{place(word)}: {word!r} is not a number. Correct it, or write NA if unknown.")
        odd = min(([t for t in texts if not p.fullmatch(t)] for p in _NUMBER.values()), key=len)[0]
        raise InputError(f"{place(odd)}: {odd!r} has another decimal mark than other rows. Use only one.")
    if len(readings) == 2 and (differs := readings["."] != readings[","]).any():
        if chosen := decimal_mark():
            return readings[chosen]
        text = texts[differs.argmax()]
        raise InputError(
            f"{place(text)}: the mark in {text!r} may separate decimals or thousands. "
            "Save the numbers with decimal points and no thousands separator."
        )
    return next(iter(readings.values()))


def decimal_marks(texts: set[str]) -> set[str]:
    """The decimal marks that some of these cells can only be read with."""
    fits = ([mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)] for text in texts)
    return {marks[0] for marks in fits if len(marks) == 1}


def parse_dates(texts: list[str], place: Place) -> np.ndarray:
    """Dates as datetime64[D]. Day and month keep one order, which the dates themselves must show."""
    given = pd.Series(texts, dtype=str)
    words = given.str.replace(_TIME_OF_DAY, "", regex=True).str.replace(r"^(\d{4})[.,]0+$", r"\1", regex=True)
    words = words.str.replace(r"[-/., ]+", " ", regex=True).str.strip()
    words = words.str.replace(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=[A-Za-z]{3})[A-Za-z]+", "", regex=True)
    dates = np.full(len(texts), "NaT", "datetime64[D]")
    for shape, form in _CLEAR_DATES.items():
        fits = words.str.fullmatch(shape).to_numpy()
        dates[fits] = _dates(words[fits], form)
    rest = np.isnat(dates)
    # With dots, the day comes first everywhere.
    dotted = given[rest].str.match(r"\d+\.").all()
    readings = [_dates(words[rest], form) for form in _DAY_MONTH_ORDERS[:: 2 if dotted else 1]]
    best, second = sorted(readings, key=lambda reading: np.isnat(reading).sum())[:2]
    if np.isnat(best).any():
        text = given[rest].iloc[np.isnat(best).argmax()]
        raise InputError(f"{place(text)}: {text!r} is not a date or a year. Write dates as 2024-03-31.")
    if not np.isnat(second).any() and (best != second).any():
        text = given[rest].iloc[(best != second).argmax()]
        raise InputError(
            f"{place(text)}: {text!r} may have the day or the month first. Write dates as 2024-03-31."
        )
    dates[rest] = best
    return dates


def _dates(words: pd.Series, form: str) -> np.ndarray:
    return pd.to_datetime(words, format=form, errors="coerce").to_numpy("datetime64[D]")
