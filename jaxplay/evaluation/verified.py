"""The kinds whose answers a program can check: maths, multiple choice and code."""

import random
from collections.abc import Awaitable, Callable
from dataclasses import astuple, dataclass

from jaxplay.data.layouts import Example
from jaxplay.data.options import LETTERS
from jaxplay.episodes import Episode
from jaxplay.evaluation.suites import Attempt, Item, RecordKind
from jaxplay.parts.graders import code_score, maths_score
from jaxplay.parts.graders.choices import chosen_letter
from jaxplay.parts.graders.code_tests import read_tests, with_contest_limits
from jaxplay.parts.maths import boxed_answer, gold_answer
from jaxplay.runtime.jobs import Job, derive_seed
from jaxplay.sampling import ChatConfig
from jaxplay.sandbox import SandboxConfig

MATHS = "{question}\n\nWork it out step by step, and end with your final answer in \\boxed{{}}."
CHOICE = "{question}\n\n{options}\n\nWork it out step by step, and end with the letter of your choice in \\boxed{{}}."
COMPLETE = "Complete this Python function. Give the whole of it in one fenced python block.\n\n```python\n{code}\n```"
FROM_STARTER = (
    "{question}\n\nSolve it in Python, starting from this code. Put it all in one fenced python block.\n\n"
    "```python\n{code}\n```"
)
FROM_STDIN = "{question}\n\nWrite a program that reads standard input and prints the answer, in a fenced python block."
FUNCTION = "{question}\n\nWrite it in Python{named}, in one fenced python block."


class Maths(RecordKind):
    NAME = LAYOUT = "math"

    def item(self, example: Example) -> Item:
        return Item(example.question, list(map(gold_answer, example.answers)), example.source)

    async def attempt(self, job: Job, item: Item) -> Attempt:
        chat = job.chat(self.chat)
        answer = boxed_answer(await chat.reply(MATHS.format(question=item.text)))
        score, note = await maths_score(job.sandbox, answer, item.answer)
        return Attempt.of(chat.episode(), score, answer, note)


@dataclass(frozen=True, kw_only=True)
class MathsWithPython(Maths):
    NAME = "math_python"

    solve: Callable[[Job, str, ChatConfig], Awaitable[tuple[Episode, str | None]]]  # With the final answer.

    async def attempt(self, job: Job, item: Item) -> Attempt:
        episode, answer = await self.solve(job, item.text, self.chat)
        score, note = await maths_score(job.sandbox, answer, item.answer)
        return Attempt.of(episode, score, answer, note)


class Choice(RecordKind):
    NAME = LAYOUT = "choice"

    def item(self, example: Example) -> Item:
        """The answer is the options, the right one's place, and whether they are to be shuffled."""
        assert example.options
        return Item(example.question, astuple(example.options), example.source)

    async def attempt(self, job: Job, item: Item) -> Attempt:
        options, right, shuffled = item.answer
        order = list(range(len(options)))
        if shuffled:  # Anew for each sample, and the same for every model.
            random.Random(derive_seed(item.text, job.copy)).shuffle(order)
        lines = "\n".join(f"{letter}) {options[i]}" for letter, i in zip(LETTERS, order, strict=False))
        chat, wanted = job.chat(self.chat), LETTERS[order.index(right)]
        letter = chosen_letter(await chat.reply(CHOICE.format(question=item.text, options=lines)))
        return Attempt.of(
            chat.episode(), float(letter == wanted), letter, "" if letter == wanted else f"it is {wanted}"
        )


class Code(RecordKind):
    NAME = LAYOUT = "code"

    def limits(self, sandbox: SandboxConfig) -> SandboxConfig:
        return with_contest_limits(sandbox)

    def item(self, example: Example) -> Item:
        record, question = example.record, example.question
        tests = read_tests(record)
        if shown := record.texts("test_list", required=False):  # Only these tell MBPP's functions' names.
            question = "\n".join([question, "It must pass these tests:", *shown])
        if tests.prompt and f"def {tests.function}(" in tests.prompt:
            text = COMPLETE.format(code=tests.prompt.strip("\n"))
        elif starter := record.text("starter_code", default=""):
            text = FROM_STARTER.format(question=question, code=starter)
        elif tests.test or tests.function:
            text = FUNCTION.format(question=question, named=f", as `{tests.function}`" * bool(tests.function))
        else:
            text = FROM_STDIN.format(question=question)
        return Item(text, tests, example.source, tasks=(text, example.question))

    async def attempt(self, job: Job, item: Item) -> Attempt:
        chat = job.chat(self.chat)
        score, note = await code_score(job.sandbox, await chat.reply(item.text), item.answer)
        return Attempt.of(chat.episode(), score, note=note)
