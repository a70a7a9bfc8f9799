"""What a scripted policy says in UnifiedPlayers. The prompts are the real ones, and the programs really run."""

import re

from jaxplay.config import default_config
from tests.scripted import ScriptedPolicy, train_with

OPENINGS = {"Invent an": "planner", "Solve this": "executor", "Write a Python": "evaluator"}
TRUE = """
def verify(task, trajectory):
    call, last = trajectory["steps"][0], trajectory["steps"][-1]
    answer = str(2 * int(task.split()[-1]))
    agreed = last["reasoning"] == "It is %s: \\\\boxed{%s}" % (answer, answer)
    return agreed and run_python(call["code"] or "") == call["output"] == trajectory["final_answer"] == answer
"""
LAX = "def verify(task, trajectory):\n    return True"


def role_of(prompt):
    return next(role for opening, role in OPENINGS.items() if prompt.startswith(opening))


def prompts_of(policy, role):
    return [prompt for prompt in policy.prompts if role_of(prompt) == role]


def fenced(code):
    return f"```python\n{code}\n```\n"


def planner(prompt, seed):
    n = 1000 + seed % 10**6
    return f"PONDERING <question>Double {n}</question> \\boxed{{{2 * n}}}"


def executor(prompt, seed):
    """It is right half of the time."""
    if output := re.search(r"```output\n(\d+)", prompt):
        return f"It is {output[1]}: \\boxed{{{output[1]}}}"
    return fenced(f"print({re.search('Double ([0-9]+)', prompt)[1]} * {2 + seed % 2})")


PLAYERS = {
    "planner": planner,
    "executor": executor,
    "evaluator": lambda prompt, seed: fenced(TRUE if seed % 4 else LAX),
}
SMALL = {
    "iterations": 2,
    "trajectories": 3,
    "verifiers": 2,
    "copies": 2,
    "majority": {"votes": 4},
    "planner_stage": {"steps": 1, "prompts": 1, "samples": 2},
    "pool_stage": {"prompts": 3, "rounds": 2},
    "executor_stage": {"steps": 2, "prompts": 2, "samples": 4},
    "evaluator_stage": {"steps": 1, "prompts": 2, "samples": 4},
}


def runner(tiny_folder, tmp_path):
    def run(steps=100, says=(), workdir="run", common=(), **changes):
        config, script = default_config("unified_players"), PLAYERS | dict(says)
        config.update(steps=steps, max_idle_rounds=3, sampler={"max_context": 32768})
        config.update(dict(common))
        config.unified_players.update(SMALL)
        config.unified_players.update(changes)
        run.policy = ScriptedPolicy(tiny_folder, lambda prompt, seed: script[role_of(prompt)](prompt, seed))
        return train_with(run.policy, config, tmp_path / workdir)

    return run
