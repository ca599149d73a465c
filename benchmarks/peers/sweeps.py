"""JanusX's samplers on one core: ``python sweeps.py DATA.npz`` prints seconds per sweep as JSON.

Its dense entry points are timed, since its packed ones are several times slower.
"""

import json
import sys
import time
from importlib.metadata import version

import numpy as np
from janusx import janusx

with np.load(sys.argv[1]) as arrays:
    genotypes, y = arrays["codes"].astype(float), arrays["y"]
genotypes -= genotypes.mean(axis=1, keepdims=True)


def seconds(sampler, iterations, **prior):
    start = time.process_time()
    sampler(y, genotypes, n_iter=iterations, burnin=1, seed=1, **prior)
    return time.process_time() - start


def sweep(sampler, **prior):
    """Set-up cancels in the difference."""
    return min((seconds(sampler, 25, **prior) - seconds(sampler, 5, **prior)) / 20 for _ in range(2))


five_percent = {"prob_in": 0.05, "counts": 1e7}
times = {"BayesA": sweep(janusx.bayesa), "BayesB": sweep(janusx.bayesb, **five_percent)}
print(json.dumps(times | {"BayesCpi": sweep(janusx.bayescpi, **five_percent), "version": version("janusx")}))
