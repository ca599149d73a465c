from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gpdask.report.accuracy import mean_gains
from gpdask.report.answer import answer


def outcome(run, p, correlation=(0.5, 0.6, 0.3), error=0.02, trait="milk"):
    """Methods a, b and c, with the adjusted p of b − a, c − a and c − b."""
    summary = pd.DataFrame({"trait": trait, "method": list("abc"), "correlation": correlation})
    summary = summary.assign(correlation_se=error, accuracy=np.nan, accuracy_se=np.nan, slope=1.0)
    difference = np.take(correlation, [1, 2, 2]) - np.take(correlation, [0, 0, 1])
    pairs = pd.DataFrame({"trait": trait, "method_a": list("bcc"), "method_b": list("aab"), "p_holm": p})
    pairs = pairs.assign(difference=difference, ci_low=difference - 0.01, ci_high=difference + 0.03)
    traits = pd.DataFrame({"trait": [trait], "animals": 100})
    return replace(run, summary=summary, comparisons=pairs, traits=traits)


@pytest.mark.parametrize(
    ("p", "verdict"),
    [
        ([0.01, 0.9, 0.01], "Real difference"),
        ([0.05, 0.01, 0.01], "Ahead of some"),
        ([0.01, 0.01, np.nan], "Ahead of some"),
        ([0.2, 0.01, 0.2], "Too close to call"),
        ([np.nan] * 3, "Not tested"),
    ],
)
def test_a_method_is_clearly_best_only_if_it_beats_every_other(run, p, verdict):
    found = answer(outcome(run, p))
    assert (found.findings[0].method, found.findings[0].verdict) == ("b", verdict)
    assert (found.headline == "b is clearly best for milk") == (verdict == "Real difference")


def test_the_lead_is_over_the_runner_up_whichever_way_the_pair_was_tested(run):
    words = answer(outcome(run, [0.5, 0.0001, 0.5], (0.6, 0.2, 0.5))).findings[0].words
    assert "leads c by 0.100 (95% interval +0.070 to +0.110; adjusted p < 0.001)" in words


def test_a_score_within_two_errors_of_zero_wins_nothing(run):
    found = answer(outcome(run, [0.01] * 3, error=0.31))
    assert found.findings[0].verdict == "May be chance"
    assert found.headline == "No prediction is clearly better than chance"


def test_accuracy_ranks_the_methods_where_there_are_reliabilities(run):
    results = outcome(run, [0.5] * 3)
    summary = results.summary.assign(accuracy=[0.7, 0.6, 0.5], accuracy_se=0.01)
    finding = answer(replace(results, summary=summary)).findings[0]
    assert (finding.method, finding.measure, finding.value) == ("a", "accuracy", 0.7)


def test_troubled_fits_are_noted_at_the_top(run):
    fits = pd.DataFrame(
        {"trait": "milk", "method": list("abb"), "boundary": [1, 0, 0], "converged": [np.nan, 0, 0]}
    )
    stopped, boundary = answer(replace(outcome(run, [0.5] * 3), fits=fits)).notes
    assert stopped.startswith("2 fits of b on milk stopped") and boundary.startswith("1 fit of a on milk")


def test_mean_gains_average_each_traits_ratio(run):
    parts = [outcome(run, [0.5] * 3), outcome(run, [0.5] * 3, (0.2, 0.1, 0.3), trait="fat")]
    tables = {
        name: pd.concat([getattr(p, name) for p in parts], ignore_index=True)
        for name in ("summary", "comparisons")
    }
    (table,) = mean_gains(replace(run, **tables))
    assert [row[1].text for row in table.rows] == ["–", "−15.0%", "+5.0%"]
