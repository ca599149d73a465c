"""The first paper's study, on a simulated herd of its size and on two cores."""

import gpdask
from benchmarks.harness import PAPER, SIX_METHODS, against_truth, fresh, header, herd, one_fold, row, study

TRAITS = ["milk", "protein", "fat_percent", "conformation", "feet_legs", "scs", "fertility"]
CHAIN = "iterations=50000,burn_in=20000,thin=50"
NETWORK = "tolerance=1e-4,alpha_tolerance=0,max_iterations=10000"
AS_PUBLISHED = (
    "gblup",
    f"bayes-b:{CHAIN}",
    f"bayes-cpi:{CHAIN}",
    f"bann-100kb:{NETWORK}",
    f"bann-gene:{NETWORK}",
    "rf:tune=cv",
)


def show(run, out):
    header("Method", "Mean correlation", "Seconds for one fit")
    for method, rows in gpdask.load_results(out).metrics.groupby("method", sort=False):
        row(f"`{method}`", rows["correlation"].mean(), rows["seconds"].mean())
    print(f"\n{run.seconds:,.0f} s on the clock, {run.gigabytes:.1f} GB at the peak.")


def replicate():
    out = fresh("replicate")
    show(study("cv", herd(*PAPER), out, TRAITS, SIX_METHODS, "--replicates", 1, "--workers", 2), out)


def published_settings():
    folder, out = one_fold(herd(*PAPER), "fold"), fresh("published")
    show(study("cv", folder, out, ["milk"], AS_PUBLISHED, *against_truth("milk"), "--workers", 2), out)


PARTS = [replicate, published_settings]
