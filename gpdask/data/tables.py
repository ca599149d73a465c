"""Tables of phenotypes, pedigrees and maps. Cells stay text until a caller says what a column holds."""

import difflib
import unicodedata
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpdask.data.cells import MISSING_TEXT, cell_text, decimal_marks, name_key, parse_dates, parse_numbers
from gpdask.data.ids import check_ids
from gpdask.data.layout import ID_NAMES, read_layout
from gpdask.errors import InputError, log, some

_ROWS_COMPARED = 50_000
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
MISSING_CODES = ("-9", "-99", "-999", "-9999")


class Table:
    """Named columns of text, which remember the lines they came from."""

    def __init__(
        self, name: str, columns: list[str], cells: np.ndarray, lines: np.ndarray, separator: str = ""
    ) -> None:
        self.name = name
        self.columns = columns
        self._cells = cells  # (rows, columns) of str
        self._lines = lines
        self._separator = separator

    def __len__(self) -> int:
        return len(self._cells)

    def place(self, row: int) -> str:
        """Where a row stands, for a message: ``pheno.csv, line 12``."""
        return f"{self.name}, {'line' if self._separator else 'row'} {self._lines[row]}"

    def find(self, *names: str) -> str | None:
        """The first of these columns that exists, whatever its case and spacing."""
        for name in names:
            found = [column for column in self.columns if column == name]
            found = found or [column for column in self.columns if name_key(column) == name_key(name)]
            if len(found) > 1:
                raise InputError(f"{self.name} has {len(found)} columns named {name!r}. Rename all but one.")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> str:
        """The column's name as the table spells it."""
        if found := self.find(name):
            return found
        spelled = {name_key(column): column for column in self.columns}
        near = [spelled[key] for key in difflib.get_close_matches(name_key(name), spelled)]
        hint = f" Did you mean {some(near)}?" if near else ""
        raise InputError(f"{self.name} has no column {name!r}.{hint} Its columns: {some(self.columns, 20)}.")

    def id_column(self, name: str | None = None) -> str:
        """The column of that name; by default the one named like an ID, else the first."""
        return self.column(name) if name else self.find(*ID_NAMES) or self.columns[0]

    def ids(self, column: str, unique: bool = True) -> np.ndarray:
        """IDs as text, with their leading zeros. None may be missing."""
        ids = self._text(column)
        check_ids(ids, self.place, unique)
        return ids

    def text(self, column: str) -> np.ndarray:
        """An object array of the cells, with None for the missing ones."""
        cells = self._text(column)
        self._usual_spellings(
            column, cells[:_ROWS_COMPARED], "different. If they are the same, spell them alike."
        )
        return cells

    def labels(self, column: str, missing: Sequence[str] = ()) -> np.ndarray:
        """`text` for a column of categories, in which ``Male``, ``MALE`` and ``male.`` are one."""
        cells = self._text(column, missing)
        usual = self._usual_spellings(column, cells, "the same. If they differ, rename one.")
        return np.array([usual.get(cell) for cell in cells], object)

    def numbers(self, column: str, missing: Sequence[str] = ()) -> np.ndarray:
        """float64, with NaN for the usual spellings of missing and for those in `missing`."""
        index, distinct = pd.factorize(self._text(column, missing))
        values = parse_numbers(distinct.tolist(), partial(self._place_of, column), self._decimal_mark)
        if np.isinf(values).any():
            raise InputError(f"{self._place_of(column, distinct[np.isinf(values)][0])}: too large a number.")
        declared = pd.to_numeric(pd.Series(list(missing), dtype=object), errors="coerce")
        values[np.isin(values, declared.to_numpy(float))] = np.nan  # -9 also covers -9.0
        numbers = np.append(values, np.nan)[index]
        self._check_missing_codes(column, numbers)
        return numbers

    def dates(self, column: str, missing: Sequence[str] = ()) -> np.ndarray:
        """datetime64[D], with NaT for missing. A bare year is its 1 January."""
        index, distinct = pd.factorize(self._text(column, missing))
        dates = parse_dates(distinct.tolist(), partial(self._place_of, column))
        return np.append(dates, np.datetime64("NaT", "D"))[index]

    def _column(self, column: str) -> np.ndarray:
        return self._cells[:, self.columns.index(self.column(column))]

    def _text(self, column: str, missing: Sequence[str] = ()) -> np.ndarray:
        cells = self._column(column).copy()
        cells[np.fromiter(map(MISSING_TEXT.union(missing).__contains__, cells), bool, len(cells))] = None
        return cells

    def _place_of(self, column: str, text: str) -> str:
        return f"{self.place(int(np.argmax(self._column(column) == text)))}, column {self.column(column)!r}"

    def _decimal_mark(self) -> str | None:
        """The decimal mark of a column of numbers like 1.234, as the rest of the table shows it."""
        marks = decimal_marks(set(self._cells[:1000].ravel()))
        if len(marks) == 1 and (marks == {"."} or self._separator != ","):
            return marks.pop()
        if not any("," in cell for cell in self._cells[:1000].ravel()):
            return "."
        return "," if self._separator == ";" and not marks else None

    def _usual_spellings(self, column: str, cells: np.ndarray, verdict: str) -> dict[str, str]:
        """One spelling for texts that differ only in case or a full stop; warns of the first pair."""
        seen: dict[str, str] = {}
        usual = {
            text: seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
            for text in sorted(set(cells) - {None})
        }
        if odd := next((text for text in usual if usual[text] != text), None):
            log.warning(
                f"{self._place_of(column, odd)}: {odd!r} and {usual[odd]!r} are taken to be {verdict}"
            )
        return usual

    def _check_missing_codes(self, column: str, numbers: np.ndarray) -> None:
        """A deviation can truly be -9 or -999, but not far more often than the values around it."""
        for code in map(int, MISSING_CODES):
            count = int((numbers == code).sum())
            if not count:
                continue
            others = numbers[np.isfinite(numbers) & (numbers != code)]
            near = np.unique(others[np.abs(others - code) <= 2], return_counts=True)[1].max(initial=0)
            stands_apart = others.size > 0 and not near and others.min() - code > np.ptp(others) / 2
            found = f"{self.name}, column {column!r}: {code} stands in {count:,} of {len(self):,} rows"
            mend = f"If it means missing, write NA, or give cv and fit --missing {code}."
            if code != -9 and (stands_apart or count >= 10 * max(near, 1)):
                raise InputError(f"{found}, like a code. {mend} If it is a true value, write {code}.001.")
            if stands_apart or count >= 3 * max(near, 1):
                log.warning(f"{found} and is used as data. {mend}")


def read_table(
    source: Path | str | pd.DataFrame, expect: Sequence[str] = (), header: bool | None = True
) -> Table:
    """Read a CSV, TSV, space-separated or Excel table, or wrap a DataFrame.

    Parameters
    ----------
    expect
        Column names that help to find the header below a title.
    header
        Whether there is a header; None decides from the first rows. Without one, the columns are
        named "1", "2" and so on.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    layout = read_layout(Path(source), expect, header)
    lines, cells = [], []
    for number, row in layout.rows:
        lines.append(number)
        cells += row
    if len(lines) > 1 and (label := next(filter(None, row))).casefold().rstrip(":") in _SUMMARIES:
        log.warning(f"{source}, line {lines.pop()}: {label!r} sums up the table, and is left out.")
        del cells[-len(row) :]
    if not lines:
        raise InputError(f"{source} has a header and no rows.")
    grid = np.array(cells, dtype=object).reshape(len(lines), -1)
    return Table(str(source), layout.columns, grid, np.array(lines), layout.separator)


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas or xarray object as a DataFrame."""
    frame = table.to_dataframe() if hasattr(table, "to_dataframe") else table
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise InputError(f"A {type(table).__name__} has no IDs or column names. Give a file or a DataFrame.")
    return pd.DataFrame(frame)


def _from_frame(frame: pd.DataFrame) -> Table:
    has_ids = any(name_key(str(column)) in map(name_key, ID_NAMES) for column in frame.columns)
    labelled = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    if labelled and not has_ids and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    cells = np.frompyfunc(cell_text, 1, 1)(frame.to_numpy(object))
    columns = [str(column).strip() for column in frame.columns]
    return Table("The DataFrame", columns, cells, np.arange(1, len(frame) + 1))
