"""The forest's engine: genotypes as yes-or-no answers, bootstrapped trees, and their predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpdask.data.coded import Coded
from gpdask.data.genotypes import Genotypes
from gpdask.data.store import DOSAGE_UNIT, MISSING
from gpdask.files import Arrays
from gpdask.kernels.forest import (
    LEAF,
    Rules,
    Tree,
    grow_tree,
    most_nodes,
    sum_trees,
    turn_by_animal,
    values_by_depth,
    whole_weights,
)
from gpdask.kernels.forest_lines import LINE_BITS, WORD_BITS, WORDS, empty_lines

CALL_CUTS = np.array([1 / 2, 3 / 2])
DOSAGE_CUTS = np.array([*CALL_CUTS, 1 / 6, 5 / 6, 7 / 6, 11 / 6])  # of cuts that split alike, the first wins
PREDICTION_MEMORY = 2**28  # bytes of answers held in memory; more go to a scratch file
_BATCH = 2 * LINE_BITS  # animals predicted at a time
_PIECE = 2**18  # codes compared at a time, to stay in the cache


def cuts_of(unit: int) -> np.ndarray:
    """The allele counts at which a SNP may be split."""
    return CALL_CUTS if unit == 1 else DOSAGE_CUTS


def answers_shape(n_animals: int, n_variants: int, unit: int) -> tuple[int, int]:
    """Blocks of questions, and lines in each: whole words of animals, with one at least to spare."""
    return -(-n_variants * len(cuts_of(unit)) // LINE_BITS), (n_animals // WORD_BITS + 1) * WORD_BITS


def _ask(genotypes: Genotypes, snps: np.ndarray, cuts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Whether each of the ascending `snps` exceeds its cut.

    Yields the numbers of some questions, and their answers with eight animals to a byte.
    """
    # Adding one wraps the missing code round to zero, for questions to which the SNP's mean answers no.
    shift = (genotypes.means[snps] <= cuts).astype(np.uint8)[:, None] * np.uint8(256 - MISSING)
    limit = np.floor(cuts * genotypes.unit).astype(np.uint8)[:, None] + shift
    height = _PIECE // genotypes.n_animals + 1
    for variants, codes in genotypes.pieces():
        first, last = np.searchsorted(snps, [variants, variants + 1])
        rows = np.repeat(np.arange(len(variants)), last - first)
        questions = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        packed = np.empty((len(rows), -(-genotypes.n_animals // 8)), np.uint8)
        for top in range(0, len(rows), height):
            run = slice(top, top + height)
            asked = codes[rows[run]]
            asked += shift[questions[run]]
            packed[run] = np.packbits(asked > limit[questions[run]], axis=1, bitorder="little")
        yield questions, packed


@dataclass(frozen=True)
class Grower:
    """Training records laid out for growing trees.

    SNPs are shuffled once, and a node searches `mtry` neighbours from a random start. Like an independent
    draw, that is a uniformly random subset of the SNPs, but it lies together in memory.
    """

    snps: np.ndarray  # in their shuffled order; question q is about snps[q // len(cuts)]
    cuts: np.ndarray
    answers: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(
        cls, genotypes: Genotypes, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> "Grower":
        """Read the genotypes, once."""
        cuts, n_variants = cuts_of(genotypes.unit), genotypes.n_variants
        snps = rng.permutation(n_variants)
        place = (np.argsort(snps)[:, None] * len(cuts) + np.arange(len(cuts))).ravel()
        answers = empty_lines(*answers_shape(genotypes.n_animals, n_variants, genotypes.unit))
        by_question = answers.reshape(len(answers) * LINE_BITS, -1)
        asked = np.arange(n_variants).repeat(len(cuts)), np.tile(cuts, n_variants)
        for questions, packed in _ask(genotypes, *asked):
            by_question.view(np.uint8)[place[questions], : packed.shape[1]] = packed
        for block in by_question.reshape(len(answers), LINE_BITS, -1):
            turn_by_animal(block)
        return cls(snps, cuts, answers, y, weights, whole_weights(weights))

    def rules(self, mtry: int, min_leaf: int, max_depth: int) -> Rules:
        """The settings, counted in questions."""
        return Rules(len(self.snps) * len(self.cuts), mtry * len(self.cuts), min_leaf, max_depth)

    def grow(
        self, animals: np.ndarray, rules: Rules, rng: np.random.Generator
    ) -> tuple[Tree, np.ndarray, np.ndarray]:
        """A tree on a bootstrap sample of `animals`; every animal's leaf; and how often each was drawn."""
        drawn = np.bincount(rng.choice(animals, len(animals)), minlength=len(self.y))
        starts = rng.integers(len(self.snps), size=most_nodes(len(animals), rules.min_leaf)) * len(self.cuts)
        tree, leaves = grow_tree(
            self.answers, self.y, drawn * self.weights, drawn * self.whole, starts, rules
        )
        return tree, leaves, drawn

    def model(self, trees: Sequence[Tree]) -> Arrays:
        """The trees in terms of SNPs and cuts, and each SNP's share of the squared error that they remove."""
        nodes = join(trees)
        split = nodes["question"] != LEAF
        place, cut = np.divmod(nodes["question"][split], len(self.cuts))
        asked, nodes["question"][split] = np.unique(
            self.snps[place] * len(self.cuts) + cut, return_inverse=True
        )
        gain = np.bincount(self.snps[place], nodes["gain"][split], len(self.snps))
        return {
            "snp_importance": gain / (gain.sum() or 1.0),
            "question_snp": asked // len(self.cuts),
            "question_cut": self.cuts[asked % len(self.cuts)],
            "tree_bounds": nodes["bounds"],
            **{f"node_{name}": nodes[name] for name in ("question", "child", "value")},
        }


def join(trees: Sequence[Tree]) -> Arrays:
    """Trees end to end: tree t is nodes ``bounds[t]:bounds[t + 1]``."""
    fields = zip(Tree._fields, zip(*trees, strict=True), strict=False)
    bounds = np.cumsum([0, *(len(tree.value) for tree in trees)])
    return {"bounds": bounds, **{name: np.concatenate(parts) for name, parts in fields}}


def separate(nodes: Arrays) -> list[Tree]:
    """The reverse of `join`."""
    spans = zip(nodes["bounds"][:-1], nodes["bounds"][1:], strict=True)
    return [Tree(*(nodes[name][first:last] for name in Tree._fields)) for first, last in spans]


def cut_back(tree: Tree, depth: int) -> Tree:
    """The tree as it would be had it stopped at this depth."""
    kept, split = tree.depth <= depth, (tree.depth < depth) & (tree.question != LEAF)
    renumbered = np.cumsum(kept, dtype=np.int32) - 1
    tree = tree._replace(
        question=np.where(split, tree.question, LEAF),
        child=renumbered[tree.child] * split,
        gain=tree.gain * split,
    )
    return Tree(*(field[kept] for field in tree))


def predictions_by_depth(tree: Tree, leaves: np.ndarray, depths: Sequence[int]) -> np.ndarray:
    """(depths, animals) what the animals in these leaves get from the tree, cut back to each depth."""
    values = np.empty((len(depths), len(tree.value)))
    values_by_depth(tree, np.array(depths), values)
    return values.take(leaves, axis=1)


def predict(model: Arrays, genotypes: Genotypes) -> np.ndarray:
    """The mean over the model's trees. Reads the genotypes once, and keeps the answers batch by batch."""
    snps, bounds = model["question_snp"], model["tree_bounds"]
    n_batches, width = -(-genotypes.n_animals // _BATCH), _BATCH // 8
    kept = Coded(n_batches * len(snps), width, DOSAGE_UNIT, PREDICTION_MEMORY)  # plain bytes, as dosages are
    row_of, n_rows = np.full(len(snps) + 1, LEAF, np.int32), 0  # the last entry maps LEAF to itself
    for questions, packed in _ask(genotypes, snps, model["question_cut"]):
        row_of[questions] = rows = n_rows + np.arange(len(questions))
        n_rows += len(questions)
        padded = np.pad(packed, [(0, 0), (0, n_batches * width - packed.shape[1])])
        for batch, answers in enumerate(np.split(padded, n_batches, axis=1)):
            kept.write(batch * len(snps) + rows, answers)
    nodes = row_of[model["node_question"]], model["node_child"], model["node_value"]
    totals = np.empty((n_batches, _BATCH))
    for batch in range(n_batches):
        lines = kept.take(batch * len(snps) + np.arange(len(snps))).view(np.uint16)
        totals[batch] = sum_trees(lines.reshape(len(snps), _BATCH // LINE_BITS, WORDS), bounds, *nodes)
    return totals.ravel()[: genotypes.n_animals] / (len(bounds) - 1)
