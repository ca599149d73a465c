"""Every method at its default settings: mean correlation over folds, and seconds for one fit."""

import pandas as pd

import gpdask
from benchmarks import harness
from benchmarks.harness import PAPER, against_truth, fresh, header, herd, one_fold, repeated, row

METHODS = [
    "gblup",
    "bayes-blup",
    "bayes-a",
    "bayes-b",
    "bayes-cpi",
    "bayes-r",
    "ssvs",
    "bann-gblup",
    "bann-100kb",
    "rf",
]
PUBLIC = {
    "wheat": ([f"yield_E{k}" for k in (1, 2, 3, 4)], []),
    "mice": (["Obesity.BMI", "Obesity.EndNormalBW", "Biochem.HDL", "Biochem.ALP"], ["--factor", "GENDER"]),
    "cattle_synbreed": (["Phenotype1", "Phenotype2"], []),
}


def show(summaries):
    """One row for each method; a column for each trait, then the mean time of a fit for each data set."""
    correlations = pd.concat(
        [
            s.pivot(index="method", columns="trait", values="correlation")[s["trait"].unique()]
            for s in summaries.values()
        ],
        axis=1,
    )
    gaps = correlations - correlations.loc["gblup"]
    header("Method", *correlations.columns, "Mean less GBLUP", "Worst", *(f"{name}, s" for name in summaries))
    for method in next(iter(summaries.values()))["method"].unique():
        seconds = [s.loc[s["method"] == method, "seconds"].mean() for s in summaries.values()]
        differences = (f"{value:+.4f}" for value in (gaps.loc[method].mean(), gaps.loc[method].min()))
        row(f"`{method}`", *(f"{value:.3f}" for value in correlations.loc[method]), *differences, *seconds)


def public():
    summaries = {}
    for name, (traits, options) in PUBLIC.items():
        folder, out = harness.reference_data() / name, fresh(name)
        chosen = (
            *repeated("--trait", traits),
            *repeated("--method", METHODS),
            *options,
            "--fold-column",
            "fold",
        )
        harness.gpdask("cv", folder / "geno.bed", folder / "pheno.tsv", *chosen, "--out", out, "--no-report")
        summaries[name] = gpdask.load_results(out).summary
    show(summaries)


def simulated():
    traits, out = ["milk", "fat_percent", "fertility"], fresh("simulated")
    folder = one_fold(herd(*PAPER), "fold")
    harness.study("cv", folder, out, traits, [*METHODS, "bann-gene"], *against_truth(*traits))
    results = gpdask.load_results(out)
    show({"simulated": results.summary})
    qtl = pd.read_csv(herd(*PAPER) / "qtl.tsv", sep="\t").query("major").iloc[0]
    header("Method", f"Largest effect on fat_percent (the QTL is at {qtl['chromosome']}:{qtl['position']:,})")
    for method in METHODS[:-1]:
        snps = results.snps.sel({"trait": "fat_percent", "method": method})
        top = snps.isel(variant=int(abs(snps["effect"]).argmax("variant")))
        row(f"`{method}`", f"{top['chromosome'].item()}:{top['position'].item():,}")


PARTS = [public, simulated]
