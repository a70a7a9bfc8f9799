"""Stores a tiny workdir of each method. Run it once for each new format version, and never change an older one.

Run: python -m tests.formats.make
"""

import contextlib
import shutil
import tarfile
import tempfile
from pathlib import Path

from jaxplay.exporting import export
from jaxplay.workdir import FORMAT_VERSION
from tests.scripted import train_with
from tests.small_runs import METHODS, LearningPolicy, script_of, small_config, write_corpus
from tests.tiny import write_checkpoint

SHAPE = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 2, "tie_word_embeddings": True}
STEPS = {"spade": 2, "sesa": 3, "scope": 3, "unified_players": 2}  # Each stops with work pending in its state.
ROLES = {"spade": "agent", "sesa": "solver", "scope": "solver", "unified_players": "executor"}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def make(method, target):
    """Paths are relative, so the run opens wherever it is unpacked."""
    write_checkpoint(Path("run/start"), **SHAPE)
    config = small_config(method, write_corpus(Path()), STEPS[method], model={"name": "run/start"})
    config.update(checkpoint={"keep": 1}, log={"episodes": 1, "batches": 100})
    train_with(LearningPolicy(config, script_of(method)), config, "run")
    export("run", "exported", role=ROLES[method])
    shutil.rmtree("run/compilation_cache")
    for file in Path("run").rglob("commit_success.txt"):  # Orbax notes the absolute path.
        file.write_text("")
    with tarfile.open(target, "x:xz") as archive:
        for name in ("run", "corpus.jsonl", "exported/model.safetensors"):
            archive.add(name, filter=anonymous)


if __name__ == "__main__":
    (folder := Path(__file__).resolve().parent / f"version_{FORMAT_VERSION}").mkdir()
    for method in METHODS:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            make(method, folder / f"{method}.tar.xz")
