"""The tutorial's page is its code, and the code does what the page says."""

import ast
import json
import re
from collections import Counter
from pathlib import Path

from jaxplay import load_config
from tests.scripted import ScriptedPolicy, read_metrics, train_with

ROOT = Path(__file__).parents[2]
FILE = ROOT / "examples/tutorial.py"
# Solved half of the time, a repeat, always solved, never solved; then a crash, no whole number, known and held out.
PROPOSALS = ["6 * 7", "6 * 7", "1 + 1", "2 ** 40", "1 // 0", "'text'", "3 + 4 * 2", "3 * 4 - 7"]
ANSWERS = {"6 * 7": [42, 0], "1 + 1": [2], "3 + 4 * 2": [11], "3 * 4 - 7": [5], "7 * 6 - 13": [29]}


def scripted(folder):
    asked = Counter()

    def script(prompt, seed):
        task = match[1] if (match := re.search("value of `(.*)` in", prompt)) else None
        replies = [f"\\boxed{{{n}}}" for n in ANSWERS.get(task, [-1])] if task else PROPOSALS
        reply = replies[asked[task] % len(replies)]
        asked[task] += 1
        return reply if task else f"<task>{reply}</task>"

    return ScriptedPolicy(folder, script)


def rewards(batch, role):
    return [[episode.reward for episode in group.episodes] for group in batch if group.role == role]


def test_the_blocks_of_the_page_make_up_the_file():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    source = FILE.read_text()
    assert "\n\n".join(blocks) == source[source.index("import ") :]
    assert len(source.splitlines()) <= 100


def test_it_imports_only_public_names():
    modules = {node.module for node in ast.walk(ast.parse(FILE.read_text())) if isinstance(node, ast.ImportFrom)}
    assert {name for name in modules if "jaxplay" in name} <= {"jaxplay", "jaxplay.parts", "jaxplay.evaluation"}


def test_it_rewards_both_roles_scores_its_suite_and_resumes_with_its_state(tiny_folder, tmp_path):
    [batch] = train_with(scripted(tiny_folder), load_config(str(FILE), {"steps": "1"}), tmp_path).batches
    assert rewards(batch, "proposer") == [[1, -0.1, 0, 0, -0.1, -0.1, -0.1, -0.1]]
    assert [sum(group) for group in rewards(batch, "solver")] == [2, 4, 0, 4]  # The last is the review.
    start, end = read_metrics(tmp_path)
    assert end["proposer/valid"] == 3 / 8
    for row in (start, end):
        assert row["eval/held_out/low"] < row["eval/score"] == 2 / 16 < row["eval/held_out/high"]
    replies = [path.read_text() for path in tmp_path.glob("evals/step_*1/held_out/replies/*.jsonl")]
    assert len([json.loads(line) for text in replies for line in text.splitlines()]) == 16

    policy = train_with(scripted(tiny_folder), load_config(str(FILE), {"steps": "2"}), tmp_path)
    assert any("<task>2 ** 40</task>" in prompt for prompt in policy.prompts)
    assert rewards(policy.batches[0], "proposer") == [[-0.1] * 8]  # Nothing is new now.
    assert len(rewards(policy.batches[0], "solver")) == 2
