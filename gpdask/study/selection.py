"""Choosing a study's SNPs: filters, a list of names, LD pruning, and a scan within each training set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.panel import Listed, Panel, read_variants
from gpdask.data.qc import select_variants
from gpdask.data.store import Store
from gpdask.errors import InputError, log, some
from gpdask.files import Arrays
from gpdask.genetics.training import Training
from gpdask.steps import Cost, Step
from gpdask.study.exclusions import Exclusions
from gpdask.study.fits import Fit
from gpdask.study.settings import PanelSettings

BACKGROUND_SIZE = 50_000
_SCAN_BLOCK = 131_072
_MOST_BLOCKS = 32


def choose_panels(
    store: Store,
    settings: PanelSettings,
    folder: Path,
    excluded: Exclusions,
    run: Callable[[list[Step]], bool],
) -> tuple[Panel, Panel]:
    """The study's panel, and the background that --preselect adds to. `run` says if it ran its steps."""
    kept, dropped = select_variants(
        store, settings.maf, settings.call_rate, settings.hwe, settings.chromosomes
    )
    for table in (store.skipped, dropped):
        excluded.add("snp", table["id"].to_numpy(), table["reason"].to_numpy())
    named = _named(store, settings.keep_snps, kept) if settings.keep_snps else kept[:0]
    final, reason = kept, ""
    if settings.prune:
        parts = _prune_steps(Listed.panel(store, kept, folder), settings.prune)
        if run(parts):
            final = np.union1d(named, np.concatenate([part.load()["variants"] for part in parts]))
            reason = f"pruned at r² {settings.prune:g}"
    elif settings.keep_snps and not getattr(settings, "preselect", None):
        final, reason = named, "not in --keep-snps"
    if reason:
        excluded.add("snp", store.array("variant_id", np.setdiff1d(kept, final, assume_unique=True)), reason)
    log.info(f"Using {len(final):,} of {store.n_variants:,} SNPs.")
    panel = Listed.panel(store, final, folder)
    if not panel.heterozygosity:
        raise InputError(f"No SNP that is left in {store.path.name} varies between the animals.")
    thinned = final[:: -(-len(final) // BACKGROUND_SIZE)]
    background = named if len(named) else thinned
    if (count := getattr(settings, "preselect", None)) and len(background) + count >= len(final):
        log.warning(
            f"--preselect keeps every SNP, since its background holds {len(background):,} of them already. "
            "Name a smaller background with --keep-snps."
        )
    return panel, Listed.panel(store, background, folder)


def _named(store: Store, file: Path, kept: np.ndarray) -> np.ndarray:
    """The kept variants whose names stand in a file: a plain list, a table, or a .bim."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    rows = [line.replace(",", " ").replace(";", " ").replace('"', " ").split() for line in text.splitlines()]
    ids = pd.Series(store.array("variant_id", kept))
    columns = pd.DataFrame([row for row in rows if row])
    found = max(
        (ids.isin(columns[name]).to_numpy() for name in columns), key=np.sum, default=np.zeros(0, bool)
    )
    if not found.any():
        raise InputError(f"{file} names none of the SNPs that pass the filters, such as {some(ids[:3])}.")
    log.info(
        f"{found.sum():,} of the {len(columns):,} lines of {file.name} name a SNP that passes the filters."
    )
    return kept[found]


@dataclass(frozen=True, eq=False)
class Prune(Step):
    """LD pruning of the store's contigs `first` to `last`. It uses genotypes alone, so all folds share it."""

    panel: Panel
    first: int
    last: int
    count: int
    r2: float

    @property
    def folder(self) -> Path:
        return self.panel.folder

    def identity(self) -> tuple[object, ...]:
        return self.panel.selection.key, self.first, self.last, self.r2

    def title(self) -> tuple[str, str]:
        return "prune", f"from chromosome number {self.first + 1}"

    def cost(self) -> Cost:
        return Cost(4e-9 * self.count * self.panel.store.n_samples, 2**28 + 30 * self.panel.size)

    def compute(self) -> Arrays:
        from gpdask.genetics.linkage import prune

        store, variants = self.panel.store, self.panel.indices
        contig, position = store.array("variant_contig"), store.array("variant_position")
        variants = variants[(contig[variants] >= self.first) & (contig[variants] <= self.last)]
        slabs = read_variants(store, variants, np.arange(store.n_samples))
        order = np.lexsort((position[variants], contig[variants]))
        if (np.diff(order) != 1).any():  # not in map order, as in a chip's report sorted by name
            slabs = iter([(0, np.concatenate([codes for _, codes in slabs])[order])])
        variants = variants[order]
        return {"variants": variants[prune(slabs, contig[variants], store.unit, self.r2)]}


def _prune_steps(panel: Panel, r2: float) -> list[Step]:
    contigs, counts = np.unique(panel.store.array("variant_contig")[panel.indices], return_counts=True)
    block = (np.cumsum(counts) - counts) * 2 * _MOST_BLOCKS // counts.sum()
    parts = [block == number for number in np.unique(block)]
    return [Prune(panel, int(contigs[p][0]), int(contigs[p][-1]), int(counts[p].sum()), r2) for p in parts]


@dataclass(frozen=True, eq=False)
class Scan(Step):
    """Mixed-model association statistics of a block of variants, from training records alone.

    The statistic is (z'Py)²/z'Pz, with z'Pz taken to be proportional to z'Wz, as in GRAMMAR-Gamma.
    """

    training: Training
    background: Fit  # GBLUP on the background panel
    start: int
    stop: int

    large = True

    @property
    def folder(self) -> Path:
        return self.training.panel.folder

    def identity(self) -> tuple[object, ...]:
        return self.training.key, self.background.key, self.start, self.stop

    def title(self) -> tuple[str, str]:
        return "scan", f"{self.training.name} from {self.start + 1}"

    def needs(self) -> Sequence[Step]:
        return [self.background]

    def cost(self) -> Cost:
        return Cost(1.5e-9 * (self.stop - self.start) * self.training.n_animals, 2**29)

    def compute(self) -> Arrays:
        training = self.training
        error = training.y - self.background.training.genotypes.score(self.background.load()["snp_effect"])
        error = (error - training.fixed.fitted(error)) / np.sqrt(training.variance)
        columns, _ = training.columns(slice(self.start, self.stop), 2**28)
        squares = columns.squares(training.weights)
        return {"statistic": columns.correlate(training.weights * error) ** 2 / np.where(squares, squares, 1)}


@dataclass(frozen=True, eq=False)
class Preselect(Step):
    """The background panel, and the `count` other variants that the scan ranks highest."""

    training: Training
    background: Fit
    count: int

    @classmethod
    def panel(cls, training: Training, background: Fit, count: int) -> Panel:
        """The panel of one training set."""
        size = min(background.training.panel.size + count, training.panel.size)
        return Panel(training.panel.store, cls(training, background, count), size, shared=False)

    @property
    def folder(self) -> Path:
        return self.training.panel.folder

    def identity(self) -> tuple[object, ...]:
        return self.training.key, self.background.key, self.count

    def title(self) -> tuple[str, str]:
        return "preselect", self.training.name

    def needs(self) -> Sequence[Step]:
        size = self.training.panel.size
        edges = np.linspace(0, size, min(-(-size // _SCAN_BLOCK), _MOST_BLOCKS) + 1).astype(int).tolist()
        return [Scan(self.training, self.background, *block) for block in pairwise(edges)]

    def cost(self) -> Cost:
        return Cost(0.1, 50 * self.training.panel.size)

    def compute(self) -> Arrays:
        variants, background = self.training.panel.indices, self.background.training.panel.indices
        statistic = np.concatenate([scan.load()["statistic"] for scan in self.needs()])
        statistic[np.searchsorted(variants, background)] = -1
        return {
            "variants": np.union1d(background, variants[np.argsort(-statistic, kind="stable")[: self.count]])
        }
