"""What cross-validation and fitting a model share: checked input, and training sets made from it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpdask.cluster.machine import for_tasks
from gpdask.cluster.run import check_placement, worker_memory
from gpdask.cluster.tasks import Placement
from gpdask.data.ids import match_ids
from gpdask.data.importing import open_genotypes
from gpdask.data.panel import Panel
from gpdask.data.store import Store
from gpdask.data.tables import read_table
from gpdask.errors import GpdaskError, InputError, log, some, without_repeats
from gpdask.files import atomic
from gpdask.genetics.training import Resources, Training
from gpdask.methods.base import Method
from gpdask.methods.gblup import Gblup
from gpdask.methods.registry import parse_method
from gpdask.steps import Step
from gpdask.study.exclusions import Exclusions
from gpdask.study.fits import Fit
from gpdask.study.folder import STEPS, claim, write_text
from gpdask.study.graph import Runner
from gpdask.study.selection import Preselect, choose_panels
from gpdask.study.settings import PanelSettings, StudySettings
from gpdask.study.traits import Phenotypes, Trait

if TYPE_CHECKING:
    from gpdask.genetics.pedigree import Pedigree


def make_runner(settings: PanelSettings, folder: Path) -> Runner:
    """The runner for the machine or cluster that the settings name."""
    placement = Placement(**{name: getattr(settings, name) for name in Placement.__dataclass_fields__})
    placement = replace(placement, memory=settings.memory and for_tasks(settings.memory))
    check_placement(placement)
    return Runner(placement, folder, worker_memory(placement))


def run_or_raise(runner: Runner, steps: list[Step]) -> bool:
    """Run steps that all else depends on; always True, as `choose_panels` wants to hear."""
    runner.check(steps)
    if failures := runner.run(steps, keep=True):
        raise GpdaskError(f"A task failed: {next(iter(failures.values()))}")
    return True


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """One trait's training records, ready for any method."""

    training: Training
    seed: tuple[object, ...]
    baseline: Fit  # plain GBLUP, which adjusts validation records and underlies the scan
    unit: float  # what the records were divided by


@dataclass
class Study:
    """Creating a study checks what needs no genotypes; `opened` then claims the folder and reads them.

    `held` are inputs given as objects in memory, by the name of their setting.
    """

    settings: StudySettings
    held: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        settings = self.settings
        self.folder = settings.out.resolve()
        self.methods = {label: parse_method(label, settings.method_folder) for label in settings.method}
        self.runner = make_runner(settings, self.folder)
        for file in (settings.genes, settings.keep_snps):
            if file and not file.is_file():
                raise InputError(f"{file} does not exist, or is not a file. Check the name.")
        table = read_table(self.held.get("phenotypes", settings.phenotypes), expect=settings.trait)
        with without_repeats():
            self.phenotypes, self.excluded = Phenotypes(table, settings), Exclusions()
        self._pedigree: Pedigree | None = None
        if settings.pedigree:
            from gpdask.genetics.pedigree import read_pedigree

            self._pedigree = read_pedigree(self.held.get("pedigree", settings.pedigree))

    @contextmanager
    def opened(self, kind: str) -> Iterator[None]:
        """Hold the folder, import the genotypes, join the records to them, and choose the SNPs."""
        settings = self.settings
        with claim(self.folder, kind):
            genotypes = self.held.get("genotypes", settings.genotypes)
            self.store: Store = open_genotypes(genotypes, self.folder, **settings.reading())
            self.traits = self.phenotypes.join(self.store, self.excluded)
            animals = np.unique(np.concatenate([trait.records.rows for trait in self.traits]))
            genes = settings.genes and settings.genes.absolute()
            self.resources = Resources(animals, self.runner.memory, self._kin(animals), genes)
            self.twins = _twins(self.store, animals)
            self.panel, self._background = self._panels()
            yield

    def training_set(
        self, trait: Trait, index: np.ndarray, place: tuple[object, ...], animals: np.ndarray, unit: float = 0
    ) -> TrainingSet:
        """Train on the records `index`. `place` is the replicate and the fold; `animals` are predicted."""
        name = trait.name + (" r{} f{}".format(*place) if place else "")
        records = trait.records.take(index)
        training = Training(name, self.panel, records, self.resources)
        _check_records(replace(training))
        unit = unit or (float(np.std(records.y, ddof=1)) if self.settings.standardize else 1.0)
        training = replace(training, records=replace(records, y=records.y / unit))
        seed, count = (self.settings.seed, trait.name, *place), self.settings.preselect
        if not count:
            return TrainingSet(training, seed, Fit("gblup", Gblup(), training, seed, animals), unit)
        baseline = Fit("background gblup", Gblup(), replace(training, panel=self._background), seed, animals)
        panel = Preselect.panel(training, baseline, count)
        return TrainingSet(replace(training, panel=panel), seed, baseline, unit)

    def check_methods(self, trainings: Iterable[Training]) -> None:
        """Let each method refuse the study, given its largest training set, before any cluster starts."""
        largest = max(trainings, key=lambda training: training.n_animals)
        stand_in = replace(largest, panel=replace(self.panel, size=largest.panel.size))
        with without_repeats():
            for method in self.methods.values():
                method.check(stand_in)

    def save_settings(self, steps: Iterable[Step]) -> str:
        """If the steps can run, write the study.toml that repeats them, and the tables given in memory."""
        self.runner.check(steps)
        for name in self.held.keys() & {"phenotypes", "pedigree"}:
            table: pd.DataFrame = self.held[name]
            labelled = table.index.name is not None or table.index.dtype.kind not in "iu"
            with atomic(getattr(self.settings, name)) as draft:
                table.to_csv(draft, sep="\t", index=labelled and table.index.name not in table.columns)
        files = any(_names_file(method) for method in self.methods.values())
        base = (self.settings.method_folder or Path()) if files else None
        text = self.settings.model_copy(update={"method_folder": base}).to_toml(self.folder)
        write_text(self.folder / "study.toml", text)
        return text

    def _panels(self) -> tuple[Panel, Panel]:
        def run(steps: list[Step]) -> bool:
            if self.settings.dry_run and not all(step.path.exists() for step in steps):
                log.info("Pruning is not done in a dry run, so the plan counts all SNPs.")
                return False
            return run_or_raise(self.runner, steps)

        return choose_panels(self.store, self.settings, self.folder / STEPS, self.excluded, run)

    def _kin(self, animals: np.ndarray) -> "Pedigree | None":
        if self._pedigree is None:
            return None
        ids = self.store.samples[animals]
        match_ids(ids, self._pedigree.ids, "the genotypes", str(self.settings.pedigree))
        if absent := int((~self._pedigree.holds(ids)).sum()):
            log.warning(f"{absent:,} animals with records are not in the pedigree, and count as founders.")
        return self._pedigree.including(ids)


def _twins(store: Store, animals: np.ndarray) -> pd.DataFrame:
    """The animals whose genotypes are those of an earlier one."""
    _, first, group = np.unique(store.twins[animals], return_index=True, return_inverse=True)
    ids, later = store.samples[animals], first[group] != np.arange(len(animals))
    twins = pd.DataFrame({"id": ids[later], "same_as": ids[first[group]][later]}, dtype=str)
    if later.any():
        pairs = some(twins["same_as"] + " = " + twins["id"], 3)
        log.warning(f"Identical genotypes, which random folds keep together: {pairs}. See twins.tsv.")
    return twins


def _names_file(method: Method) -> bool:
    return any(Path(str(getattr(method, name, ""))).is_absolute() for name in method.file_settings)


def _check_records(training: Training) -> None:
    if training.n_animals < 3 or training.n_animals - training.fixed.rank < 2:
        raise InputError(
            f"{training.name} has {training.n_animals} training records, too few beside its fixed effects. "
            "Use fewer factors, or folds that leave more animals to train on."
        )
    if not training.variance > 1e-24 * np.mean(training.y**2):
        raise InputError(f"The training records of {training.name} do not vary beyond the fixed effects.")
