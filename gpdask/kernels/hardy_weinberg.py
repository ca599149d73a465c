"""The exact test of Hardy-Weinberg proportions (Wigginton, Cutler and Abecasis 2005)."""

import numpy as np

from gpdask.kernels.jit import kernel


@kernel
def exact_test(counts: np.ndarray, p_values: np.ndarray) -> None:
    """Two-sided p-values from `counts` (variants, 3) of animals with 0, 1 and 2 copies.

    Probabilities are relative to the observed table's and follow by recurrence in both directions, until
    they no longer matter. That takes about √animals steps.
    """
    for j in range(counts.shape[0]):
        total = tail = 1.0
        for step in (-2.0, 2.0):
            zero, one, two = float(counts[j, 0]), float(counts[j, 1]), float(counts[j, 2])
            term = 1.0
            while term > 1e-10 and total < 1e280:
                if step < 0:
                    term *= one * (one - 1) / (4 * (zero + 1) * (two + 1))
                else:
                    term *= 4 * zero * two / ((one + 1) * (one + 2))
                zero, one, two = zero - step / 2, one + step, two - step / 2
                total += term
                tail += term if term < 1 + 1e-9 else 0.0
        p_values[j] = tail / total
