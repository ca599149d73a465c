"""CPU seconds on one core, each beside its peer."""

import numpy as np

from benchmarks.harness import PAPER, cpu_seconds, fresh, header, herd, peer, row
from benchmarks.training import Fold
from gpdask.data.store import MISSING, write_store
from gpdask.genetics.crossproduct import crossproduct
from gpdask.genetics.pedigree import read_pedigree


def per_step(fold, label, few, many):
    """The time of one sweep or tree, from two fits: their set-up cancels."""
    fold.fit(label.format(few))
    times = [cpu_seconds(lambda count=count: fold.fit(label.format(count)), 2) for count in (few, many)]
    return (times[1] - times[0]) / (many - few)


def sweep(fold, label):
    return per_step(fold, label + (",", ":")[":" not in label] + "iterations={}", 100, 400)


def g_seconds(fold):
    codes, panel = fold.codes(), fold.training.panel
    slabs = [(start, codes[start : start + 2048]) for start in range(0, len(codes), 2048)]
    return cpu_seconds(lambda: crossproduct(slabs, panel.means, panel.store.unit, codes.shape[1]), 2)


def gblup_seconds(fold):
    fold.prepare("gblup")
    return cpu_seconds(lambda: fold.fit("gblup"), 2)


def compare(job, ours, name, theirs):
    row(job, ours, name, theirs, f"{theirs / ours:.1f}×")


def ratios():
    fold, folder = Fold.simulated(), fresh("peers")
    codes, y = fold.codes(), fold.training.y
    folder.mkdir()
    np.savez(folder / "data.npz", codes=codes.view(np.int8), y=y)
    header("Job", "gpdask, s", "Peer", "Peer, s", "Ratio")
    janusx = peer("sweeps.py", folder / "data.npz")
    rivals = {
        "bayes-b": "BayesB",
        "bayes-cpi": "BayesCpi",
        "bayes-r": "BayesCpi",
        "bayes-a": "BayesA",
        "ssvs": "BayesA",
    }
    for label, rival in rivals.items():
        included = fold.fit(f"{label}:iterations=400").get("stat_included", len(codes)) / len(codes)
        job = f"`{label}` sweep, {included:.0%} included"
        compare(job, sweep(fold, label), f"JanusX {janusx['version']} {rival}", janusx[rival])
    z, products = (codes - fold.training.panel.means[:, None].astype(np.float32)), []
    compare("G", g_seconds(fold), "NumPy float32 syrk", cpu_seconds(lambda: products.append(z.T @ z)))
    (products[0].astype(float) / fold.training.panel.heterozygosity).tofile(folder / "g")
    y.tofile(folder / "y")
    gaston = peer("gaston.R", folder)
    name = f"gaston {gaston['version']} GBLUP"
    compare("GBLUP with REML, given G", gblup_seconds(fold), name, gaston["seconds"])
    xgboost = peer("forest.py", folder / "data.npz")
    tree = per_step(fold, "rf:tune=none,trees={}", 10, 60)
    compare("Forest tree", tree, f"XGBoost {xgboost['version']} hist", xgboost["seconds_per_tree"])
    fold.fit("bann-100kb:models=1,max_iterations=1")  # compiles the variational kernels
    for labels in (("bann-100kb", "bann-gene"), ("bann-gblup",)):
        for label in labels:
            fold.prepare(label)
        seconds = cpu_seconds(lambda labels=labels: [fold.fit(label) for label in labels])
        compare(" and ".join(f"`{label}`" for label in labels), seconds, name, gaston["seconds"])
    print(f"\nh²: gpdask {fold.fit('gblup')['stat_h2']:.5f}, gaston {gaston['h2']:.5f}")


def untidy():
    """What weights, gaps, dosages, a large factor and a pedigree add."""
    rng, plain = np.random.default_rng(1), Fold.simulated()
    store = plain.training.panel.store
    codes = store.read(0, store.n_variants)
    noise = rng.integers(100, size=codes.shape, dtype=np.uint8)
    gaps = write_store(
        fresh("gaps"), store.samples, store.variants, [np.where(noise < 3, np.uint8(MISSING), codes)]
    )
    dosages = write_store(fresh("dosages"), store.samples, store.variants, [codes * 90 + noise // 5], 100)
    cases = {
        "Plain": plain,
        "Weights": Fold.simulated(weighted=True),
        "3% missing calls": Fold.simulated(store=gaps),
        "Dosages": Fold.simulated(store=dosages),
        "A factor of 500 levels": Fold.simulated(factor=rng.integers(500, size=store.n_samples)),
    }
    header("Input", "`bayes-b` sweep, ms", "`bayes-a` sweep, ms", "G, s", "GBLUP, s", "Tree, ms")
    for name, fold in cases.items():
        tree = per_step(fold, "rf:tune=none,trees={}", 10, 40)
        row(
            name,
            1e3 * sweep(fold, "bayes-b"),
            1e3 * sweep(fold, "bayes-a"),
            g_seconds(fold),
            gblup_seconds(fold),
            1e3 * tree,
        )
    fold = Fold.simulated(pedigree=read_pedigree(herd(*PAPER) / "pedigree.tsv"))
    row(
        "A polygenic effect",
        *(1e3 * sweep(fold, f"{label}:polygenic=true") for label in ("bayes-b", "bayes-a")),
        "",
        "",
        "",
    )


PARTS = [ratios, untidy]
