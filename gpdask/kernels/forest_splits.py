"""The best split of a node, by bit-sliced addition.

A *question* asks whether one SNP exceeds one cut, and a line holds one animal's answers to a block of 1,024
questions. Scoring a question takes three sums over the animals that answer yes: their count, their weight and
their weighted response, all as integers. A sum is kept as binary digits, one line for each, so a full adder
of a few instructions adds two animals to 1,024 sums. An animal's line is added at every digit where its value
has a one. Which lines those are is planned once for a node, and the plan is run on each block.
"""

from typing import Any, NamedTuple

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
from gpdask.kernels.jit import kernel
from gpdask.kernels.simd import prefetch

COUNT, WEIGHT, RESPONSE = SUMS = 0, 1, 2
DIGITS = 2 * WORD_BITS  # of each sum, at most
BATCH = 128  # animals added at a time: their lines and carries fit the first-level cache


class Workspace(NamedTuple):
    """Memory that the search reuses from node to node."""

    animals: np.ndarray  # (animals,) those of the node
    values: np.ndarray  # (sums, animals) what each adds to each sum
    steps: np.ndarray  # (steps, 3) a digit, and where in `rows` its added and its subtracted animals end
    rows: np.ndarray
    digits: np.ndarray  # (sums × DIGITS) lines
    carries: np.ndarray
    numbers: np.ndarray  # (4, LINE_BITS) low and high words of the weight, then of the response


def workspace(n_animals: int) -> Workspace:
    """Room to search nodes of up to this many animals."""
    most_steps = (n_animals // BATCH + 1) * len(SUMS) * DIGITS
    return Workspace(
        animals=np.empty(n_animals, np.uint32),
        values=np.ones((len(SUMS), n_animals), np.int32),
        steps=np.empty((most_steps, 3), np.int64),
        rows=np.empty(most_steps * (BATCH + 4), np.uint32),
        digits=empty_lines(len(SUMS) * DIGITS),
        carries=empty_lines(BATCH + 8),
        numbers=empty_lines(2 * DIGITS).reshape(4, LINE_BITS),
    )


@kernel
def bit_length(number: int) -> int:
    """How many binary digits a number has."""
    length = 0
    while number >> length:
        length += 1
    return length


@kernel
def _plan(work: Workspace, size: int, lengths: tuple[int, int, int], blank: int) -> tuple[int, int]:
    """List the animals to add and to subtract at each digit, in pairs that row `blank` fills up.

    Subtracting an answer x is adding 1 − x, so the response comes out too large by a constant. Returns the
    number of steps and that constant.
    """
    animals, values, steps, rows = work.animals, work.values, work.steps, work.rows
    n_steps = end = excess = 0
    for first in range(0, size, BATCH):
        batch = range(np.uint64(first), np.uint64(min(first + BATCH, size)))
        for which in SUMS:
            used = 0
            for i in batch:
                used |= abs(values[which, i])
            for digit in range(lengths[which]):
                steps[n_steps, 0] = which * DIGITS + digit
                for subtract in range(2):
                    begin, sign = end, 1 - 2 * subtract
                    if used >> digit & 1 and (which == RESPONSE or not subtract):
                        for i in batch:
                            rows[np.uint64(end)] = animals[i]
                            end += max(sign * values[which, i], 0) >> digit & 1
                    rows[end] = blank
                    end += end & 1
                    excess += subtract * (end - begin) << digit
                    steps[n_steps, 1 + subtract] = end
                n_steps += 1
    return n_steps, excess


@kernel
def _full_add(total: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """The sum bits and the carry bits of three lines."""
    either = a ^ b
    return total ^ either, (a & b) | (total & either)


@kernel
def _add_block(
    answers: np.ndarray, block: int, following: int, work: Workspace, size: int, n_steps: int
) -> None:
    """Run the plan on one block, fetching the `following` block meanwhile."""
    animals, steps, rows, digits, carries = work.animals, work.steps, work.rows, work.digits, work.carries
    here, ahead = block * answers.shape[1], following * answers.shape[1]
    row = n_carries = fetched = 0
    for step in range(n_steps):
        digit = steps[step, 0]
        waiting = n_carries if digit % DIGITS else 0
        store(carries, waiting, no_bits())
        total, n_carries = load(digits, digit), 0
        while 2 * n_carries < waiting:
            total, carry = _full_add(total, load(carries, 2 * n_carries), load(carries, 2 * n_carries + 1))
            store(carries, n_carries, carry)
            n_carries += 1
        added, subtracted = steps[step, 1], steps[step, 2]
        while row < added:
            a, b = here + rows[np.uint64(row)], here + rows[np.uint64(row + 1)]
            total, carry = _full_add(total, load(answers, a), load(answers, b))
            store(carries, n_carries, carry)
            n_carries, row = n_carries + 1, row + 2
            if fetched < size:
                word = (ahead + animals[np.uint64(fetched)]) * WORDS
                prefetch(answers, word)
                prefetch(answers, word + WORDS // 2)
                fetched += 1
        while row < subtracted:
            a, b = here + rows[np.uint64(row)], here + rows[np.uint64(row + 1)]
            total, carry = _full_add(total, ~load(answers, a), ~load(answers, b))
            store(carries, n_carries, carry)
            n_carries, row = n_carries + 1, row + 2
        store(digits, digit, total)


@kernel
def _read_sums(work: Workspace, lengths: tuple[int, int, int], fewest: int, most: int, wide: bool) -> None:
    """Move the sums from `digits` to `numbers`, with no weight for a count outside `fewest` to `most`."""
    digits = work.digits
    enough, too_many = ~no_bits(), no_bits()
    for digit in range(lengths[COUNT]):
        line = load(digits, COUNT * DIGITS + digit)
        enough = enough & line if fewest >> digit & 1 else enough | line
        too_many = too_many & line if most >> digit & 1 else too_many | line
    for digit in range(WEIGHT * DIGITS, WEIGHT * DIGITS + lengths[WEIGHT]):
        store(digits, digit, load(digits, digit) & enough & ~too_many)
    for word in range(0, 4, 1 if wide else 2):
        transpose(digits, WEIGHT * DIGITS + word * WORD_BITS, work.numbers, word * WORD_BITS)
    for which in SUMS:
        for digit in range(lengths[which]):
            store(digits, which * DIGITS + digit, no_bits())


@kernel
def _best_of_block(
    numbers: np.ndarray, first: int, last: int, all_weight: int, excess: int, wide: bool
) -> tuple[int, int]:
    """A score that rises with the gain, and the first question of the block that has the highest.

    With responses that sum to zero, a split lowers the squared error in proportion to S² / (W · (total − W)).
    Positive floats sort like their bits, so with the question in the last bits one maximum finds both.
    """
    best, high = np.int32(0), np.float32(1 << WORD_BITS)
    for question in range(np.uint64(first), np.uint64(last)):
        weight, response = np.float32(numbers[0, question]), np.float32(numbers[2, question])
        if wide:
            weight += high * np.float32(numbers[1, question])
            response += high * np.float32(numbers[3, question])
        response -= np.float32(excess)
        balance = weight * (np.float32(all_weight) - weight)
        gain = np.float32(response * response / balance if balance > 0 else np.float32(0))
        best = max(best, np.int32((gain.view(np.int32) | (LINE_BITS - 1)) - np.int32(question)))
    return int(best // LINE_BITS), int(LINE_BITS - 1 - best % LINE_BITS)


@kernel
def best_question(
    answers: np.ndarray, n_questions: int, start: int, tries: int, min_leaf: int, work: Workspace, size: int
) -> int:
    """The best of `tries` questions from `start` on, wrapping round; −1 if none gains anything.

    The node is the first `size` of ``work.animals``. Their ``work.values`` are a count of one, a positive
    weight, and weighted responses that sum to zero.
    """
    all_weight = spread = 0
    for i in range(size):
        all_weight += work.values[WEIGHT, i]
        spread += abs(work.values[RESPONSE, i])
    lengths = bit_length(size), bit_length(all_weight), bit_length(2 * spread)  # twice: room for the excess
    wide = max(lengths[WEIGHT], lengths[RESPONSE]) > WORD_BITS
    n_steps, excess = _plan(work, size, lengths, answers.shape[1] - 1)
    best, best_score = -1, 0
    while tries:
        block, first = start // LINE_BITS, start % LINE_BITS
        taken = min(tries, LINE_BITS - first, n_questions - start)
        start, tries = (start + taken) % n_questions, tries - taken
        _add_block(answers, block, start // LINE_BITS, work, size, n_steps)
        _read_sums(work, lengths, min_leaf, size - min_leaf, wide)
        score, question = _best_of_block(work.numbers, first, first + taken, all_weight, excess, wide)
        if score > best_score:
            best, best_score = block * LINE_BITS + question, score
    return best
