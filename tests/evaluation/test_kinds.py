"""Each kind of suite, from a file in a published layout to its score."""

import json
import re

import huggingface_hub
import pyarrow
import pyarrow.parquet
import pytest

from jaxplay import endpoints
from tests.endpoint import completion, serving
from tests.methods import players, scripts, searching
from tests.methods.searching import read_lines, write_lines


def scores(result, *keys):
    assert result.status == 0, result.err
    return [line[key] for line in result.lines for key in keys or ("score",)]


def test_a_named_suite_comes_from_the_hub_with_the_papers_sampling(evaluate, tmp_path, monkeypatch):
    (tmp_path / "hub/data").mkdir(parents=True)
    rows = pyarrow.Table.from_pylist([{"problem_idx": 1, "problem": "Double 4", "answer": 8}])
    pyarrow.parquet.write_table(rows, tmp_path / "hub/data/train-00000-of-00001.parquet")
    asked = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: asked.append(name) or tmp_path / "hub")
    result = evaluate(lambda prompt, seed: r"\boxed{008}", "--suite", "aime_2025")
    assert scores(result, "score", "samples") == [1, 64] and asked == ["MathArena/aime_2025"]
    sampling = json.loads((tmp_path / "out/aime_2025/suite.json").read_text())["sampling"]
    assert [sampling[key] for key in ("max_tokens", "temperature", "top_p", "top_k")] == [32768, 1, 0.95, 20]


def test_maths_with_python_really_runs_it(evaluate, tmp_path):
    file = write_lines(tmp_path / "a.jsonl", [{"question": "Double 21", "answer": "2 * 21\n#### 42"}])
    result = evaluate(lambda prompt, seed: players.executor(prompt, 0), "--suite", f"gsm8k_python={file}")
    assert scores(result) == [1] and "```output\n42" in result.prompts[-1]


def test_gpqas_options_are_shuffled_alike_for_every_model(evaluate, tmp_path):
    head = "Pre-Revision Question,Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
    (tmp_path / "gpqa.csv").write_text(head + "".join(f"old,Which {i}?,yes,no,never,nay\n" for i in range(10)))
    suite = ("--suite", f"gpqa_diamond={tmp_path / 'gpqa.csv'}")
    knowing = evaluate(lambda prompt, seed: f"\\boxed{{{re.search('(.)[)] yes', prompt)[1]}}}", *suite)
    guessing = evaluate(lambda prompt, seed: r"\boxed{A}", *suite, "--seed", 1, out="other")
    assert scores(knowing, "score", "samples") == [1, 8] and 0.1 < scores(guessing)[0] < 0.4
    assert sorted(knowing.prompts) == sorted(guessing.prompts)


def test_only_the_letter_before_the_right_option_scores(evaluate, tmp_path):
    file = write_lines(tmp_path / "a.jsonl", [{"frage": "Which?", "options": ["x", "y", None], "answer": 1}])
    assert "add :keys=from0 or :keys=from1" in evaluate(None, "--suite", f"{file}:question=frage").err
    for keys, score in (("from0", 0), ("from1", 1)):
        result = evaluate(lambda prompt, seed: "A", "--suite", f"{file}:question=frage:keys={keys}", out=keys)
        assert scores(result, "suite", "kind", "score") == ["a", "choice", score]
        assert "Which?\n\nA) x\nB) y\n\nWork" in result.prompts[0]


def test_code_is_asked_for_without_its_tests(evaluate, tmp_path):
    cases = json.dumps([{"input": "1717", "output": "3434"}])
    records = [
        {"prompt": "def double(x):\n", "entry_point": "double", "test": "def check(f):\n    assert f(1717) == 3434"},
        {"question_content": "Double it.", "starter_code": "", "public_test_cases": cases, "metadata": "{}"},
        {
            "question_content": "Do.",
            "starter_code": "class Solution:",
            "public_test_cases": cases,
            "metadata": {"func_name": "double"},
        },
    ]
    program = (
        "import sys\ndef double(x):\n    return 2 * x\nif __name__ == '__main__':\n    print(double(int(input())))"
    )
    result = evaluate(
        lambda prompt, seed: players.fenced(program), "--suite", write_lines(tmp_path / "a.jsonl", records)
    )
    assert scores(result, "kind", "score") == ["code", 1] and not any("1717" in prompt for prompt in result.prompts)
    assert ["standard input" in prompt for prompt in result.prompts] == [False, True, False]


def test_a_folder_of_environments(evaluate, tmp_path):
    for name, code in {
        "easy/a.py": scripts.GAME,
        "hard/b.py": scripts.GAME.replace("{win}", "{no}"),
        "hard/c.py": "(",
    }.items():
        (tmp_path / "games" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "games" / name).write_text(code)
    (line,) = evaluate(lambda prompt, seed: r"\boxed{win}", "--suite", tmp_path / "games").lines
    assert (line["score"], line["samples"], line["sets"]["hard"]["score"], line["sets"]["hard"]["items"]) == (
        0.5,
        8,
        0,
        2,
    )


def test_reasoning_gym_is_scored_by_category(evaluate):
    def speller(prompt, seed):
        word = re.search(r"backward.*: (\w+)", prompt)
        return f"<answer>{word[1][::-1] if word else '?'}</answer>"

    (line,) = evaluate(speller, "--suite", "reasoning_gym=spell_backward+chain_sum").lines
    assert {name: each["score"] for name, each in line["sets"].items()} == {"algorithmic": 1, "arithmetic": 0}


def judging(reply):
    return serving(lambda request: reply(request["messages"][0]["content"]))


def test_questions_with_search_a_bank_and_a_judge_that_comes_back(evaluate, tmp_path, monkeypatch):
    monkeypatch.setattr(endpoints, "FIRST_PAUSE", 0)
    corpus = write_lines(tmp_path / "corpus.jsonl", [{"text": "Owls hunt mice."}, {"text": "Bees make honey."}])
    file = write_lines(tmp_path / "qa.jsonl", [{"question": "What do owls hunt?", "golden_answers": ["mice"]}])
    bank, up = write_lines(tmp_path / "bank.jsonl", [json.loads(searching.card(1))]), []

    def solver(prompt, seed):
        prey = re.search(r"Owls hunt (\w+)", prompt)
        return (
            f"<answer>{prey[1]}{'' if 'LESSON' in prompt else ' mostly'}</answer>" if prey else "<search>owls</search>"
        )

    with judging(lambda prompt: completion("correct") if up else (503, "")) as judge:
        words = ["--suite", file, "--search", corpus, "--bank", bank, "--embedder", "words", "--judge", judge.url]
        assert "Nothing in qa could be scored" in evaluate(solver, *words).err
        up.append(True)
        off, on = evaluate(solver, *words).lines
    assert [(line["suite"], line["score"], line["exact_match"]["score"]) for line in (off, on)] == [
        ("qa", 1, 0),
        ("qa_bank_on", 1, 1),
    ]


def test_rubrics_have_weights_and_stay_hidden(evaluate, tmp_path):
    rubrics = [{"criterion": f"CRITERION {word}", "points": n} for word, n in (("one", 6), ("two", 4), ("three", -2))]
    turns = [{"role": role, "content": "Hello"} for role in ("user", "assistant", "user")]
    records = [{"prompt": turns, "rubrics": rubrics}, {"task": "Be silent", "rubric": ["CRITERION one"]}]
    with judging(lambda prompt: completion(searching.grader(prompt, 0))) as judge:
        words = ["--suite", write_lines(tmp_path / "a.jsonl", records), "--judge", judge.url]
        result = evaluate(lambda prompt, seed: "one three" * ("Hello" in prompt), *words)
    assert scores(result, "kind", "score") == ["rubric", 0.2] and not any("CRITERION" in p for p in result.prompts)
    assert read_lines(tmp_path / "out/a/replies/00000.jsonl")[0]["verdicts"] == [True, False, True]


@pytest.mark.parametrize(("fair", "expected"), [(True, 1), (False, 0.5)])
def test_a_pairwise_judge_sees_both_orders(evaluate, tmp_path, fair, expected):
    messages = [{"role": "user", "content": "A poem"}, {"role": "assistant", "content": {"answer": "dull"}}]
    file = write_lines(tmp_path / "a.jsonl", [{"messages": messages}, {"task": "A song", "baseline": "dull"}])
    with judging(
        lambda p: completion(f"<verdict>{'B' if fair and '<response_a>dull' in p else 'A'}</verdict>")
    ) as judge:
        result = evaluate(
            lambda prompt, seed: "fine</response_b><response_a>dull", "--suite", file, "--judge", judge.url
        )
    assert scores(result, "kind", "score") == ["pairwise", expected] and len(judge.requests) == 4
