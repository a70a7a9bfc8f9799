"""SPADE with real pretrained weights (SmolLM2-135M-Instruct), sized for a laptop's CPU.

Run: jaxplay train spade_smollm2 --config.data.corpus=corpus.jsonl --workdir runs/smollm2

It shows the machinery on a real model and a real corpus. A model this small mostly recombines the worked examples.
"""

from ml_collections import ConfigDict

from jaxplay import default_config

EXAMPLE = """\
Text: %s

```python
class QuizEnv:
    def reset(self, seed=None):
        return "%s", {{}}

    def step(self, action):
        return "", float("%s" in action.lower()), True, False, {{}}
```

"""
QUIZZES = (
    ("The blue whale is the largest animal in the sea.", "What is the largest animal in the sea?", "whale"),
    ("Rome has been the capital of Italy since 1871.", "What is the capital of Italy?", "rome"),
    ("Bees collect nectar and turn it into honey.", "What do bees make from nectar?", "honey"),
)
DESIGNER = (
    "Each text has a quiz class in Python.\n\n"
    + "".join(EXAMPLE % quiz for quiz in QUIZZES)
    + "Now write the quiz class in Python for this text.\n\nText: {document}{examples}"
)


def get_config() -> ConfigDict:
    config = default_config("spade")
    config.model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config.steps = 6
    config.checkpoint.update(every=2, keep=1)
    config.sampler.update(max_context=640, max_sequences=16)
    config.grpo.learning_rate = 1e-5

    spade = config.spade
    spade.update(games=8, batch=32, steps_per_round=2, active_skills=2, hinted_plays=4, max_turns=2, design_tries=3)
    spade.document_words = 30
    spade.guards.duplicates = False  # The quizzes differ only in their strings.
    spade.memory.update(good_examples=0, bad_examples=0)
    spade.prompts.update(
        system="You write short Python programs. You reply with one code block.",
        designer=DESIGNER,
        cut_document="{document} ...",
        hint="```python\n{code}\n```\n\nIn one short sentence, give a player a tip for this quiz.",
        agent="{observation}\nAnswer in a few words.",
    )
    spade.designer.update(max_tokens=128, temperature=0.9, stop=("False, {}",))
    spade.agent.max_tokens = 32
    spade.hint.max_tokens = 32
    return config
