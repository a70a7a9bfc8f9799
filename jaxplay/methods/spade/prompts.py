"""SPADE's prompts. Each is a config value, filled by `str.format`, so what goes into a field stays text."""

import string
from dataclasses import dataclass, fields

from jaxplay.errors import UserError

SKILL_GLOSSES = {
    "Mathematical Reasoning": "working with quantities, equations and number facts over several steps",
    "Logical Deduction": "ruling possibilities in or out from clues and constraints",
    "Spatial Reasoning": "keeping track of positions, directions and shapes as they change",
    "Pattern Recognition": "finding the rule behind examples and carrying it to new ones",
    "Optimization": "spending scarce resources to reach the best outcome",
    "Causal Inference": "running experiments to learn what causes what",
}

DESIGNER = """\
Read this document. You will turn one of its ideas into a game.

<document>
{document}
</document>

Write a text game for one player, as a single Python class. The player is a language model that will never see the
document, so the game must explain itself and must not refer to the document.

What makes it a good game:
- Part of the state is hidden, and the player uncovers it by acting.
- No win takes fewer than 3 actions. An action is a command that changes the state, not an answer to be marked.
- The player writes each command inside \\boxed{{}}. Every observation says what just changed and which commands exist.
- Reaching the goal ends the game with reward 1. A game that ends short of it may pay for progress, always below 1.
  Only the reward of the last step counts.

Keep to this interface:

```python
import random
import re


class YourGameEnv:
    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        self.rng = random.Random(seed)  # Draw everything from this, so that a seed fixes the game.
        ...
        return observation, {{}}

    def step(self, action):
        match = re.search(r"\\\\boxed\\{{(.*)\\}}", action)
        ...
        return observation, reward, terminated, truncated, {{}}

    def solution(self):
        ...  # Returns a way to win, as text.
```

Programs often fail in these ways, so check for each:
- a literal brace in an f-string that is not doubled;
- an attribute that is read before reset sets it, or one named `solution`, which hides the method;
- an import from outside the standard library;
- a crash on a command that makes no sense, or a division by zero.

The game should exercise {skill}: {gloss}.

Trace one winning and one losing sequence of commands in your head. Then give the program in one ```python block.\
{examples}"""

HINT = """\
This is the source of a text game:

```python
{code}
```

Write a tip for someone who will play it without seeing the code. In one to three sentences and under 100 words, give
the strategy that matters most in this particular game and the form that a move must take. Speak only of what a player
can see: no variable names, and never the solution itself. Reply with the tip alone."""

AGENT = """\
You are playing a text game. Win it, using only the moves that it allows.

{observation}

Think about your move first, then write it inside \\boxed{{}}."""


@dataclass(frozen=True)
class Prompts:
    system: str = "You design interactive text games, and you write them as careful, self-contained Python."
    designer: str = DESIGNER
    cut_document: str = "{document}\n[The rest of the document is left out.]"
    good_example: str = (
        "\n\nThis earlier game taught the player well: it was won {wins:.0%} of the time, and a hint changed the "
        "return by {regret:+.2f}. Aim for its difficulty with a game of your own. Its source begins:\n{code}"
    )
    bad_example: str = "\n\nThe earlier game {name} was {verdict}: it was won {wins:.0%} of the time. Avoid that."
    hint: str = HINT
    agent: str = AGENT
    hinted: str = "{observation}\n\nHint: {hint}"

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name == "system":
                continue
            allowed = _placeholders(str(field.default))
            try:
                unknown = _placeholders(getattr(self, field.name)) - allowed
            except ValueError as error:
                raise UserError(f"The prompt {field.name} is malformed: {error}. Double a literal brace.") from error
            if unknown:
                raise UserError(
                    f"The prompt {field.name} may use the fields {sorted(allowed)}, but it has {sorted(unknown)}. "
                    "Double a literal brace."
                )


def _placeholders(template: str) -> set[str]:
    return {name for _, name, _, _ in string.Formatter().parse(template) if name is not None}
