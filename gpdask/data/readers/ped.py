"""PLINK text files: .ped and .map."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.layout import read_lines
from gpdask.data.readers.letters import AlleleCounter
from gpdask.data.readers.parts import Contents, Job, Options, Spool
from gpdask.data.store import variant_table
from gpdask.errors import InputError

_NO_CALL = bytes.maketrans(b"0N.-", bytes(4))


def jobs(path: Path, options: Options) -> list[Job]:
    """One job. The map is the .map beside the file, unless the user names another."""
    return [partial(_read, path, options.map or path.with_suffix(".map"))]


def _read_map(path: Path) -> pd.DataFrame:
    sites = []
    for number, line in read_lines(path):
        fields = line.split()
        if line.startswith("#"):
            continue
        if len(fields) not in (3, 4) or not fields[-1].lstrip("-").isdecimal():
            raise InputError(
                f"{path}, line {number} is {line.strip()[:80]!r}. A .map has no header and four fields: "
                "chromosome, name, cM and position."
            )
        sites.append((fields[1], fields[0], max(int(fields[-1]), 0)))
    return variant_table(*np.array(sites, dtype=object).reshape(-1, 3).T)


def _read(path: Path, map_path: Path, spool: Spool) -> Contents:
    variants = _read_map(map_path)
    counter, samples = AlleleCounter(len(variants)), []
    for number, line in read_lines(path):
        if line.startswith("#"):
            continue
        fields = line.split(maxsplit=6)
        letters = fields[-1].encode().upper().translate(_NO_CALL, b" \t\n") if len(fields) == 7 else b""
        if len(letters) != 2 * len(variants):
            raise InputError(
                f"{path}, line {number} has {len(letters):,} allele letters after its six leading fields, "
                f"and the {len(variants):,} SNPs of {map_path.name} need {2 * len(variants):,}. Check that "
                "the files belong together. If some alleles have several letters, use `plink --make-bed`."
            )
        samples.append(fields[1])
        spool.add_animal(counter.codes(np.frombuffer(letters, np.uint8).reshape(-1, 2)))
    return counter.contents(samples, variants, "PLINK ped")
