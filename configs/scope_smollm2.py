"""SCOPE with real pretrained weights (SmolLM2-135M-Instruct), sized for a laptop's CPU.

Run: jaxplay train scope_smollm2 --config.data.corpus=corpus.jsonl --workdir runs/scope_smollm2

It shows the machinery on a real model and a real corpus. A model this small mostly imitates the worked examples.
"""

from ml_collections import ConfigDict

from jaxplay import default_config


def taught(instruction: str, last: str, *examples: tuple[str, str]) -> str:
    shown = "".join(f"Input: {given}\nOutput: {wanted}\n\n" for given, wanted in examples)
    return f"{instruction}\n\n{shown}Input: {last}\nOutput:"


def rubric(*words: str) -> str:
    return "<rubrics>" + "".join(f"<rubric>Mentions {word}</rubric>" for word in words) + "</rubrics>"


WHALE, ROME = "The blue whale eats krill in the ocean.", "Rome, on the Tiber, is the capital of Italy."
WHALE_TASK, ROME_TASK = "Explain what the blue whale eats.", "Describe where Rome lies."
YES, NO = "<score>1</score>", "<score>0</score>"
PROMPTS = {
    "challenger": taught(
        "Turn the input into a task, between task tags.",
        "{document}",
        (WHALE, f"<task>{WHALE_TASK}</task>"),
        (ROME, f"<task>{ROME_TASK}</task>"),
    ),
    "rubric": taught(
        "List three key words of the input, between rubric tags.",
        "{document}",
        (WHALE, rubric("whale", "krill", "ocean")),
        (ROME, rubric("Rome", "Tiber", "Italy")),
    ),
    "entity_gate": taught("Score 1 if the input names its subject.", "{task}", ("Explain it.", NO), (ROME_TASK, YES)),
    "relevance_gate": taught(
        "Score 1 if both parts have the same topic.",
        "{document} / {task}",
        (f"{WHALE} / {ROME_TASK}", NO),
        (f"{ROME} / {ROME_TASK}", YES),
    ),
    "solver": taught(
        "Respond between answer tags.",
        "{task}",
        (WHALE_TASK, f"<answer>{WHALE}</answer>"),
        (ROME_TASK, f"<answer>{ROME}</answer>"),
    ),
    "grader": taught(
        "Score 1 if the second part is true of the first.",
        "{response} / {criterion}",
        (f"{WHALE} / Mentions krill", YES),
        (f"{ROME} / Mentions Spain", NO),
    ),
}


def get_config() -> ConfigDict:
    config = default_config("scope")
    config.model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config.update(steps=1, max_idle_rounds=3)
    config.sampler.update(max_context=384, max_sequences=16)

    scope = config.scope
    scope.update(iterations=1, max_empty_stages=2, search_shares=(1.0,), document_tokens=40, max_turns=2, attempts=2)
    scope.search.update(passages=1, result_tokens=70)
    scope.challenger_stage.update(steps=1, prompts=8, samples=2)
    scope.pool_stage.update(size=4, prompts=8, rounds=1, samples=2, attempts=2)
    scope.solver_stage.update(steps=1, prompts=4, samples=2)
    scope.prompts.update(PROMPTS)
    for role in (scope.challenger, scope.solver):
        role.update(max_tokens=40, temperature=0.6)
    scope.gate.max_tokens, scope.grader.max_tokens, scope.rubric_writer.max_tokens = 12, 12, 56
    return config
