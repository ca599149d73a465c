"""Seconds on the clock, with start-up, reading and reporting. Cold is the first run after installing."""

import sys

from benchmarks.harness import fresh, gpdask, header, herd, row, run

SIZES = ((400, 3000), (3000, 30_000))


def calls(folder, out):
    """Each command, with the same call in Python."""
    bed, table, store = str(folder / "genotypes.bed"), str(folder / "phenotypes.tsv"), str(out / "store.zarr")
    trait = {"trait": "protein", "reliability": "protein_reliability"}
    return [
        ("import", "import_genotypes", [bed], {"out": store}),
        ("grm", "grm", [store], {"out": str(out / "G.zarr")}),
        ("cv", "cv", [store, table], trait | {"replicates": 1, "out": str(out / "run")}),
        ("fit", "fit", [store, table], trait | {"out": str(out / "model")}),
        ("predict", "predict", [str(out / "model"), bed], {"out": str(out / "calves.tsv")}),
    ]


def command_line(folder, **environment):
    return [
        gpdask(name, *inputs, *(f"--{key}={value}" for key, value in options.items()), **environment).seconds
        for name, _, inputs, options in calls(folder, fresh("commands"))
    ]


def python(folder, **environment):
    code = "import gpdask; gpdask.{1}(*{2!r}, **{3!r})"
    return [
        run(sys.executable, "-c", code.format(*call), **environment).seconds
        for call in calls(folder, fresh("commands"))
    ]


def times():
    folders, cache = [herd(*size) for size in SIZES], str(fresh("cache"))
    header("Seconds", *(f"`{call[0]}`" for call in calls(folders[0], folders[0])))
    row("{:,} × {:,}, cold".format(*SIZES[0]), *command_line(folders[0], NUMBA_CACHE_DIR=cache))
    for size, folder in zip(SIZES, folders, strict=True):
        row("{:,} × {:,}, warm".format(*size), *command_line(folder, NUMBA_CACHE_DIR=cache))
        row("{:,} × {:,}, Python".format(*size), *python(folder, NUMBA_CACHE_DIR=cache))
    print(f"\n`gpdask --help`: {min(gpdask('--help').seconds for _ in range(3)):.2f} s")


PARTS = [times]
