import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed

from gpdask.data.simulation import families, genome
from gpdask.data.simulation.herd import simulate
from gpdask.data.store import Store
from gpdask.errors import InputError
from gpdask.genetics.pedigree import read_pedigree
from gpdask.genetics.snp_sets import build_sets
from gpdask.kernels.breeding import drop_genes

TRAITS = ("milk", "protein", "conformation", "feet_legs", "scs", "fat_percent", "fertility")


@pytest.fixture(scope="module")
def herd(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("simulated") / "herd", animals=1501, snps=900)


@pytest.fixture(scope="module")
def codes(herd):
    return Store(herd.genotypes).read(0, 900)


def table(path):
    return pd.read_csv(path, sep="\t", dtype={"chromosome": str})


def test_the_store_and_the_plink_files_hold_the_same_herd(herd, codes):
    store, bed = Store(herd.genotypes), open_bed(herd.plink)
    assert (store.n_variants, store.n_samples) == (900, 1501)
    np.testing.assert_array_equal(bed.read(dtype="int8").T, codes)
    assert bed.iid.tolist() == store.samples.tolist() == table(herd.phenotypes)["id"].tolist()
    assert bed.allele_1.tolist() == store.variants["allele2"].tolist()
    assert bed.bp_position.tolist() == store.variants["position"].tolist()
    assert store.variants["chromosome"].nunique() == 29
    assert np.mean(np.abs(store.means / 2 - 0.5) < 0.49) > 0.99


def test_genotypes_follow_the_pedigree(herd, codes):
    bulls, pedigree = table(herd.phenotypes), read_pedigree(herd.pedigree)
    sire = pd.Index(bulls["id"]).get_indexer(bulls["sire"])
    sons = np.flatnonzero(sire >= 0)
    assert np.abs(codes[:, sons].astype(int) - codes[:, sire[sons]]).max() == 1  # no opposite homozygotes
    assert (bulls["birth_year"].to_numpy()[sire[sons]] < bulls["birth_year"][sons]).all()
    at, centred = pedigree.index(bulls["id"]), codes - codes.mean(axis=1, keepdims=True)
    assert len(pedigree) > len(bulls)
    a = pedigree.multiply(np.eye(len(pedigree))[:, at])[at]
    a = a - a.mean(axis=0) - a.mean(axis=1, keepdims=True) + a.mean()
    g, pairs = centred.T @ centred / centred.var(axis=1).sum(), np.triu_indices(len(at), 1)
    assert np.polyfit(a[pairs], g[pairs], 1)[0] == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("trait", TRAITS)
def test_proofs_are_as_reliable_as_they_claim(herd, trait):
    bulls = table(herd.phenotypes)
    true, reliability = bulls[f"{trait}_true"], bulls[f"{trait}_reliability"]
    error = bulls[trait] - bulls.get(f"{trait}_total", true)
    assert (error**2 * reliability / (1 - reliability)).mean() / true.var() == pytest.approx(1, abs=0.12)
    assert reliability.std() > 0.05
    assert np.corrcoef(true, bulls[f"{trait}_published"])[0, 1] > 0.97


def test_the_major_qtl_is_off_the_chip_but_tagged(herd, codes):
    qtl, variants = table(herd.qtl), Store(herd.genotypes).variants
    assert qtl.merge(variants, on=["chromosome", "position"]).empty
    major = qtl[qtl["major"]].iloc[0]
    explained = np.corrcoef(table(herd.phenotypes)["fat_percent_true"], codes)[0, 1:] ** 2
    tag = variants.iloc[np.argmax(explained)]
    assert major["chromosome"] == tag["chromosome"] == "14"
    assert abs(tag["position"] - major["position"]) <= 5000
    assert explained.max() == pytest.approx(0.3, abs=0.1)
    assert "major_gene" in build_sets("gene", variants, herd.genes, None, 1).name


def test_typed_qtl_give_the_true_values_exactly(tmp_path):
    herd = simulate(tmp_path / "herd", animals=200, snps=150, typed_qtl=True, plink=False)
    store, qtl, bulls = Store(herd.genotypes), table(herd.qtl), table(herd.phenotypes)
    assert herd.plink is None and not list(herd.folder.glob("*.bed"))
    counts = store.read(0, 150)[pd.Index(store.variants["id"]).get_indexer(qtl["id"])]
    for trait in TRAITS:
        value = qtl[trait].to_numpy() @ counts
        np.testing.assert_allclose(value - value.mean(), bulls[f"{trait}_true"], atol=1e-5)
    deviation = bulls["fertility_total"] - bulls["fertility_true"]
    assert deviation.var() / bulls["fertility_true"].var() == pytest.approx(0.5)


def test_ld_at_chip_density_is_like_a_holstein_herds():
    rng = np.random.default_rng(0)
    chromosome = genome._chromosome("1", 159_000_000 // 54_000, False, rng)
    counts = np.concatenate(
        [block for _, block in families.inherit(chromosome, families.breed(2000, rng), rng)]
    )
    counts = counts[chromosome.is_snp & (counts.std(axis=1) > 0)]
    r2 = np.corrcoef(counts) ** 2
    assert 0.2 < r2.diagonal(1).mean() < 0.26
    assert 0.02 < r2.diagonal(20).mean() < 0.08


def test_the_seed_alone_decides_the_herd_which_may_be_replaced(tmp_path, monkeypatch):
    def contents(seed):
        herd = simulate(tmp_path / "herd", animals=10, snps=29, seed=seed)
        return Store(herd.genotypes).digest, herd.phenotypes.read_text(), herd.plink.read_bytes()

    first = contents(1)
    monkeypatch.setattr(families, "_BLOCK_BYTES", 1)
    assert contents(2) != first == contents(1)
    assert "NA" not in first[1]
    (tmp_path / "herd" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        contents(1)


def test_real_files_under_the_same_names_are_never_replaced(tmp_path):
    (tmp_path / "phenotypes.tsv").write_text("mine")
    for out in (tmp_path, tmp_path / "phenotypes.tsv"):
        with pytest.raises(InputError, match="new or empty folder"):
            simulate(out, animals=10, snps=29)
    assert (tmp_path / "phenotypes.tsv").read_text() == "mine"


@pytest.mark.parametrize("options", [{"animals": 3}, {"snps": 0}, {"seed": -1}])
def test_impossible_sizes_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="or more"):
        simulate(tmp_path / "herd", **options)


def test_gene_dropping_matches_copying_whole_gametes():
    rng = np.random.default_rng(0)
    founders = rng.integers(0, 2, (50, 8), dtype=np.uint8)
    source = np.array([2 * rng.integers(g // 2) if g >= 8 else -2 for g in range(60)], np.int32)
    strand = rng.integers(0, 2, 60, dtype=np.uint8)
    locus, gamete = np.sort(rng.integers(0, 50, 70)), rng.integers(0, 60, 70)
    gametes = list(founders.T)
    for g in range(8, 60):
        side = (strand[g] + np.bincount(locus[gamete == g], minlength=50).cumsum()) % 2
        gametes.append(np.where(side, gametes[source[g] + 1], gametes[source[g]]))
    expected = np.reshape(gametes, (30, 2, 50)).sum(axis=1)[10:].T
    np.testing.assert_array_equal(
        drop_genes(founders, source, strand, locus, gamete, np.arange(10, 30)), expected
    )
