import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from gpdask.steps import Step


@dataclass(frozen=True, eq=False)
class TwoAttempts(Step):
    home: Path

    @property
    def folder(self):
        return self.home

    def identity(self):
        return ()

    def compute(self):
        checkpoint = self.checkpoint()
        if state := checkpoint.load():
            return {"answer": state["half"] * 2}
        time.sleep(0.2)
        checkpoint.save({"half": 21})
        raise KeyboardInterrupt


def test_a_resumed_step_counts_its_earlier_time_and_leaves_no_checkpoint(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        TwoAttempts(tmp_path).run()
    result = TwoAttempts(tmp_path).load()
    assert result["answer"] == 42 and result["seconds"] >= 0.2
    assert [path.suffix for path in tmp_path.iterdir()] == [".arrays"]
