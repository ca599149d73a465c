"""Correlations of held-out predictions between samplers that should agree."""

import numpy as np
import pandas as pd

from benchmarks.harness import fresh, header, reference_data, row
from benchmarks.training import Fold
from gpdask.data.importing import open_genotypes

LONG = "iterations=50000,burn_in=20000,thin=50"


def real(name, trait):
    folder = reference_data() / name
    table = pd.read_csv(folder / "pheno.tsv", sep="\t", dtype={"id": str})
    return Fold.of(open_genotypes(folder / "geno.bed", fresh(name)), table, trait)


def correlation(a, b):
    return f"{np.corrcoef(a, b)[0, 1]:.4f}"


def with_bglr():
    header("Data", "Method, default stop", "Correlation with BGLR, 10,000 iterations")
    for name, trait in (("wheat", "yield_E1"), ("mice", "Obesity.BMI")):
        fold = real(name, trait)
        for label, model in (("bayes-b", "BayesB"), ("bayes-cpi", "BayesC")):
            ours = fold.predict(fold.fit(label)["snp_effect"])
            row(f"{name} {trait}", label, correlation(ours, fold.bglr(model, 10_000, 2000)["predicted"]))


def _long_chains(folds):
    header("Data", "Method", "Iterations at the default stop", "Correlation with 50,000")
    for name, fold in folds.items():
        for label, start in (("bayes-b", ""), ("bayes-cpi", ",pi=0.995")):
            models = fold.fit(label, 1), fold.fit(f"{label}:{LONG}{start}", 2)
            values = [fold.predict(model["snp_effect"]) for model in models]
            row(name, label, float(models[0]["stat_iterations"]), correlation(*values))


def mice():
    _long_chains({f"mice {trait}": real("mice", trait) for trait in ("Obesity.BMI", "Biochem.HDL")})


def simulated():
    _long_chains(
        {f"simulated {trait}": Fold.simulated(trait, weighted=True) for trait in ("milk", "fat_percent")}
    )


PARTS = [with_bglr, mice, simulated]
