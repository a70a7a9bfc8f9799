"""SPADE with real pretrained weights (SmolLM2-135M-Instruct), sized for a laptop's CPU.

Run: jaxplay train spade_smollm2 --config.data.corpus=corpus.jsonl --workdir runs/smollm2

It shows the machinery on a real model and a real corpus. A model this small mostly varies the worked example.
"""

from ml_collections import ConfigDict

from jaxplay.config import default_config

DESIGNER = """\
Here is a quiz game about the sea.

```python
class QuizEnv:
    def reset(self, seed=None):
        self.tries = 2
        return "Which is larger, a whale or a crab?", {{}}

    def step(self, action):
        self.tries -= 1
        won = "whale" in action.lower()
        return "Try again.", float(won), won or self.tries == 0, False, {{}}
```

Text: {document}

Write the same class with a new question and answer about that text. It should take {skill}.{examples}"""


def get_config() -> ConfigDict:
    config = default_config("spade")
    config.model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config.steps = 6
    config.checkpoint.update(every=2, keep=1)
    config.sampler.update(max_context=768, max_sequences=16)
    config.grpo.learning_rate = 1e-5

    spade = config.spade
    spade.update(games=8, batch=32, steps_per_round=2, active_skills=2, hinted_plays=4, max_turns=2, attempts=3)
    spade.document_words = 40
    spade.memory.update(good_examples=0, bad_examples=1)
    spade.prompts.update(
        system="You write short Python programs. You reply with one code block.",
        designer=DESIGNER,
        cut_document="{document} ...",
        hint="```python\n{code}\n```\n\nIn one short sentence, give a player a tip for this quiz.",
        agent="{observation}\nAnswer in a few words.",
    )
    spade.designer.max_tokens = 200
    spade.agent.max_tokens = 48
    spade.hint.max_tokens = 32
    return config
