"""Sets of SNPs: windows, genes, LD blocks, or the user's own."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from gpdask.data.tables import Table, read_table
from gpdask.errors import InputError, log, some
from gpdask.genetics.annotation import Annotation, read_bed, read_genes
from gpdask.genetics.linkage import Slabs, block_starts
from gpdask.genetics.snp_map import SnpMap

_WIDTH = re.compile(r"(\d+(?:\.\d+)?) ?(bp|kb|mb|)", re.IGNORECASE)
_BASES = {"": 1, "bp": 1, "kb": 1_000, "mb": 1_000_000}
_SNP_COLUMNS = ("snp", "variant", "marker", "snp_id", "variant_id", "rsid", "id")
_SET_COLUMNS = ("set", "name", "group", "gene", "region", "annotation")
_PLACE_COLUMNS = (("chromosome", "chrom", "chr"), ("start",), ("end", "stop"))

# Names of sets, and pairs of (index into those names, variant).
_Members = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class SnpSets:
    """Sets in map order. They may overlap, none is empty, and every SNP is in at least one."""

    start: np.ndarray  # (sets + 1,) set k is member[start[k]:start[k + 1]]
    member: np.ndarray  # rows of the variants table, in map order within a set
    name: np.ndarray  # (sets,)
    chromosome: np.ndarray  # (sets,) of the first SNP
    position: np.ndarray  # (sets,) of the first SNP
    description: str = ""
    assembly: str = ""  # where the annotation's header names it

    def __len__(self) -> int:
        return len(self.name)


def sets_file(spec: str, genes: Path | None) -> Path | None:
    """The file whose content the sets depend on, if there is one."""
    if spec == "gene":
        if genes is None:
            raise InputError("Sets by gene need an annotation. Give --genes a GTF or GFF3 file.")
        return genes
    if spec == "ld" or _width(spec):
        return None
    if not Path(spec).is_file():
        raise InputError(
            f"sets={spec} is no file and no kind of set. Give a width such as 100kb, gene, ld, or a file."
        )
    return Path(spec)


def check_sets(spec: str, variants: pd.DataFrame, genes: Path | None) -> None:
    """Raise what `build_sets` would raise, and tell the user what the sets are, with no genotypes read."""
    snps = SnpMap(variants)
    if spec == "ld" and snps.placed:
        log.info("SNP sets: blocks of linkage disequilibrium, to be found from the genotypes.")
    else:
        log.info(f"SNP sets: {_from_map(spec, snps, genes).description}")


def build_sets(
    spec: str, variants: pd.DataFrame, genes: Path | None, slabs: Callable[[], Slabs], unit: int
) -> SnpSets:
    """Group the variants, which may be in any order. An unplaced SNP that no table lists is its own set.

    Parameters
    ----------
    spec
        A window's width (``100kb``, ``1mb``, ``250000``), ``gene``, ``ld``, or the path of a table.
    slabs
        Starts a stream of (first row of `variants`, codes). Only ``ld`` calls it.
    unit
        The code of one allele copy. Correlations do not depend on it.
    """
    snps = SnpMap(variants)
    if spec != "ld" or not snps.placed:
        return _from_map(spec, snps, genes)
    starts = block_starts(snps.stream(slabs), snps.contig, snps.position)
    return _collect(snps, [snps.runs(np.arange(snps.placed), starts, "")], "LD blocks")


def _from_map(spec: str, snps: SnpMap, genes: Path | None) -> SnpSets:
    path = sets_file(spec, genes)
    if path and spec != "gene":
        if path.name.endswith((".bed", ".bed.gz")):
            return _regions(snps, read_bed(path), "regions")
        return _listed(snps, read_table(path, expect=(*_SNP_COLUMNS, *_SET_COLUMNS, "start")))
    if not snps.placed:
        return _collect(snps, [], "the genotypes have no map, so each SNP is a set")
    return _regions(snps, read_genes(path), "genes") if path else _windows(snps, _width(spec))


def _width(spec: str) -> int:
    """A window's width in base pairs; 0 if `spec` is not one."""
    found = _WIDTH.fullmatch(spec)
    return round(float(found[1]) * _BASES[found[2].lower()]) if found else 0


def _windows(snps: SnpMap, width: int) -> SnpSets:
    window = (snps.position - 1) // width
    starts = snps.changes(slice(None), window)
    first = np.flatnonzero(starts)
    names = snps.spans(first, window[first] * width + 1, (window[first] + 1) * width)
    members = (names, np.cumsum(starts) - 1, snps.order[: snps.placed])
    return _collect(snps, [members], f"windows of {width:,} bp")


def _regions(snps: SnpMap, annotation: Annotation, kind: str) -> SnpSets:
    """A set for each name, and one for each run of SNPs between the same two regions."""
    regions = annotation.regions
    first, last = snps.locate(annotation)
    count = np.maximum(last - first, 0)
    ranks = np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())
    if not len(ranks):
        raise InputError(
            f"No SNP falls in the {kind} of {annotation.source}. Its chromosomes are "
            f"{some(regions['chromosome'].unique()) or 'none'}, and the map's are "
            f"{some(snps.labels) or 'none'}. Use a file with the map's assembly and chromosome names."
        )
    sets, names = pd.factorize(regions["name"])
    inside = np.bincount(ranks, minlength=snps.placed) > 0
    rest = np.flatnonzero(~inside)
    regions_before = np.searchsorted(np.sort(first), rest, side="right")
    between = snps.runs(
        rest, snps.changes(rest, regions_before), "intergenic:" if kind == "genes" else "other:"
    )
    hits = np.bincount(snps.contig[inside], minlength=len(snps.labels))
    about = (
        f"{inside.sum():,} of {len(snps.order):,} SNPs fall in the {kind} of {annotation.source} "
        f"(assembly {annotation.assembly or 'not stated'}; the map must be on the same one). By chromosome: "
        + some((f"{label}: {n}" for label, n in zip(snps.labels, hits, strict=True)), 40).replace("'", "")
    )
    members = (names.to_numpy(object), np.repeat(sets, count), snps.order[ranks])
    return _collect(snps, [members, between], about, annotation.assembly)


def _listed(snps: SnpMap, table: Table) -> SnpSets:
    """Sets from a table of regions, or of SNPs; the SNPs that the latter omits form a set per chromosome."""
    place = [table.find(*names) for names in _PLACE_COLUMNS]
    snp, group = table.find(*_SNP_COLUMNS), table.find(*_SET_COLUMNS)
    if not (snp and group):
        if None in place:
            raise InputError(
                f"{table.name} has the columns {some(table.columns)}. A table of sets needs a header "
                "with snp and set, or with chromosome, start, end and (if you like) set."
            )
        return _regions(snps, _region_table(table, [c for c in place if c], group), "regions")
    listed = pd.DataFrame({"id": table.ids(snp, unique=False), "set": table.text(group)}).dropna()
    ids = snps.variants["id"].to_numpy(object)
    pairs = listed.merge(pd.DataFrame({"id": ids, "variant": np.arange(len(ids))}))
    if pairs.empty:
        raise InputError(
            f"No SNP of {table.name} ({some(listed['id'], 3)}) is among those in use ({some(ids[:3])}). "
            "Use the genotypes' names, or list regions by chromosome, start and end."
        )
    if len(repeated := pairs.loc[pairs.groupby("id")["variant"].transform("nunique") > 1, "id"].unique()):
        raise InputError(
            f"{table.name} lists {some(repeated)}, which the genotypes use for more than one SNP. "
            "Delete those rows, or list regions by chromosome, start and end."
        )
    sets, names = pd.factorize(pairs["set"], sort=True)
    variant = pairs["variant"].to_numpy()
    rest = np.flatnonzero(~np.isin(snps.order[: snps.placed], variant))
    others = snps.runs(rest, snps.changes(rest, np.zeros(len(rest))), "other:")
    about = f"{pairs['id'].nunique():,} of the {listed['id'].nunique():,} SNPs of {table.name} are in use"
    return _collect(snps, [(names.to_numpy(object), sets, variant), others], about)


def _region_table(table: Table, columns: list[str], group: str | None) -> Annotation:
    chromosome, start, end = table.ids(columns[0], unique=False), *map(table.numbers, columns[1:])
    if len(wrong := np.flatnonzero(~((start >= 0) & (start <= end) & np.isfinite(end)))):
        raise InputError(
            f"{table.place(wrong[0])}: a region needs a start, and an end that is not before it."
        )
    regions = pd.DataFrame({"chromosome": chromosome, "start": start.astype(int), "end": end.astype(int)})
    places = pd.Series([f"{c}:{s}-{e}" for c, s, e in regions.itertuples(index=False)], dtype=object)
    regions["name"] = pd.Series(table.text(group), dtype=object).fillna(places) if group else places
    return Annotation(table.name, regions)


def _collect(snps: SnpMap, parts: list[_Members], about: str, assembly: str = "") -> SnpSets:
    """Join the parts, give each SNP that they miss a set of its own, and put everything in map order."""
    covered = np.zeros(len(snps.order), bool)
    for _, _, variant in parts:
        covered[variant] = True
    alone = np.flatnonzero(~covered)
    if parts and len(alone):
        about += f"; {len(alone):,} unplaced SNPs are each a set"
    parts = [*parts, (snps.variants["id"].iloc[alone].to_numpy(object), np.arange(len(alone)), alone)]
    offsets = np.cumsum([0] + [len(names) for names, _, _ in parts])
    sets = np.concatenate([part[1] + offset for part, offset in zip(parts, offsets, strict=False)])
    ranks = snps.rank[np.concatenate([variant for _, _, variant in parts])]
    # One row per set; SciPy sorts each row's members and drops those listed twice.
    matrix = sparse.csr_array((np.ones(len(sets), bool), (sets, ranks)), shape=(offsets[-1], len(covered)))
    filled = np.flatnonzero(np.diff(matrix.indptr))
    order = filled[np.argsort(matrix.indices[matrix.indptr[filled]], kind="stable")]
    matrix = matrix[order]
    member = snps.order[matrix.indices]
    first = snps.variants.iloc[member[matrix.indptr[:-1]]]
    return SnpSets(
        matrix.indptr.astype(np.int64),
        member,
        np.concatenate([names for names, _, _ in parts])[order],
        first["chromosome"].to_numpy(object),
        first["position"].to_numpy(np.int64),
        f"{len(order):,} sets; {about}.",
        assembly,
    )
