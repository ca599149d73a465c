"""Cross-validation: every method on every trait, replicate and fold."""

from typing import Any

from gpdask.study.collecting import Collector
from gpdask.study.folds import Fold
from gpdask.study.results import Results
from gpdask.study.scoring import Scores
from gpdask.study.settings import CvSettings
from gpdask.study.splits import Design
from gpdask.study.study import Study


def cross_validate(settings: CvSettings, held: dict[str, Any], save: bool = True) -> Results | str:
    """Run what is missing of a study and gather its results; in a dry run, return the plan."""
    study = Study(settings, held)
    design = Design(study.phenotypes, settings)
    with study.opened("run"):
        folds = [
            Fold.plan(study, trait, split, forward=bool(settings.forward))
            for trait in study.traits
            for split in design.splits(trait, study.store, study.excluded)
        ]
        study.check_methods(fold.partial.training for fold in folds)
        steps = [step for fold in folds for step in fold.steps()]
        if settings.dry_run:
            return study.runner.describe(steps)
        config = study.save_settings(steps)
        collector = Collector(study, study.runner.run(steps))
        scores = Scores(study, design, collector)
        for number, fold in enumerate(folds):
            scores.add(number, fold)
        collector.require_a_result()
        results = collector.results("run", design.describe(), config, **scores.tables())
        if save:
            results.save(study.folder)
        return results
