"""Genes from a GTF or GFF3 file, and regions from a BED file."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from gpdask.data.chromosomes import chromosome_key
from gpdask.data.layout import read_lines
from gpdask.errors import InputError

_GENE_ROWS = {"gene", "ncRNA_gene", "pseudogene"}
_TRANSCRIPT_ROWS = {"transcript", "mRNA"}
_ASSEMBLY = re.compile(r"#[#!]genome-build\s+(.+)")
_COLUMNS = ["chromosome", "start", "end", "name"]

# NCBI's GTF files, unlike its GFF3, do not say which chromosome an accession is.
_CATTLE_ACCESSIONS = {
    f"{prefix}_{first + k:06d}.1": label
    for prefix, first in (("NC", 37328), ("AC", 158))  # ARS-UCD and UMD3.1
    for k, label in enumerate([*map(str, range(1, 30)), "X"])
}


@dataclass(frozen=True)
class Annotation:
    """Named stretches of the genome. Rows that share a name belong together."""

    source: str
    regions: pd.DataFrame  # chromosome, start, end (1-based, inclusive), name
    assembly: str = ""
    accessions: dict[str, str] = field(default_factory=dict)

    def key(self, label: str) -> str:
        """One name for a chromosome, whether this file or a map calls it 14, chr14 or NC_037341.1."""
        return chromosome_key(self.accessions.get(label) or _CATTLE_ACCESSIONS.get(label, label))


def read_genes(path: Path) -> Annotation:
    """Read the genes of a GTF or GFF3 file, gzipped or not, each under a name of its own.

    In a file without gene rows, a gene spans all the rows that name it.
    """
    genes: list[tuple[str, int, int, str]] = []
    parts: dict[tuple[str, str], tuple[str, int, int, str]] = {}
    assembly, accessions = "", {}
    for number, line in read_lines(Path(path)):
        if line.startswith("##FASTA"):
            break
        if line.startswith("#"):
            assembly = found[1].strip() if (found := _ASSEMBLY.match(line)) else assembly
            continue
        fields = line.rstrip("\n").split("\t", 8)
        if len(fields) < 9:
            raise InputError(
                f"{path}, line {number}: expected the nine tab-separated columns of a GTF or GFF3 file, "
                f"and found {len(fields)}. Give --genes an annotation from Ensembl or NCBI."
            )
        sequence, kind, text = fields[0], fields[2], fields[8]
        if kind in _GENE_ROWS:
            name = _attribute(text, "gene_name", "Name", "gene", "gene_id", "ID") or "gene"
            genes.append((sequence, *_span(fields[3:5], path, number), name))
        elif kind == "region" and _attribute(text, "genome") == "chromosome":
            accessions[sequence] = _attribute(text, "chromosome")
        elif not genes and (gene := _gene_of(kind, text)):
            start, end = _span(fields[3:5], path, number)
            _, first, last, name = parts.get((sequence, gene), (sequence, start, end, ""))
            name = name or _attribute(text, "gene_name") or gene
            parts[sequence, gene] = (sequence, min(start, first), max(end, last), name)
    if not genes and not parts:
        raise InputError(f"{path} names no gene. Give --genes a GTF or GFF3 file from Ensembl or NCBI.")
    regions = pd.DataFrame(genes or list(parts.values()), columns=_COLUMNS)
    place = (
        "@" + regions["chromosome"] + ":" + regions["start"].astype(str) + "-" + regions["end"].astype(str)
    )
    regions["name"] += place.where(regions["name"].duplicated(keep=False), "")
    return Annotation(str(path), regions, assembly, accessions)


def read_bed(path: Path) -> Annotation:
    """Read the regions of a BED file, gzipped or not. One with no name is named by its place."""
    regions = []
    for number, line in read_lines(Path(path)):
        if not line.startswith(("#", "track ", "browser ")):
            fields = line.strip().split("\t" if "\t" in line else None)
            start, end = _span(fields[1:3], path, number)
            named = len(fields) > 3 and fields[3] != "."
            # BED counts from 0 and leaves the end out.
            regions.append(
                (fields[0], start + 1, end, fields[3] if named else f"{fields[0]}:{start + 1}-{end}")
            )
    return Annotation(str(path), pd.DataFrame(regions, columns=_COLUMNS))


def _span(fields: list[str], path: Path, number: int) -> tuple[int, int]:
    if len(fields) != 2 or not all(text.isdecimal() for text in fields) or int(fields[0]) > int(fields[1]):
        raise InputError(
            f"{path}, line {number}: {' to '.join(fields)[:60]!r} is not a start and an end in base pairs. "
            "Correct or delete the line."
        )
    return int(fields[0]), int(fields[1])


def _gene_of(kind: str, text: str) -> str:
    """The gene that an exon, a transcript or the like is part of; empty if its row does not say."""
    return _attribute(text, "gene_id", "gene", *(("Parent", "ID") if kind in _TRANSCRIPT_ROWS else ()))


def _attribute(text: str, *names: str) -> str:
    """The value of the first of these attributes, in GTF's ``name "value"`` or GFF3's ``name=value``."""
    for name in names:
        if found := re.search(rf'(?:^|;)\s*{name}(?: +"([^"]+)"| +([^";\s]+)|=([^;]+))', text):
            return found[1] or found[2] or unquote(found[3])
    return ""
