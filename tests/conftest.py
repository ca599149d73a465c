import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    """The folder of public reference data, which is not part of the project."""
    folder = os.environ.get("GPDASK_REFERENCE_DATA")
    if not folder:
        pytest.skip("GPDASK_REFERENCE_DATA does not name the folder of public reference data")
    return Path(folder).resolve()
