"""A busy host changes no score, a host that stalls gives none, and an endless answer is wrong."""

import asyncio
import contextlib
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import pytest

from jaxplay.parts import grade
from jaxplay.sandbox import Sandbox, SandboxConfig, StalledError
from tests.methods.searching import write_lines
from tests.scripted import ScriptedPolicy, train_with
from tests.test_examples import example

ROOT_TWO = ("math", r"\boxed{\sqrt{8} / 2}", r"\sqrt{2}")
SLOW = ("code", "import time\nwhile time.process_time() < 0.2: pass\nx = 1", "assert x == 1")


@pytest.fixture(scope="module")
def sandbox():
    limits = {"call_wall_seconds": 0.4, "call_cpu_seconds": 1.0}
    with Sandbox(SandboxConfig(on_missing_layer="warn", preload=("math_verify",), **limits)) as sandbox:
        yield sandbox


async def held_up(sandbox, case, seconds):
    """Stops the child that grades it."""
    server = sandbox._server._process.pid
    listing = Path(f"/proc/{server}/task/{server}/children")
    old, grading = set(listing.read_text().split()), asyncio.create_task(grade(sandbox, *case))
    while not (new := set(listing.read_text().split()) - old):
        await asyncio.sleep(0)
    os.kill(child := int(new.pop()), signal.SIGSTOP)
    await asyncio.wait([grading], timeout=seconds)
    with contextlib.suppress(ProcessLookupError):
        os.kill(child, signal.SIGCONT)
    return await grading


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells what a child is doing.")
@pytest.mark.parametrize("case", [ROOT_TWO, SLOW])
def test_a_right_answer_that_the_host_holds_up_scores_1_or_nothing(sandbox, case, caplog):
    assert asyncio.run(held_up(sandbox, case, 0.8)) == 1
    assert asyncio.run(held_up(sandbox, case, 60)) is None and "has no score" in caplog.text


@pytest.mark.parametrize("wait", ["pass", "time.sleep(99)", "time.sleep(0.001)", "os.sched_yield()"])
def test_a_program_that_never_ends_is_wrong(sandbox, wait):
    assert asyncio.run(grade(sandbox, "code", f"import os, time\nwhile True: {wait}", "assert x == 1")) == 0


def test_an_endless_answer_is_wrong_but_an_endless_gold_answer_gives_no_score(sandbox, caplog):
    tower = "9^{9^{9^9}}"
    assert asyncio.run(grade(sandbox, "math", rf"\boxed{{{tower}}}", "1")) == 0 and "counts as wrong" in caplog.text
    assert asyncio.run(grade(sandbox, "math", r"\boxed{1}", tower)) is None


def test_the_commands_count_what_has_no_score(jaxplay, evaluate, tmp_path, caplog):
    rows = [{"question": "?", "response": r"\boxed{2}", "answer": answer} for answer in ("2", r"\sqrt{4}")]
    file = write_lines(tmp_path / "a.jsonl", rows)
    with mock.patch.object(Sandbox, "run", side_effect=StalledError("stalled")):
        graded = jaxplay("grade", "--kind", "math", file, "--json", "--config.sandbox.on_missing_layer=warn")
        (summary,) = evaluate(lambda *_: r"\boxed{2}", "--suite", f"math={file}").lines
    assert graded.lines == [{"score": 1}, {"score": None}] and "1 of 2 replies have no" in graded.err + caplog.text
    assert (summary["score"], summary["unscored"]) == (1, 1)


def test_the_grpo_example_grades_a_worked_solution_and_leaves_out_what_has_no_score(tiny_folder, tmp_path):
    file = write_lines(tmp_path / "a.jsonl", [{"question": "?", "answer": "3 + 4 = 7\n#### 7"}])
    policy = ScriptedPolicy(tiny_folder, lambda _, seed: [r"\boxed{7}", r"\boxed{8}", r"\boxed{\sqrt{49}}"][seed % 3])
    with mock.patch.object(Sandbox, "run", side_effect=StalledError("stalled")):
        train_with(policy, example("grpo", **{"steps": 1, "grpo_qa.questions": file}), tmp_path / "run")
    rewards = {e.messages[1]["content"]: e.reward for group in policy.batches[0] for e in group.episodes}
    assert rewards == {r"\boxed{7}": 1, r"\boxed{8}": 0, r"\boxed{\sqrt{49}}": None}
