"""A method's own suites, in a run and under `jaxplay eval`."""

from unittest import mock

import pytest

from jaxplay import UserError, default_config
from jaxplay.evaluation.statistics import estimate
from tests.methods import searching
from tests.methods.searching import write_lines
from tests.scripted import ScriptedPolicy, read_metrics, train_with

METHOD = """
from dataclasses import dataclass
from jaxplay import ChatConfig, Group, Method
from jaxplay.evaluation import Attempt, Suite
from jaxplay.parts import ask, next_batch

@dataclass
class State:
    rounds: int = 0

async def attempt(job, text):
    chat = job.chat(ChatConfig(8))
    await chat.reply(text)
    return chat.episode({"won": 1, "lost": 0}.get(text.split()[0]))

async def play_round(run, config, state):
    plays = await run.map("solver", attempt, next_batch(run, ["WON A!", "won b"], 2), 2)
    run.update([Group("solver", each) for each in plays])
    return State(state.rounds + 1)

def held_out(config, state):
    return [Suite("held_out", ["won a", "void", "won c" if state.rounds else "lost c"], attempt, samples=2)]

METHOD = Method("own", play_round, state=State, held_out=held_out)
"""


@pytest.fixture
def eval_run(jaxplay, tiny_folder, tmp_path):
    def eval_run(*words, script=lambda prompt, seed: "ok"):
        with mock.patch("jaxplay.inference.open_models", ScriptedPolicy(tiny_folder, script).open):
            options = ["--out", tmp_path / "out", "--json", "--config.sandbox.on_missing_layer=warn"]
            return jaxplay("eval", tmp_path / "run", "--max-context", 2048, *options, *words)

    return eval_run


def train(tiny_folder, tmp_path, source=METHOD):
    (tmp_path / "own.py").write_text(source)
    config = default_config(str(tmp_path / "own.py"))
    config.steps = 1
    return train_with(ScriptedPolicy(tiny_folder), config, tmp_path / "run")


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_methods_suite_is_scored_held_out_and_scored_again_by_eval(tiny_folder, tmp_path, eval_run, jaxplay):
    policy = train(tiny_folder, tmp_path)
    first, last = read_metrics(tmp_path / "run")
    assert (first["eval/score"], last["eval/score"], first["eval/held_out/unscored"]) == (0.5, 1, 2)
    assert first["eval/held_out/low"] < first["eval/held_out/score"] < first["eval/held_out/high"]
    assert not any("WON A" in prompt for prompt in policy.prompts)

    before = files(tmp_path / "run")
    assert "Add --method FILE" in eval_run().err
    assert "need --suite" in eval_run("--method", tmp_path / "own.py", "--temperature", 1).err
    (line,) = eval_run("--method", tmp_path / "own.py").lines
    assert (line["suite"], line["score"], line["samples"]) == ("held_out", 1, 2) and files(tmp_path / "run") == before
    assert jaxplay("compare", tmp_path / "run/evals/step_00001", tmp_path / "out", "--json").lines[0]["items"] == 2


JUDGED = """
async def grade(run, pairs):
    return [Attempt(float(reply.value == "ok")) for reply in await ask(run, "judge", ["Well?"], ChatConfig(8), str)]

ROLES = {"solver": "solver", "judge": "other"}
suites = lambda config, state: [Suite("held_out", ["won a"], attempt, grade=grade)]
METHOD = Method("own", play_round, state=State, held_out=suites, roles=ROLES)
"""


def test_a_suite_may_ask_another_role_under_eval_too(tiny_folder, tmp_path, eval_run):
    train(tiny_folder, tmp_path, METHOD + JUDGED)
    assert "Add --method FILE" in eval_run().err
    assert eval_run("--method", tmp_path / "own.py").lines[0]["score"] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("samples=2)]", "grade=lambda run, _: ask(run, '', 'a', 0, str))]", "not one string"),
        ("samples=2)]", "samples=2)][0]", "held_out must return a list"),
        ('"void"', "3", "must be a string"),
        ("samples=2", "samples=0", "at least 1"),
        ("return chat.episode(", "return (", "must return an Episode"),
    ],
)
def test_a_mistake_in_a_suite_gets_one_message(tiny_folder, tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        train(tiny_folder, tmp_path, METHOD.replace(old, new))


def test_eval_scores_a_sesa_runs_own_questions_with_the_bank_of_its_checkpoint(tiny_folder, tmp_path, eval_run):
    def solver(prompt, seed):
        return searching.sesa_solver(prompt, int("LESSON" in prompt) if "Solve riddle" in prompt else seed)

    file = write_lines(tmp_path / "held_out.jsonl", [{"question": "Solve riddle 3", "golden_answers": ["SECRET3x"]}])
    run = searching.runner("sesa", searching.SESA, tiny_folder, tmp_path)
    run(2, {"solver": solver}, common={"eval": {"suites": (file,)}}, eval={"questions": file, "use_judge": False})
    last = read_metrics(tmp_path / "run")[-1]
    assert last["eval/own_held_out_bank_on/score"] == last["eval/held_out_bank_on/score"] == last["eval/score"] == 1
    lines = eval_run(script=solver).lines
    assert [(line["suite"], line["score"]) for line in lines] == [("held_out", 0), ("held_out_bank_on", 1)]


def test_scores_beyond_0_and_1_have_an_interval_too():
    value, low, high = estimate({"": [-3, 2, 7, 10]})
    assert low < 0 < value == 4 < high


def test_grade_does_not_guess_what_a_comma_means(jaxplay, tmp_path):
    file = write_lines(tmp_path / "a.jsonl", [{"response": r"\boxed{2.5}", "answer": "2,5"}])
    words = ("grade", "--kind", "math", "--json", "--config.sandbox.on_missing_layer=warn")
    assert "may have a decimal comma" in jaxplay(*words, file).err
    assert jaxplay(*words, f"{file}:decimal=comma").lines == [{"score": 1}]


@pytest.mark.parametrize("column", ["answer", "answers"])
def test_grade_is_as_wary_of_a_tables_commas_as_eval(jaxplay, tmp_path, column):
    """Two formulas would settle it in JSON, but not in a spreadsheet's file."""
    rows = [f"response;{column}", r"\boxed{2.5};2,5", r"\boxed{\pi};\pi", r"\boxed{1};\frac{1}{2}"]
    (file := tmp_path / "a.csv").write_text("\n".join(rows))
    words = ("grade", "--kind", "math", "--json", "--config.sandbox.on_missing_layer=warn")
    assert "may have a decimal comma" in jaxplay(*words, file).err
    assert jaxplay(*words, f"{file}:decimal=comma").lines == [{"score": 1}, {"score": 1}, {"score": 0}]
