"""Simulated herds, peers, clocks and tables."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
WORK = HERE / ".work"
PAPER = (6558, 45944)
SIX_METHODS = ("gblup", "bayes-b", "bayes-cpi", "bann-100kb", "bann-gene", "rf")


class Run(NamedTuple):
    seconds: float  # on the clock
    gigabytes: float  # peak resident memory
    output: str


def run(*command, **environment):
    """Run a program to its end."""
    metered = [sys.executable, HERE / "meter.py", *map(str, command)]
    process = subprocess.run(metered, capture_output=True, text=True, env=os.environ | environment)
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stderr[-3000:]}")
    output, _, last = process.stdout.rpartition("\n")
    seconds, kilobytes = map(float, last.split())
    return Run(seconds, kilobytes * 1024 / 1e9, output)


def gpdask(*arguments, **environment):
    return run(sys.executable, "-m", "gpdask", *arguments, **environment)


def herd(animals, snps):
    """A simulated herd's folder, made on first use. At sequence density the QTL are among the variants."""
    folder = WORK / f"herd-{animals}-{snps}"
    if not folder.exists():
        gpdask(
            "simulate",
            "--out",
            folder,
            "--animals",
            animals,
            "--snps",
            snps,
            *["--typed-qtl"] * (snps > 100_000),
        )
    return folder


def fresh(name):
    """A path for output, with nothing at it."""
    shutil.rmtree(WORK / "out" / name, ignore_errors=True)
    (WORK / "out").mkdir(parents=True, exist_ok=True)
    return WORK / "out" / name


def repeated(flag, values):
    return [word for value in values for word in (flag, value)]


def study(command, folder, out, traits, methods, *options, genotypes=None, **environment):
    """`gpdask cv` or `gpdask fit` on a simulated herd, weighted by its reliabilities."""
    inputs = genotypes or folder / "genotypes.zarr", folder / "phenotypes.tsv"
    reliabilities = repeated("--reliability", [f"{trait}={trait}_reliability" for trait in traits])
    chosen = *repeated("--trait", traits), *repeated("--method", methods), "--genes", folder / "genes.gtf"
    return gpdask(command, *inputs, *chosen, *reliabilities, "--out", out, *options, **environment)


def one_fold(folder, name):
    """A copy of a herd's folder whose column `held_out` sets a fifth of the animals aside for --forward.

    Their records are moved to *_held, so that no second fit to all the records is made.
    """
    import numpy as np
    import pandas as pd

    copy, table = fresh(name), pd.read_csv(folder / "phenotypes.tsv", sep="\t")
    copy.mkdir()
    table["held_out"] = (np.random.default_rng(1).permutation(len(table)) >= 0.8 * len(table)).astype(int)
    for trait in [name.removesuffix("_true") for name in table if name.endswith("_true")]:
        table.loc[table["held_out"] == 1, trait] = np.nan
    table.to_csv(copy / "phenotypes.tsv", sep="\t", index=False)
    for file in ("genotypes.zarr", "genes.gtf"):
        (copy / file).symlink_to((folder / file).absolute())
    return copy


def against_truth(*traits):
    """The options that score a `one_fold` herd against its true breeding values."""
    return (
        "--forward",
        "held_out=1",
        *repeated("--validate-against", [f"{t}={t}_true" for t in traits]),
        "--no-report",
    )


def reference_data():
    if not os.environ.get("GPDASK_REFERENCE_DATA"):
        sys.exit("Set GPDASK_REFERENCE_DATA to the folder of public reference data.")
    return Path(os.environ["GPDASK_REFERENCE_DATA"])


def peer(script, *arguments):
    """Run a script of benchmarks/peers in its own environment, and return the JSON that it prints."""
    if script.endswith(".R"):
        program = WORK / "r" / "bin" / "Rscript"
        if not program.exists():
            run("micromamba", "create", "-y", "-p", WORK / "r", "-c", "conda-forge", "r-bglr", "r-gaston")
    else:
        program = WORK / "python" / "bin" / "python"
        if not program.exists():
            run(sys.executable, "-m", "venv", WORK / "python")
            run(program, "-m", "pip", "install", "janusx", "xgboost-cpu")
    finished = run(program, HERE / "peers" / script, *arguments)
    return json.loads(finished.output.splitlines()[-1]) | {"gigabytes": finished.gigabytes}


def cpu_seconds(function, repeats=1):
    """The least CPU time of some calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def header(*names):
    print("\n| " + " | ".join(names) + " |\n|" + "---|" * len(names), flush=True)


def row(*cells):
    shown = (
        f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}" for cell in cells if isinstance(cell, float)
    )
    print(
        "| " + " | ".join(next(shown) if isinstance(c, float) else str(c) for c in cells) + " |", flush=True
    )
