"""Illumina GenomeStudio's FinalReport, with a row for each SNP of each animal, or as a matrix."""

import csv
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.cells import name_key
from gpdask.data.layout import read_lines
from gpdask.data.readers.letters import AlleleCounter
from gpdask.data.readers.parts import Contents, Job, Options, Spool
from gpdask.data.store import variant_table
from gpdask.errors import InputError, log, some

CODINGS = ("AB", "Top", "Forward", "Plus", "Design")  # by default, the first that the report has
ROWS_AT_ONCE = 500_000
_LETTERS = "-ABCGTDI"
# A genotype is held as one byte, 1 + 8 × its first letter + its second, with 0 for one that has no row.
_PAIRS = np.array([(0, 0)] + [(ord(a), ord(b)) for a in _LETTERS for b in _LETTERS], np.uint8)
_PAIRS[ord("-") == _PAIRS] = 0
_PAIR_NUMBER = {a + b: 1 + 8 * i + j for i, a in enumerate(_LETTERS) for j, b in enumerate(_LETTERS)}


def jobs(path: Path, options: Options) -> list[Job]:
    """One job for the file."""
    return [partial(_read, path, options.coding)]


def _read(path: Path, coding: str | None, spool: Spool) -> Contents:
    head = list(islice(read_lines(path), 100))
    start = next((i + 1 for i, (_, line) in enumerate(head[:-1]) if line.startswith("[Data]")), 0)
    number, line = head[start] if head else (0, "")
    separator = max("\t,;", key=line.count)
    columns = [name.strip() for name in next(csv.reader([line], delimiter=separator))]
    if start and not columns[0]:
        samples, variants, pairs = _read_matrix(path, number, separator, columns[1:])
        coding = "matrix"
    else:
        coding, used = _columns(path, columns, coding)
        samples, variants, pairs = _read_rows(path, _chunks(path, number, separator, used), number)
    for _, text in head[:start]:
        name, _, value = text.strip(separator + "\n").partition(separator)
        found = {"Num SNPs": len(variants), "Num Samples": len(samples)}.get(name)
        if found is not None and value.strip() != str(found):
            log.warning(f"{path}: the header says {name} {value.strip()}, but the report holds {found:,}.")
    counter = AlleleCounter(len(variants))
    for animal in pairs:
        spool.add_animal(counter.codes(_PAIRS[animal]))
    return counter.contents(samples, variants, f"Illumina FinalReport ({coding})")


def _columns(path: Path, columns: list[str], coding: str | None) -> tuple[str, dict[int, str]]:
    """The coding to use, and the roles of the columns to read."""
    at = {name_key(name): i for i, name in enumerate(columns)}
    present = [c for c in CODINGS if all(name_key(f"Allele{k} - {c}") in at for k in (1, 2))]
    sample = "sampleid" if "sampleid" in at else "samplename"
    if not present or "snpname" not in at or sample not in at:
        raise InputError(
            f"{path} has the columns {some(columns, 10)}. Export a FinalReport with SNP Name, Sample ID "
            "and both alleles, such as Allele1 - AB and Allele2 - AB."
        )
    chosen = next((c for c in present if coding is None or c.casefold() == coding.casefold()), None)
    if chosen is None:
        raise InputError(f"{path} has no alleles in the coding {coding!r}. Choose from {some(present)}.")
    roles = {"snpname": "snp", sample: "sample", "chr": "chromosome", "position": "position"}
    roles |= {name_key(f"Allele{k} - {chosen}"): f"allele{k}" for k in (1, 2)}
    return chosen, {at[key]: role for key, role in roles.items() if key in at}


def _chunks(path: Path, header_line: int, separator: str, used: dict[int, str]) -> Iterator[pd.DataFrame]:
    try:
        with pd.read_csv(
            path,
            sep=separator,
            header=None,
            skiprows=header_line,
            usecols=list(used),
            dtype=object,
            na_filter=False,
            chunksize=ROWS_AT_ONCE,
        ) as chunks:
            yield from (chunk.rename(columns=used) for chunk in chunks)
    except (ValueError, EOFError, OSError) as error:
        raise InputError(
            f"{path} cannot be read below line {header_line} ({error}). Export it again."
        ) from None


def _numbered(values: pd.Series, numbers: dict[str, int]) -> np.ndarray:
    """Each value's number, in the order of first appearance; `numbers` learns the new ones."""
    index, distinct = pd.factorize(values)
    return np.array([numbers.setdefault(value.strip(), len(numbers)) for value in distinct])[index]


def _grown(pairs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`pairs` with at least this shape. Growing by half at a time keeps the copying linear."""
    room = [
        (0, max(n - size, size // 2) if n > size else 0) for n, size in zip(shape, pairs.shape, strict=True)
    ]
    return np.pad(pairs, room) if np.any(room) else pairs


def _read_rows(
    path: Path, chunks: Iterator[pd.DataFrame], header_line: int
) -> tuple[list[str], pd.DataFrame, np.ndarray]:
    """Rows may come by animal or by SNP, so the genotypes are gathered in memory, at a byte each."""
    samples: dict[str, int] = {}
    snps: dict[str, int] = {}
    sites, pairs = [], np.zeros((0, 0), np.uint8)
    for chunk in chunks:
        known = len(snps)
        cell = _numbered(chunk["sample"], samples), _numbered(chunk["snp"], snps)
        sites.append(chunk[(cell[1] >= known) & ~pd.Index(cell[1]).duplicated()])
        pairs = _grown(pairs, (len(samples), len(snps)))
        repeated = (pairs[cell] != 0) | pd.Index(cell[0] * len(snps) + cell[1]).duplicated()
        letters = [pd.Index(list(_LETTERS), dtype=object).get_indexer(chunk[f"allele{k}"]) for k in (1, 2)]
        for wrong, problem in (
            (repeated, "is repeated. Rename or remove the animal's second sample"),
            (np.minimum(*letters) < 0, "has alleles other than A, B, C, G, T, D, I or -. Correct them"),
        ):
            if wrong.any():
                row = chunk.iloc[wrong.argmax()]
                raise InputError(
                    f"{path}, line {header_line + 1 + chunk.index[wrong.argmax()]}: "
                    f"SNP {row['snp']!r} of ID {row['sample']!r} {problem}."
                )
        pairs[cell] = 1 + 8 * letters[0] + letters[1]
    pairs = pairs[: len(samples), : len(snps)]
    for sample, animal in zip(samples, pairs, strict=True):
        if not animal.all():
            raise InputError(
                f"{path}: ID {sample!r} has {np.count_nonzero(animal):,} of the {len(snps):,} SNPs. "
                "The report is truncated or mixes chips. Export it again, one chip at a time."
            )
    site = pd.concat(sites, ignore_index=True)
    position = pd.to_numeric(site["position"], errors="coerce").fillna(0) if "position" in site else 0
    return list(samples), variant_table(list(snps), site.get("chromosome", ""), position), pairs


def _read_matrix(
    path: Path, header_line: int, separator: str, samples: list[str]
) -> tuple[list[str], pd.DataFrame, np.ndarray]:
    """A row for each SNP and a column for each animal, with cells like ``AB`` or ``AB|0.83``."""
    snps, rows = [], []
    for number, line in read_lines(path):
        if number > header_line:
            name, *cells = line.strip().split(separator)
            rows.append(bytes(_PAIR_NUMBER.get(cell.partition("|")[0], 0) for cell in cells))
            snps.append(name)
            if len(cells) != len(samples) or 0 in rows[-1]:
                raise InputError(
                    f"{path}, line {number} does not have a genotype like AB or -- for each of the "
                    f"{len(samples):,} animals. Export the report again."
                )
    pairs = np.frombuffer(b"".join(rows), np.uint8).reshape(len(snps), len(samples)).T
    return samples, variant_table(snps), pairs
