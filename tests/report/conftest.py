import shutil
import tarfile
from pathlib import Path

import pytest

from tests.small_runs import METHODS


@pytest.fixture
def runs(tmp_path):
    """A workdir of each method, by its name."""
    for method in METHODS:
        with tarfile.open(Path(__file__).parents[1] / f"formats/version_1/{method}.tar.xz") as archive:
            archive.extractall(tmp_path / "unpacked", filter="data")
        shutil.move(tmp_path / "unpacked/run", tmp_path / method)
    return {method: tmp_path / method for method in METHODS}
