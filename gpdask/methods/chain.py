"""One Markov chain: running it, keeping its sums, saving it, and deciding when it has converged."""

import json
from dataclasses import dataclass

import numpy as np

from gpdask.data.columns import Columns
from gpdask.errors import GpdaskError
from gpdask.files import Arrays
from gpdask.kernels import gibbs
from gpdask.kernels.gibbs_state import TRACED, Data, Mixture, State
from gpdask.steps import Checkpoint

MOST_ITERATIONS = 50_000
AGREEMENT = 0.9975
"""The correlation of the two halves' predictions at which a chain stops."""

_STRETCH = 50  # iterations between looks at the chain
_BATCHES = 16
_FEWEST_BATCHES = 8


@dataclass(frozen=True)
class Posterior:
    """Sums over a chain's kept iterations."""

    kept: int
    sums: np.ndarray  # (3, SNPs) of the effects, their squares, and being outside the first class
    polygenic: np.ndarray
    trace: np.ndarray  # (iterations, TRACED), burn-in included
    burn_in: int
    agreement: float  # of the predictions of the two halves of the kept iterations
    draws: np.ndarray  # (draws, SNPs) effects


class Chain:
    """Runs for `iterations`, or with None until its predictions have converged.

    Sums are kept in at most `_BATCHES` consecutive batches, which merge in pairs as the chain grows, so that
    the burn-in can be chosen at the end. A chain of fixed length has two: its halves.
    """

    def __init__(
        self, columns: Columns, data: Data, prior: Mixture, state: State, iterations: int | None, draws: int
    ) -> None:
        self.columns, self.data, self.prior, self.state, self.fixed_length = (
            columns,
            data,
            prior,
            state,
            iterations,
        )
        batches, snps = 2 if iterations else _BATCHES, len(columns)
        self.book: Arrays = {
            "iteration": np.array(0),
            "batch_length": np.array(_STRETCH),
            "kept": np.zeros(batches, int),
            "batch_sums": np.zeros((batches, 3, snps), np.float32),
            "batch_polygenic": np.zeros((batches, len(state.polygenic))),
            "trace": np.zeros((iterations or data.burn_in + MOST_ITERATIONS, len(TRACED))),
            "stride": np.array(1),
            "drawn": np.array(0),
            "draws": np.zeros((draws // 2 * 2, snps), np.float32),
        }

    def run(self, rng: np.random.Generator, checkpoint: Checkpoint, stage: str) -> Posterior:
        """Run, or go on from a checkpoint to the same result."""
        # The padding differs between CPUs, and the next attempt may run on another node.
        arrays = self.book | self.state._asdict() | {"residual": self.state.residual[: self.columns.animals]}
        del arrays["shorts"]
        if saved := checkpoint.resume(stage):
            rng.bit_generator.state = json.loads(str(saved["rng"]))
            for name, array in arrays.items():
                array[...] = saved[name]
        while not (posterior := self._finished()):
            self._advance(rng)
            if checkpoint.path:
                checkpoint.keep(stage, arrays | {"rng": json.dumps(rng.bit_generator.state)})
        return posterior

    def _advance(self, rng: np.random.Generator) -> None:
        """Run up to the next iteration at which something is noted."""
        book, start = self.book, int(self.book["iteration"])
        since = start - self.data.burn_in
        stops = [len(book["trace"]), start + _STRETCH - since % _STRETCH, start + 1 if self._slow else np.inf]
        stops += [self._middle] if start < self._middle else []
        if len(book["draws"]):
            stops.append(
                start + int(book["stride"]) - since % int(book["stride"]) if since >= 0 else start - since
            )
        stop = int(min(stops))
        for part, rows, tables in self.columns.slabs():
            gibbs.advance(
                rows, tables, part.start, self.data, self.prior, self.state, book["trace"], start, stop, rng
            )
        book["iteration"][...], since = stop, stop - self.data.burn_in
        if not np.isfinite(book["trace"][stop - 1]).all():
            raise GpdaskError(f"The chain reached a value that is not finite at iteration {stop}.")
        if since % (2 * _STRETCH) == 0:
            self._rebuild_residual()
        if since > 0:
            self._note_sums(since)
            self._note_draw(since)

    @property
    def _slow(self) -> bool:
        """Whether to go one iteration at a time: streamed, or with sweeps that would delay a checkpoint."""
        return not self.columns.coded.resident or len(self.columns) * self.columns.animals > 4e9

    @property
    def _middle(self) -> int:
        return (self.data.burn_in + self.fixed_length) // 2 if self.fixed_length else 0

    def _rebuild_residual(self) -> None:
        """Clear the rounding that single precision has gathered."""
        n, state = self.columns.animals, self.state
        state.residual[:n] = self.data.weights[:n] * (
            self.data.y - state.rest - self.columns.combine(state.effect)
        )

    def _note_sums(self, since: int) -> None:
        book, length, iteration = self.book, int(self.book["batch_length"]), since + self.data.burn_in
        if self.fixed_length:
            batch, ended = int(iteration > self._middle), iteration in (self._middle, self.fixed_length)
        else:
            batch, ended = (since - 1) // length, since % length == 0
        if not ended:
            return
        if batch == _BATCHES:  # the first half of a batch of twice the length
            book["batch_length"] *= 2
            for name in ("kept", "batch_sums", "batch_polygenic"):
                for k in range(_BATCHES // 2):
                    book[name][k] = book[name][2 * k] + book[name][2 * k + 1]
                book[name][_BATCHES // 2 :] = 0
            return
        book["kept"][batch] = since // self.data.thin - book["kept"].sum()
        book["batch_sums"][batch], book["batch_polygenic"][batch] = (
            self.state.sums.T,
            self.state.polygenic_sum,
        )
        self.state.sums[:], self.state.polygenic_sum[:] = 0, 0

    def _note_draw(self, since: int) -> None:
        """Keep evenly spaced effects: draw k is from iteration (k + 1) · stride after the burn-in."""
        book, draws = self.book, self.book["draws"]
        if len(draws) and since % book["stride"] == 0:
            draws[book["drawn"]] = self.state.effect
            book["drawn"] += 1
            if book["drawn"] == len(draws):
                draws[: len(draws) // 2] = draws[1::2]
                book["drawn"] //= 2
                book["stride"] *= 2

    def _finished(self) -> Posterior | None:
        iteration, length = int(self.book["iteration"]), int(self.book["batch_length"])
        exhausted = iteration == len(self.book["trace"])
        if self.fixed_length:
            return self._posterior(0, 2, self._agreement(0, 2)) if exhausted else None
        batches, partial = divmod(iteration - self.data.burn_in, length)
        if not exhausted and (partial or batches < _FEWEST_BATCHES):
            return None
        # While π still rises the chain has not found the large effects, however steady its predictions are.
        pi = self.book["trace"][self.data.burn_in : iteration - partial, TRACED.index("pi")]
        pi = pi.reshape(batches, length).mean(axis=1)
        first = next(k for k in range(batches // 4, batches) if pi[k] >= pi[k:].mean() - 1e-12)
        if first > batches // 2 and not exhausted:
            return None
        first = min(first, batches // 2)
        agreement = self._agreement(first, batches)
        return self._posterior(first, batches, agreement) if agreement >= AGREEMENT or exhausted else None

    def _agreement(self, first: int, last: int) -> float:
        halves = slice(first, (first + last) // 2), slice((first + last) // 2, last)
        if not all(self.book["kept"][half].sum() for half in halves):
            return np.nan
        values = self.columns.combine(
            np.stack([self.book["batch_sums"][half, 0].sum(axis=0) for half in halves])
        )
        recorded = self.data.record >= 0
        for value, half in zip(values, halves, strict=True):
            value[self.data.record[recorded]] += self.book["batch_polygenic"][half].sum(axis=0)[recorded]
            value /= self.book["kept"][half].sum()
            value -= value.mean()
        # Where nothing is heritable, predictions are all near zero, and that is agreement enough.
        spread = max(float(np.mean(values**2)), 0.005 * float(np.var(self.data.y)))
        return 1 - float(np.mean((values[0] - values[1]) ** 2)) / (2 * spread)

    def _posterior(self, first: int, last: int, agreement: float) -> Posterior:
        book, skipped = self.book, first * int(self.book["batch_length"])
        return Posterior(
            kept=int(book["kept"][first:last].sum()),
            sums=book["batch_sums"][first:last].sum(axis=0, dtype=float),
            polygenic=book["batch_polygenic"][first:last].sum(axis=0),
            trace=book["trace"][: book["iteration"]],
            burn_in=self.data.burn_in + skipped,
            agreement=agreement,
            draws=book["draws"][skipped // book["stride"] : book["drawn"]],
        )
