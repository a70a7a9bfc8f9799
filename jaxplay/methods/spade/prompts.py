"""SPADE's prompts. Each is a config value, filled by `str.format`, so what goes into a field stays text."""

from dataclasses import dataclass

from jaxplay.parts import AgentPrompts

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
  Only the reward of the last step counts, and a player who achieves nothing gets 0.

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

UNGROUNDED_DESIGNER = """\
Invent a text game for one player that exercises {skill}: {gloss}. Start from one of these ideas, or a better one:
{ideas}

The player is a language model, so the game must explain itself. What makes it a good game:
- Every turn offers a real choice between commands, written inside \\boxed{{}}.
- Random play nearly always loses, and the best play wins in 12 to 18 of the 25 turns.
- The reward is 1 for a win and 0 otherwise.
- It is no puzzle of guessing and trying again, has no forced moves, and never reads from the console.
- Everything random is drawn from the seed that reset is given.

This game shows the interface. Yours must differ from it in its rules, and not only in its names:

```python
{sample}
```

Use the standard library only, and double each literal brace in an f-string. Give the program in one ```python block.\
{examples}"""

TOOL_DESIGNER = """\
Write a simulated back end for {domain}, as one Python class, to train an assistant that works through tools.
It should exercise {skill}: {gloss}. {variant}{document}

A user gives 3 to 5 instructions, one at a time. Each has a criterion: a predicate on `self._state`. Once the current
one holds, the tool's result reveals the next instruction. After the last, the assistant answers "done".

The tools:
- There are 3 to 8, all deterministic. One or two are plausible but not needed, and at least one has an `enum`.
- The method `tool_NAME` takes exactly the arguments of its schema, returns a string, and calls `_advance_if_done`.
- An instruction says what the user wants, and never names a tool.

Each criterion must:
- be false after reset, and stay false until the assistant has acted;
- use the keys and types that the state really has;
- need only values that the instruction states or a tool can show;
- be reachable with the tools, and test what its instruction asks, no more and no less.

Follow this form. `ToolUseBaseEnv` needs no import. Draw everything random from the seed.

```python
{sample}
```

Use the standard library only. Trace a winning sequence of calls in your head, then give the program in one ```python
block.{examples}"""

AUDIT = """\
An assistant will be trained on this simulated back end. Check that it can be completed:

```python
{code}
```

For each entry of `_message_criteria`, find the tool call that makes it true. The back end is unsound if a criterion
cannot be reached, contradicts its instruction or another criterion, compares values of different types, or needs a
value that can only be guessed, or if most criteria hold straight after reset. Being hard is no fault, and neither is a
random value that a tool can reveal. End with \\boxed{{yes}} if it is sound and \\boxed{{no}} if it is not."""

TOOL_HINT = """\
This is the source of a back end that an assistant works on through tools:

```python
{code}
```

Write a tip for the assistant, which will not see the code. In two or three sentences and under 100 words, give the
phases of the work and the kinds of tool that each needs, with no concrete value. Remind it to look arguments up, to
take one instruction at a time, to decline what is out of scope, and to finish only after the last instruction. Reply
with the tip alone."""

HINT = """\
This is the source of a text game:

```python
{code}
```

Write a tip for someone who will play it without seeing the code. In one to three sentences and under 100 words, give
the strategy that matters most in this particular game and the form that a move must take. Speak only of what a player
can see: no variable names, and never the solution itself. Reply with the tip alone."""


@dataclass(frozen=True)
class Prompts(AgentPrompts):
    system: str = "You design interactive text games, and you write them as careful, self-contained Python."
    designer: str = DESIGNER
    ungrounded_designer: str = UNGROUNDED_DESIGNER
    tool_designer: str = TOOL_DESIGNER
    tool_document: str = "\n\nTake names and numbers, and nothing else, from this:\n<document>\n{document}\n</document>"
    cut_document: str = "{document}\n[The rest of the document is left out.]"
    good_example: str = (
        "\n\nThis earlier game taught the player well: it was won {wins:.0%} of the time, and a hint changed the "
        "return by {regret:+.2f}. Aim for its difficulty with a game of your own. Its source begins:\n{code}"
    )
    bad_example: str = "\n\nThe earlier game {name} was {verdict}: it was won {wins:.0%} of the time. Avoid that."
    audit: str = AUDIT
    hint: str = HINT
    tool_hint: str = TOOL_HINT
    hinted: str = "{observation}\n\nHint: {hint}"
