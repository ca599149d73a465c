import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.kernels import forest
from gpdask.kernels.forest import LEAF, Rules
from gpdask.kernels.forest_lines import LINE_BITS, WORD_BITS, empty_lines
from gpdask.kernels.forest_splits import RESPONSE, WEIGHT, best_question, workspace


def random_answers(rng, n_questions, n_animals):
    return rng.random((n_questions, n_animals), np.float32) < rng.random((n_questions, 1))


def lines_by_animal(answers):
    n_questions, n_animals = answers.shape
    lines = empty_lines(-(-n_questions // LINE_BITS), (n_animals // WORD_BITS + 1) * WORD_BITS)
    packed = np.packbits(answers, axis=1, bitorder="little")
    lines.reshape(len(lines) * LINE_BITS, -1).view(np.uint8)[:n_questions, : packed.shape[1]] = packed
    for block in lines:
        forest.turn_by_animal(block.reshape(LINE_BITS, -1))
    return lines


def gains(answers, y, weights, min_leaf):
    """The fall in weighted squared error that each question gives; zero where a side is too small."""
    count, weight = answers.sum(axis=1), answers @ weights
    response = answers @ (weights * (y - np.average(y, weights=weights)))
    allowed = (count >= min_leaf) & (len(y) - count >= min_leaf)
    balance = np.where(allowed, weight * (weights.sum() - weight) / weights.sum(), np.inf)
    return response**2 / balance


def window(start, rules):
    return (start + np.arange(rules.tries)) % rules.n_questions


def members_of_nodes(tree, answers):
    members = {0: np.arange(answers.shape[1])}
    for node in np.flatnonzero(tree.question != LEAF):
        yes = answers[tree.question[node], members[node]]
        members[tree.child[node]], members[tree.child[node] + 1] = members[node][~yes], members[node][yes]
    return members


def descend(tree, answers, depth=np.inf):
    values = []
    for animal in answers.T:
        node = 0
        while tree.question[node] != LEAF and tree.depth[node] < depth:
            node = tree.child[node] + animal[tree.question[node]]
        values.append(tree.value[node])
    return np.array(values)


def grow(answers, y, rules, rng, weights=None, drawn=1):
    weights = np.ones(len(y)) if weights is None else weights
    starts = rng.integers(rules.n_questions, size=forest.most_nodes(len(y), rules.min_leaf))
    whole = drawn * forest.whole_weights(weights)
    return *forest.grow_tree(lines_by_animal(answers), y, drawn * weights, whole, starts, rules), starts


def test_a_line_holds_one_animals_answers_in_order():
    answers = random_answers(np.random.default_rng(0), 2100, 37)
    bits = lines_by_animal(answers)[:, :, None, :] >> np.arange(WORD_BITS)[:, None] & 1
    by_animal = bits.swapaxes(0, 1).reshape(48, -1)
    assert (by_animal[:37, :2100] == answers.T).all()
    assert by_animal.sum() == answers.sum()


@settings(deadline=None, max_examples=150, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    size=st.integers(2, 40) | st.integers(120, 700),
    n_questions=st.integers(1, 20) | st.integers(1000, 2100),
    largest=st.sampled_from([1, 7, 300, 5000]),
    min_leaf=st.integers(1, 20),
)
def test_the_search_finds_the_best_allowed_question_of_its_window(seed, size, n_questions, largest, min_leaf):
    rng = np.random.default_rng(seed)
    answers, min_leaf = random_answers(rng, n_questions, size + 9), min(min_leaf, size // 2)
    animals, weights = rng.permutation(size + 9)[:size], rng.integers(1, largest + 1, size)
    responses = rng.integers(-largest, largest + 1, size)
    responses[0] -= responses.sum()
    work = workspace(size)
    work.animals[:], work.values[WEIGHT], work.values[RESPONSE] = animals, weights, responses
    start, rules = (
        int(rng.integers(n_questions)),
        Rules(n_questions, int(rng.integers(n_questions)) + 1, 0, 0),
    )

    found = best_question(lines_by_animal(answers), n_questions, start, rules.tries, min_leaf, work, size)

    exact = gains(answers[:, animals], responses / weights, weights, min_leaf)
    best = exact[window(start, rules)].max()
    if best < 1e-20:
        assert found == -1
    else:
        assert found in window(start, rules)
        assert exact[found] == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("spread_of_weights", [0, 1])
def test_every_node_agrees_with_a_numpy_search(spread_of_weights):
    rng = np.random.default_rng(1)
    answers, rules = random_answers(rng, 2500, 1500), Rules(2500, 900, 5, 12)
    y = 1e6 + rng.normal(size=20) @ answers[:20] + rng.normal(size=1500)
    weights, drawn = rng.lognormal(0, spread_of_weights, 1500), rng.poisson(1, 1500)
    tree, leaves, starts = grow(answers, y, rules, rng, weights, drawn)
    weights, shares = weights * drawn, []
    for node, members in members_of_nodes(tree, answers).items():
        bag = members[drawn[members] > 0]
        exact = gains(answers[:, bag], y[bag], weights[bag], rules.min_leaf)
        best = exact[window(starts[node], rules)].max()
        assert len(bag) >= rules.min_leaf
        assert tree.value[node] == pytest.approx(np.average(y[bag], weights=weights[bag]), abs=1e-7)
        if tree.question[node] == LEAF:
            assert best == 0 or tree.depth[node] == rules.max_depth
            assert (leaves[members] == node).all()
        else:
            assert tree.question[node] in window(starts[node], rules)
            assert tree.gain[node] == pytest.approx(exact[tree.question[node]])
            shares.append(tree.gain[node] / best)
    assert tree.depth.max() == rules.max_depth
    assert min(shares) > 0.95  # the search sees rounded responses
    assert np.mean(shares) > 0.999


def test_a_noiseless_tree_is_recovered_and_pure_nodes_are_not_split():
    rng = np.random.default_rng(2)
    answers = rng.random((50, 300)) < 0.5
    y = np.where(answers[7], 5.1 + answers[20], 0.1 * answers[33])
    tree, leaves, _ = grow(answers, y, Rules(50, 50, 1, 99), rng)
    assert tree.question.tolist() == [7, 33, 20, LEAF, LEAF, LEAF, LEAF]
    assert (tree.value[leaves] == y).all()


def test_whole_weights_are_ones_when_equal_and_never_overflow():
    assert (forest.whole_weights(np.full(9, 0.37)) == 1).all()
    whole = forest.whole_weights(np.geomspace(1e-12, 1e12, 100_000))
    assert whole.min() == 1
    assert whole.max() * len(whole) < 2**31


def test_values_by_depth_are_those_of_a_descent_that_stops_there():
    rng = np.random.default_rng(3)
    answers = random_answers(rng, 60, 200)
    tree, leaves, _ = grow(answers, rng.normal(size=200), Rules(60, 20, 2, 99), rng)
    depths, values = np.array([1, 4, 99]), np.empty((3, len(tree.value)))
    forest.values_by_depth(tree, depths, values)
    assert (values[:, leaves] == [descend(tree, answers, depth) for depth in depths]).all()


def summed(trees, answers):
    padded = np.pad(answers, [(0, 0), (0, -answers.shape[1] % LINE_BITS)])
    lines = np.packbits(padded, axis=1, bitorder="little").view(np.uint16).reshape(len(answers), -1, 64)
    bounds = np.cumsum([0] + [len(tree.value) for tree in trees])
    question, child, _, value, _ = (np.concatenate(parts) for parts in zip(*trees, strict=True))
    return forest.sum_trees(lines, bounds, question, child, value)[: answers.shape[1]]


def test_summing_trees_equals_descending_each():
    rng = np.random.default_rng(4)
    answers, new = random_answers(rng, 60, 200), random_answers(rng, 60, 1100)
    trees = [grow(answers, rng.normal(size=200), Rules(60, 20, leaf, 99), rng)[0] for leaf in (1, 200, 5)]
    assert summed(trees, new) == pytest.approx(sum(descend(tree, new) for tree in trees))


def test_a_tree_of_more_nodes_than_a_word_can_number():
    rng = np.random.default_rng(5)
    answers, y = rng.random((64, 40_000)) < 0.5, rng.normal(size=40_000)
    tree, *_ = grow(answers, y, Rules(64, 64, 1, 999), rng)
    assert len(tree.value) > 2**WORD_BITS
    assert summed([tree], answers) == pytest.approx(y)
