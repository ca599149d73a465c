"""Millions of variants on thousands of animals, through the command line on two cores."""

import shutil
import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import gpdask
from benchmarks import harness
from benchmarks.harness import against_truth, fresh, header, herd, one_fold, row, study
from gpdask.data.store import Store
from gpdask.kernels.jit import cpu_has

ANIMALS, TENTH, WHOLE = 6558, 200_000, 2_000_000


def growth():
    header("Import, QC, G and five folds of GBLUP", "Seconds", "Peak GB")
    for snps in (TENTH, WHOLE):
        folder, out = herd(ANIMALS, snps), fresh("run")
        run = study(
            "cv", folder, out, ["milk"], ["gblup"], "--replicates", 1, genotypes=folder / "genotypes.bed"
        )
        row(f"{ANIMALS:,} × {snps:,}", run.seconds, run.gigabytes)
    shutil.rmtree(out)


def numpy_g(store):
    start, total = time.perf_counter(), np.zeros((store.n_samples,) * 2, np.float32)
    with threadpool_limits(2):
        for first in range(0, store.n_variants, 8 * store.chunk):
            z = store.read(first, first + 8 * store.chunk).astype(np.float32)
            z -= z.mean(axis=1, keepdims=True)
            total += z.T @ z
    return time.perf_counter() - start


def relationships():
    ours = harness.gpdask(
        "grm", herd(ANIMALS, WHOLE) / "genotypes.zarr", "--out", fresh("G.zarr"), "--maf", 0
    ).seconds
    tenth = herd(ANIMALS, TENTH)
    # PLINK uses the system's OpenBLAS, which may be too old to know this CPU and pick its quickest code.
    blas = {"OPENBLAS_NUM_THREADS": "2", "OPENBLAS_CORETYPE": "SkylakeX" if cpu_has("avx512f") else "Haswell"}
    options = "--cow", "--nonfounders", "--make-rel", "cov", "bin4", "--threads", 2, "--out", fresh("plink")
    plink = harness.run("plink2", "--bfile", tenth / "genotypes", *options, **blas).seconds
    header(f"G at {WHOLE:,} variants, reading included", "Seconds", "Ratio")
    row("`gpdask grm`", ours, "")
    for name, seconds in (
        ("NumPy float32 syrk", numpy_g(Store(tenth / "genotypes.zarr"))),
        ("PLINK 2 `--make-rel`", plink),
    ):
        row(f"{name}, 10 × its time on a tenth", 10 * seconds, f"{10 * seconds / ours:.1f}×")


def small_memory():
    folder = one_fold(herd(ANIMALS, WHOLE), "fold")
    header(
        f"One fold at {WHOLE:,} variants", "`--memory`", "Seconds", "Peak GB", "Correlation with true values"
    )
    for method, memory in (
        ("bayes-cpi:iterations=100", "2GB"),
        ("bann-gene:models=5,max_iterations=20", "6GB"),
    ):
        out, options = fresh("run"), (*against_truth("fat_percent"), "--memory", memory, "--workers", 1)
        run = study("cv", folder, out, ["fat_percent"], [method], *options)
        row(
            f"`{method}`",
            memory,
            run.seconds,
            run.gigabytes,
            gpdask.load_results(out).summary["correlation"][0],
        )


def preselection():
    folder, traits = one_fold(herd(ANIMALS, WHOLE), "fold"), ["milk", "fat_percent", "noise"]
    table = pd.read_csv(folder / "phenotypes.tsv", sep="\t")
    table["noise_true"], table["noise_reliability"] = np.random.default_rng(2).normal(size=len(table)), 0.5
    table["noise"] = table["noise_true"].where(table["held_out"] == 0)
    table.to_csv(folder / "phenotypes.tsv", sep="\t", index=False)
    names, qtl = (
        Store(folder / "genotypes.zarr").variants["id"],
        pd.read_csv(herd(ANIMALS, WHOLE) / "qtl.tsv", sep="\t"),
    )
    names[~names.isin(qtl["id"])][::40].to_csv(folder / "chip.txt", index=False, header=False)
    header("Correlation with true values", "Method", *traits, "Seconds")
    for name, options in (("A chip of 50,000, no QTL", ()), ("With `--preselect 500`", ("--preselect", 500))):
        out, chosen = fresh("run"), (*against_truth(*traits), "--keep-snps", folder / "chip.txt", *options)
        run = study("cv", folder, out, traits, ["gblup", "bayes-cpi"], *chosen)
        for method, rows in gpdask.load_results(out).summary.groupby("method", sort=False):
            row(
                name,
                f"`{method}`",
                *(f"{r.correlation:.3f} ± {r.correlation_se:.3f}" for r in rows.itertuples()),
                run.seconds,
            )


PARTS = [growth, relationships, small_memory, preselection]
