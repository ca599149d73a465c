"""VCF and BCF, through cyvcf2."""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cyvcf2 import VCF
from cyvcf2.cyvcf2 import set_htslib_log_level

from gpdask.data.readers.codes import as_dosages, check_diploid, dosage_codes, known_alleles, merge_dosages
from gpdask.data.readers.parts import MULTIALLELIC, TILE_ROWS, Contents, Job, Options, Spool
from gpdask.data.store import DOSAGE_UNIT, MISSING, variant_table
from gpdask.errors import InputError

SPLIT_BYTES = 16 << 20  # an indexed file of this size is read by region
REGION_LENGTH = 20_000_000
_BGZF_START, _BGZF_END = b"\x1f\x8b\x08\x04", bytes.fromhex("424302001b0003000000000000000000")
_Region = tuple[str, int, int | None]  # contig, first and last position


def jobs(path: Path, options: Options) -> list[Job]:
    """One job for the file, or one for each region of a large indexed file."""
    _check_complete(path)
    vcf = _open(path)
    if not vcf.samples:
        raise InputError(f"{path} has no samples. Give a VCF with genotypes.")
    declared = {line["ID"] for line in vcf.header_iter() if line.type == "FORMAT"}
    field = ("DS" if "DS" in declared else "GT") if options.field == "auto" else options.field
    if field == "DS" and field not in declared:
        raise InputError(f"{path} declares no DS field. Use GT, or a file with dosages.")
    return [partial(_read, path, field, regions) for regions in _split(path, vcf)]


def _open(path: Path) -> Any:
    set_htslib_log_level(0)  # it warns of every contig that the header lacks, as Beagle's does
    try:
        # With these, gt_types counts ALT alleles and is 3 unless both alleles are called.
        return VCF(str(path), gts012=True, strict_gt=True)
    except Exception:  # cyvcf2 raises nothing more specific
        raise InputError(
            f"{path} is not a VCF or BCF, or its header is damaged or repeats a sample ID. "
            "Check it with `bcftools view -h`."
        ) from None


def _check_complete(path: Path) -> None:
    """htslib only warns when a bgzipped file lacks its closing block."""
    with path.open("rb") as file:
        if file.read(4) == _BGZF_START:
            file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
            if file.read() != _BGZF_END:
                raise InputError(f"{path} is truncated. Copy or export it again.")


def _split(path: Path, vcf: Any) -> list[list[_Region] | None]:
    """The regions for each job. None is the whole file, from the top."""
    indexes = [Path(f"{path}{suffix}") for suffix in (".tbi", ".csi")]
    ages = [index.stat().st_mtime - path.stat().st_mtime for index in indexes if index.exists()]
    if not ages or min(ages) < 0 or path.stat().st_size < SPLIT_BYTES:
        return [None]
    lengths = {
        line["ID"]: int(line.info(extra=True).get(b"length", 0))
        for line in vcf.header_iter()
        if line.type == "CONTIG"
    }
    groups: list[list[_Region] | None] = []
    scaffolds: list[_Region] = []
    for contig in _used_contigs(path, vcf):
        starts = range(0, max(lengths.get(contig, 0), 1), REGION_LENGTH)
        regions = [(contig, s, None if s == starts[-1] else s + REGION_LENGTH - 1) for s in starts]
        if 0 < lengths.get(contig, 0) < REGION_LENGTH // 20:  # assemblies have thousands
            scaffolds += regions
        else:
            groups += [[region] for region in regions]
    return [*groups, scaffolds] if scaffolds or not groups else groups


def _used_contigs(path: Path, vcf: Any) -> list[str]:
    """The contigs with records. htslib has added to the header those that only the index knows."""
    with warnings.catch_warnings(action="ignore"):  # cyvcf2 warns of each contig that the index lacks
        return [name for name in vcf.seqnames if next(_records(path, vcf, [(name, 0, None)]), None)]


def _records(path: Path, vcf: Any, regions: list[_Region] | None) -> Iterator[Any]:
    last = "its header"
    try:
        for record in vcf if regions is None else _in_regions(vcf, regions):
            last = f"{record.CHROM}:{record.POS}"
            yield record
    except Exception:
        raise InputError(
            f"{path}: the record after {last} is damaged or cut short. Copy or export the file again."
        ) from None


def _in_regions(vcf: Any, regions: Iterable[_Region]) -> Iterator[Any]:
    for contig, first, last in regions:
        # A query also returns deletions that reach in from the region before.
        yield from (r for r in vcf(f"{contig}:{max(first, 1)}-{last or ''}") if first <= r.POS)


def _read(path: Path, field: str, regions: list[_Region] | None, spool: Spool) -> Contents:
    vcf = _open(path)
    unit = DOSAGE_UNIT if field == "DS" else 1
    block = np.empty((TILE_ROWS, len(vcf.samples)), np.uint8)
    sites: list[tuple[str, str, int, str, str]] = []
    multiallelic = []
    for record in _records(path, vcf, regions):
        row, alternates = len(sites) % TILE_ROWS, record.ALT or [""]
        sites.append((record.ID or "", record.CHROM, record.POS, record.REF, alternates[0]))
        multiallelic.append(len(alternates) > 1)
        block[row] = MISSING if multiallelic[-1] else _codes(path, record, field)
        if row == TILE_ROWS - 1:
            spool.add_variants(block, unit)
    spool.add_variants(block[: len(sites) % TILE_ROWS], unit)
    ids, chromosome, position, first, second = np.array(sites, dtype=object).reshape(-1, 5).T
    variants = variant_table(ids, chromosome, position, known_alleles(first), known_alleles(second))
    return Contents(vcf.samples, variants, f"VCF ({field})", {MULTIALLELIC: np.array(multiallelic, bool)})


def _codes(path: Path, record: Any, field: str) -> np.ndarray:
    """One record's codes. A record with no DS, as at a SNP that was not imputed, gives its calls."""
    place, fields = f"{path}, {record.CHROM}:{record.POS}", record.FORMAT
    if "GT" in fields:
        check_diploid(record.ploidy, place)
    if field == "DS" and "DS" in fields:
        dosages = record.format("DS")[:, :1].T
        if "GT" not in fields:
            return dosage_codes(dosages, lambda _: place)[0]
        genotypes = record.genotype.array()[None, :, :-1]  # the last column is the phase
        return merge_dosages(dosages, genotypes, lambda _: place)[0]
    if "GT" not in fields:
        raise InputError(f"{place} has no {field} field. Give a VCF with genotypes.")
    calls = record.gt_types.astype(np.uint8)
    calls[calls == 3] = MISSING
    return calls if field == "GT" else as_dosages(calls)
