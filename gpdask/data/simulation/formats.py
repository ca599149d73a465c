"""The simulated herd as other programs would hand it over: PLINK files and a GTF."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.simulation.genome import LENGTHS, Chromosome

_BED_HEADER = b"\x6c\x1b\x01"  # the magic number, then variant-major order
_BASES_PER_GENE = 120_000


def copy_to_bed(blocks: Iterable[np.ndarray], path: Path) -> Iterator[np.ndarray]:
    """Pass on blocks of allele counts (none missing), writing each to a .bed file on its way."""
    with path.open("wb") as file:
        file.write(_BED_HEADER)
        for codes in blocks:
            # 2, 1 and 0 copies of the counted A1 are 00, 10 and 11, the first animal in the lowest bits.
            pairs = np.pad(2 - codes + (codes < 2), [(0, 0), (0, -codes.shape[1] % 4)])
            # The product gathers the low two bits of four bytes in its top byte.
            file.write(((pairs.view("<u4") * np.uint32(0x01041040)) >> 24).astype(np.uint8))
            yield codes


def write_bim_and_fam(bed: Path, variants: pd.DataFrame, pedigree: pd.DataFrame) -> None:
    """Write the files that go beside `bed`; `pedigree` has the genotyped bulls' id, sire and dam."""
    bim = variants.assign(morgans=0)[["chromosome", "id", "morgans", "position", "allele2", "allele1"]]
    fam = pedigree.assign(family=0, sex=1, trait=-9)[["family", "id", "sire", "dam", "sex", "trait"]]
    bim.to_csv(bed.with_suffix(".bim"), sep="\t", header=False, index=False)
    fam.to_csv(bed.with_suffix(".fam"), sep=" ", header=False, index=False)


def write_genes(path: Path, genome: list[Chromosome], rng: np.random.Generator) -> None:
    """Write genes at random places, some overlapping, and one around the major QTL."""
    with path.open("w") as file:
        file.write("#!genome-build simulated\n")
        for chromosome in genome:
            label, length = chromosome.label, LENGTHS[chromosome.label]
            starts = rng.integers(1, length, length // _BASES_PER_GENE)
            ends = np.minimum(starts + rng.lognormal(np.log(22_000), 1.2, len(starts)).astype(int), length)
            genes = list(zip(np.sort(starts).tolist(), ends[np.argsort(starts)].tolist(), strict=True))
            named = [(start, end, f"gene{label}_{k}") for k, (start, end) in enumerate(genes, 1)]
            for place in chromosome.position[chromosome.is_major].tolist():
                named.append((max(1, place - 6_000), place + 6_000, "major_gene"))
            file.writelines(
                f'{label}\tgpdask\tgene\t{start}\t{end}\t.\t+\t.\tgene_id "{name}"; gene_name "{name}";\n'
                for start, end, name in sorted(named)
            )
