"""What went into the study and what did not: traits, their variances, exclusions and failures."""

from gpdask.report.blocks import (
    Blocks,
    averaged,
    decimals,
    fit_means,
    keys,
    numbers,
    significant,
    table,
    texts,
    whole,
)
from gpdask.study.results import Results

_VARIANCES = {
    "genetic_variance": "Genetic variance",
    "polygenic_variance": "Polygenic variance",
    "residual_variance": "Residual variance",
}


def traits(results: Results) -> Blocks:
    rows = results.traits
    yield from table(
        "Animals and records",
        "Animals are those with both genotypes and a usable record, and values are on the trait's own scale.",
        {
            "Trait": texts(rows["trait"]),
            "Animals": numbers(rows["animals"], whole),
            "Mean": numbers(rows["mean"], significant),
            "Standard deviation": numbers(rows["sd"], significant),
            "Mean reliability": numbers(rows["reliability"]),
        },
    )


def variances(results: Results) -> Blocks:
    errors = [f"{name}_se" for name in _VARIANCES]
    rows = fit_means(results, "h2", "h2_se", *_VARIANCES, *errors, "pi", "included", "boundary")
    boundary = rows["boundary"] > 0
    columns = keys(rows) | {"h²": numbers(rows["h2"], decimals, rows["h2_se"], flag=boundary)}
    for name, heading in _VARIANCES.items():
        columns[heading] = numbers(rows[name], significant, rows[f"{name}_se"])
    columns |= {
        "Share with no effect, π": numbers(rows["pi"]),
        "SNPs with an effect": numbers(rows["included"], whole),
        "Fits at a boundary": texts(f"{share:.0%}" if share > 0 else None for share in rows["boundary"]),
    }
    yield from table(
        "Heritability and variances",
        f"h² is the genetic share of the variance of a typical record{averaged(results)}, with one fit's "
        "standard error; with weights, the residual variance is for weight 1 (reliability 0.5)"
        + ("; see Chains before quoting a sampler's values." if "converged" in results.fits else "."),
        columns,
    )


def exclusions(results: Results) -> Blocks:
    if not len(results.excluded):
        return
    groups = results.excluded.groupby(["kind", "reason", "trait"], sort=False, dropna=False, as_index=False)
    counts = groups.size().sort_values("kind", kind="stable")
    about = results.about
    yield from table(
        "Animals and SNPs left out",
        f"The genotypes hold {about['animals']:,} animals and {about['snps_in_store']:,} SNPs, and "
        "excluded.tsv names every one that is counted here.",
        {
            "What": texts(counts["kind"].replace({"animal": "Animals", "snp": "SNPs"})),
            "Why": texts(counts["reason"]),
            "Trait": texts(counts["trait"].astype(object).fillna("all")),
            "Number": numbers(counts["size"], whole),
        },
    )


def failures(results: Results) -> Blocks:
    if not len(results.failures):
        return
    counts = results.failures.groupby(
        ["trait", "method", "error"], sort=False, dropna=False, as_index=False
    ).size()
    yield from table(
        "Fits that failed",
        "They are missing from every other table and figure, and running the study again retries only them.",
        keys(counts) | {"Fits": numbers(counts["size"], whole), "Error": texts(counts["error"])},
    )
