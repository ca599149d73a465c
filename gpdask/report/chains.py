"""Whether the Markov chains converged, and their traces."""

import numpy as np
import pandas as pd

from gpdask.report.blocks import Blocks, Figure, decimals, keys, method_colours, numbers, table, texts, whole
from gpdask.report.canvas import MUTED, WASH, WIDTH, Sheet, label
from gpdask.study.results import Results

LEAST_EFFECTIVE_SIZE, MOST_RHAT, MOST_GEWEKE = 100, 1.1, 3
_QUANTITIES = {  # a name, and a shorter one
    "genetic_variance": ("genetic variance σg²", "σg²"),
    "residual_variance": ("residual variance σe²", "σe²"),
    "polygenic_variance": ("polygenic σu²", "σu²"),
    "included": ("SNPs with an effect", "SNPs"),
    "pi": ("π", "π"),
}
_MOST_TRACES = 8


def diagnostics(results: Results) -> Blocks:
    if not len(fits := _sampled(results)):
        return
    rows = pd.DataFrame([_worst(own) for _, own in fits.groupby(["trait", "method"], sort=False)])
    converged = [f"{n:,.0f} of {total:,}" for n, total in zip(rows["converged"], rows["fits"], strict=True)]
    marks = np.where(rows["converged"] < rows["fits"], "flag", "")
    yield from table(
        "Convergence",
        f"An effective size below {LEAST_EFFECTIVE_SIZE}, an R-hat above {MOST_RHAT} or a Geweke |z| above "
        f"{MOST_GEWEKE} in any fit is marked: it calls for longer chains before that quantity is quoted, "
        "but is common and no fault in converged predictions, which settle long before π does.",
        keys(rows)
        | {
            "Predictions converged": [
                cell._replace(mark=mark) for cell, mark in zip(texts(converged, "number"), marks, strict=True)
            ],
            "Most iterations": numbers(rows["iterations"], whole),
            "Least effective size": numbers(rows["ess"], whole, flag=rows["ess"] < LEAST_EFFECTIVE_SIZE),
            "Highest R-hat": numbers(rows["rhat"], lambda v: decimals(v, 2), flag=rows["rhat"] > MOST_RHAT),
            "Highest Geweke |z|": numbers(
                rows["geweke"], lambda v: decimals(v, 1), flag=rows["geweke"] > MOST_GEWEKE
            ),
            "Not yet settled": texts(rows["unsettled"], "number"),
        },
    )


def unconverged(results: Results) -> Blocks:
    fits = (
        _sampled(results)
        .query("converged == 0")
        .reindex(columns=["trait", "method", "replicate", "fold", "iterations", "agreement"])
    )
    yield from table(
        "Chains whose predictions had not converged",
        "Agreement is the correlation between predictions from a chain's two halves, "
        "so a value near 1 means that little would change.",
        keys(fits)
        | {
            "Replicate": texts(fits["replicate"]),
            "Fold": texts(fits["fold"]),
            "Iterations": numbers(fits["iterations"], whole),
            "Agreement": numbers(fits["agreement"], lambda value: decimals(value, 4)),
        },
    )


def trace_figure(results: Results) -> Blocks:
    if not len(fits := _sampled(results)):
        return
    fits = fits.sort_values("agreement", na_position="first").drop_duplicates(["trait", "method"])
    typical = ~fits.duplicated("method")
    troubled = ~typical & (fits["converged"] == 0)
    fits = fits[typical | (troubled & (troubled.cumsum() <= _MOST_TRACES - typical.sum()))].sort_index()
    traces, colours = results.traces.sel(fit=fits.index.to_numpy()), method_colours(results)
    names = [name for name in _QUANTITIES if name in traces and traces[name].notnull().any()]
    sheet = Sheet(len(fits), len(names), 0.62, left=0.45, gap=(0.48, 0.6), top=0.36)
    for row, fit in enumerate(fits.to_dict("records")):
        sheet.write(0.45, sheet.top_of(row) + 0.21, _describe(fit), weight="bold")
        for column, name in enumerate(names):
            chains = traces[name].to_numpy()[row]
            if np.isnan(chains).all():
                continue
            axes = sheet.panel(row, column, x="Iteration" if row == len(fits) - 1 else "")
            axes.text(0, 1.08, _QUANTITIES[name][0], transform=axes.transAxes, color=MUTED)
            axes.axvspan(0, fit["burn_in"], color=WASH, linewidth=0)
            x = np.linspace(0, fit["iterations"], chains.shape[1])
            for number, chain in enumerate(chains):
                axes.plot(x, chain, color=colours[fit["method"]], linewidth=0.5, alpha=0.4 if number else 1)
            axes.margins(x=0)
    yield Figure(
        "traces",
        "Chain traces",
        "A settled chain wanders about one level after its shaded burn-in; shown are each method's least "
        f"converged fit and, up to {_MOST_TRACES} rows, that of other traits "
        "whose predictions had not converged.",
        sheet.svg(),
    )


def _sampled(results: Results) -> pd.DataFrame:
    """The fits that ran a chain."""
    fits = results.fits.assign(converged=results.fits.get("converged", np.nan))
    return fits[fits["converged"].notna()]


def _worst(fits: pd.DataFrame) -> dict[str, object]:
    """The worst of each diagnostic over these fits and their quantities, and the quantities that it marks."""
    ess, rhat, geweke = (
        fits.reindex(columns=[f"{name}_{kind}" for name in _QUANTITIES])
        .set_axis([symbol for _, symbol in _QUANTITIES.values()], axis=1)
        .abs()
        for kind in ("ess", "rhat", "geweke")
    )
    marked = ((ess < LEAST_EFFECTIVE_SIZE) | (rhat > MOST_RHAT) | (geweke > MOST_GEWEKE)).any()
    return {
        "trait": fits["trait"].iloc[0],
        "method": fits["method"].iloc[0],
        "fits": len(fits),
        "converged": fits["converged"].sum(),
        "iterations": fits["iterations"].max(),
        "ess": ess.min().min(),
        "rhat": rhat.max().max(),
        "geweke": geweke.max().max(),
        "unsettled": ", ".join(marked.index[marked]) or None,
    }


def _describe(fit: dict) -> str:
    parts = [f"{label(fit['method'], WIDTH / 3)} on {label(fit['trait'])}"]
    parts += [f"{name} {label(str(fit[name]), 0.6)}" for name in ("replicate", "fold") if name in fit]
    return ", ".join(parts) + ("" if fit["converged"] else ": not converged")
