"""How long each method took."""

import numpy as np
from matplotlib.ticker import NullLocator

from gpdask.report.blocks import (
    Blocks,
    Figure,
    averaged,
    by_method,
    method_colours,
    significant,
    table,
    texts,
    trait_by_method,
)
from gpdask.report.canvas import ROW, Sheet, dot_plot, margin_for, tick_text
from gpdask.study.results import Results

_SHORTEST = 1e-3  # seconds: a logarithm needs more than zero


def time_figure(results: Results) -> Blocks:
    seconds = results.fits["seconds"].clip(lower=_SHORTEST).groupby(results.fits["method"])
    if len(seconds) < 2:
        return
    colours = method_colours(results)
    sheet = Sheet(1, 1, ROW * (len(colours) + 0.6), margin_for(colours), top=0.05)
    axes = sheet.panel(0, 0, x="Seconds for one fit")
    dot_plot(axes, colours, seconds.mean(), seconds.min(), seconds.max(), named=True)
    axes.set_xscale("log")
    axes.set_xlim(
        10 ** np.floor(np.log10(0.9 * seconds.min().min())),
        10 ** np.ceil(np.log10(1.1 * seconds.max().max())),
    )
    axes.xaxis.set_major_formatter(tick_text)
    axes.xaxis.set_minor_locator(NullLocator())
    yield Figure(
        "time",
        "Time by method",
        "Dots are means and bars run from the quickest fit to the slowest, "
        "on a scale that rises tenfold at each tick.",
        sheet.svg(),
    )


def time_table(results: Results) -> Blocks:
    seconds = trait_by_method(results, "seconds")
    yield from table(
        "Seconds for one fit",
        f"Each is a fit's own time{averaged(results)}, without what the whole study shares, "
        "such as the relationship matrix.",
        {"Trait": texts(seconds.index)} | by_method(seconds, significant),
    )
