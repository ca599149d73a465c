"""One fold of the paper's size beside BGLR's BayesB: time, memory, and Monte Carlo error for the time."""

import numpy as np

from benchmarks.harness import (
    PAPER,
    SIX_METHODS,
    against_truth,
    cpu_seconds,
    fresh,
    header,
    herd,
    one_fold,
    row,
    study,
)
from benchmarks.training import Fold

TARGET = 0.001  # Monte Carlo variance, as a share of the predictions' variance


def beside_bglr():
    fold, ours = Fold.simulated(), []
    bglr = fold.bglr("BayesB", 1500, 500)
    folder = one_fold(herd(*PAPER), "fold")
    header("Job, one core", "Seconds", "Peak GB", "BGLR's time over this")
    row(f"BGLR {bglr['version']} BayesB, 1,500 iterations", bglr["seconds"], bglr["gigabytes"], "")
    for methods in (SIX_METHODS, ("bayes-cpi",), ("bann-100kb", "bann-gene"), ("bann-gblup",)):
        run = study("cv", folder, fresh("run"), ["milk"], methods, *against_truth("milk"), "--workers", 1)
        row(
            f"`gpdask cv`: {', '.join(methods)}",
            run.seconds,
            run.gigabytes,
            f"{bglr['seconds'] / run.seconds:.1f}×",
        )

    def chain():
        ours.append(
            fold.predict(fold.fit("bayes-b:iterations=1500,burn_in=500,thin=5", len(ours))["snp_effect"])
        )

    seconds = cpu_seconds(chain, 5)
    # The mean of our chains stands in for the posterior mean; its own error is taken out of BGLR's.
    our_error, centre = np.var(ours, axis=0, ddof=1).mean(), np.mean(ours, axis=0)
    their_error = np.var(bglr["predicted"] - centre) - our_error / len(ours)
    header(
        "BayesB, 1,500 iterations, burn-in 500, thin 5",
        "Seconds",
        "Monte Carlo variance",
        f"Seconds to {TARGET:.1%}",
    )
    for name, time, error in (("BGLR", bglr["seconds"], their_error), ("gpdask", seconds, our_error)):
        row(name, time, f"{error / centre.var():.3%}", time * (1 + 2 * error / centre.var() / TARGET) / 3)


PARTS = [beside_bglr]
