"""What cross-validation and fitting a model share: checked input, and training sets made from it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpdask.cluster.run import check_placement, worker_memory
from gpdask.cluster.tasks import Placement
from gpdask.data.ids import match_ids
from gpdask.data.importing import open_genotypes
from gpdask.data.panel import Panel
from gpdask.data.store import Store
from gpdask.data.tables import read_table
from gpdask.errors import GpdaskError, InputError, log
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
    check_placement(placement)
    return Runner(placement, folder, worker_memory(placement))


def run_or_raise(runner: Runner, steps: list[Step]) -> bool:
    """Run steps that all else depends on."""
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
        table = read_table(self.held.get("phenotypes", settings.phenotypes), expect=settings.trait)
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
            self.resources = Resources(
                animals, self.runner.memory, self._kin(animals), _absolute(settings.genes)
            )
            self.panel, self._background = self._panels()
            yield

    def training_set(
        self, trait: Trait, index: np.ndarray, place: tuple[object, ...], animals: np.ndarray, unit: float = 0
    ) -> TrainingSet:
        """Train on the records `index`. `place` is the replicate and the fold, and `animals` are predicted."""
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
        return TrainingSet(
            replace(training, panel=Preselect.panel(training, baseline, count)), seed, baseline, unit
        )

    def check_methods(self, training: Training) -> None:
        """Let each method refuse the study, given its largest training set, before any cluster starts."""
        stand_in = replace(training, panel=replace(self.panel, size=training.panel.size))
        for method in self.methods.values():
            method.check(stand_in)

    def save_settings(self, steps: Iterable[Step]) -> str:
        """If the steps can run, write the study.toml that repeats them, and the tables given in memory."""
        self.runner.check(steps)
        for name in self.held.keys() & {"phenotypes", "pedigree"}:
            table: pd.DataFrame = self.held[name]
            with atomic(getattr(self.settings, name)) as draft:
                table.to_csv(
                    draft, sep="\t", index=table.index.name is not None or table.index.dtype.kind not in "iu"
                )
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


def _absolute(path: Path | None) -> Path | None:
    return path and path.absolute()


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
