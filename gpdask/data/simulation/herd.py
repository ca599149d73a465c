"""Simulate a herd and write its files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.simulation.families import Families, breed, inherit
from gpdask.data.simulation.formats import copy_to_bed, write_bim_and_fam, write_genes
from gpdask.data.simulation.genome import LENGTHS, Chromosome, found_genome
from gpdask.data.simulation.traits import express
from gpdask.data.store import write_store
from gpdask.errors import InputError, log, some
from gpdask.files import atomic, write_table
from gpdask.version import __version__

_FEWEST_ANIMALS = 10
_BULLS_PER_HERD = 50
_SETTINGS = "simulation.json"
# Mostly transitions, and never A/T or C/G, whose strand cannot be told.
_ALLELES = np.array([list(pair) for pair in ("AG", "GA", "CT", "TC") * 2 + ("AC", "CA", "GT", "TG")], object)


@dataclass(frozen=True)
class Herd:
    """The files of a simulated herd."""

    folder: Path
    genotypes: Path
    plink: Path | None
    phenotypes: Path
    pedigree: Path
    genes: Path
    qtl: Path

    @classmethod
    def at(cls, folder: Path, plink: bool = True) -> "Herd":
        """The paths that `simulate` writes under `folder`."""
        return cls(
            folder,
            folder / "genotypes.zarr",
            folder / "genotypes.bed" if plink else None,
            folder / "phenotypes.tsv",
            folder / "pedigree.tsv",
            folder / "genes.gtf",
            folder / "qtl.tsv",
        )


def simulate(
    out: Path,
    animals: int = 2000,
    snps: int = 10000,
    seed: int = 1,
    typed_qtl: bool = False,
    plink: bool = True,
) -> Herd:
    """Write a simulated herd of genotyped, progeny-tested bulls to the folder `out`.

    Parameters
    ----------
    typed_qtl
        Put the QTL among the SNPs, as sequence data would.
    plink
        Write the genotypes as PLINK files as well as to the store.
    """
    out = Path(out)
    limits = {"animals": (animals, _FEWEST_ANIMALS), "snps": (snps, len(LENGTHS)), "seed": (seed, 0)}
    for name, (value, least) in limits.items():
        if value < least:
            raise InputError(f"--{name} is {value}; a simulated herd needs {least} or more.")
    _check_folder(out)
    log.info(f"Simulating {animals:,} bulls with {snps:,} SNPs")
    rng = np.random.default_rng(seed)
    with atomic(out.resolve()) as draft:
        draft.mkdir()
        _write(Herd.at(draft, plink), found_genome(snps, typed_qtl, rng), breed(animals, rng), rng)
        settings = {"animals": int(animals), "snps": int(snps), "seed": int(seed), "typed_qtl": typed_qtl}
        (draft / _SETTINGS).write_text(json.dumps({"gpdask": __version__, **settings}) + "\n")
    return Herd.at(out, plink)


def _check_folder(out: Path) -> None:
    """Only an empty folder or an earlier simulated herd may be replaced."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a new or empty folder.")
    held = {path.name for path in out.iterdir()}
    if _SETTINGS in held:
        held -= {path.name for path in vars(Herd.at(out)).values() if path != out}
        held -= {_SETTINGS, "genotypes.bim", "genotypes.fam"}
    if held:
        raise InputError(
            f"{out} holds {some(sorted(held))}, which no simulation wrote. Give --out a new or empty folder."
        )
    if out.samefile(Path.cwd()):
        raise InputError(f"{out} is the working folder, which cannot be replaced. Give --out one inside it.")


def _write(herd: Herd, genome: list[Chromosome], families: Families, rng: np.random.Generator) -> None:
    loci, pedigree = _loci(genome, rng), _pedigree(families)
    bulls = pedigree.iloc[families.bulls]
    variants = loci.loc[loci["on_chip"], "id":"allele2"].reset_index(drop=True)
    qtl_codes: list[np.ndarray] = []

    def chip() -> Iterator[np.ndarray]:
        for chromosome in genome:
            for run, codes in inherit(chromosome, families, rng):
                qtl_codes.append(codes[chromosome.is_qtl[run]])
                yield codes[chromosome.is_snp[run]]

    blocks = copy_to_bed(chip(), herd.plink) if herd.plink else chip()
    write_store(herd.genotypes, bulls["id"].to_numpy(object), variants, blocks)
    if herd.plink:
        write_bim_and_fam(herd.plink, variants, bulls)

    qtl = loci[loci.pop("is_qtl")]
    proofs, effects = express(np.concatenate(qtl_codes), qtl["major"].to_numpy(), rng)
    herds = rng.integers(max(2, len(bulls) // _BULLS_PER_HERD), size=len(bulls))
    about = bulls[["id", "sire"]].assign(birth_year=families.birth_year, herd=[f"herd{h + 1}" for h in herds])
    write_table(about.assign(**proofs), herd.phenotypes)
    write_table(qtl.assign(**effects), herd.qtl)
    write_table(pedigree, herd.pedigree)
    write_genes(herd.genes, genome, rng)


def _loci(genome: list[Chromosome], rng: np.random.Generator) -> pd.DataFrame:
    """Every SNP and QTL, in map order."""
    position, is_snp, is_qtl, is_major = (
        np.concatenate([getattr(chromosome, name) for chromosome in genome])
        for name in ("position", "is_snp", "is_qtl", "is_major")
    )
    ids = np.empty(len(position), object)
    for prefix, members in (("snp", is_snp), ("qtl", ~is_snp)):
        ids[members] = [f"{prefix}{number}" for number in range(1, members.sum() + 1)]
    alleles = rng.choice(_ALLELES, len(position))
    return pd.DataFrame(
        {
            "id": ids,
            "chromosome": np.repeat(np.array(list(LENGTHS), object), [len(c.position) for c in genome]),
            "position": position,
            "allele1": alleles[:, 0],
            "allele2": alleles[:, 1],
            "on_chip": is_snp,
            "major": is_major,
            "is_qtl": is_qtl,
        }
    )


def _pedigree(families: Families) -> pd.DataFrame:
    sire, dam = np.append(families.ids, "0")[families.parents.T]
    return pd.DataFrame({"id": families.ids, "sire": sire, "dam": dam})
