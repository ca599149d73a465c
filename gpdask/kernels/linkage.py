"""The inner loops of linkage disequilibrium."""

import numpy as np

from gpdask.kernels.jit import kernel


@kernel
def unit_rows(codes: np.ndarray, missing: int) -> np.ndarray:
    """Rows of `codes` centred and of length one, float32, so that their products are correlations.

    A missing code counts as its row's mean, and a constant row is all zero.
    """
    rows = np.empty(codes.shape, np.float32)
    absent = np.uint8(missing)
    for j in range(len(codes)):
        source, target = codes[j], rows[j]
        # Single-precision sums of these small integers would not be exact.
        called = total = squares = np.int64(0)
        for i in range(len(source)):
            present = source[i] != absent
            code = np.uint16(source[i] if present else 0)
            called += present
            total += code
            squares += np.uint16(code * code)
        spread = called * squares - total * total
        mean = np.float32(total / called if called else 0.0)
        scale = np.float32((called / spread) ** 0.5 if spread else 0.0)
        for i in range(len(source)):
            target[i] = (np.float32(source[i]) - mean) * scale if source[i] != absent else np.float32(0)
    return rows


@kernel
def keep_unlinked(linked_before: np.ndarray, linked_within: np.ndarray, kept: int) -> np.ndarray:
    """Which variants of a tile are linked to none of the last `window` variants kept.

    Parameters
    ----------
    linked_before : (tile, window) bool
        Links to the `kept` variants kept before this tile, the k-th of them in column k % window.
    linked_within : (tile, tile) bool
    """
    size, window = linked_before.shape
    keep, chosen, added = np.zeros(size, np.bool_), np.empty(size, np.int64), 0
    for j in range(size):
        for k in range(kept + added - 1, max(0, kept + added - window) - 1, -1):
            if linked_before[j, k % window] if k < kept else linked_within[j, chosen[k - kept]]:
                break
        else:
            keep[j], chosen[added] = True, j
            added += 1
    return keep
