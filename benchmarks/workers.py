"""How a study's time falls with a second worker, and how it grows with the number of fits."""

from benchmarks.harness import PAPER, fresh, header, herd, row, study


def two_workers():
    methods, options = ("gblup", "bayes-b", "bayes-cpi", "rf"), ("--replicates", 1, "--no-report")
    header("Workers", f"Five folds of {', '.join(methods)}, s", "Ratio")
    times = []
    for workers in (1, 2):
        times.append(
            study("cv", herd(*PAPER), fresh("run"), ["milk"], methods, *options, "--workers", workers).seconds
        )
        row(workers, times[-1], f"{times[0] / times[-1]:.2f}×")


def tiny_fits():
    header("GBLUP fits at 100 × 200", "Seconds", "ms for each, after start-up")
    times = {}
    for fits in (5, 1000, 10_000):
        options = "--replicates", fits // 5, "--no-report"
        times[fits] = study("cv", herd(100, 200), fresh("run"), ["milk"], ["gblup"], *options).seconds
        row(f"{fits:,}", times[fits], 1e3 * (times[fits] - times[5]) / (fits - 5) if fits > 5 else "")


PARTS = [two_workers, tiny_fits]
