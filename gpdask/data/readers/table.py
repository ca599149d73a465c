"""A table of allele counts or dosages, with a row for each animal. PLINK's .raw is one."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.cells import MISSING_TEXT, name_key
from gpdask.data.ids import check_ids
from gpdask.data.layout import ID_NAMES, Layout, read_layout
from gpdask.data.maps import SNP_NAMES, unnamed_variants
from gpdask.data.readers.codes import known_alleles
from gpdask.data.readers.parts import Contents, Job, Options, Spool
from gpdask.data.store import DOSAGE_UNIT, MISSING, variant_table
from gpdask.errors import InputError, log, some

_PLINK_COLUMNS = ("fid", "iid", "pat", "mat", "sex", "phenotype")
_MISSING_NUMBERS = (5, 9, -9)  # of BLUPF90, JWAS and PLINK
_NO_ALLELE = "no allele named (write the file with --recode A include-alt)"
_RAW_NAME = re.compile(r"(.*)_([^_(]+)(?:\(/(.*)\))?")  # SNP_A, or SNP_A(/G) with the other allele


class _Codes(dict[str, int]):
    """Each distinct cell is parsed once. A cell that is no genotype raises KeyError."""

    def __init__(self) -> None:
        self.missing_numbers: set[str] = set()

    def __missing__(self, cell: str) -> int:
        try:
            value = float(cell.replace(",", ".").replace("−", "-"))
        except ValueError:
            value = np.nan
        if value in _MISSING_NUMBERS:
            self.missing_numbers.add(cell)
            self[cell] = MISSING
        elif cell in MISSING_TEXT:
            self[cell] = MISSING
        elif 0 <= value <= 2:
            self[cell] = round(value * DOSAGE_UNIT)
        else:
            raise KeyError(cell)
        return self[cell]


def jobs(path: Path, options: Options) -> list[Job]:
    """One job for the file."""
    return [partial(_read, path)]


def _read(path: Path, spool: Spool) -> Contents:
    layout = read_layout(path, header=None, ragged=False)
    keys = [name_key(name) for name in layout.columns]
    is_raw = tuple(keys[:6]) == _PLINK_COLUMNS
    id_column, columns = _choose_columns(path, layout, keys, is_raw)
    consecutive = columns[-1] - columns[0] + 1 == len(columns)
    codes, samples, lines = _Codes(), [], []
    for number, cells in layout.rows:
        genotypes = cells[columns[0] : columns[-1] + 1] if consecutive else [cells[c] for c in columns]
        try:
            spool.add_animal(np.frombuffer(bytes(map(codes.__getitem__, genotypes)), np.uint8), DOSAGE_UNIT)
        except KeyError as error:
            name = layout.columns[columns[genotypes.index(error.args[0])]]
            raise InputError(
                f"{path}, line {number}, column {name!r}: {error.args[0]!r} is not a genotype. Write a count "
                "or dosage from 0 to 2, or NA, and remove columns that are not SNPs."
            ) from None
        samples.append(cells[id_column])
        lines.append(number)
    check_ids(np.array(samples, dtype=object), lambda row: f"{path}, line {lines[row]}")
    if codes.missing_numbers:
        log.warning(
            f"{path}: genotypes written as {some(sorted(codes.missing_numbers))} are read as missing."
        )
    names = [layout.columns[c] for c in columns]
    if is_raw:
        variants = _raw_variants(names)
        # PLINK writes SNP_0 and counts of 0 when it has seen one allele, and does not say which.
        unknown = np.array([name.endswith("_0") for name in names])
        return Contents(samples, variants, "PLINK raw", {_NO_ALLELE: unknown})
    return Contents(
        samples, variant_table(names) if layout.has_header else unnamed_variants(len(names)), "table"
    )


def _choose_columns(path: Path, layout: Layout, keys: list[str], is_raw: bool) -> tuple[int, list[int]]:
    """The column of IDs and the columns of SNPs."""
    id_keys = [key for key in map(name_key, ID_NAMES) if key in keys]
    if not id_keys and keys[0] in map(name_key, SNP_NAMES):
        raise InputError(f"{path} has a row for each SNP. Transpose it, to have a row for each animal.")
    id_column = keys.index(id_keys[0]) if id_keys else 0
    others = {*_PLINK_COLUMNS, *id_keys}
    if layout.has_header and layout.columns[0] == "1":  # a column of row numbers, from R or pandas
        others.add("1")
    columns = [c for c, key in enumerate(keys) if c != id_column and key not in others]
    if is_raw:  # --recode AD adds a column for dominance
        columns = [c for c in columns if not layout.columns[c].endswith("_HET")]
    if not columns:
        raise InputError(
            f"{path} has no column of genotypes. Give a table of an ID and then one column for each SNP."
        )
    return id_column, columns


def _raw_variants(names: list[str]) -> pd.DataFrame:
    parts = [match.groups("") if (match := _RAW_NAME.fullmatch(name)) else (name, "", "") for name in names]
    ids, counted, other = zip(*parts, strict=True)
    return variant_table(list(ids), allele1=known_alleles(other), allele2=known_alleles(counted))
