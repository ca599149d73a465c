"""SNPs and SNP sets in summary: set sizes, standard errors, inclusion probabilities, variance explained."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from gpdask.report.blocks import (
    Blocks,
    Figure,
    averaged,
    by_method,
    columns_of,
    decimals,
    keys,
    method_colours,
    numbers,
    significant,
    table,
    texts,
    trait_by_method,
    whole,
)
from gpdask.report.canvas import MUTED, ROW, Sheet, dot_plot, margin_for, wrapped
from gpdask.study.results import Results

_LEVELS = {"snp_pip": "SNPs", "set_pip": "Sets", "set_nonadditive_pip": "Sets, non-additive"}
_LAYERS = {"pve_snp": "SNP layer", "pve_set": "set layer", "pve_background": "background"}
_MOST_BARS = 40
_LEADING = 3


def set_sizes(results: Results) -> Blocks:
    if not len(results.sets) or results.sets["size"].max() <= 1:
        return
    colours, methods = method_colours(results), results.sets.groupby("method", sort=False)
    rows, columns = wrapped(len(methods), 3)
    sheet = Sheet(rows, columns, 1.2, gap=(0.6, 0.6))
    for number, (method, sets) in enumerate(methods):
        sizes = sets["size"][sets["trait"] == sets["trait"].iloc[0]].round().to_numpy()
        width = np.ceil(sizes.max() / _MOST_BARS)
        counts, edges = np.histogram(sizes, np.arange(0.5, sizes.max() + width, width))
        axes = sheet.panel(*divmod(number, columns), str(method), x="SNPs in the set", y="Sets")
        axes.bar(edges[:-1] + width / 2, counts, 0.85 * width, color=colours[str(method)])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        words = f"{len(sizes):,} sets\nmean {sizes.mean():.1f}, largest {sizes.max():,.0f}"
        axes.text(1, 1, words, transform=axes.transAxes, ha="right", va="top", color=MUTED)
        axes.margins(y=0.3)
    yield Figure(
        "set sizes",
        "SNPs per set",
        "Each set is one neuron of the network, so a tall bar at 1 means that most neurons see a single SNP.",
        sheet.svg(),
    )


def standard_errors(results: Results) -> Blocks:
    errors = trait_by_method(results, "snp_se_mean")
    yield from table(
        "Standard errors of SNP effects",
        f"Each is the mean posterior standard deviation of an effect per allele copy{averaged(results)}; a "
        "prior that shrinks harder gives smaller ones.",
        {"Trait": texts(errors.index)} | by_method(errors, significant),
    )


def inclusion(results: Results) -> Blocks:
    kinds = {f"{level}_{kind}": kind for level in _LEVELS for kind in ("mean", "min", "max")}
    fits = columns_of(results.fits, *kinds)
    rows = fits.groupby(["trait", "method"], sort=False, as_index=False).agg(kinds)
    columns = keys(rows)
    for level, heading in _LEVELS.items():
        ranges = zip(rows[f"{level}_min"], rows[f"{level}_max"], strict=True)
        columns[f"{heading}: mean"] = numbers(rows[f"{level}_mean"], lambda value: decimals(value, 4))
        columns[f"{heading}: range"] = texts(
            (f"{decimals(low)} to {decimals(high)}" if np.isfinite(low) else None for low, high in ranges),
            "number",
        )
    yield from table(
        "Posterior inclusion probabilities (PIPs)",
        "A PIP is the probability that a SNP or a set has an effect of its own, beyond any genomic "
        "background in the model; ranges are over all fits.",
        columns,
    )


def leading_sets(results: Results) -> Blocks:
    if not len(results.sets):
        return
    groups = results.sets.groupby(["trait", "method"], sort=False)
    ranked = results.sets.assign(
        group=groups.ngroup(), rank=groups["pip"].rank(method="first", ascending=False)
    )
    sets = ranked[ranked["rank"] <= _LEADING].sort_values(["group", "rank"])
    placed = sets["position"] > 0
    yield from table(
        "Sets with the highest PIPs",
        f"These are each method's first {_LEADING} sets{averaged(results)}; "
        "one with a low PIP is no evidence of an effect.",
        keys(sets)
        | {
            "Set": texts(sets["name"]),
            "Chromosome": texts(sets["chromosome"].where(placed)),
            "Position": numbers(sets["position"].where(placed), whole),
            "SNPs": numbers(sets["size"], whole),
            "PIP": numbers(sets["pip"]),
            "Non-additive PIP": numbers(sets.reindex(columns=["nonadditive_pip"])["nonadditive_pip"]),
        },
    )


def variance_explained(results: Results) -> Blocks:
    fits = columns_of(results.fits, *_LAYERS).dropna(axis=1, how="all")
    if not len(fits):
        return
    layers = {name: heading for name, heading in _LAYERS.items() if name in fits}
    colours = {
        method: colour
        for method, colour in method_colours(results).items()
        if method in fits["method"].to_numpy()
    }
    traits = fits.groupby("trait", sort=False)
    sheet = Sheet(len(traits), len(layers), ROW * (len(colours) + 0.6), margin_for(colours), gap=(0.3, 0.62))
    for row, (trait, own) in enumerate(traits):
        for column, (name, heading) in enumerate(layers.items()):
            axes = sheet.panel(row, column, "" if column else str(trait), x=f"PVE, {heading}")
            values = own.groupby("method")[name]
            mean, error = values.mean(), values.sem()
            dot_plot(axes, colours, mean, mean - error, mean + error, named=not column)
            top = max(1.08 * fits[list(layers)].max().max(), 0.01)
            axes.set_xlim(-0.03 * top, top)
    bars = " (bars: standard errors over folds)" if averaged(results) else ""
    shrunken = (
        ", and beside a background they are shrunken variances that do not sum to h²"
        if "pve_background" in layers
        else ""
    )
    yield Figure(
        "variance explained",
        "Phenotypic variance explained (PVE)",
        f"A higher PVE for sets than for SNPs is no evidence of non-additive effects, since these "
        f"shares{bars} describe the fit to the training records{shrunken}.",
        sheet.svg(),
    )
