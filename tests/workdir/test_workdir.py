import pytest
from fsspec.implementations.memory import MemoryFileSystem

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


@pytest.mark.parametrize("path", ["gs://bucket/run#1", "gs://bucket/why?/run"])
def test_a_name_that_orbax_would_cut_short_is_refused(path):
    with pytest.raises(UserError, match="cannot be a workdir"):
        Workdir(path).claim(CONFIG).__enter__()


def test_a_pattern_in_a_buckets_path_removes_no_other_folder(monkeypatch):
    """With fsspec's store in memory, which expands a path as gcsfs does."""
    files = MemoryFileSystem(global_store=False, skip_instance_cache=True)
    monkeypatch.setattr("etils.epath.backend.fsspec_backend.fs", lambda path: files)
    for name in ("run1", "run[1]"):
        Workdir(f"gs://bucket/{name}").write("evals/a", "")
    Workdir("gs://bucket/run[1]").remove("evals")
    assert [Workdir(f"gs://bucket/{name}/evals/a").path.exists() for name in ("run1", "run[1]")] == [True, False]
