import pytest

from jaxplay.errors import UserError
from jaxplay.workdir import Workdir

CONFIG = {"method": "spade", "seed": 0}


def test_a_second_trainer_is_refused_only_while_the_first_lives(tmp_path):
    with Workdir(tmp_path).claim(CONFIG), pytest.raises(UserError, match="Another trainer"):
        Workdir(tmp_path).claim(CONFIG).__enter__()
    with Workdir(tmp_path).claim(CONFIG):
        assert (tmp_path / "config.json").exists()


def test_files_that_are_not_a_runs_are_never_overwritten(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    with pytest.raises(UserError, match=r"metrics\.jsonl"), Workdir(tmp_path).claim(CONFIG):
        pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_bucket_is_not_taken_for_a_local_folder():
    assert str(Workdir("gs://bucket/run").checkpoints) == "gs://bucket/run/checkpoints"
