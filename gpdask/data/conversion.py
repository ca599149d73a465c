"""Genotype files into a store, as Dask tasks that can be interrupted and resumed.

Work goes on in a hidden folder beside the output, under the input's digest. Each task leaves a file when
it has finished, and the store takes its name only when it is whole.
"""

import tempfile
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask
import pandas as pd
from dask.system import CPU_COUNT

from gpdask.data import formats, writing
from gpdask.data.joining import Joined, join
from gpdask.data.maps import apply_map
from gpdask.data.readers.bed import Bed
from gpdask.data.readers.parts import Options, Part, write_part
from gpdask.data.store import Source, Store
from gpdask.errors import InputError, log, some
from gpdask.files import atomic, load_arrays, remove, save_arrays

if TYPE_CHECKING:
    import xarray as xr

_MOST_TASKS = 256
_Sources = list[tuple[str, Source]]  # with a name for messages


def convert_files(
    files: list[tuple[str, Path]], out: Path, options: Options, attrs: dict[str, Any], workers: int | None
) -> Store:
    """Write the store of these formats and files, doing only what an interrupted import left undone."""
    writing.check_replaceable(out)
    hidden = out.with_name(f".{out.name}.importing")
    work = hidden / attrs["import_digest"]
    if not work.exists():
        remove(hidden)  # what is left of other input
    try:
        store = _write(_read(files, options, work, workers), work, out, options, attrs, workers)
    except InputError:
        remove(hidden)
        raise
    remove(hidden)
    return store


def convert_dataset(dataset: "xr.Dataset", out: Path, options: Options, workers: int | None) -> Store:
    """Write the store of a dataset or a DataFrame in memory."""
    from gpdask.data.readers.dataset import as_dataset, read_dataset

    dataset = as_dataset(dataset)
    writing.check_replaceable(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as folder:
        work, name = Path(folder), "The dataset"
        write_part(partial(read_dataset, dataset, name, options.field), work / "part")
        return _write([(name, Part(work / "part"))], work, out, options, {}, workers)


def _run(name: str, tasks: Sequence[Callable[[], None]], workers: int | None) -> None:
    """Run on the caller's Dask client, or else on threads, which have all ended when this returns."""
    graph = [dask.delayed(task, name=f"{name}-{uuid.uuid4().hex}")() for task in tasks]
    with ThreadPoolExecutor(workers or CPU_COUNT) as pool:
        dask.compute(*graph, pool=pool)


def _read(files: list[tuple[str, Path]], options: Options, work: Path, workers: int | None) -> _Sources:
    """Every file or region as a source that can be read by variants."""
    sources: _Sources = []
    tasks = []
    for format, path in files:
        if format in ("bed", "store"):
            sources.append((str(path), Bed(path) if format == "bed" else Store(path)))
            continue
        jobs = formats.jobs(format, path, options)
        for job in jobs:
            folder = work / f"part-{len(sources)}-of-{len(jobs)}"
            tasks.append(partial(write_part, job, folder))
            sources.append((str(path), Part(folder)))
    _run("read-genotypes", tasks, workers)
    return sources


def _write(
    sources: _Sources, work: Path, out: Path, options: Options, attrs: dict[str, Any], workers: int | None
) -> Store:
    samples, variants, genotypes = join(sources)
    variants = apply_map(variants, options.map) if options.map else variants
    draft, shape = work / "store", writing.chunk_shape(len(variants), len(samples))
    starts = range(0, len(variants), shape[0])
    step = -(-len(starts) // _MOST_TASKS)
    runs = {work / f"tally-{i}": starts[i : i + step] for i in range(0, len(starts), step)}
    if not draft.exists():  # then any tallies have lost their chunks
        for stale in runs:
            remove(stale)
    tasks = [
        partial(_write_run, genotypes.between(run[0], run[-1] + run.step), run, shape, draft, tally)
        for tally, run in runs.items()
        if not tally.exists()
    ]
    _run("write-genotypes", tasks, workers)
    format, skipped = _notes(sources)
    tally = writing.add_tallies(map(load_arrays, runs))
    writing.finish(draft, samples, variants, genotypes.unit, tally, skipped, {**attrs, "format": format})
    with atomic(out) as whole:
        draft.rename(whole)
    log.info(f"Imported {len(samples):,} animals and {len(variants):,} variants from {format}.")
    for reason, ids in skipped.groupby("reason")["id"]:
        log.warning(f"Left out {len(ids):,} variants with {reason}: {some(ids, 3)}.")
    return Store(out)


def _write_run(genotypes: Joined, starts: range, shape: tuple[int, int], draft: Path, tally: Path) -> None:
    slabs = (genotypes.read(start, start + shape[0]) for start in starts)
    save_arrays(tally, writing.write_chunks(draft, shape, starts[0] // shape[0], slabs, genotypes.unit))


def _notes(sources: _Sources) -> tuple[str, pd.DataFrame]:
    """The formats that were read, and the sites that were left out."""
    names, skipped = [], []
    for _, source in sources:
        if isinstance(source, Part):
            names.append(source.notes["format"])
            skipped += source.notes["skipped"]
        else:
            names.append("PLINK bed" if isinstance(source, Bed) else "a store")
    return " and ".join(dict.fromkeys(names)), pd.DataFrame(skipped, columns=["id", "reason"])
