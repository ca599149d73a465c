"""How well each method predicts, and how the methods differ."""

import numpy as np
import pandas as pd

from gpdask.report.answer import LEVEL, leads, ranked_scores
from gpdask.report.blocks import (
    Blocks,
    Figure,
    by_method,
    decimals,
    interval,
    keys,
    method_colours,
    numbers,
    p_value,
    percent,
    signed,
    significant,
    table,
    texts,
    whole,
)
from gpdask.report.canvas import MUTED, ROW, Sheet, dot_plot, margin_for, reference_line, wrapped
from gpdask.study.results import Results

_MOST_POINTS = 2000


def score_figure(results: Results) -> Blocks:
    if not len(results.summary):
        return
    colours, traits = method_colours(results), ranked_scores(results).groupby("trait", sort=False)
    sheet = Sheet(len(traits), 3, ROW * (len(colours) + 0.6), margin_for(colours), gap=(0.3, 0.62))
    for row, (trait, scores) in enumerate(traits):
        scores = scores.set_index("method")
        names = {
            "score": scores["measure"].iloc[0].capitalize(),
            "mse": "Mean squared error",
            "slope": "Dispersion (slope)",
        }
        for column, (name, heading) in enumerate(names.items()):
            axes = sheet.panel(row, column, "" if column else str(trait), x=heading)
            value, error = scores[name], scores[f"{name}_se"]
            dot_plot(axes, colours, value, value - error, value + error, named=not column)
        reference_line(axes, 1)
    yield Figure(
        "accuracy",
        "Accuracy, error and dispersion",
        "A good method lies to the right in the first panel, to the left in the second and near 1 in the "
        "third, where less than 1 means that predictions are too spread out; bars are one standard error.",
        sheet.svg(),
    )


def score_table(results: Results) -> Blocks:
    if not len(results.summary):
        return
    scores = ranked_scores(results)
    columns = keys(scores)
    for name in ("accuracy", "correlation"):
        best = scores["best"] & (scores["measure"] == name)
        columns[name.capitalize()] = numbers(scores[name], decimals, scores[f"{name}_se"], best=best)
    others = {
        "slope": ("Slope", decimals),
        "bias": ("Bias", significant),
        "mse": ("MSE", significant),
        "log_mse": ("log MSE", decimals),
    }
    for name, (heading, write) in others.items():
        columns[heading] = numbers(scores[name], write, scores[f"{name}_se"])
    undefined = scores["folds_undefined"]
    columns["Folds undefined"] = numbers(undefined.where(undefined > 0), whole, flag=undefined > 0)
    errors = (
        "allow for the overlap of training sets" if scores["folds"].max() > 1 else "come from a bootstrap"
    )
    accuracy = (
        "accuracy is the correlation over the records' mean √reliability, "
        if scores["accuracy"].count()
        else ""
    )
    yield from table(
        "Scores on held-out animals",
        f"Each trait's highest score is bold, {accuracy}bias is predicted less observed, "
        f"and the standard errors {errors}.",
        columns,
    )


def difference_figure(results: Results) -> Blocks:
    if not len(results.comparisons) or not results.comparisons["difference"].count():
        return
    colours, winners = method_colours(results), ranked_scores(results).query("best")
    rows, columns = wrapped(len(winners), 4)
    sheet = Sheet(rows, columns, ROW * (len(colours) + 0.6), margin_for(colours), gap=(0.25, 0.66))
    for number, best in enumerate(winners.to_dict("records")):
        row, column = divmod(number, columns)
        behind = -leads(results, best["trait"], best["method"]).set_index("method")[
            ["difference", "ci_low", "ci_high"]
        ]
        behind.loc[best["method"]] = 0.0
        axes = sheet.panel(row, column, best["trait"], x=f"Difference in {best['measure']}")
        dot_plot(axes, colours, behind["difference"], behind["ci_high"], behind["ci_low"], named=not column)
        reference_line(axes, 0)
    yield Figure(
        "differences",
        "Distance from the highest score",
        "A method whose 95% interval crosses the dashed line may be as good as the best; the intervals, "
        "unlike the adjusted p-values, do not allow for the number of comparisons.",
        sheet.svg(),
    )


def mean_gains(results: Results) -> Blocks:
    if not len(results.comparisons) or results.comparisons["trait"].nunique() < 2:
        return
    methods = results.summary["method"].unique()
    scores = ranked_scores(results).pivot(index="trait", columns="method", values="score")[methods]
    gains = pd.DataFrame(
        {
            base: 100 * (scores.div(scores[base].where(scores[base] > 0), axis=0).mean() - 1)
            for base in methods
        }
    )
    gains = gains.mask(np.eye(len(methods), dtype=bool))
    yield from table(
        "Mean gain over traits",
        "Each number is how much higher the row's method scored than the column's, averaged over traits.",
        {"Method": texts(methods, "method")} | by_method(gains, percent),
    )


def tests(results: Results) -> Blocks:
    if not len(pairs := results.comparisons):
        return
    yield from table(
        "Tests between each pair of methods",
        f"Trust the adjusted p (corrected for overlapping folds, then by Holm; bold below {LEVEL}), since "
        "the Bonferroni t-test on replicates, given for comparison with published work, "
        "often calls chance differences real.",
        {
            "Trait": texts(pairs["trait"]),
            "Method": texts(pairs["method_a"], "method"),
            "Compared with": texts(pairs["method_b"], "method"),
            "Difference": numbers(pairs["difference"], signed),
            "95% interval": texts(map(interval, pairs["ci_low"], pairs["ci_high"]), "number"),
            "Gain": numbers(pairs["gain_percent"], percent),
            "Adjusted p": numbers(pairs["p_holm"], p_value, best=pairs["p_holm"] < LEVEL),
            "Bonferroni p": numbers(pairs["bonferroni_p"], p_value),
            "Correlation of predictions": numbers(pairs["prediction_correlation"]),
        },
    )


def scatter_figures(results: Results) -> Blocks:
    if not len(predictions := results.predictions):
        return
    colours = method_colours(results)
    first = predictions[predictions["replicate"] == predictions["replicate"].iloc[0]]
    for trait, animals in first.dropna(subset=["observed", "predicted"]).groupby("trait", sort=False):
        methods = animals.groupby("method", sort=False)
        rows, columns = wrapped(max(len(methods), 3), 6)
        sheet = Sheet(rows, columns, min(5.6 / columns, 1.6), gap=(0.2, 0.6))
        for number, (method, points) in enumerate(methods):
            row, column = divmod(number, columns)
            axes = sheet.panel(row, column, str(method), x="Predicted", y="" if column else "Observed")
            shown = points.sample(min(len(points), _MOST_POINTS), random_state=0)
            size = float(np.clip(50 / np.sqrt(len(shown)), 1.4, 3.5))
            axes.plot(
                shown["predicted"],
                shown["observed"],
                "o",
                color=colours[str(method)],
                markersize=size,
                alpha=0.5,
                rasterized=True,
                antialiased=False,  # unseen at this resolution, and several times the bytes
            )
            # The same limits in every panel, so that spreads can be compared.
            axes.update_datalim(animals[["predicted", "observed"]].agg(["min", "max"]).to_numpy())
            ends = [animals["predicted"].min(), animals["predicted"].max()]
            axes.plot(ends, ends, color=MUTED, linewidth=0.6, linestyle=(0, (3, 2)))
            if column:
                axes.set_yticks([])
        which = (
            f"{_MOST_POINTS:,} animals drawn at random" if methods.size().max() > _MOST_POINTS else "animals"
        )
        replicate = " in the first replicate" if len(first) < len(predictions) else ""
        yield Figure(
            f"predictions {trait}",
            f"Predicted and observed {trait}",
            f"Points are {which}, held out{replicate}; "
            "unbiased predictions scatter evenly about the dashed line.",
            sheet.svg(),
        )
