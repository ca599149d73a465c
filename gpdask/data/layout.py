"""Finding the table in a file as people save it: its separator, its header and its rows."""

import csv
import gzip
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from gpdask.data.cells import cell_text, is_value, name_key, plain_text
from gpdask.errors import InputError

Row = tuple[int, list[str]]  # a line number and its cells
ID_NAMES = ("id", "iid", "animal", "animal_id", "sample_id", "sample", "individual")
_HEAD = 40  # rows that decide the layout
_DECIMAL_COMMA = re.compile(r"[+\-−]?[\d.]*,\d+(?:[eE][+-]?\d+)?")


@dataclass(frozen=True)
class Layout:
    """A table's column names, and its rows, which have one cell for each column and can be read once."""

    columns: list[str]
    rows: Iterator[Row]
    separator: str  # "" for a spreadsheet
    has_header: bool


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines of a UTF-8 file, plain or gzipped, without the blank ones."""
    opener: Any = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if not line.isspace():
                    yield number, plain_text(line)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def read_layout(
    path: Path, expect: Sequence[str] = (), header: bool | None = True, ragged: bool = True
) -> Layout:
    """Open a text or Excel table.

    `expect` holds column names that help to find the header. With `header` None, the table may have
    none. A column with no name is called by its number, from 1. With `ragged`, rows may leave off their
    last cells.
    """
    expected = {name_key(name) for name in (*expect, *ID_NAMES)}
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path} is in a format that gpdask does not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        separator, rows = "", _sheet_rows(path, expected)
    else:
        lines = (line for line in read_lines(path) if not line[1].startswith(("sep=", "##", "```")))
        start = list(islice(lines, _HEAD))
        separator = _separator([line for _, line in start])
        rows = _split(path, chain(start, lines), separator)
    rows = (row for row in rows if any(row[1]))
    head = list(islice(rows, _HEAD))
    if not head:
        raise InputError(f"{path} is empty.")
    cells = [cells for _, cells in head]
    first = _first_row(cells, expected, separator)
    if header is None and not _is_header(cells[first:], expected):
        first = _first_record(cells, first, expected)
    head = head[first:]
    cells = [cells for _, cells in head]
    has_header = _is_header(cells, expected) if header is None else header
    names = cells[0] if has_header else [""] * max(map(_extent, cells))
    if has_header and len(cells) > 1 and all(_extent(row) == len(names) + 1 for row in cells[1:]):
        names = _with_row_names(path, names, cells[1:], separator)
    names = names[: max(map(_extent, [names, *cells]))] if has_header else names
    columns = [name or str(number) for number, name in enumerate(names, 1)]
    # Between spaces, any cell may be the absent one. A spreadsheet's rows end at their last value.
    padded = separator == "" or (ragged and separator != " ")
    body = _rectangle(path, chain(head[has_header:], rows), names, padded)
    return Layout(columns, body, separator, has_header)


def _separator(lines: list[str]) -> str:
    """The mark that most lines have outside quotes; else runs of spaces."""
    bare = [re.sub(r'"[^"]*"', "_", line) for line in lines if not line.startswith("# ")]
    if (
        len(words := {len(line.split()) for line in bare}) == 1
        and words != {1}
        and len({line.count("\t") for line in bare}) > 1
    ):
        return " "  # columns lined up with both tabs and spaces
    has_tabs, bare = any("\t" in line for line in bare), bare[len(bare) // 3 :]  # titles come first
    for mark in "\t;|,":
        marked = [line for line in bare if mark in (line.strip() if mark == "\t" else line)]
        if 2 * len(marked) > len(bare) and not (mark == "," and all(map(_has_decimal_commas, marked))):
            return mark
    return "\t" if has_tabs and not any(" " in line.strip() for line in bare) else " "


def _has_decimal_commas(line: str) -> bool:
    words = line.split()
    return len(words) > 1 and all(_DECIMAL_COMMA.fullmatch(word) for word in words if "," in word)


def _split(path: Path, lines: Iterator[tuple[int, str]], separator: str) -> Iterator[Row]:
    for number, line in lines:
        if '"' in line:
            first = line.strip().replace("\t", " ") if separator == " " else line
            rest = (text for _, text in lines)  # a quoted cell may run on
            reader = csv.reader(chain([first], rest), delimiter=separator, skipinitialspace=True)
            try:
                cells = [cell.strip() for cell in next(reader)]
            except csv.Error:
                cells = []
            if not cells or (reader.line_num > 1 and any(c.count(separator) > len(cells) for c in cells)):
                raise InputError(f"{path}, line {number}: a quotation mark is not closed. Remove it.")
            yield number, cells
        elif separator == " ":
            yield number, line.split()
        elif line.isascii() and " " not in line and (separator == "\t" or "\t" not in line):
            yield number, line.rstrip("\n").split(separator)  # nothing to strip: twice as fast
        else:
            yield number, list(map(str.strip, line.split(separator)))


def _sheet_rows(path: Path, expected: set[str]) -> Iterator[Row]:
    """The rows of the first visible sheet among those with the most expected names."""
    import openpyxl

    def names_found(sheet: Any) -> tuple[int, bool]:
        rows = sheet.iter_rows(max_row=_HEAD, values_only=True)
        values = {name_key(str(value)) for row in rows for value in row if value is not None}
        return len(values & expected), bool(values)

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as an Excel workbook: {error}.") from None
    try:
        sheet = max((s for s in book.worksheets if s.sheet_state == "visible"), key=names_found)
        sheet.reset_dimensions()  # some programs record a wrong size
        for number, row in enumerate(sheet.iter_rows(), 1):
            yield number, [_shown(cell) for cell in row]
    finally:
        book.close()


def _shown(cell: Any) -> str:
    """A cell's text, with the leading zeros that a format such as 00000 shows."""
    text = cell_text(cell.value)
    padded = text.isdecimal() and set(cell.number_format or "") == {"0"}
    return text.zfill(len(cell.number_format)) if padded else text


def _extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell), 0)


def _first_row(head: list[list[str]], expected: set[str], separator: str) -> int:
    """Where the table starts, below any titles and comments."""
    filled = [len(cells) - cells.count("") for cells in head]
    width = Counter(filled[::-1]).most_common(1)[0][0]
    most = width if separator == " " else max(filled)
    wide = [i for i, count in enumerate(filled) if width - 1 <= count <= most]  # the IDs may have no name
    wide = [i for i in wide if not (_is_comment(head[i]) and (separator == " " or filled[i] == 1))] or wide
    data = [i for i in wide if any(map(is_value, set(head[i]) - {""}))]
    named = {i: len(expected.intersection(map(name_key, set(head[i])))) for i in wide}
    # Above a column of numbers, the header is the last row of text. Among rows of text, it is the first.
    above = [i for i in wide if i < data[0]] if data and _has_numeric_column(head[data[0] :]) else []
    candidates = [i for i in wide if named[i] and (i not in data or i == wide[0])] or above
    if candidates:
        return max(candidates, key=lambda i: (named[i], filled[i], i if i in above else -i))
    return next((i for i in wide if filled[i] >= min(width, 2)), wide[0])


def _first_record(head: list[list[str]], known: int, expected: set[str]) -> int:
    """Where a table with no header starts: rows of text above the record `known` may be records too."""
    for i, cells in enumerate(head[:known]):
        is_title = _extent(cells) == 1 and _is_header(head[i:], expected)
        if len(cells) == len(head[known]) and not (is_title or _is_comment(cells)):
            return i
    return known


def _has_numeric_column(rows: list[list[str]]) -> bool:
    columns = zip_longest(*(cells for cells in rows if not _is_comment(cells)), fillvalue="")
    return any(any(column) and all(map(is_value, column)) for column in columns)


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith("# ")


def _is_header(head: list[list[str]], expected: set[str]) -> bool:
    names = [cell for cell in head[0] if cell]
    if expected.intersection(map(name_key, names)):
        return True
    if any(map(is_value, names)) or set(names).intersection(chain(*head[1:])):
        return False
    numeric_below = len(head) > 1 and any(map(is_value, filter(None, head[1])))
    return (numeric_below and len(names) > 3) or not all(re.search(r"\d", name) for name in names)


def _with_row_names(path: Path, names: list[str], rows: list[list[str]], separator: str) -> list[str]:
    """R writes no name above its row names. Rows split by a decimal comma or a space look the same."""
    ids = [name for name in names if name_key(name) in map(name_key, ID_NAMES)]
    numbered = all(row[0].isdecimal() for row in rows) and rows[0][0] == "1"
    if separator == "," or (ids and not numbered):
        raise InputError(
            f"{path}: the rows have {len(names) + 1} cells and the header has {len(names)}. Name every "
            "column, and put quotes around values that hold the separator."
        )
    return ["", *names]


def _rectangle(path: Path, rows: Iterable[Row], names: list[str], padded: bool) -> Iterator[Row]:
    """Rows of the header's width, without comments and repeats of the header."""
    width = len(names)
    for number, cells in rows:
        if cells[0][:1] == "#" and (_is_comment(cells) or len(cells) == 1 < width):
            continue
        if len(cells) != width:
            if _extent(cells) > width or (len(cells) < width and not padded):
                raise InputError(
                    f"{path}, line {number}: {_extent(cells)} cells, but the table has {width} columns. "
                    "Write NA for a missing value, and put quotes around a value that holds the separator."
                )
            cells = cells[:width] + [""] * (width - len(cells))
        if cells != names:
            yield number, cells
