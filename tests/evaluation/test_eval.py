import json
import re

import pytest

from jaxplay.config import default_config
from jaxplay.evaluation import scoring
from tests.methods import searching
from tests.methods.searching import Killed, dying, read_lines, write_lines
from tests.scripted import ScriptedPolicy, read_metrics, train_with
from tests.tiny import one_device


def doubling(prompt, seed):
    """Right about even numbers always, and about odd ones half the time."""
    n = int(re.search(r"Double (\d+)", prompt)[1])
    return f"\\boxed{{{2 * n + (n % 2) * (seed % 2)}}}"


@pytest.fixture
def sums(tmp_path):
    return write_lines(tmp_path / "sums.jsonl", [{"question": f"Double {n}", "answer": 2 * n} for n in range(7)])


def saved(folder):
    attempts = [line for part in sorted((folder / "replies").iterdir()) for line in read_lines(part)]
    return sorted(attempts, key=lambda attempt: (attempt["item"], attempt["sample"]))


SAMPLED = ("--samples", 3, "--temperature", 1)


def test_every_item_is_scored_once_at_any_batch_size(evaluate, sums, tmp_path):
    results = [evaluate(doubling, "--suite", sums, *SAMPLED, "--batch-size", n, out=str(n)) for n in (1, 2, 4, 64)]
    attempts = saved(tmp_path / "1/sums")
    assert [(each["item"], each["sample"]) for each in attempts] == [(i, k) for i in range(7) for k in range(3)]
    for size, result in zip((1, 2, 4, 64), results, strict=True):
        assert len(result.prompts) == 21 and saved(tmp_path / f"{size}/sums") == attempts
        assert result.lines[0]["score"] == pytest.approx(sum(each["score"] for each in attempts) / 21)
    (summary,) = results[0].lines
    solved = len({each["item"] for each in attempts if each["score"]})
    assert 4 / 7 < summary["score"] < summary["pass_at"]["3"]["score"] == pytest.approx(solved / 7)
    assert summary["low"] < summary["pass_at"]["1"]["score"] == pytest.approx(summary["score"])
    assert json.loads((tmp_path / "1/sums/summary.json").read_text()) == summary


def test_a_real_model_gives_the_same_replies_at_any_batch_size(jaxplay, tiny_folder, sums, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "jaxplay.runtime.samplers.make_mesh", lambda tensor: one_device()
    )  # Each engine compiles for itself.
    for size in (1, 4):
        options = ["--max-tokens", 6, "--max-context", 160, "--temperature", 1, "--batch-size", size, "--json"]
        (summary,) = jaxplay("eval", tiny_folder, "--suite", sums, "--out", tmp_path / str(size), *options).lines
        assert (summary["items"], summary["score"]) == (7, 0) and summary["cut_off"] > 0.5
    assert len(attempts := saved(tmp_path / "1/sums")) == 7 and attempts == saved(tmp_path / "4/sums")
    assert len({attempt["messages"][-1]["content"] for attempt in attempts}) == 7


def test_a_stopped_evaluation_goes_on_and_may_be_extended(evaluate, sums, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "BATCHES_IN_A_PART", 1)
    words = ("--suite", sums, *SAMPLED, "--batch-size", 4)
    with pytest.raises(Killed):
        evaluate(dying(doubling, 10), *words, "--limit", 5)
    assert [len(evaluate(doubling, *words, *more).prompts) for more in (("--limit", 5), (), ())] == [7, 6, 0]
    evaluate(doubling, *words, out="unbroken")
    assert saved(tmp_path / "out/sums") == saved(tmp_path / "unbroken/sums")
    assert "sampling.max_tokens was 4096 and is now 9" in evaluate(doubling, *words, "--max-tokens", 9).err
    write_lines(tmp_path / "sums.jsonl", [{"question": "Double 1", "answer": 2}])
    assert "holds other results: items was" in evaluate(doubling, *words).err


def test_only_a_folders_own_replies_count_whatever_its_name(evaluate, jaxplay, sums, tmp_path):
    evaluate(lambda prompt, seed: doubling(prompt, 0), "--suite", sums, out="lr3")
    results = [evaluate(lambda prompt, seed: "No idea.", "--suite", sums, out="lr[3]") for _ in range(2)]
    assert [(each.lines[0]["score"], len(each.prompts)) for each in results] == [(0, 7), (0, 0)]
    assert jaxplay("compare", tmp_path / "lr3", tmp_path / "lr[3]", "--json").lines[0]["second"] == 0


def test_two_models_are_compared_item_by_item(evaluate, jaxplay, sums, tmp_path):
    evaluate(lambda prompt, seed: doubling(prompt, 1), "--suite", sums, out="a")
    evaluate(lambda prompt, seed: doubling(prompt, 0), "--suite", sums, "--limit", 6, out="b")
    (line,) = jaxplay("compare", tmp_path / "a", tmp_path / "b/sums", "--json").lines
    assert [line[key] for key in ("items", "first", "second", "difference")] == pytest.approx([6, 0.5, 1, 0.5])
    assert line["p"] == pytest.approx(0.25, abs=0.02) and line["also_differs"] == []
    assert "holds no results" in jaxplay("compare", tmp_path / "a", tmp_path).err
    (tmp_path / "b/sums/suite.json").write_text('{"format_version": 2}')
    assert "format version 2" in jaxplay("compare", tmp_path / "a", tmp_path / "b").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gsm8"], "Did you mean gsm8k"),
        (["math"], "write math=PATH"),
        (["math=absent.jsonl"], "does not exist"),
        (["{sums}", "{sums}"], "both be called sums"),
        (["{sums}", "--samples", "4"], "would be alike"),
        (["{sums}", "--limit", "-1"], "limit must be at least 0"),
        (["{sums}", "--step", "3"], "not a run's workdir"),
        (["{sums}", "--bank", "cards.jsonl"], "needs a qa suite"),
        (["rubric={sums}"], "needs a judge"),
        (["search_qa={sums}"], "needs something to search"),
        (["choice={sums}"], "line 1: 'options' must be a list"),
    ],
)
def test_a_mistake_gets_one_message(evaluate, sums, words, message):
    result = evaluate(doubling, "--suite", *(word.format(sums=sums) for word in words))
    assert result.status == 2 and message in result.err.splitlines()[-1] and not result.prompts


def test_a_run_scores_its_suites_every_few_steps(tiny_folder, sums, tmp_path):
    config = default_config("examples/grpo.py")
    config.update(steps=4, eval={"every": 2, "suites": (sums,), "samples": 2, "temperature": 1.0})
    config.grpo_qa.questions = write_lines(tmp_path / "train.jsonl", [{"question": "Double 9", "answer": 18}])
    policy = ScriptedPolicy(tiny_folder)
    policy.script = lambda prompt, seed: doubling(prompt, int(policy.weights.step < 3))
    train_with(policy, config, tmp_path / "run")
    rows = [row for row in read_metrics(tmp_path / "run") if "eval/score" in row]
    assert [(row["step"], round(7 * row["eval/sums/score"])) for row in rows] == [(0, 4), (2, 4), (4, 7)]
    assert all(row["eval/sums/low"] < row["eval/score"] == row["eval/sums/pass_at_2"] for row in rows)
    assert len(saved(tmp_path / "run/evals/step_00002/sums")) == 14


def test_a_sesa_run_scores_a_suite_with_its_bank_off_and_on_and_trains_as_without(tiny_folder, tmp_path):
    run = searching.runner("sesa", searching.SESA, tiny_folder, tmp_path)
    file = write_lines(tmp_path / "riddles.jsonl", [{"question": "Solve riddle 3", "golden_answers": ["SECRET3x"]}])

    def solver(prompt, seed):
        return searching.sesa_solver(prompt, int("LESSON" in prompt) if "Solve riddle" in prompt else seed)

    rewards = searching.rewards_of(run(2, {"solver": solver}, common={"eval": {"suites": (file,)}}), "solver")
    last = read_metrics(tmp_path / "run")[-1]
    assert [last[f"eval/riddles{name}"] for name in ("/score", "_bank_on/score", "/self_judged")] == [0, 1, 1]
    assert rewards == searching.rewards_of(run(2, workdir="plain"), "solver")
