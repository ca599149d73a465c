"""The opening of the report: what was found, in plain words."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpdask.report.blocks import counted, decimals, fit_means, interval, listed, p_value, whole
from gpdask.study.results import Results

LEVEL = 0.05
_CHANCE = "May be chance"


class Finding(NamedTuple):
    """One trait's line: a number, the method that it comes from, and what to make of it."""

    trait: str
    words: str
    method: str = ""
    measure: str = ""
    value: float = np.nan
    error: float = np.nan
    verdict: str = ""
    clear: bool = False


class Answer(NamedTuple):
    headline: str
    scope: str
    findings: list[Finding]
    notes: list[str]


def ranked_scores(results: Results) -> pd.DataFrame:
    """The summary, with the `measure` that ranks each trait's methods, its `score` and `score_se`."""
    summary = results.summary
    reliable = summary.groupby("trait")["accuracy"].transform("count") > 0
    scores = summary.assign(
        measure=np.where(reliable, "accuracy", "correlation"),
        score=summary["accuracy"].where(reliable, summary["correlation"]),
        score_se=summary["accuracy_se"].where(reliable, summary["correlation_se"]),
    )
    return scores.assign(best=scores.groupby("trait")["score"].rank(method="first", ascending=False) == 1)


def leads(results: Results, trait: str, method: str) -> pd.DataFrame:
    """One method less each other `method`: the difference, its interval and its adjusted p, nearest first."""
    pairs = results.comparisons[results.comparisons["trait"] == trait]
    first, second = pairs[pairs["method_a"] == method], pairs[pairs["method_b"] == method]
    turned = second.assign(
        method=second["method_a"],
        difference=-second["difference"],
        ci_low=-second["ci_high"],
        ci_high=-second["ci_low"],
    )
    return pd.concat([first.assign(method=first["method_b"]), turned]).sort_values("difference")


def answer(results: Results) -> Answer:
    traits, methods = results.traits["trait"].tolist(), results.snps["method"].to_numpy().tolist()
    fewest, most = results.traits["animals"].min(), results.traits["animals"].max()
    animals = whole(most) if fewest == most else f"{whole(fewest)} to {whole(most)}"
    scope = f"{animals} animals with records and {counted(results.snps.sizes['variant'], 'SNP')}"
    if results.about["kind"] == "model":
        findings = [_fitted(results, trait) for trait in traits]
        headline = (
            f"{_named(results.fits['method'], 'method')} fitted to {_named(results.fits['trait'], 'trait')}"
        )
        scope = f"Trained on all {scope}. Accuracy is not measured here: cross-validation does that."
    else:
        scores = ranked_scores(results)
        findings = [_validated(results, trait, scores[scores["trait"] == trait]) for trait in traits]
        headline = _headline(findings, compared=len(results.comparisons) > 0)
        what = f"{counted(len(methods), 'method')} on {counted(len(traits), 'trait')}"
        scope = f"{what}, tested by {results.about['design']}: {scope}."
    return Answer(headline, scope, findings, _notes(results))


def _named(names: pd.Series, noun: str) -> str:
    distinct = names.unique()
    return (
        listed(distinct)
        if len(distinct) == 1 or sum(map(len, distinct)) <= 40
        else counted(len(distinct), noun)
    )


def _headline(findings: list[Finding], compared: bool) -> str:
    scored = [finding for finding in findings if finding.method]
    clear = [finding for finding in scored if finding.clear]
    if not scored:
        return "No method could be scored"
    if all(finding.verdict == _CHANCE for finding in scored):
        return "No prediction is clearly better than chance"
    first = scored[0]
    if not compared:
        low, high = min(f.value for f in scored), max(f.value for f in scored)
        if len(scored) == 1:
            return f"{first.method} predicts {first.trait} with {first.measure} {decimals(low, 2)}"
        measures = " or ".join(sorted({finding.measure for finding in scored}))
        who = listed(dict.fromkeys(finding.method for finding in scored))
        return (
            f"{who} predicts {len(scored)} traits with {measures} {decimals(low, 2)} to {decimals(high, 2)}"
        )
    if len(findings) == 1:
        if clear:
            return f"{first.method} is clearly best for {first.trait}"
        return f"{first.method} scores highest for {first.trait}, but is not clearly best"
    if not clear and all(finding.method == first.method for finding in findings):
        return f"{first.method} scores highest for every trait, but is not clearly best"
    if not clear:
        return "No method is clearly best for any trait"
    winners = {finding.method for finding in clear}
    share = "every trait" if len(clear) == len(findings) else f"{len(clear)} of {len(findings)} traits"
    return (
        f"{winners.pop()} is clearly best for {share}"
        if len(winners) == 1
        else f"There is a clear best method for {share}"
    )


def _validated(results: Results, trait: str, scores: pd.DataFrame) -> Finding:
    if not len(scores):
        return Finding(trait, "Every fit failed.")
    if not scores["best"].any():
        return Finding(trait, "The correlation is undefined: the predictions or the records do not vary.")
    best = scores[scores["best"]].iloc[0]
    verdict, words, clear = _verdict(leads(results, trait, best["method"]))
    if not words and np.isfinite(best["slope"]):
        words = f"The slope of observed on predicted is {decimals(best['slope'], 2)}, where 1 is ideal."
    if best["score"] <= 0 or best["score"] < 2 * best["score_se"]:
        verdict, clear = _CHANCE, False
        words = f"This {best['measure']} is not clearly above zero. {words}"
    return Finding(
        trait, words, best["method"], best["measure"], best["score"], best["score_se"], verdict, clear
    )


def _verdict(others: pd.DataFrame) -> tuple[str, str, bool]:
    """Whether the best method's lead over the `others` is real: in brief, in full, and as a fact."""
    if not len(others):
        return "", "", False
    tested = others.dropna(subset="p_holm")
    if not len(tested):
        return "Not tested", "Too few results are defined to test it against the other methods.", False
    beaten = (others["p_holm"] < LEVEL) & (others["difference"] > 0)
    rival = tested.iloc[0]
    p = p_value(rival["p_holm"])
    opening = "It leads" if rival["difference"] >= 0 else "On the folds that both scored, it differs from"
    words = (
        f"{opening} {rival['method']} by {decimals(rival['difference'])} (95% interval "
        f"{interval(rival['ci_low'], rival['ci_high'])}; adjusted p {p if '<' in p else f'= {p}'})."
    )
    if beaten.all():
        return "Real difference", words, True
    if beaten.any():
        return (
            "Ahead of some",
            f"{words} It is clearly better only than {listed(others['method'][beaten])}.",
            False,
        )
    return "Too close to call", words, False


def _fitted(results: Results, trait: str) -> Finding:
    methods = results.fits["method"][results.fits["trait"] == trait]
    if not len(methods):
        return Finding(trait, "Every fit failed.")
    animals = results.traits.set_index("trait")["animals"][trait]
    words = f"Fitted to {whole(animals)} records by {listed(methods)}."
    estimates = fit_means(results, "h2", "h2_se").query("trait == @trait")
    if not len(estimates):
        return Finding(trait, words)
    chosen = estimates.loc[estimates["h2_se"].isna().idxmin()]  # the first that has a standard error
    return Finding(trait, words, chosen["method"], "h²", chosen["h2"], chosen["h2_se"])


def _notes(results: Results) -> list[str]:
    fits = results.fits.reindex(columns=["trait", "method", "boundary", "converged"])
    troubles = {
        "failed, and the results here are from the rest": results.failures,
        "stopped before the predictions had converged; more iterations would help": fits[
            fits["converged"] == 0
        ],
        "ended with a variance at its boundary, so h² has no standard error": fits[fits["boundary"] == 1],
    }
    notes = [
        f"{counted(len(rows), 'fit')} of {_named(rows['method'], 'method')} "
        f"on {_named(rows['trait'], 'trait')} {trouble}."
        for trouble, rows in troubles.items()
        if len(rows)
    ]
    if results.about["standardized"]:
        notes.append("Predictions, errors and effects are in standard deviations of the training records.")
    return notes
