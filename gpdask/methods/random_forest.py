"""Random forest regression, tuned over tree count and depth.

A forest's first trees are a smaller forest, and a tree's top is a shallower tree, so one large, deep forest
scores the whole grid.
"""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from gpdask.data.genotypes import Genotypes
from gpdask.errors import InputError
from gpdask.files import Arrays
from gpdask.genetics.training import Training
from gpdask.kernels.forest import Tree, most_nodes
from gpdask.kernels.forest_lines import LINE_BITS
from gpdask.methods import forest
from gpdask.methods.base import Context, Method, Model, Prediction, as_statistics
from gpdask.steps import Cost

NO_LIMIT = 2**31 - 1
TREE_COUNTS = (100, 200, 500)
DEPTHS = (5, 10, 20, NO_LIMIT)
INNER_FOLDS = 5


@dataclass
class _Progress:
    """All that a fit has to show so far. Each tree has its own seed, so it can go on from here."""

    sums: np.ndarray  # (tree counts, depths, animals) of held-out predictions, by trees since the last count
    votes: np.ndarray  # (tree counts, 1, animals) how many those are
    inner_trees: int = 0
    trees: list[Tree] = field(default_factory=list)

    @classmethod
    def restore(cls, state: Arrays) -> "_Progress":
        return cls(state["sums"], state["votes"], int(state["inner_trees"]), forest.separate(state))

    def save_if_due(self, context: Context) -> None:
        if context.checkpoint.due():
            scores = {"sums": self.sums, "votes": self.votes, "inner_trees": self.inner_trees}
            context.checkpoint.save(scores | forest.join(self.trees))

    def errors(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(tree counts, depths) mean squared errors; an animal that no tree held out is predicted as zero."""
        predicted = self.sums.cumsum(axis=0) / np.maximum(self.votes.cumsum(axis=0), 1)
        return np.average((predicted - y) ** 2, axis=2, weights=weights)


class RandomForest(Method):
    """A regression forest on the records less their fixed effects. A setting that is given is not tuned."""

    name: ClassVar[str] = "rf"
    additive: ClassVar[bool] = False

    trees: PositiveInt | None = None
    max_depth: Annotated[int, Field(gt=0, le=NO_LIMIT)] | Literal["none"] | None = None
    mtry: PositiveFloat = 1 / 3  # SNPs tried at each node: a number, or below 1 a share
    min_leaf: Annotated[int, Field(gt=0, le=NO_LIMIT)] = 5
    tune: Literal["oob", "cv", "none"] = "oob"

    @field_validator("mtry")
    @classmethod
    def _number_or_share(cls, mtry: float) -> float:
        if mtry > 1 and not mtry.is_integer():
            raise ValueError("give a whole number of SNPs, or a share below 1")
        return mtry

    def check(self, training: Training) -> None:
        if self.mtry > training.n_variants:
            raise InputError(
                f"rf: mtry={self.mtry:.0f} is more than the {training.n_variants:,} SNPs in use. "
                "Give a smaller number, or a share such as mtry=0.33."
            )
        if (needed := _genotype_bytes(training)) > training.memory:
            raise InputError(
                f"rf keeps the genotypes in memory: {training.n_animals:,} animals × {training.n_variants:,} "
                f"SNPs take {needed / 1e9:.3g} GB, and a fit may use {training.memory / 1e9:.3g} GB. "
                "Use fewer SNPs with --prune or --preselect, or give each worker more memory."
            )

    def cost(self, training: Training) -> Cost:
        n, trees = training.n_animals, self._tree_counts[-1]
        questions = self._mtry(training.n_variants) * len(forest.cuts_of(training.panel.store.unit))
        forests = INNER_FOLDS if self._inner_folds else 1  # the inner ones are a fifth smaller
        seconds = forests * trees * n * np.log2(n + 1) * (8e-12 * questions + 3e-8)
        node_bytes = 50 * trees * most_nodes(n, self.min_leaf)
        return Cost(float(seconds), _genotype_bytes(training) + node_bytes + forest.PREDICTION_MEMORY)

    def fit(self, training: Training, context: Context) -> Model:
        self.check(training)
        y, weights = training.adjusted, training.weights
        grower = forest.Grower.of(training.genotypes, y, weights, np.random.default_rng([context.seed, 0]))
        progress = self._start(training, context)
        if self._inner_folds:
            self._cross_validate(grower, progress, context)
            self._grow(grower, progress, context, *self._best(progress.errors(y, weights)))
        else:
            self._grow(grower, progress, context, self._tree_counts[-1], self._depths[-1])
        errors = progress.errors(y, weights)
        n_trees, depth = self._best(errors)
        trees = [forest.cut_back(tree, depth) for tree in progress.trees[:n_trees]]
        stats = {
            "trees": n_trees,
            "max_depth": depth if depth != NO_LIMIT else max(int(tree.depth.max()) for tree in trees),
            "mtry": self._mtry(len(grower.snps)),
            "held_out_mse": errors.min(),
        }
        model = training.mean_and_fixed(np.zeros(len(y))) | grower.model(trees)
        return model | as_statistics(stats)

    def predict(self, model: Model, animals: Genotypes) -> Prediction:
        value = forest.predict(model, animals)
        return Prediction(value, value)

    @property
    def _tree_counts(self) -> tuple[int, ...]:
        if self.trees:
            return (self.trees,)
        return TREE_COUNTS[-1:] if self.tune == "none" else TREE_COUNTS

    @property
    def _depths(self) -> tuple[int, ...]:
        if isinstance(self.max_depth, int):
            return (self.max_depth,)
        return (NO_LIMIT,) if self.max_depth == "none" or self.tune == "none" else DEPTHS

    @property
    def _inner_folds(self) -> bool:
        return self.tune == "cv" and len(self._tree_counts) * len(self._depths) > 1

    def _mtry(self, n_snps: int) -> int:
        return int(np.clip(self.mtry if self.mtry >= 1 else self.mtry * n_snps, 1, n_snps))

    def _best(self, errors: np.ndarray) -> tuple[int, int]:
        """The tree count and depth of least error; the smaller forest in a tie."""
        count, depth = np.unravel_index(errors.argmin(), errors.shape)
        return self._tree_counts[count], self._depths[depth]

    def _start(self, training: Training, context: Context) -> _Progress:
        if state := context.checkpoint.load():
            return _Progress.restore(state)
        counts, n = len(self._tree_counts), training.n_animals
        return _Progress(np.zeros((counts, len(self._depths), n)), np.zeros((counts, 1, n)))

    def _score(
        self, progress: _Progress, number: int, tree: Tree, leaves: np.ndarray, held_out: np.ndarray
    ) -> None:
        """Add the predictions of a forest's tree of this number for the animals marked as held out."""
        count = np.searchsorted(self._tree_counts, number, side="right")
        progress.sums[count] += held_out * forest.predictions_by_depth(tree, leaves, self._depths)
        progress.votes[count] += held_out

    def _cross_validate(self, grower: forest.Grower, progress: _Progress, context: Context) -> None:
        """Score the grid with one forest for each inner fold."""
        folds = np.random.default_rng([context.seed, 1]).permutation(len(grower.y)) % INNER_FOLDS
        rules = grower.rules(self._mtry(len(grower.snps)), self.min_leaf, self._depths[-1])
        while progress.inner_trees < INNER_FOLDS * self._tree_counts[-1]:
            number, fold = divmod(progress.inner_trees, INNER_FOLDS)
            rng = np.random.default_rng([context.seed, 2, progress.inner_trees])
            tree, leaves, _ = grower.grow(np.flatnonzero(folds != fold), rules, rng)
            self._score(progress, number, tree, leaves, folds == fold)
            progress.inner_trees += 1
            progress.save_if_due(context)

    def _grow(
        self,
        grower: forest.Grower,
        progress: _Progress,
        context: Context,
        n_trees: int,
        depth: int,
    ) -> None:
        """Grow the forest of all training animals; score it out of bag unless inner folds scored the grid."""
        rules = grower.rules(self._mtry(len(grower.snps)), self.min_leaf, depth)
        for number in range(len(progress.trees), n_trees):
            rng = np.random.default_rng([context.seed, 3, number])
            tree, leaves, drawn = grower.grow(np.arange(len(grower.y)), rules, rng)
            if not self._inner_folds:
                self._score(progress, number, tree, leaves, drawn == 0)
            progress.trees.append(tree)
            progress.save_if_due(context)


def _genotype_bytes(training: Training) -> int:
    blocks, lines = forest.answers_shape(training.n_animals, training.n_variants, training.panel.store.unit)
    return blocks * lines * LINE_BITS // 8
