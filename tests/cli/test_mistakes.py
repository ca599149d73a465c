"""Each mistake ends in one message, before any cluster starts, and overwrites nothing."""

import re
import shutil

import pytest

from tests.study.tools import snapshot


@pytest.fixture
def refused(command, small_herd, records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for suffix in (".bed", ".bim", ".fam"):
        shutil.copy(small_herd.plink.with_suffix(suffix), f"herd{suffix}")
    (tmp_path / "herd.zarr").symlink_to(small_herd.genotypes)

    def run(line, message, table=records):
        table.to_csv("records.csv", index=False)
        before = snapshot(tmp_path)
        outcome = command(*line.split(), fails=True)
        assert re.search(message, outcome.error) and "\n" not in outcome.error, outcome.error
        assert "Dashboard" not in outcome.err and snapshot(tmp_path) == before

    return run


STUDY = "cv herd.zarr records.csv --out run --trait milk"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--trait mlik", "records.csv has no column 'mlik'. Did you mean 'milk'"),
        ("--trait milk", "given twice"),
        ("--method bayes-x", "no method 'bayes-x'"),
        ("--method bayes-b:pie=1", "no setting 'pie'"),
        ("--method bayes-b:pi=2", "pi is '2'"),
        ("--method bayes-b:priors=absent.tsv", "absent.tsv"),
        ("--method ssvs:polygenic=true", "--pedigree"),
        ("--method bann-gene", "--genes"),
        ("--genes absent.gtf", "absent.gtf does not exist"),
        ("--pedigree absent.tsv", "absent.tsv"),
        ("--keep-snps records.csv", "names none of the SNPs"),
        ("--folds 1", "--folds is '1'"),
        ("--folds 151", "too few for 151 folds"),
        ("--maf high", "--maf is 'high'"),
        ("--memory lots", "such as 8GB"),
        ("--chromosomes 40", "no chromosome '40'"),
        ("--forward 2015", "COLUMN=VALUE"),
        ("--forward birth_year=2050", "no animal from then on"),
        ("--forward birth_year=01/02/2015", "no clear year or date"),
        ("--fold-column herd --group sire", "cannot go with"),
        ("--factor id", "too few beside its fixed effects"),
        ("--covariate milk", "also given as a fixed effect"),
        ("--weight milk_true", r"line \d+: 'milk_true' is -.*negative"),
        ("--weight scs_reliability --reliability milk_reliability", "both --reliability and --weight"),
        ("--cluster absent.yaml", "absent.yaml"),
        ("--config records.csv", "cannot be read as TOML"),
        ("--out .", "holds other files"),
        ("--out records.csv", "is a file"),
    ],
)
def test_a_wrong_option(refused, options, message):
    refused(f"{STUDY} {options}", message)


@pytest.mark.parametrize(
    ("column", "rows", "value", "message"),
    [
        ("milk", 4, "dry", "records.csv, line 6.*'dry'"),
        ("milk", slice(None), 7, "'milk' is 7 for every animal"),
        ("milk", slice(None), "NA", "0 usable records"),
        ("milk_reliability", 2, 85, "line 4: 'milk_reliability' is 85.*divide percentages"),
        ("id", slice(1, 2), "twice", "line 4: the ID 'twice' is repeated"),
    ],
)
def test_a_wrong_cell(refused, records, column, rows, value, message):
    records = records.astype(object)
    records.loc[rows, column] = value
    refused(f"{STUDY} --reliability milk_reliability", message, records)


def test_no_id_in_common(refused, records):
    refused(STUDY, "No ID of records.csv .*family ID in front", records.assign(id="0_" + records.id))


def test_a_truncated_bed(refused, tmp_path):
    (tmp_path / "herd.bed").write_bytes((tmp_path / "herd.bed").read_bytes()[:-9])
    refused(STUDY.replace("herd.zarr", "herd.bed"), "herd.bed has .* truncated")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cv herd.bed --trait milk --out run", "genotypes and then the phenotypes"),
        ("cv herd.bed records.csv --out run", "--trait is missing"),
        ("cv records.csv herd.bed --trait milk --out run", "phenotypes come last"),
        ("fit herd.bed records.csv --trait milk", "--out is missing"),
        ("fit absent.bed records.csv --trait milk --out model", "absent.bed"),
        ("predict herd.zarr herd.bed --out calves.tsv", "was not written by gpdask"),
        ("predict model herd.bed --out records.csv", "holds something else"),
        ("import herd.bed --out records.csv", "not a genotype store"),
        ("grm herd.bed --out herd.zarr", "not a G that gpdask wrote"),
        ("deregress records.csv --heritability 0.3 --out records.csv", "holds something else"),
        ("simulate --out .", "other|holds"),
        ("info absent", "absent"),
        ("status absent", "absent"),
        ("report .", "was not written by gpdask"),
    ],
)
def test_a_wrong_command(refused, line, message):
    refused(line, message)


def test_a_wrong_setting_in_a_config(refused, tmp_path):
    (tmp_path / "study.toml").write_text("fold = 3\n")
    refused(f"{STUDY} --config study.toml", "In study.toml, there is no setting 'fold'")


def test_a_finished_run_survives_mistakes(refused, command, records):
    records.to_csv("records.csv", index=False)
    command(*STUDY.split(), "--method", "gblup", "--folds", 2, "--replicates", 1, "--no-report")
    refused(f"{STUDY} --method bann-gene", "--genes")
    refused(STUDY.replace("cv", "fit"), "holds a cross-validation, not a model")
