import gzip
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from cyvcf2 import VCF, Writer
from pysam import bcftools

from gpdask.data import writing
from gpdask.data.alignment import align
from gpdask.data.importing import describe, open_genotypes, open_source
from gpdask.data.readers import dataset, illumina, parts, pgen, vcf
from gpdask.data.store import MISSING
from gpdask.errors import InputError
from tests.data import genotype_files as files
from tests.data.genotype_files import simulate, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(autouse=True)
def tiny_budgets(monkeypatch):
    """So that small files cross every boundary between jobs, bands and chunks."""
    monkeypatch.setattr(writing, "SLAB_BYTES", 1)
    monkeypatch.setattr(parts, "BAND_BYTES", 5000)
    monkeypatch.setattr(illumina, "ROWS_AT_ONCE", 4000)
    monkeypatch.setattr(pgen, "JOB_BYTES", 3000)
    monkeypatch.setattr(dataset, "JOB_GENOTYPES", 5000)
    monkeypatch.setattr(vcf, "SPLIT_BYTES", 0)
    monkeypatch.setattr(vcf, "REGION_LENGTH", 150_000)


@pytest.fixture
def load(tmp_path):
    return lambda sources, **options: open_genotypes(sources, tmp_path / "run", **options)


def assert_holds(store, herd):
    """The store has the herd's animals and genotypes, whichever allele it counts."""
    assert store.samples.tolist() == herd.samples.tolist()
    assert (store.unit, store.n_variants) == (herd.unit, len(herd.variants))
    alignment = align(herd.variants, np.nanmean(herd.dosages, axis=1), store, min_match=1)
    expected = herd.counting_the_other_allele(alignment.swapped).codes
    np.testing.assert_array_equal(store.read(0, store.n_variants)[alignment.index], expected)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return path


def recode(source, target, mode):
    records = VCF(str(source))
    writer = Writer(str(target), records, mode=mode)
    for record in records:
        writer.write_record(record)
    writer.close()
    return target


CONTIGS = [f"##contig=<ID={name},length=500000>" for name in ("1", "5", "23", "29")]


@pytest.mark.parametrize(
    "format", ["bed", "vcf", "pgen", "vcz", "ped", "raw", "table", "blupf90", "illumina"]
)
def test_every_format_gives_the_same_genotypes(tmp_path, load, format):
    herd = simulate()
    store = load(getattr(files, format)(herd, tmp_path))
    assert_holds(store, herd)
    if format in ("bed", "vcf", "pgen", "vcz"):
        assert store.variants.equals(herd.variants)


@pytest.mark.parametrize("format", ["vcf", "pgen", "vcz", "raw", "table", "blupf90"])
def test_dosages_stay_fractional(tmp_path, load, format):
    herd = simulate(unit=100)
    herd.codes[:300] = np.where(herd.codes[:300] == MISSING, MISSING, herd.codes[:300] // 100 * 100)
    assert_holds(load(getattr(files, format)(herd, tmp_path)), herd)


def test_gt_can_be_chosen_and_the_field_is_reported(tmp_path, load):
    herd = simulate(unit=100)
    path = files.vcf(herd, tmp_path)
    assert describe(load(path))["format"] == "VCF (DS)"
    store = load(path, field="GT")
    assert describe(store)["format"] == "VCF (GT)"
    np.testing.assert_array_equal(
        store.read(0, 600), np.nan_to_num(np.floor(herd.dosages + 0.5), nan=MISSING)
    )


@pytest.mark.parametrize(("name", "mode"), [("herd.bcf", "wb"), ("herd.vcf.gz", "wz")])
def test_compressed_vcf_is_read_and_its_truncation_noticed(tmp_path, load, name, mode):
    herd = simulate()
    path = recode(files.vcf(herd, tmp_path, header=CONTIGS), tmp_path / name, mode)
    assert_holds(load(path), herd)
    path.write_bytes(path.read_bytes()[:-28])  # cut between two blocks
    with pytest.raises(InputError, match="truncated"):
        load(path)


def test_vcfs_by_chromosome_need_no_contig_lines_and_are_joined_on_id(tmp_path, load, capfd):
    herd = simulate()
    pieces = [
        herd.take(slice(200)),
        herd.take(slice(200, 400), slice(None, None, -1)),
        herd.take(slice(400, 600)),
    ]
    assert_holds(load([files.vcf(piece, tmp_path, f"{i}.vcf") for i, piece in enumerate(pieces)]), herd)
    assert capfd.readouterr().err == ""


def test_files_with_other_animals_or_shared_variants_are_refused(tmp_path, load):
    herd = simulate()
    first = files.vcf(herd.take(slice(200)), tmp_path, "a.vcf")
    with pytest.raises(InputError, match="different animals: '0000_a'"):
        load([first, files.vcf(herd.take(slice(200, 400), slice(1, None)), tmp_path, "b.vcf")])
    with pytest.raises(InputError, match="both hold the variant 'rs_199'"):
        load([first, files.vcf(herd.take(slice(199, 400)), tmp_path, "b.vcf")])


@pytest.mark.parametrize("header", [[], CONTIGS, CONTIGS[:1]])
@pytest.mark.parametrize("csi", [False, True])
def test_an_indexed_vcf_is_read_by_region_with_each_record_once(tmp_path, load, header, csi):
    herd = simulate()
    herd.variants.loc[148, "allele1"] = "A" * 5000  # reaches into the next region
    path = files.indexed(files.vcf(herd, tmp_path, header=header), csi=csi)
    assert len(vcf.jobs(path, parts.Options())) >= 3
    store = load(path)
    assert store.variants.equals(herd.variants)
    assert_holds(store, herd)


def test_an_indexed_bcf_is_read_by_region(tmp_path, load):
    herd = simulate()
    path = recode(files.vcf(herd, tmp_path, header=CONTIGS), tmp_path / "herd.bcf", "wb")
    bcftools.index(str(path))
    assert len(vcf.jobs(path, parts.Options())) == 12
    assert_holds(load(path), herd)


def test_a_raw_column_that_names_no_allele_is_not_guessed(tmp_path, load):
    lines = ["FID IID PAT MAT SEX PHENOTYPE a_0 b_0(/G) c_T", "f calf 0 0 0 -9 0 0 1"]
    store = load(write(tmp_path / "calf.raw", lines))
    assert store.skipped.id.tolist() == ["a"]
    assert store.variants[["allele1", "allele2"]].values.tolist() == [["G", ""], ["", "T"]]


def test_vcf_oddities(tmp_path, load):
    head = files.vcf(simulate(n=3, m=1, unit=100), tmp_path).read_text().splitlines()[:-1]
    records = [
        "X 5 . A . . . . GT 0/0 0 ./0",
        "X 6 three A C,G . . . GT:DS 1/2:1,1 0/0:0,0 0/1:1,0",
        "X 7 haploid a c . . . GT 1 0 0/1",
        "X 8 typed A C . . . GT:DS 1/1:. 0/0:0.25 ./.:.",
        "X 9 bulls A C . . . GT:DS 1:0.9 0/1:0.9 .:.",
    ]
    store = load(write(tmp_path / "odd.vcf", head + [record.replace(" ", "\t") for record in records]))
    assert store.read(0, 4).tolist() == [
        [0, 0, MISSING],
        [200, 0, 100],
        [200, 25, MISSING],
        [180, 90, MISSING],
    ]
    assert store.variants[["id", "allele2"]][:3].values.tolist() == [
        ["X:5", ""],
        ["haploid", "C"],
        ["typed", "C"],
    ]
    assert store.skipped.values.tolist() == [["three", "more than two alleles"]]


def test_a_third_allele_in_a_ped_skips_the_snp(tmp_path, load):
    write(tmp_path / "a.map", ["1 one 0 1", "1 two 0 2", "1 three 0 3"])
    path = write(tmp_path / "a.ped", ["f a 0 0 0 -9 T T A C 0 0", "f b 0 0 0 -9 T C G G G G"])
    store = load(path)
    assert store.skipped.id.tolist() == ["two"]
    assert store.variants[["allele1", "allele2"]].values.tolist() == [["C", "T"], ["G", ""]]
    assert store.read(0, 2).tolist() == [[2, 1], [MISSING, 0]]


def test_illumina_by_snp_as_a_matrix_and_in_a_chosen_coding(tmp_path, load):
    herd = simulate()
    assert_holds(load(files.illumina(herd, tmp_path, by_snp=True)), herd)
    matrix = write(tmp_path / "m.txt", ["[Header]", "[Data]", "\t007\t008", "s1\tAB\tBB", "s2\t--|0\tAB|0.9"])
    assert load(matrix).read(0, 2).tolist() == [[1, 2], [MISSING, 1]]
    columns = "SNP Name,Sample ID,Allele1 - Top,Allele2 - Top,Allele1 - AB,Allele2 - AB,Chr,Position"
    both = write(tmp_path / "b.csv", ["[Header]", "[Data]", columns, "s1,007,A,G,A,B,14,99"])
    assert load(both).variants.values.tolist() == [["s1", "14", 99, "A", "B"]]
    assert load(both, coding="top").variants.allele2.tolist() == ["G"]
    with pytest.raises(InputError, match="no alleles in the coding 'Forward'"):
        load(both, coding="Forward")


def test_a_map_places_a_table_by_name_and_an_unnamed_panel_by_order(tmp_path, load):
    herd = simulate()
    shuffled = herd.variants.sample(frac=1, random_state=0).rename(columns={"id": "SNP Name"})
    shuffled.to_csv(tmp_path / "map.csv", sep=";", index=False)
    assert load(files.table(herd, tmp_path), map=tmp_path / "map.csv").variants.equals(herd.variants)
    store = load(files.blupf90(herd, tmp_path), map=files.plink_map(herd, tmp_path))
    assert store.variants.iloc[:, :3].equals(herd.variants.iloc[:, :3])
    with pytest.raises(InputError, match="lists 599 SNPs"):
        load(tmp_path / "snp.txt", map=files.plink_map(herd.take(slice(599)), tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffGenotypes 2024;;;\r\n\r\nID;a;b;c\r\n007;0;0,5;\r\n;;;\r\n008; 2 ;1;1\r\n",
        '"","animal","a","b","c"\n"1","007",0,0.5,NA\n"2","008",2,1,1\n',
        "a b c\n007 0 0.5 NA\n008 2 1 1\n",
        "007\t0\t0.5\t9\n008\t2.0\t1\t1\n",
        "id,a,b,c,\n007,0,0.5,NA,\n008,2,1,1,\n",
    ],
)
def test_genotype_tables_as_people_save_them(tmp_path, load, text):
    (tmp_path / "g.txt.gz").write_bytes(gzip.compress(text.encode()))
    store = load(tmp_path / "g.txt.gz")
    assert store.samples.tolist() == ["007", "008"]
    assert store.read(0, 9).tolist() == [[0, 200], [50, 100], [MISSING, 100]]


@pytest.mark.parametrize("unit", [1, 100])
@pytest.mark.parametrize("decode", [True, False])
def test_a_dataset_in_memory_is_taken_like_the_store(tmp_path, load, unit, decode):
    store = load(files.vcf(simulate(unit=unit), tmp_path))
    in_memory = xr.open_zarr(store.path, mask_and_scale=decode).load()
    assert open_genotypes(in_memory, tmp_path / "again").digest == store.digest


def test_a_bed_is_read_in_place_by_any_of_its_names(tmp_path):
    herd = simulate()
    path = files.bed(herd, tmp_path)
    for names in (path, tmp_path / "herd", sorted(tmp_path.glob("herd.*"))):
        source = open_source(names, tmp_path / "scratch")
        np.testing.assert_array_equal(source.read(7, 900), herd.codes[7:])
    assert source.read_bed_bytes(1, 600).tobytes() == path.read_bytes()[3 + 8 :]
    assert not (tmp_path / "scratch").exists()


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


@pytest.mark.parametrize(
    ("format", "damage", "message"),
    [
        ("bed", lambda p: cut(p, 1), r"herd\.bed has 4,802 bytes.*truncated"),
        ("bed", lambda p: p.write_text("chr1\t5\t9\n"), "not a PLINK .bed"),
        ("bed", lambda p: p.with_suffix(".fam").unlink(), r"herd\.fam does not exist"),
        ("bed", lambda p: p.with_suffix(".fam").write_text(""), r"the 0 animals"),
        ("bed", lambda p: edit(p.with_suffix(".fam"), "0005_a", "0001_a"), r"line 6: .*'0001_a' is repeated"),
        ("bed", lambda p: write(f := p.with_suffix(".fam"), f.read_text().splitlines()[1:]), "more animals"),
        ("bed", lambda p: edit(p.with_suffix(".bim"), "\t3000", "\tx"), r"herd\.bim, line 3"),
        ("bed", lambda p: edit(p.with_suffix(".bim"), "\t3000", ""), r"herd\.bim, line 3"),
        ("vcf", lambda p: cut(p, 40), "after 29:599000 is damaged"),
        ("vcf", lambda p: edit(p, "0005_a", "0001_a"), "repeats a sample ID"),
        ("vcf", lambda p: edit(p, "1/1", "1/1/0"), "diploids only"),
        ("pgen", lambda p: cut(p, 40), "damaged"),
        ("pgen", lambda p: edit(p.with_suffix(".psam"), "fam\t0005_a\tNA\n", ""), "does not belong"),
        ("ped", lambda p: cut(p, 5), "line 31 has 1,198 allele letters"),
        ("raw", lambda p: cut(p, 5), "line 32"),
        ("table", lambda p: edit(p, "0002_a,", "0002_a,7"), r"line 4, column 'rs_0': '7.*not a genotype"),
        ("table", lambda p: edit(p, "0005_a", "0001_a"), "line 7: the ID '0001_a' is repeated"),
        ("table", lambda p: edit(p, "cow", "marker"), "Transpose"),
        ("table", lambda p: cut(p, 40), "line 32"),
        ("blupf90", lambda p: cut(p, 5), "line 31 has 597 genotypes"),
        ("blupf90", lambda p: edit(p, "0002_a  ", "0002_a  3"), "line 3, SNP 1: '3'"),
        ("illumina", lambda p: write(p, p.read_text().splitlines()[:-9]), "'0030_a' has 591 of the 600"),
        ("illumina", lambda p: edit(p, "0001_a", "0000_a"), "line 605: .*'0000_a' is repeated"),
    ],
)
def test_a_damaged_file_gets_one_message_and_leaves_nothing(tmp_path, load, format, damage, message):
    path = getattr(files, format)(simulate(), tmp_path)
    damage(path)
    with pytest.raises(InputError, match=message):
        load(path)
    assert not list(tmp_path.glob("run/*"))


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="plink1.9 is not on the PATH")
@pytest.mark.parametrize("n", [31, 1])
@pytest.mark.parametrize(
    ("recode", "suffix"), [("--make-bed", "bed"), ("--recode", "ped"), ("--recode AD include-alt", "raw")]
)
def test_files_that_plink_rewrote(tmp_path, load, n, recode, suffix):
    herd = simulate().take(samples=slice(n))
    herd = replace(herd, codes=np.where(herd.codes == MISSING, 1, herd.codes))
    command = f"plink1.9 --cow --ped {files.ped(herd, tmp_path).name} --map herd.map --out new {recode}"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    assert_holds(load(tmp_path / f"new.{suffix}"), herd)


def test_public_samples_agree_across_formats(reference, tmp_path):
    def load(name):
        return open_genotypes(reference.parent / name, tmp_path / name)

    assert load("formats/pgen/bta12_cgu").digest == load("formats/vcf/bta12_cgu.vcf.gz").digest
    assert load("formats/vcf/beagle_imputed_bta12.vcf.gz").unit == 100
    bulls = load("data/cattle_synbreed/geno")
    forty = files.Herd(bulls.samples, bulls.variants, bulls.read(0, 7250)).take(slice(5250, None), slice(40))
    assert_holds(load("formats/plink_text/synbreed40.ped"), forty)
    assert_holds(load("formats/plink_text/synbreed40.raw"), forty)
    breeds = load("data/cattle_multibreed/geno")
    assert breeds.samples[np.bincount(breeds.twins)[breeds.twins] > 1].tolist() == ["Angler194", "Angler195"]
