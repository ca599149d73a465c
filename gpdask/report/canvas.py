"""Drawing with matplotlib: one style, panels at fixed places, and SVG.

Panels are placed by arithmetic because a layout engine would draw every figure twice.
"""

import io
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

WIDTH = 7.2  # inches: two columns of a journal
INK, MUTED, RULE, WASH = "#1f2933", "#5f6b76", "#b8c0c8", "#f0f2f4"
ROW = 0.15  # inches for each method of a dot plot
_LETTER = 0.056  # inches: a generous mean width
_STYLE: dict[Any, Any] = {
    "font.size": 7,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "text.parse_math": False,  # a $ in a user's label is a $
    "svg.fonttype": "none",  # text stays editable, and the viewer supplies glyphs that this machine lacks
    "svg.hashsalt": "gpdask",
    "figure.dpi": 300,
    "axes.edgecolor": RULE,
    "axes.facecolor": "none",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # a fixed place, or each panel would be measured to find one
    "lines.linewidth": 0.9,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0,
    **{
        f"{axis}tick.{name}": value
        for axis in "xy"
        for name, value in {
            "color": RULE,
            "labelcolor": MUTED,
            "labelsize": 6.5,
            "major.size": 2,
            "major.width": 0.6,
            "major.pad": 2,
        }.items()
    },
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw in the report's style, whatever the caller's, which is then restored."""
    defaults = {name: value for name, value in mpl.rcParamsDefault.items() if name != "backend"}
    with mpl.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        yield


def label(text: str, inches: float = 1.7) -> str:
    """A user's text, fit for XML and for this width. It keeps both ends, where labels differ."""
    text, most = "".join(c if c.isprintable() else " " for c in text), max(int(inches / _LETTER), 5)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def margin_for(labels: Iterable[str]) -> float:
    """The inches that these labels need at the left of a panel."""
    return 0.2 + _LETTER * max(len(label(text)) for text in labels)


def tick_text(value: float, _: object = None) -> str:
    """A tick's value, kept short with k and M."""
    size, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e4 else (1, "")
    return f"{value / size:z.6g}{suffix}".replace("-", "−")


class Sheet:
    """A figure of equal panels. All lengths are in inches; `gap` is (across, down)."""

    def __init__(
        self,
        rows: int,
        columns: int,
        height: float,
        left: float = 0.55,
        gap: tuple[float, float] = (0.3, 0.45),
        top: float = 0.22,
        bottom: float = 0.38,
    ) -> None:
        self.width = (WIDTH - left - 0.15 - gap[0] * (columns - 1)) / columns
        self.height, self._left, self._top, self._gap = height, left, top, gap
        self._total = top + rows * height + (rows - 1) * gap[1] + bottom
        self._figure = Figure((WIDTH, self._total))

    def panel(self, row: int, column: int, title: str = "", x: str = "", y: str = "", span: int = 1) -> Axes:
        """Axes over `span` columns, with a title above and the names of `x` and `y`."""
        left, top = self._left + column * (self.width + self._gap[0]), self.top_of(row)
        width, bottom = span * self.width + (span - 1) * self._gap[0], top - self.height
        axes = self._figure.add_axes(
            (left / WIDTH, bottom / self._total, width / WIDTH, self.height / self._total)
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_label_coords(0, 0)  # unused, but an automatic place would cost measuring every tick
            axis.set_major_locator(MaxNLocator(4 if width > 1.2 else 3, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(tick_text)
        self.write(left, top + 0.07, label(title, width + self._gap[0] / 2), weight="bold")
        self.write(left + width / 2, bottom - 0.3, x, ha="center", color=MUTED)
        self.write(
            left - 0.46, bottom + self.height / 2, y, rotation=90, ha="center", va="center", color=MUTED
        )
        return axes

    def top_of(self, row: int) -> float:
        return self._total - self._top - row * (self.height + self._gap[1])

    def write(self, x: float, y: float, text: str, **style: Any) -> None:
        if text:
            self._figure.text(x / WIDTH, y / self._total, text, **style)

    def key(self, colours: Mapping[str, str], markers: Mapping[str, str]) -> None:
        """Name the methods along the top, four to a line."""
        for number, (method, colour) in enumerate(colours.items()):
            x, y = self._left + number % 4 * 1.6, self._total - 0.12 - number // 4 * ROW
            place = [x / WIDTH], [(y + 0.03) / self._total]
            self._figure.add_artist(Line2D(*place, color=colour, marker=markers[method]))
            self.write(x + 0.08, y, label(method, 1.45))

    def svg(self) -> bytes:
        file = io.BytesIO()
        FigureCanvasSVG(self._figure).print_svg(file, metadata={"Date": None, "Creator": None})
        return file.getvalue()


def wrapped(count: int, most: int) -> tuple[int, int]:
    """The rows and columns that hold `count` panels evenly, with at least two columns."""
    rows = -(-count // most)
    return rows, max(-(-count // rows), 2)


def dot_plot(
    axes: Axes, colours: Mapping[str, str], values: pd.Series, low: pd.Series, high: pd.Series, named: bool
) -> None:
    """A row for each method of `colours`: a dot, and a bar from `low` to `high` (Series by method)."""
    for row, (method, colour) in enumerate(colours.items()):
        if np.isfinite(value := values.get(method, np.nan)):
            axes.plot([low[method], value, high[method]], [row] * 3, color=colour, marker="o", markevery=[1])
        if named:
            axes.annotate(
                label(method),
                (0, row),
                (-4, 0),
                axes.get_yaxis_transform(),
                "offset points",
                ha="right",
                va="center",
            )
    axes.set(ylim=(len(colours) - 0.3, -0.7), yticks=[])
    axes.margins(x=0.08)


def reference_line(axes: Axes, x: float) -> None:
    axes.axvline(x, color=MUTED, linewidth=0.6, linestyle=(0, (3, 2)), zorder=1)
