import pandas as pd
import pytest

import gpdask

AWKWARD = "_$\\frac{x$ 乳量 & " + "long " * 30 + "end"
CHAIN = "bayes-cpi:iterations=60,burn_in=10"


@pytest.fixture(scope="package")
def study(tmp_path_factory):
    """Runs cv or fit on a tiny simulated herd, two of whose traits have awkward names."""
    folder = tmp_path_factory.mktemp("herd")
    gpdask.simulate(folder, animals=160, snps=400, seed=3)
    records = pd.read_csv(folder / "phenotypes.tsv", sep="\t")
    records = records.assign(**{"<script>": records["fat_percent"], AWKWARD: records["milk"]})

    def run(command, **settings):
        out = tmp_path_factory.mktemp("study") / "out"
        return command(folder / "genotypes.zarr", records, out=out, workers=1, report=False, **settings)

    return run


@pytest.fixture(scope="package")
def run(study):
    methods = ["gblup", CHAIN, "bann-gblup:sets=20000kb", "rf:trees=5"]
    return study(gpdask.cv, trait=["<script>", AWKWARD], method=methods, folds=3, replicates=2)


@pytest.fixture(scope="package")
def forward(study):
    return study(gpdask.cv, trait=["fat_percent"], method=["gblup"], forward="birth_year=2014")


@pytest.fixture(scope="package")
def model(study):
    return study(gpdask.fit, trait=["fat_percent"], method=[CHAIN, "gblup"])


@pytest.fixture(scope="package")
def report(run):
    from gpdask.report.page import write_report

    return write_report(run, run.folder)
