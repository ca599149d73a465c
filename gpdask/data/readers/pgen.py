"""PLINK 2 files, through pgenlib: .pgen, .pvar (or .pvar.zst) and .psam. ALT is counted."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pgenlib

from gpdask.data.layout import read_lines
from gpdask.data.readers.codes import dosage_codes, known_alleles
from gpdask.data.readers.parts import MULTIALLELIC, TILE_ROWS, Contents, Job, Options, Spool
from gpdask.data.store import DOSAGE_UNIT, variant_table
from gpdask.errors import InputError

JOB_BYTES = 32 << 20
_MOST_JOBS = 32  # each loads the whole .pvar


def jobs(path: Path, options: Options) -> list[Job]:
    """Jobs that each read an equal share of the variants."""
    count = min(1 + path.stat().st_size // JOB_BYTES, _MOST_JOBS)
    return [partial(_read, path, options.field != "GT", share, count) for share in range(count)]


def _samples(psam: Path) -> list[str]:
    rows = [(number, line.split()) for number, line in read_lines(psam)]
    headers = [fields for _, fields in rows if fields[0] in ("#FID", "#IID")]
    column = int(not headers or headers[-1][0] == "#FID")  # with no header, it is a .fam
    animals = [(number, fields) for number, fields in rows if not fields[0].startswith("#")]
    for number, fields in animals:
        if len(fields) <= column:
            raise InputError(f"{psam}, line {number} has no IID. Mend the line.")
    return [fields[column] for _, fields in animals]


def _read(path: Path, dosages: bool, share: int, shares: int, spool: Spool) -> Contents:
    samples = _samples(path.with_suffix(".psam"))
    pvar_path = path.with_suffix(".pvar" if path.with_suffix(".pvar").exists() else ".pvar.zst")
    try:
        with (
            pgenlib.PvarReader(os.fsencode(pvar_path)) as pvar,
            pgenlib.PgenReader(os.fsencode(path), raw_sample_ct=len(samples), pvar=pvar) as pgen,
        ):
            total = pvar.get_variant_ct()
            rows = range(total * share // shares, total * (share + 1) // shares)
            for start in rows[::TILE_ROWS]:
                stop = min(start + TILE_ROWS, rows.stop)
                spool.add_variants(*_codes(path, pgen, start, stop, dosages))
            return _contents(samples, pvar, rows)
    except RuntimeError as error:
        raise InputError(
            f"{path} is damaged, or does not belong with its .pvar and .psam ({error}). "
            "Copy or export the three files again."
        ) from None


def _codes(path: Path, pgen: Any, start: int, stop: int, dosages: bool) -> tuple[np.ndarray, int]:
    values: np.ndarray = np.empty(
        (stop - start, pgen.get_raw_sample_ct()), np.float32 if dosages else np.int8
    )
    if not dosages:
        pgen.read_range(start, stop, values)
        return np.maximum(values, -1).view(np.uint8), 1  # pgenlib's missing is -9
    pgen.read_dosages_range(start, stop, values)
    values[values < 0] = np.nan
    return dosage_codes(values, lambda row: f"{path}, variant {start + row + 1}"), DOSAGE_UNIT


def _contents(samples: list[str], pvar: Any, rows: range) -> Contents:
    variants = variant_table(
        [pvar.get_variant_id(row).decode() for row in rows],
        [pvar.get_variant_chrom(row).decode() for row in rows],
        [pvar.get_variant_pos(row) for row in rows],
        *(known_alleles([pvar.get_allele_code(row, allele).decode() for row in rows]) for allele in (0, 1)),
    )
    multiallelic = np.array([pvar.get_allele_ct(row) > 2 for row in rows], bool)
    return Contents(samples, variants, "PLINK 2 pgen", {MULTIALLELIC: multiallelic})
