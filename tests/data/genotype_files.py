"""A small simulated herd, and writers of every genotype format that share no code with the readers."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pgenlib
import pysam
from bed_reader import to_bed

from gpdask.data.store import MISSING, variant_table

PAIRS = [("A", "G"), ("C", "T"), ("G", "A"), ("T", "G"), ("C", "A")]


@dataclass
class Herd:
    samples: np.ndarray
    variants: pd.DataFrame
    codes: np.ndarray
    unit: int = 1

    def read(self, start, stop):
        return self.codes[start:stop]

    def take(self, variants=slice(None), samples=slice(None)):
        table = self.variants.iloc[variants].reset_index(drop=True)
        return Herd(self.samples[samples], table, self.codes[variants][:, samples], self.unit)

    def having(self, **columns):
        return replace(self, variants=self.variants.assign(**columns))

    def counting_the_other_allele(self, rows):
        first, second = self.variants.allele1, self.variants.allele2
        turned = self.having(allele1=first.where(~rows, second), allele2=second.where(~rows, first))
        turn = rows[:, None] & (self.codes != MISSING)
        return replace(turned, codes=np.where(turn, 2 * self.unit - self.codes, self.codes))

    @property
    def dosages(self):
        return np.where(self.codes == MISSING, np.nan, self.codes / self.unit)


def simulate(n=31, m=600, seed=0, unit=1):
    rng = np.random.default_rng(seed)
    codes = rng.binomial(2 * unit, rng.uniform(0.03, 0.97, (m, 1)), (m, n)).astype(np.uint8)
    codes[rng.random((m, n)) < 0.02] = MISSING
    alleles = np.array(PAIRS)[rng.integers(len(PAIRS), size=m)]
    chromosomes = np.array(["1", "23", "29"])[np.arange(m) * 3 // m]
    variants = variant_table(
        [f"rs_{j}" for j in range(m)], chromosomes, 1000 * np.arange(1, m + 1), *alleles.T
    )
    return Herd(np.array([f"0{i:03}_a" for i in range(n)], dtype=object), variants, codes, unit)


def write(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def bed(herd, folder):
    v = herd.variants
    properties = {"iid": herd.samples, "sid": v.id, "chromosome": v.chromosome, "bp_position": v.position}
    properties |= {"allele_1": v.allele2, "allele_2": v.allele1}
    to_bed(folder / "herd.bed", herd.dosages.T, {name: list(values) for name, values in properties.items()})
    return folder / "herd.bed"


def vcf(herd, folder, name="herd.vcf", header=()):
    lines = ["##fileformat=VCFv4.2", *header, '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    if herd.unit > 1:
        lines.append('##FORMAT=<ID=DS,Number=A,Type=Float,Description="">')
    lines.append("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *herd.samples]))
    for v, row in zip(herd.variants.itertuples(), herd.dosages, strict=True):
        cells = ["./." if np.isnan(x) else ("0/0", "1|0", "1/1")[int(x + 0.5)] for x in row]
        if herd.unit > 1:
            cells = [f"{call}:{x:g}".replace("nan", ".") for call, x in zip(cells, row, strict=True)]
        site = [v.chromosome, str(v.position), v.id, v.allele1, v.allele2, ".", ".", "."]
        lines.append("\t".join([*site, "GT" if herd.unit == 1 else "GT:DS", *cells]))
    return write(folder / name, lines)


def pgen(herd, folder):
    path, (m, n) = folder / "herd.pgen", herd.codes.shape
    with pgenlib.PgenWriter(bytes(path), n, variant_ct=m, nonref_flags=False, dosage_present=True) as writer:
        writer.append_dosages_batch(np.nan_to_num(herd.dosages, nan=-9))
    sites = [
        f"{v.chromosome}\t{v.position}\t{v.id}\t{v.allele1}\t{v.allele2}" for v in herd.variants.itertuples()
    ]
    write(folder / "herd.pvar", ["#CHROM\tPOS\tID\tREF\tALT", *sites])
    write(folder / "herd.psam", ["#FID\tIID\tSEX", *(f"fam\t{name}\tNA" for name in herd.samples)])
    return path


def letters(herd, animal, no_call):
    for v, code in zip(herd.variants.itertuples(), herd.codes[:, animal].tolist(), strict=True):
        yield [no_call] * 2 if code == MISSING else [v.allele2] * code + [v.allele1] * (2 - code)


def plink_map(herd, folder):
    sites = herd.variants.itertuples()
    return write(folder / "herd.map", [f"{v.chromosome}\t{v.id}\t0\t{v.position}" for v in sites])


def ped(herd, folder):
    plink_map(herd, folder)
    calls = [" ".join(map(" ".join, letters(herd, i, "0"))) for i in range(len(herd.samples))]
    return write(
        folder / "herd.ped", [f"fam {a} 0 0 0 -9 {c}" for a, c in zip(herd.samples, calls, strict=True)]
    )


def cells(herd):
    return zip(
        herd.samples, ([f"{x:g}".replace("nan", "NA") for x in row] for row in herd.dosages.T), strict=True
    )


def raw(herd, folder):
    names = [f"{v.id}_{v.allele2}" for v in herd.variants.itertuples()]
    rows = [f"fam {name} 0 0 0 -9 {' '.join(row)}" for name, row in cells(herd)]
    return write(folder / "herd.raw", [" ".join(["FID IID PAT MAT SEX PHENOTYPE", *names]), *rows])


def table(herd, folder):
    rows = [",".join([name, *row]) for name, row in cells(herd)]
    return write(folder / "herd.csv", [",".join(["cow", *herd.variants.id]), *rows])


def blupf90(herd, folder):
    form = "{:.0f}" if herd.unit == 1 else "{:.2f}"
    words = ["".join(map(form.format, row)) for row in np.nan_to_num(herd.dosages.T, nan=5)]
    return write(folder / "snp.txt", [f" {a}  {word} " for a, word in zip(herd.samples, words, strict=True)])


def illumina(herd, folder, by_snp=False):
    rows = [
        f"{snp}\t{name}\t{a}\t{b}\t0.9"
        for i, name in enumerate(herd.samples)
        for snp, (a, b) in zip(herd.variants.id, letters(herd, i, "-"), strict=True)
    ]
    if by_snp:
        rows = np.reshape(rows, herd.codes.shape[::-1]).T.ravel().tolist()
    head = ["[Header]", f"Num SNPs\t{len(herd.variants)}", "[Data]"]
    return write(
        folder / "report.txt", [*head, "SNP Name\tSample ID\tAllele1 - Top\tAllele2 - Top\tGC Score", *rows]
    )


def indexed(path, **options):
    return Path(pysam.tabix_index(str(path), preset="vcf", force=True, **options))


def vcz(herd, folder):
    from bio2zarr import vcf as vcf2zarr

    contigs = [f"##contig=<ID={name}>" for name in herd.variants.chromosome.unique()]
    source = indexed(vcf(herd, folder, header=contigs))
    vcf2zarr.convert([source], folder / "herd.vcz", variants_chunk_size=100, worker_processes=0)
    return folder / "herd.vcz"
