"""SNP maps: names, places and alleles for genotypes that come without them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.store import variant_table
from gpdask.data.tables import MISSING_CODES, Table, read_table
from gpdask.errors import InputError, log, some

SNP_NAMES = ("snp", "snp_id", "snp_name", "marker", "marker_id", "variant_id", "variant", "rsid", "rs")
_NAMES = (*SNP_NAMES, "name", "id")
_CHROMOSOMES = ("chromosome", "chrom", "chr", "bta", "contig")
_POSITIONS = ("position", "pos", "bp", "mapinfo")
_ALLELES = (("allele1", "ref", "other_allele"), ("allele2", "alt", "counted_allele", "counted"))
_UNNAMED = re.compile(r"snp(\d+)_of_(\d+)")


def unnamed_variants(count: int) -> pd.DataFrame:
    """Variants known only by their order. The names hold the count, so only equal panels share them."""
    return variant_table([f"snp{number}_of_{count}" for number in range(1, count + 1)])


def panel_order(variants: pd.DataFrame) -> tuple[np.ndarray, int] | None:
    """For some of `unnamed_variants`, their indices and the panel's size; None for variants with names."""
    if not _UNNAMED.fullmatch(variants["id"].iloc[0]):
        return None
    numbers = variants["id"].str.extract(_UNNAMED).dropna().to_numpy(np.int64)
    return (numbers[:, 0] - 1, int(numbers[0, 1])) if len(numbers) == len(variants) else None


def apply_map(variants: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Place variants by name, or by order if they have none. The genotypes' own alleles are kept."""
    known = read_map(path)
    if panel_order(variants):
        if len(known) != len(variants):
            raise InputError(
                f"{path} lists {len(known):,} SNPs, and the genotypes have {len(variants):,} with no names. "
                "Give a map of exactly those SNPs, in their order."
            )
        return known
    index = pd.Index(known["id"]).get_indexer(pd.Index(variants["id"]))
    found = index >= 0
    if not found.any():
        raise InputError(
            f"No SNP of the genotypes ({some(variants['id'], 3)}) is in {path} ({some(known['id'], 3)}). "
            "Give the map of this chip."
        )
    if not found.all():
        log.warning(f"{(~found).sum():,} SNPs are not in {path}: {some(variants['id'][~found], 3)}.")
    bare = (variants["allele1"] == "") & (variants["allele2"] == "")
    variants = variants.copy()
    for columns, rows in ((["chromosome", "position"], found), (["allele1", "allele2"], found & bare)):
        for column in columns:
            variants.loc[rows, column] = known[column].to_numpy()[index[rows]]
    return variants


def read_map(path: Path) -> pd.DataFrame:
    """A table of name, chromosome, position and perhaps alleles; or a PLINK .map or .bim."""
    table = read_table(path, (*_NAMES, *_CHROMOSOMES, *_POSITIONS), header=None)
    name, chromosome, position = _columns(table)
    places = np.nan_to_num(table.numbers(position, MISSING_CODES)).clip(0)
    if (fraction := places % 1 != 0).any():
        row = int(fraction.argmax())
        raise InputError(f"{table.place(row)}: the position {places[row]:g} is not whole. Give base pairs.")
    alleles = [_filled(table, c) if (c := table.find(*names)) else "" for names in _ALLELES]
    return variant_table(table.ids(name), _filled(table, chromosome), places, *alleles)


def _filled(table: Table, column: str) -> np.ndarray:
    return np.array([text or "" for text in table.text(column)], dtype=object)


def _columns(table: Table) -> tuple[str, str, str]:
    """The columns of name, chromosome and position."""
    chromosome, position = table.find(*_CHROMOSOMES), table.find(*_POSITIONS)
    if chromosome and position:
        return table.find(*_NAMES) or table.columns[0], chromosome, position
    if table.columns[:3] == ["1", "2", "3"]:
        first, second = (len(set(table.text(column))) for column in "12")
        if first < second and len(table.columns) in (3, 4, 6):  # PLINK's order, with or without cM
            return "2", "1", "3" if len(table.columns) == 3 else "4"
        if first > second and len(table.columns) == 3:
            return "1", "2", "3"
    raise InputError(
        f"{table.name} has the columns {some(table.columns, 8)}. Give it a header that names "
        "snp, chromosome and position."
    )
