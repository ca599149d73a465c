import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    """The folder of public reference data, which is not part of the project."""
    folder = os.environ.get("GPDASK_REFERENCE_DATA")
    if not folder:
        pytest.skip("GPDASK_REFERENCE_DATA does not name the folder of public reference data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def small_herd(tmp_path_factory):
    """A simulated herd that tests read and never change."""
    import gpdask

    return gpdask.simulate(tmp_path_factory.mktemp("small") / "herd", animals=150, snps=400)


@pytest.fixture
def records(small_herd):
    """The small herd's phenotypes, in the store's order."""
    import pandas as pd

    return pd.read_csv(small_herd.phenotypes, sep="\t", dtype={"id": str, "sire": str})


@dataclass
class Outcome:
    out: str
    err: str
    error: str  # the message with which the command exited; empty for success


@pytest.fixture
def command(monkeypatch, capsys):
    """Run ``gpdask ARGUMENTS`` in this process. It must succeed, or with `fails` exit with a message."""
    from gpdask.cli.main import main

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["gpdask", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        outcome = Outcome(*capsys.readouterr(), str(stop.value.code or ""))
        assert bool(outcome.error) == fails, outcome
        return outcome

    log = logging.getLogger("gpdask")
    before = log.handlers, log.propagate, log.level
    yield run
    log.handlers, log.propagate = before[:2]
    log.setLevel(before[2])
