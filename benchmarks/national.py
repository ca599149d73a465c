"""A chip on more animals than G can hold, through the command line on two cores."""

import numpy as np

import gpdask
from benchmarks import harness
from benchmarks.harness import PAPER, WORK, fresh, header, herd, row, study
from benchmarks.training import Fold

SNPS = 50_000


def routes():
    fold = Fold.simulated(weighted=True)
    models = [fold.fit(f"gblup:solver={solver}") for solver in ("dense", "iterative")]
    correlation = np.corrcoef([fold.predict(model["snp_effect"]) for model in models])[0, 1]
    heritabilities = " and ".join(f"{model['stat_h2']:.4f}" for model in models)
    print(
        f"\nWith G and without, at {PAPER[0]:,} animals: correlation {correlation:.7f}, h² {heritabilities}"
    )


def growth():
    header("`gpdask fit`, `gblup:solver=iterative`", "Seconds", "Peak GB", "h²")
    for animals in (10_000, 100_000):
        out = fresh("national")
        run = study("fit", herd(animals, SNPS), out, ["milk"], ["gblup:solver=iterative"])
        row(f"{animals:,} × {SNPS:,}", run.seconds, run.gigabytes, gpdask.load_results(out).fits["h2"][0])


def iterations():
    """Why the time grows faster than the herd: the equations' condition number grows with it."""
    header("Without reliabilities", "Condition number", "Lanczos steps", "Conjugate-gradient steps")
    for animals in (10_000, 100_000):
        out = fresh("iterations")
        study(
            "fit", herd(animals, SNPS), out, ["milk"], ["gblup:solver=iterative"], "--no-pev", "--no-report"
        )
        fits = gpdask.load_results(out).fits
        row(
            f"{animals:,} × {SNPS:,}",
            *(fits[name][0] for name in ("condition", "lanczos_steps", "pcg_steps")),
        )


def scoring():
    folder, model = herd(100_000, SNPS), WORK / "out" / "national"
    (effects,) = (model / "effects").glob("*.tsv")
    options = (
        "--cow",
        "--score",
        effects,
        1,
        2,
        3,
        "header",
        "--read-freq",
        effects.with_name("training.afreq"),
        "--threads",
        2,
        "--out",
        fresh("plink"),
    )
    ours = "predict", model, "--no-reliability", "--out", WORK / "out" / "calves.tsv"
    jobs = {
        "PLINK 2 `--score`, bed": lambda: harness.run("plink2", "--bfile", folder / "genotypes", *options),
        "`gpdask predict`, bed": lambda: harness.gpdask(*ours, folder / "genotypes.bed"),
        "`gpdask predict`, store": lambda: harness.gpdask(*ours, folder / "genotypes.zarr"),
    }
    header(f"Scoring 100,000 × {SNPS:,}", "Seconds", "Peak GB")
    for name, job in jobs.items():
        row(name, *min(job() for _ in range(2))[:2])


PARTS = [routes, growth, iterations, scoring]
