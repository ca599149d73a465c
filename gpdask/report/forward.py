"""Forward validation: results by year, and the LR statistics."""

import itertools

from matplotlib.ticker import MaxNLocator

from gpdask.report.blocks import (
    Blocks,
    Figure,
    decimals,
    keys,
    method_colours,
    numbers,
    significant,
    table,
    texts,
    whole,
)
from gpdask.report.canvas import ROW, Sheet, wrapped
from gpdask.study.results import Results


def year_figure(results: Results) -> Blocks:
    if not len(years := results.years) or years["year"].nunique() < 2:
        return
    colours, traits = method_colours(results), years.groupby("trait", sort=False)
    markers = dict(zip(colours, itertools.cycle("osD^vP")))
    rows, columns = wrapped(len(traits), 3)
    sheet = Sheet(rows, columns, 1.4, gap=(0.6, 0.6), top=0.3 + ROW * -(-len(colours) // 4))
    sheet.key(colours, markers)
    for number, (trait, scores) in enumerate(traits):
        name = "accuracy" if scores["accuracy"].count() else "correlation"
        axes = sheet.panel(*divmod(number, columns), str(trait), x="Year", y=name.capitalize())
        for place, (method, colour) in enumerate(colours.items()):
            own = scores[scores["method"] == method]
            x = own["year"] + 0.4 * ((place + 0.5) / len(colours) - 0.5)  # side by side, so bars do not hide
            axes.plot(x, own[name], color=colour, marker=markers[method], markersize=3.5)
            axes.vlines(
                x, own[name] - own[f"{name}_se"], own[name] + own[f"{name}_se"], colour, linewidth=0.6
            )
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    yield Figure(
        "years",
        "Validation by year",
        "Scores tend to fall as animals grow more distant from the training set; "
        "bars are one bootstrap standard error.",
        sheet.svg(),
    )


def year_table(results: Results) -> Blocks:
    if not len(years := results.years):
        return
    yield from table(
        "Scores by year",
        "Each year's animals are scored by themselves, so a year with few of them has wide standard errors.",
        keys(years)
        | {
            "Year": texts(f"{year:g}" for year in years["year"]),
            "Animals": numbers(years["n_test"], whole),
            "Accuracy": numbers(years["accuracy"], decimals, years["accuracy_se"]),
            "Correlation": numbers(years["correlation"], decimals, years["correlation_se"]),
            "Slope": numbers(years["slope"], decimals, years["slope_se"]),
            "MSE": numbers(years["mse"], significant, years["mse_se"]),
        },
    )


def lr_table(results: Results) -> Blocks:
    if not len(lr := results.lr):
        return
    yield from table(
        "LR statistics",
        "These compare the young animals' breeding values without and with their own records: expect bias 0 "
        "and dispersion 1, and never rank methods by the ratio, which is 1 for one that ignores new records.",
        keys(lr)
        | {
            "Bias": numbers(lr["bias"], significant),
            "Dispersion": numbers(lr["dispersion"]),
            "Ratio of accuracies": numbers(lr["ratio"]),
            "Accuracy": numbers(lr["accuracy"]),
        },
    )
