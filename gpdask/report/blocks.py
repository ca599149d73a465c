"""The tables and figures that a page is made of, and how numbers and names are written in them."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from gpdask.study.results import Results

UNDEFINED = "–"
# Okabe and Ito's colours, then Paul Tol's: both sets stay distinct to colour-blind readers.
_PALETTE = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #332288 #882255 #999933 #555555"
_MOST_ROWS = 500


class Cell(NamedTuple):
    """`kind` is ``text``, ``method`` or ``number``; `mark` is ``best``, ``flag`` or nothing."""

    text: str
    kind: str = "text"
    error: str = ""
    mark: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    kind: ClassVar[str] = "table"
    title: str
    caption: str
    header: list[Cell]
    rows: list[tuple[Cell, ...]]
    omitted: int


@dataclass(frozen=True, eq=False)
class Figure:
    """`name` is the stem of its file."""

    kind: ClassVar[str] = "figure"
    name: str
    title: str
    caption: str
    svg: bytes


Block = Table | Figure
Blocks = Iterator[Block]
Format = Callable[[float], str]


def method_colours(results: Results) -> dict[str, str]:
    """Each method's colour, in the order in which the user gave them."""
    return dict(zip(results.snps["method"].to_numpy().tolist(), itertools.cycle(_PALETTE.split())))


def decimals(value: float, places: int = 3, sign: str = "") -> str:
    return f"{value:{sign}z,.{places}f}".replace("-", "−") if math.isfinite(value) else UNDEFINED


def signed(value: float) -> str:
    return decimals(value, sign="+")


def whole(value: float) -> str:
    return decimals(value, 0)


def percent(value: float) -> str:
    return f"{decimals(value, 1, '+')}%" if math.isfinite(value) else UNDEFINED


def significant(value: float) -> str:
    """Three significant digits, for values on a trait's own scale."""
    if not math.isfinite(value) or value == 0:
        return whole(value)
    power = math.floor(math.log10(abs(value)))
    return decimals(value, max(2 - power, 0)) if -5 < power < 9 else f"{value:.2e}".replace("-", "−")


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else decimals(value)


def interval(low: float, high: float) -> str:
    return f"{signed(low)} to {signed(high)}" if math.isfinite(low) else UNDEFINED


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """``a, b and c``."""
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def texts(values: Iterable[Any], kind: str = "text") -> list[Cell]:
    return [Cell(UNDEFINED if pd.isna(value) else str(value), kind) for value in values]


def numbers(
    values: Iterable[float],
    write: Format = decimals,
    errors: Iterable[float] | None = None,
    **marks: Iterable[bool],
) -> list[Cell]:
    """A column of numbers, with their standard errors, and marked where ``best=`` or ``flag=`` is true."""
    cells = [Cell(write(value), "number") for value in values]
    if errors is not None:
        pairs = zip(cells, errors, strict=True)
        cells = [cell._replace(error=write(error)) if math.isfinite(error) else cell for cell, error in pairs]
    for mark, where in marks.items():
        cells = [cell._replace(mark=mark) if on else cell for cell, on in zip(cells, where, strict=True)]
    return cells


def keys(rows: pd.DataFrame) -> dict[str, list[Cell]]:
    """The columns that say which trait and method a row is about."""
    return {"Trait": texts(rows["trait"]), "Method": texts(rows["method"], "method")}


def table(title: str, caption: str, columns: Mapping[Any, Sequence[Cell]]) -> Blocks:
    """A table without its undefined columns; nothing if it has no rows. A heading is text or a `Cell`."""
    kept = {name: cells for name, cells in columns.items() if any(cell.text != UNDEFINED for cell in cells)}
    header = [
        name if isinstance(name, Cell) else Cell(name, "number" if cells[0].kind == "number" else "text")
        for name, cells in kept.items()
    ]
    if rows := list(zip(*kept.values(), strict=True)):
        yield Table(title, caption, header, rows[:_MOST_ROWS], max(len(rows) - _MOST_ROWS, 0))


def by_method(values: pd.DataFrame, write: Format) -> dict[Cell, list[Cell]]:
    """The columns of a table that has one for each method."""
    return {Cell(str(method), "method number"): numbers(column, write) for method, column in values.items()}


def columns_of(rows: pd.DataFrame, *names: str) -> pd.DataFrame:
    """The trait, the method and these statistics, in the rows that have any of them."""
    return rows.reindex(columns=["trait", "method", *names]).dropna(subset=list(names), how="all")


def fit_means(results: Results, *names: str) -> pd.DataFrame:
    """Statistics averaged over folds, for each trait and method that has any of them."""
    return columns_of(results.fits, *names).groupby(["trait", "method"], sort=False, as_index=False).mean()


def trait_by_method(results: Results, name: str) -> pd.DataFrame:
    """One statistic averaged over folds, (traits, methods that have it)."""
    means = fit_means(results, name)
    wide = means.pivot(index="trait", columns="method", values=name)
    return wide.reindex(index=means["trait"].unique(), columns=means["method"].unique())


def averaged(results: Results) -> str:
    """The words to add to a caption whose values are means over folds."""
    return ", averaged over folds" if results.fits.duplicated(["trait", "method"]).any() else ""
