import base64
import html
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import gpdask
from gpdask.report import chains, records
from gpdask.report.page import discard_report, write_report

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.read_text("utf-8"))).split())


def headings(page):
    return re.findall(r'<section id="[^"]*">\s*<h2>(.*?)</h2>', page.read_text("utf-8"))


def figure_texts(path):
    return [node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def column(table, heading):
    number = [cell.text for cell in table.header].index(heading)
    return [row[number] for row in table.rows]


def test_a_run_shows_its_scores_and_every_figure_that_it_has_values_for(run, report):
    text = words(report)
    for row in run.summary.dropna(subset="correlation_se").itertuples():
        assert f"{row.correlation:.3f} ± {row.correlation_se:.3f}".replace("-", "−") in text
    names = {path.stem for path in (run.folder / "figures").iterdir()}
    assert names >= {"accuracy", "differences", "set_sizes", "variance_explained", "traces", "time"}
    assert names >= {"predictions_script", "effects_script", "pips_script"}
    assert "no evidence of non-additive effects" in text and "shrunken" in text
    assert "gpdask cv --config study.toml" in text and run.about["digests"]["genotypes"] in text
    assert "Forward validation" not in headings(report)


def test_the_page_embeds_the_saved_figures_and_refers_to_nothing_else(report):
    page = report.read_text("utf-8")
    embedded = {base64.b64decode(data) for data in re.findall(r'base64,([^"]*)"', page)}
    assert embedded == {path.read_bytes() for path in (report.parent / "figures").iterdir()}
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "<script" not in page and "url(" not in page


def test_users_text_stays_text_in_figures(report):
    texts = figure_texts(report.parent / "figures" / "accuracy.svg")
    assert "<script>" in texts
    assert any(text.startswith("_$\\frac{x$ 乳量") and text.endswith("end") for text in texts)
    for path in (report.parent / "figures").iterdir():
        assert figure_texts(path)


def test_a_method_keeps_its_colour_in_figures_that_lack_the_others(run, report):
    colours = re.findall(r'background: (#\w+)"></i>bann-gblup', report.read_text("utf-8"))
    assert len(set(colours)) == 1
    for name in ("set_sizes", "variance_explained"):
        assert colours[0].lower() in (run.folder / "figures" / f"{name}.svg").read_text("utf-8")


def test_forward_validation_adds_years_and_lr_statistics(forward, tmp_path):
    page = write_report(forward, tmp_path)
    assert headings(page)[:3] == ["Accuracy", "Forward validation", "Predictions"]
    assert f"{forward.lr['ratio'].item():.3f}" in words(page)
    assert "2016" in figure_texts(tmp_path / "figures" / "years.svg")


def test_a_model_opens_with_its_heritability(model, tmp_path):
    page = write_report(model, tmp_path)
    fit = model.fits.set_index("method").loc["gblup"]
    assert f"{fit['h2']:.3f} ± {fit['h2_se']:.3f} h²" in words(page)
    assert headings(page)[0] == "Traits" and "gpdask fit --config" in words(page)


def test_saved_results_give_the_same_page_whatever_the_callers_style(model, tmp_path):
    page = write_report(model, tmp_path / "a").read_bytes()
    with mpl.rc_context({"text.usetex": True, "font.size": 30, "svg.image_inline": False}):
        before = mpl.rcParams.copy()
        assert write_report(gpdask.load_results(model.folder), tmp_path / "b").read_bytes() == page
        assert dict.__eq__(mpl.rcParams, before)


def test_a_panel_with_no_map_is_drawn_by_snp_number(model, tmp_path):
    count = model.snps.sizes["variant"]
    unknown = {
        "chromosome": ("variant", np.full(count, "0", object)),
        "position": ("variant", np.zeros(count, int)),
    }
    write_report(replace(model, snps=model.snps.assign(unknown)), tmp_path)
    assert "SNP number" in figure_texts(tmp_path / "figures" / "effects_fat_percent.svg")


def test_undefined_values_and_a_trait_whose_fits_all_failed_are_said_so(run, tmp_path):
    failed = run.traits["trait"][1]
    tables = {}
    for name in ("summary", "comparisons", "fits", "predictions", "sets"):
        rows = getattr(run, name).query("trait != @failed")
        tables[name] = (
            rows.assign(**dict.fromkeys(rows.select_dtypes(float), np.nan))
            if name in ("summary", "comparisons")
            else rows
        )
    failures = pd.DataFrame({"trait": [failed], "method": "gblup", "error": "<b>Out of memory</b>"})
    snps = run.snps.assign(effect=run.snps["effect"] * 0, importance=run.snps["importance"] * np.nan)
    text = words(write_report(replace(run, **tables, failures=failures, snps=snps), tmp_path))
    assert "The correlation is undefined" in text and "Every fit failed" in text
    assert "<b>Out of memory</b>" in text and not re.search(r"\bnan\b", text)


def test_convergence_figures_are_marked_only_beyond_their_thresholds(model):
    fine = {"converged": 1.0, "pi_ess": 100.0, "pi_rhat": 1.1, "pi_geweke": -3.0}
    changes = [{}, {"pi_ess": 99.0}, {"pi_rhat": 1.11}, {"pi_geweke": -3.1}, {"converged": 0.0}]
    fits = pd.DataFrame(
        {"trait": "t", "method": f"m{k}", "iterations": 9.0} | fine | c for k, c in enumerate(changes)
    )
    (table,) = chains.diagnostics(replace(model, fits=fits))
    marked = ["Least effective size", "Highest R-hat", "Highest Geweke |z|", "Predictions converged"]
    assert [[cell.mark for cell in column(table, name)].index("flag") for name in marked] == [1, 2, 3, 4]
    assert [cell.text for cell in column(table, "Not yet settled")] == ["–", "π", "π", "π", "–"]
    (listed,) = chains.unconverged(replace(model, fits=fits))
    assert [cell.text for cell in column(listed, "Method")] == ["m4"]


def test_fits_at_a_boundary_are_flagged(model):
    fits = pd.DataFrame({"trait": "t", "method": ["a", "a", "b"], "h2": [0, 0.2, 0.3], "boundary": [1, 0, 0]})
    (table,) = records.variances(replace(model, fits=fits))
    assert [(cell.text, cell.mark) for cell in column(table, "h²")] == [("0.100", "flag"), ("0.300", "")]
    assert column(table, "Fits at a boundary")[0].text == "50%"


def test_a_new_report_removes_old_figures_but_not_the_users_files(model, forward, tmp_path):
    write_report(model, tmp_path)
    (tmp_path / "figures" / "mine.svg").write_text("mine")
    write_report(forward, tmp_path)
    assert not (tmp_path / "figures" / "traces.svg").exists()
    discard_report(tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["figures", "mine.svg"]


def test_discarding_a_report_imports_no_plotting_library(tmp_path):
    code = (
        "import sys, pathlib, gpdask.report.page as page; page.discard_report(pathlib.Path());"
        "assert not {'matplotlib', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
