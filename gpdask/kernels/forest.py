"""Regression trees over yes-or-no questions: growing one, and sending animals down many."""

from typing import NamedTuple

import numpy as np

from gpdask.kernels.forest_lines import (
    LINE_BITS,
    WORD_BITS,
    WORDS,
    empty_lines,
    load,
    no_bits,
    store,
    transpose,
)
from gpdask.kernels.forest_splits import (
    DIGITS,
    RESPONSE,
    WEIGHT,
    Workspace,
    best_question,
    bit_length,
    workspace,
)
from gpdask.kernels.jit import kernel

LEAF = -1
RESPONSE_STEPS = 32  # the search counts a node's mean absolute weighted deviation as this many
WEIGHT_STEPS = 16  # and the geometric mean of the weights as this many


class Tree(NamedTuple):
    """Each (nodes,). The root is first, and children come after their parent."""

    question: np.ndarray  # LEAF at a leaf
    child: np.ndarray  # for the answer no; the next node is for yes
    depth: np.ndarray
    value: np.ndarray  # weighted mean response
    gain: np.ndarray  # fall in the weighted squared error


class Rules(NamedTuple):
    """How a tree may split."""

    n_questions: int
    tries: int  # consecutive questions searched at each node
    min_leaf: int
    max_depth: int


def whole_weights(weights: np.ndarray) -> np.ndarray:
    """Small positive integers in proportion to the weights, whose sum over any bootstrap fits 31 bits."""
    scale = min(WEIGHT_STEPS / np.exp(np.log(weights).mean()), 2**30 / (len(weights) * weights.max()))
    whole = np.maximum(np.rint(weights * scale), 1).astype(np.int64)
    return whole // np.gcd.reduce(whole)


def grow_tree(
    answers: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    whole: np.ndarray,
    starts: np.ndarray,
    rules: Rules,
) -> tuple[Tree, np.ndarray]:
    """Grow a tree on the animals of positive weight. Returns it and the leaf of every animal.

    Parameters
    ----------
    answers
        (blocks, more than animals, WORDS) lines, one for each animal and block; the last row is zeros.
    y, weights, whole
        (animals,) responses, weights, and those weights as integers for the search.
    starts
        (`most_nodes`,) the question at which each node's search starts.
    """
    room = len(starts)
    tree = Tree(np.full(room, LEAF, np.int32), *np.zeros((2, room), np.int32), *np.zeros((2, room)))
    order, leaves = np.arange(len(y), dtype=np.uint32), np.empty(len(y), np.int32)
    spans = np.empty((room, 3), np.int64)
    n_nodes = _grow(answers, y, weights, whole, starts, rules, workspace(len(y)), tree, order, spans, leaves)
    return Tree(*(field[:n_nodes].copy() for field in tree)), leaves


def most_nodes(n_animals: int, min_leaf: int) -> int:
    """The size of the largest possible tree."""
    return 2 * (n_animals // min_leaf) + 1


@kernel
def _grow(
    answers: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    whole: np.ndarray,
    starts: np.ndarray,
    rules: Rules,
    work: Workspace,
    tree: Tree,
    order: np.ndarray,
    spans: np.ndarray,
    leaves: np.ndarray,
) -> int:
    """Depth first, so that small nodes find their lines in the cache. A node is a span of `order`."""
    n_nodes = n_waiting = 1
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, 0, len(y)
    while n_waiting:
        n_waiting -= 1
        node, first, last = spans[n_waiting, 0], spans[n_waiting, 1], spans[n_waiting, 2]
        members = order[first:last]
        size, tree.value[node], tree.gain[node] = _describe(members, y, weights, whole, work)
        question = LEAF
        if size >= 2 * rules.min_leaf and tree.depth[node] < rules.max_depth:
            start = starts[node]
            question = best_question(
                answers, rules.n_questions, start, rules.tries, rules.min_leaf, work, size
            )
        if question == LEAF:
            for animal in members:
                leaves[animal] = node
            continue
        middle = first + _partition(members, answers, question, work.animals)
        tree.question[node], tree.child[node] = question, n_nodes
        for begin, end in ((first, middle), (middle, last)):
            tree.depth[n_nodes] = tree.depth[node] + 1
            spans[n_waiting, 0], spans[n_waiting, 1], spans[n_waiting, 2] = n_nodes, begin, end
            n_nodes, n_waiting = n_nodes + 1, n_waiting + 1
    for node in range(n_nodes):  # `gain` has held each node's own squared error so far
        no = tree.child[node]
        tree.gain[node] = max(tree.gain[node] - tree.gain[no] - tree.gain[no + 1], 0.0) if no else 0.0
    return n_nodes


@kernel
def _describe(
    members: np.ndarray, y: np.ndarray, weights: np.ndarray, whole: np.ndarray, work: Workspace
) -> tuple[int, float, float]:
    """Put a node's animals of positive weight into `work`. Returns their number, mean and squared error."""
    animals, values = work.animals, work.values
    size = 0
    for animal in members:
        animals[size] = animal
        size += weights[animal] > 0
    origin = y[animals[0]]  # so that equal responses deviate by exactly zero
    weight = shift = spread = error = running = 0.0
    for animal in animals[:size]:
        weight += weights[animal]
        shift += weights[animal] * (y[animal] - origin)
    mean = origin + shift / weight
    for animal in animals[:size]:
        spread += weights[animal] * abs(y[animal] - mean)
        error += weights[animal] * (y[animal] - mean) ** 2
    scale, rounded = RESPONSE_STEPS * size / spread if spread > 0 else 0.0, 0
    for i in range(size):  # rounding the running sum keeps rounding errors from adding up
        running += scale * weights[animals[i]] * (y[animals[i]] - mean)
        values[WEIGHT, i] = whole[animals[i]]
        values[RESPONSE, i] = np.int64(np.rint(running)) - rounded
        rounded += values[RESPONSE, i]
    return size, mean, error


@kernel
def _partition(members: np.ndarray, answers: np.ndarray, question: int, spare: np.ndarray) -> int:
    """Move the animals that answer no to the front, keeping both sides in order. Returns their number."""
    block, bit, word = question // LINE_BITS, question % LINE_BITS // WORDS, question % WORDS
    n_no = n_yes = 0
    for animal in members:
        yes = 1 if answers[block, animal, word] >> bit & 1 else 0
        members[n_no] = spare[n_yes] = animal
        n_no, n_yes = n_no + 1 - yes, n_yes + yes
    for i in range(n_yes):
        members[n_no + i] = spare[i]
    return n_no


@kernel
def values_by_depth(tree: Tree, depths: np.ndarray, values: np.ndarray) -> None:
    """Fill `values` (depths, nodes) with what each node's animals get if the tree stops at each depth."""
    for row, depth in enumerate(depths):
        values[row, 0] = tree.value[0]
        for node, no in enumerate(tree.child):
            for child in range(no, no + 2 if no else 0):
                values[row, child] = tree.value[child] if tree.depth[node] < depth else values[row, node]


def turn_by_animal(block: np.ndarray) -> None:
    """Turn a block's packed answers (LINE_BITS, animals / 16), in place, into one line for each animal."""
    block.reshape(-1, LINE_BITS)[:] = block.T.copy()
    _transpose_squares(block)


@kernel
def _transpose_squares(lines: np.ndarray) -> None:
    for row in range(0, lines.size // WORDS, WORD_BITS):
        transpose(lines, row, lines, row)


def sum_trees(
    answers: np.ndarray, bounds: np.ndarray, question: np.ndarray, child: np.ndarray, value: np.ndarray
) -> np.ndarray:
    """Each animal's leaf value, summed over trees: (tiles × LINE_BITS,).

    `answers` is (questions, tiles, WORDS), each line the packed answers of 1,024 animals to one question.
    Tree t is nodes ``bounds[t]:bounds[t + 1]`` of the other arrays, and its children count from its root.
    """
    totals = np.zeros((answers.shape[1], WORD_BITS, WORDS))
    reach, digits = empty_lines(np.diff(bounds).max()), empty_lines(DIGITS)
    _sum_trees(answers, bounds, question, child, value, reach, digits, totals.reshape(-1, LINE_BITS))
    return totals.transpose(0, 2, 1).ravel()  # packed bits fill one word before the next


@kernel
def _sum_trees(
    answers: np.ndarray,
    bounds: np.ndarray,
    question: np.ndarray,
    child: np.ndarray,
    value: np.ndarray,
    reach: np.ndarray,
    digits: np.ndarray,
    totals: np.ndarray,
) -> None:
    """A line marks the animals that reach a node, and each leaf writes its number into their digits."""
    words = digits.reshape(2, LINE_BITS)
    for tile in range(len(totals)):
        for tree in range(len(bounds) - 1):
            root, n_nodes = bounds[tree], bounds[tree + 1] - bounds[tree]
            length = bit_length(n_nodes)
            for digit in range(DIGITS):
                store(digits, digit, no_bits())
            store(reach, 0, ~no_bits())
            for node in range(n_nodes):
                here = load(reach, node)
                if question[root + node] == LEAF:
                    for digit in range(length):
                        store(digits, digit, load(digits, digit) | (here if node >> digit & 1 else no_bits()))
                else:
                    yes = load(answers, question[root + node] * len(totals) + tile)
                    store(reach, child[root + node], here & ~yes)
                    store(reach, child[root + node] + 1, here & yes)
            _transpose_squares(digits)
            for animal in range(LINE_BITS):
                leaf = np.int64(words[0, animal]) | np.int64(words[1, animal]) << WORD_BITS
                totals[tile, animal] += value[np.uint64(root + leaf)]
