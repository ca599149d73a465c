import gzip
import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.errors import InputError
from gpdask.genetics import snp_map
from gpdask.genetics.annotation import read_genes
from gpdask.genetics.snp_sets import build_sets, check_sets
from tests.genetics.test_linkage import slabs_of

GTF = """#!genome-build ARS-UCD1.2
{0}\te\tgene\t100\t200\t.\t+\t.\tgene_id "G1"; gene_name "DGAT1";
{0}\te\texon\t100\t900\t.\t+\t.\tgene_id "G1"; gene_name "DGAT1";
{0}\te\tgene\t200\t300\t.\t-\t.\tgene_id "G2";
{0}\te\tgene\t450\t460\t.\t-\t.\tgene_id "EMPTY";
"""
GFF3 = """##gff-version 3
#!genome-build ARS-UCD1.2
NC_1.1\tRefSeq\tregion\t1\t9999\t.\t+\t.\tID=NC_1.1:1..9999;Name=14;chromosome=14;genome=chromosome
NC_1.1\tGnomon\tgene\t100\t200\t.\t+\t.\tID=gene-DGAT1;Name=DGAT1;description=a # sign
NC_1.1\tGnomon\tgene\t200\t300\t.\t+\t.\tID=gene-G2;Name=G2
NC_1.1\tGnomon\tpseudogene\t450\t460\t.\t+\t.\tID=gene-EMPTY
NW_7.1\tRefSeq\tregion\t1\t999\t.\t+\t.\tID=NW_7.1:1..999;Name=14;chromosome=14;genome=genomic
NW_7.1\tGnomon\tgene\t1\t999\t.\t+\t.\tID=gene-LOOSE;Name=LOOSE
##FASTA
>NC_1.1
"""
EXONS = """#!genome-build ARS-UCD1.2
chr14\te\texon\t190\t200\t.\t+\t.\tgene_id "G1"; gene_name "DGAT1";
chr14\te\texon\t100\t110\t.\t+\t.\tgene_id "G1"; gene_name "DGAT1";
chr14\te\texon\t200\t300\t.\t+\t.\ttranscript_id "T"; gene_id "G2";
chr14\te\texon\t450\t460\t.\t+\t.\tgene_id "EMPTY";
"""


def variants_at(places):
    table = pd.DataFrame(places, columns=["chromosome", "position"])
    return table.assign(id=[f"{chromosome}_{position}" for chromosome, position in places])


VARIANTS = variants_at([("14", p) for p in (500, 99, 100, 200, 301, 400)] + [("2", 150), ("0", 5), ("2", 7)])


def sets_of(spec, variants=VARIANTS, genes=None, slabs=None):
    sets = build_sets(str(spec), variants, genes, slabs, 1)
    ids = np.split(variants["id"].to_numpy(object)[sets.member], sets.start[1:-1])
    assert [f"{c}_{p}" for c, p in zip(sets.chromosome, sets.position, strict=True)] == [s[0] for s in ids]
    assert len(set(sets.name)) == len(sets)
    return {name: " ".join(members) for name, members in zip(sets.name, ids, strict=True)}


def written(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize("spec", ["200", "0.2kb", "200bp", "0.0002Mb"])
def test_windows_start_at_one_and_never_span_chromosomes(spec):
    assert sets_of(spec) == {
        "14:1-200": "14_99 14_100 14_200",
        "14:201-400": "14_301 14_400",
        "14:401-600": "14_500",
        "2:1-200": "2_7 2_150",
        "0_5": "0_5",
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.gtf", GTF.format("14")),
        ("a.gtf.gz", GTF.format("chr14")),
        ("ncbi.gtf", GTF.format("NC_037341.1")),
        ("umd.gtf", GTF.format("AC_000171.1")),
        ("a.gff3.gz", GFF3),
        ("exons.gtf", EXONS),
    ],
)
def test_genes_and_the_runs_between_them_under_any_chromosome_names(tmp_path, caplog, name, text):
    genes = written(tmp_path / name, text)
    assert sets_of("gene", genes=genes) == {
        "intergenic:14:99-99": "14_99",
        "DGAT1": "14_100 14_200",
        "G2": "14_200",
        "intergenic:14:301-400": "14_301 14_400",
        "intergenic:14:500-500": "14_500",
        "intergenic:2:7-150": "2_7 2_150",
        "0_5": "0_5",
    }
    with caplog.at_level(logging.INFO):
        check_sets("gene", VARIANTS, genes)
    assert all(fact in caplog.text for fact in ("2 of 9 SNPs", "ARS-UCD1.2", "14: 2, 2: 0"))


@settings(deadline=None, max_examples=30, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from("12"), st.integers(1, 60)), unique=True, min_size=1),
    st.lists(st.tuples(st.sampled_from("123"), st.integers(1, 60), st.integers(0, 15))),
)
def test_gene_sets_match_a_search_of_every_gene(tmp_path_factory, places, genes):
    genes = [(*places[0], 0), *genes]
    rows = (f'{c}\te\tgene\t{s}\t{s + n}\t.\t+\t.\tgene_id "g{k}";\n' for k, (c, s, n) in enumerate(genes))
    expected = {}
    for chromosome, p in sorted(places):
        inside = [k for k, (c, s, n) in enumerate(genes) if c == chromosome and s <= p <= s + n]
        for key in inside or [(chromosome, sum(c == chromosome and s < p for c, s, _ in genes))]:
            expected.setdefault(key, []).append(f"{chromosome}_{p}")
    path = written(tmp_path_factory.mktemp("genes") / "genes.gtf", "".join(rows))
    found = sets_of("gene", variants_at(places), path)
    assert sorted(found.values()) == sorted(map(" ".join, expected.values()))


def test_chromosome_30_is_x_only_after_29_autosomes(tmp_path):
    variants = variants_at([("30", 150)])
    assert "DGAT1@X:100-200" in sets_of(
        "gene", variants, written(tmp_path / "a.gtf", GTF.format("29") + GTF.format("X"))
    )
    with pytest.raises(InputError, match="No SNP falls"):
        sets_of("gene", variants, written(tmp_path / "b.gtf", GTF.format("18") + GTF.format("X")))


def test_genes_that_share_a_name_stay_apart(tmp_path):
    genes = written(tmp_path / "a.gtf", GTF.format("14").replace('"G2";', '"G2"; gene_name "DGAT1";'))
    assert read_genes(genes).regions["name"].tolist() == ["DGAT1@14:100-200", "DGAT1@14:200-300", "EMPTY"]


@pytest.mark.parametrize("spec", ["100kb", "gene", "ld"])
def test_with_no_map_each_snp_is_a_set_and_the_user_is_told(tmp_path, caplog, spec):
    variants, genes = variants_at([("0", 3), ("1", 0)]), written(tmp_path / "a.gtf", GTF.format("1"))
    assert sets_of(spec, variants, genes) == {"0_3": "0_3", "1_0": "1_0"}
    with caplog.at_level(logging.INFO):
        check_sets(spec, variants, genes)
    assert "no map" in caplog.text


def test_a_table_of_snps_may_overlap_and_span_chromosomes(tmp_path):
    table = written(
        tmp_path / "s.csv", "SNP,Set\n2_7,lipid\n14_99,lipid\n14_99,milk\n14_99,milk\ngone,empty\n"
    )
    assert sets_of(table) == {
        "lipid": "14_99 2_7",
        "milk": "14_99",
        "other:14:100-500": "14_100 14_200 14_301 14_400 14_500",
        "other:2:150-150": "2_150",
        "0_5": "0_5",
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.tsv", "chrom\tstart\tend\tname\nchr14\t100\t200\topen\nBTA2\t1\t7\topen\n"),
        ("r.bed.gz", "track name=peaks\nchr14\t99\t200\topen\nchr2\t0\t7\topen\n"),
    ],
)
def test_regions_that_share_a_name_are_one_set(tmp_path, name, text):
    sets = sets_of(written(tmp_path / name, text))
    assert sets["open"] == "14_100 14_200 2_7"
    assert len(sets) == 5


@pytest.mark.parametrize("shuffled", [False, True])
def test_ld_blocks_are_found_in_any_order_of_variants(monkeypatch, shuffled):
    monkeypatch.setattr(snp_map, "_SORT_BYTES", 200 * 7)
    rng, sizes = np.random.default_rng(0), [3, 1, 70, 5, 4]
    codes = np.repeat(rng.integers(0, 3, (5, 200), dtype=np.uint8), sizes, axis=0)
    variants = variants_at([("0" if j == 9 else "1" if j < 81 else "2", j + 1) for j in range(83)])
    order = rng.permutation(83) if shuffled else np.arange(83)
    sets = sets_of("ld", variants.iloc[order], slabs=lambda: slabs_of(codes[order], 16))
    assert set(sets) == {"1:1-3", "1:4-4", "1:5-74", "1:75-79", "1:80-81", "2:82-83", "0_10"}


@pytest.mark.parametrize(
    ("spec", "text", "message"),
    [
        ("gene", None, "--genes"),
        ("100kbs", None, "such as 100kb"),
        ("0kb", None, "such as 100kb"),
        ("gene", GTF.format("NC_9.1"), "No SNP falls in the genes.*'NC_9.1'.*'14', '2'"),
        ("gene", "14 100 200\n", "line 1: expected the nine"),
        ("gene", GTF.format("14").replace("450", "x"), "line 5"),
        ("gene", "# nothing\n", "names no gene"),
        ("file", "snp,set\nrs1,a\n", "No SNP of"),
        ("file", "a,b\nrs1,a\n", "snp and set"),
        ("file", "chr,start,end\n14,9,3\n", "line 2: a region"),
    ],
)
def test_sets_that_cannot_be_built_are_refused_before_genotypes_are_read(tmp_path, spec, text, message):
    path = written(tmp_path / "input.txt", text) if text else None
    with pytest.raises(InputError, match=message):
        check_sets(str(path) if spec == "file" else spec, VARIANTS, path)


def test_a_listed_name_that_two_snps_share_is_refused(tmp_path):
    with pytest.raises(InputError, match="more than one SNP"):
        check_sets(str(written(tmp_path / "s.csv", "snp,set\nrs1,a\n")), VARIANTS.assign(id="rs1"), None)


def test_real_annotations(reference):
    formats = reference.parent / "formats" / "annotation"
    old = read_genes(formats / "cow_old_ensembl_excerpt.gtf").regions
    assert old.to_numpy().tolist() == [["chr20", 9873504, 9877679, "ZNF366"]]
    assert read_genes(formats / "ncbi_refseq_excerpt_not_cattle.gff3").regions["name"].tolist() == [
        "LOC109851368"
    ]
    assert read_genes(reference / "cattle_genes_umd31" / "genes.gtf").regions["name"].nunique() == 17831
