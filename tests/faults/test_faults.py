"""Each fault, on each method, ends in recovery or in one clear error. docs/faults.md lists the outcomes."""

import gc
import itertools
import math
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxplay import training
from jaxplay.errors import UserError
from jaxplay.text import rendering as spelling
from tests.endpoint import completion, serving
from tests.faults.outcomes import finished_steps, outcome
from tests.methods.searching import write_lines
from tests.scripted import ScriptedPolicy, read_metrics, train_with
from tests.small_runs import METHODS, learning_policy, script_of, small_config, write_corpus

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("method", METHODS)]


@pytest.fixture
def run(method, tiny_folder, tmp_path):
    """`during(policy)` is called before each reply."""
    corpus, script = write_corpus(tmp_path), script_of(method)

    def run(steps, workdir="run", during=lambda policy: None, **common):
        policy = ScriptedPolicy(tiny_folder, lambda prompt, seed: during(policy) or script(prompt, seed))
        train_with(policy, small_config(method, corpus, steps, **common), tmp_path / workdir)
        return tmp_path / workdir

    return run


def in_a_process(fault, method, model, scratch, prefix=()):
    command = [*prefix, sys.executable, "-m", "tests.faults.processes", fault, method, model, scratch]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_twenty_kills_at_random_moments_change_nothing(method, tiny_folder, tmp_path):
    in_a_process("kills", method, tiny_folder, tmp_path)


def test_a_full_disk_during_a_save(method, tiny_folder, tmp_path):
    prefix = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
    if not shutil.which("unshare") or subprocess.run([*prefix, "mount", "-t", "tmpfs", "none", tmp_path]).returncode:
        pytest.skip("This needs a mount namespace.")
    result = in_a_process("full_disk", method, tiny_folder, tmp_path, prefix)
    (line,) = result.stdout.splitlines()
    assert "No space left on device" in line and "disk/run" in line and "Traceback" not in result.stderr


def test_a_damaged_newest_checkpoint_is_named_and_the_one_before_it_serves(run, tmp_path):
    expected, newest = outcome(workdir := run(4)), tmp_path / "run/checkpoints/4"
    for file in (newest / "weights_policy").rglob("*"):
        if file.is_file() and "/d/" in str(file.relative_to(newest)):
            file.write_bytes(file.read_bytes()[:10])
    with pytest.raises(UserError, match=r"checkpoints/4: .*Move that folder away"):
        run(5)
    newest.rename(tmp_path / "damaged")
    assert finished_steps(workdir) and outcome(run(4)) == expected


def test_a_killed_fork_server_costs_no_step(run, monkeypatch):
    pools, sandbox, calls, killed = [], training.Sandbox, itertools.count(), set()
    monkeypatch.setattr(training, "Sandbox", lambda config: pools.append(sandbox(config)) or pools[-1])

    def kill(policy):
        if next(calls) % 25 == 10 and (server := pools[-1]._server).alive:
            os.kill(server._process.pid, signal.SIGKILL)
            killed.add(server)

    assert [row["step"] for row in read_metrics(run(4, during=kill))] == [1, 2, 3, 4] and killed


def test_servers_that_go_down_and_come_back(run, method, tmp_path):
    """Every method has the judge of its evaluations. Three have servers that they train with too."""
    state, script = {"up": True, "refused": 0}, script_of(method)

    def flaky(answer):
        def reply(request):
            state["refused"] += not state["up"]
            return answer(request) if state["up"] else (503, "down")

        return reply

    def chat(request):
        prompt = request["messages"][-1]["content"]
        return completion("<score>1</score>" if "HELD OUT" in prompt else script(prompt, 1))

    def search(request):
        return 200, {"result": [[{"document": {"contents": "The weather."}}] for _ in request["queries"]]}

    def outage(policy):
        state["up"] = policy.weights.step < 2 or state.get("mended", False)
        return "<answer>Fine</answer>" * ("HELD OUT" in policy.prompts[-1])

    suite = write_lines(tmp_path / "tasks.jsonl", [{"task": "HELD OUT", "rubric": ["HELD OUT"]}])
    with serving(flaky(chat)) as model, serving(flaky(search), "/retrieve") as retriever:
        roles = {"spade": ["designer"], "sesa": ["judge"], "scope": ["judge"]}.get(method, [])
        common = {"outside": {role: {"url": model.url, "retries": 0} for role in ("eval_judge", *roles)}}
        common |= {"eval": {"every": 1, "suites": (suite,)}, "checkpoint": {"every": 100}, "max_idle_rounds": 2}
        if method in ("sesa", "scope"):
            common[method] = {"search": {"server": {"url": retriever.url, "retries": 0}}}
        if roles:
            with pytest.raises(UserError, match="bring back any server that is down"):
                run(8, during=outage, **common)
        else:
            run(4, during=outage, **common)
        rows = read_metrics(tmp_path / "run")
        assert state["refused"] and finished_steps(tmp_path / "run")[-1] == rows[-1]["step"] >= 2
        assert all(row["eval/score"] == 1 for row in rows if "eval/score" in row) and "eval/score" not in rows[-1]
        state.update(up=True, mended=True)
        rows = read_metrics(run(8, during=outage, **common))
    assert [row["step"] for row in rows] == list(range(9)) and rows[-1]["eval/score"] == 1


def test_a_gradient_that_is_not_finite_is_skipped_and_many_end_the_run(method, tiny_folder, tmp_path):
    config = small_config(method, write_corpus(tmp_path), 9, model={"name": str(tiny_folder)}, max_idle_rounds=2)
    config.roles.update({role: "policy" for role, name in config.roles.items() if name != "base"})  # One to compile.
    policy = learning_policy(config, script_of(method), poisoned={3, 5, 6, 7})
    with pytest.raises(UserError, match="2 updates in a row had a gradient that was not finite"):
        train_with(policy, config, tmp_path / "run")
    assert [bool(row["skipped_steps"]) for row in read_metrics(tmp_path / "run")][:5] == [
        False,
        False,
        True,
        False,
        True,
    ]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(policy.weights.model("policy")))
    assert finished_steps(tmp_path / "run")[-1] >= 4


def test_a_second_trainer_and_a_changed_config_are_refused_and_change_nothing(run, method):
    refusals = []

    def intrude(policy):
        if policy.weights.step == 2 and not refusals:
            with ThreadPoolExecutor(1) as pool:
                refusals.append(str(pool.submit(run, 4, seed=5).exception()))

    workdir = run(4, during=intrude)
    assert "Another trainer is using" in refusals[0] and outcome(workdir) == outcome(run(4, "unbroken"))
    before = {file: file.read_bytes() for file in workdir.rglob("*") if file.is_file()}
    with pytest.raises(UserError, match="seed was 0 and is now 5"):
        run(6, seed=5)
    assert before == {file: file.read_bytes() for file in workdir.rglob("*") if file.is_file()}


def test_a_long_run_holds_no_more_at_its_end_than_early_on(run, method, tmp_path):
    seen = {}

    def measure(policy):
        if (step := policy.weights.step) in (20, 60) and step not in seen:
            for kept in (policy.prompts, policy.speakers, policy.batches):
                kept.clear()
            for bounded in (spelling._cached_ids, spelling._encode):  # Still filling, this early.
                bounded.cache_clear()
            gc.collect()
            seen[step] = len(os.listdir("/proc/self/fd")), threading.active_count(), len(gc.get_objects())

    bank = {"sesa": {"bank": {"size": 6}}} if method == "sesa" else {}
    workdir = run(64, during=measure, checkpoint={"every": 8, "keep": 8}, **bank)
    assert all(late <= early + slack for early, late, slack in zip(seen[20], seen[60], (8, 8, 5000), strict=True))
    sizes = [(workdir / f"checkpoints/{step}/run/metadata").stat().st_size for step in finished_steps(workdir)]
    assert max(sizes[-2:]) <= math.ceil(1.5 * max(sizes[:4]))
