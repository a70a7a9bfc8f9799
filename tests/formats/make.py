"""Stores a tiny workdir of each kind, and an evaluation. Run it once for each new format version.

Run: python -m tests.formats.make
"""

import contextlib
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from jaxplay.cli import main
from jaxplay.config import default_config
from jaxplay.training.exporting import export
from jaxplay.workdir import FORMAT_VERSION
from tests.methods.scripts import GAME
from tests.methods.searching import write_lines
from tests.scripted import ScriptedPolicy, train_with
from tests.small_runs import learning_policy, script_of, small_config, write_corpus
from tests.tiny import write_checkpoint

SHAPE = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 2, "tie_word_embeddings": True}
STEPS = {"spade": 2, "sesa": 3, "scope": 3, "unified_players": 2}  # Each stops with work pending in its state.
ROLES = {"spade": "agent", "sesa": "solver", "scope": "solver", "unified_players": "executor"}
ROLES |= {"fixed": "agent", "lora": "agent"}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def pack(target, *names):
    with tarfile.open(target, "x:xz") as archive:
        for name in names:
            archive.add(name, filter=anonymous)


def config_of(kind):
    """The kind `lora` is the method `fixed` with an adapter."""
    if kind in STEPS:
        return small_config(kind, write_corpus(Path()), STEPS[kind])
    Path("pool").mkdir()
    for i in range(3):
        Path(f"pool/game_{i}.py").write_text(GAME.replace("Puzzle", f"Puzzle {i}"))
    config = default_config("fixed")
    config.update(steps=2, lora={"rank": 2 * (kind == "lora")}, fixed={"programs": "pool", "problems": 2, "plays": 4})
    return config


def policy_of(config):
    return learning_policy(config, script_of("spade" if config.method == "fixed" else config.method))


def make_run(kind, target):
    """Paths are relative, so the run opens wherever it is unpacked."""
    write_checkpoint(Path("run/start"), **SHAPE)
    config = config_of(kind)
    config.update(model={"name": "run/start"}, checkpoint={"keep": 1}, log={"episodes": 1, "batches": 100})
    train_with(policy_of(config), config, "run")
    export("run", "exported", role=ROLES[kind])
    shutil.rmtree("run/compilation_cache")
    for file in Path("run").rglob("commit_success.txt"):  # Orbax notes the absolute path.
        file.write_text("")
    pack(target, "run", "corpus.jsonl" if kind in STEPS else "pool", "exported/model.safetensors")


def evaluate(limit):
    """Returns the exit status, and the prompts that the model was given. It is right about the first item alone."""
    policy = ScriptedPolicy(Path("start"), lambda prompt, seed: "\\boxed{0}")
    with mock.patch("jaxplay.inference.open_models", policy.open):
        words = f"eval start --suite sums.jsonl --limit {limit} --config.sandbox.on_missing_layer=warn"
        return main(words.split()), policy.prompts


def make_evaluation(kind, target):
    """Of two items out of four, in the default folder."""
    write_checkpoint(Path("start"), **SHAPE)
    write_lines(Path("sums.jsonl"), [{"question": f"Double {n}", "answer": 2 * n} for n in range(4)])
    evaluate(2)
    for file in Path("evals").rglob("summary.json"):
        file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
    pack(target, "start", "sums.jsonl", "evals")


if __name__ == "__main__":
    (folder := Path(__file__).resolve().parent / f"version_{FORMAT_VERSION}").mkdir(exist_ok=True)
    for kind, make in (dict.fromkeys(ROLES, make_run) | {"evaluation": make_evaluation}).items():
        if not (target := folder / f"{kind}.tar.xz").exists():  # What is stored never changes.
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                make(kind, target)
