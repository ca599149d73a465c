"""XGBoost's histogram forest on one core: ``python forest.py DATA.npz`` prints JSON.

DATA.npz holds int8 `codes` (variants, animals; −1 is missing) and `y`. Run it with the peers' Python.
"""

import argparse
import json
import time

import numpy as np
import xgboost

FOREST = {
    "objective": "reg:squarederror",
    "tree_method": "hist",
    "nthread": 1,
    "learning_rate": 1,
    "reg_lambda": 0,
    "grow_policy": "lossguide",  # the same trees as depthwise, which outgrows its cache and is slower
    "max_depth": 0,  # no limit
    "subsample": 0.632,  # the distinct animals of a bootstrap sample
    "colsample_bynode": 1 / 3,
    "min_child_weight": 5,
    "seed": 1,
}


def grow(data: xgboost.DMatrix, trees: int) -> tuple[float, xgboost.Booster]:
    """The CPU seconds that a forest of this many trees takes, and the forest."""
    start = time.process_time()
    forest = xgboost.train({**FOREST, "num_parallel_tree": trees}, data, num_boost_round=1)
    return time.process_time() - start, forest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--trees", type=int, default=3, help="trees to time")
    arguments = parser.parse_args()
    with np.load(arguments.data) as arrays:
        codes, y = np.ascontiguousarray(arrays["codes"].T), arrays["y"]
    data = xgboost.QuantileDMatrix(codes, y, missing=-1, nthread=1)
    # What a call costs beside its trees cancels in the difference.
    one, _ = grow(data, 1)
    more, forest = grow(data, 1 + arguments.trees)
    leaves = np.mean([tree.count("leaf=") for tree in forest.get_dump()])
    seconds = (more - one) / arguments.trees
    print(
        json.dumps({"version": xgboost.__version__, "seconds_per_tree": seconds, "leaves_per_tree": leaves})
    )


if __name__ == "__main__":
    main()
