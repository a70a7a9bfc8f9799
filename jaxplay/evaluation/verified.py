"""The kinds whose answers a program can check: maths, multiple choice and code."""

import random
from dataclasses import replace

from jaxplay.data import Record
from jaxplay.evaluation.choices import LETTERS, chosen_letter
from jaxplay.evaluation.code_tests import read_tests, with_contest_limits
from jaxplay.evaluation.graders import code_score, maths_score
from jaxplay.evaluation.kinds import Attempt, Item, RecordKind, source_of
from jaxplay.jobs import Job, derive_seed
from jaxplay.methods.maths import boxed_answer, gold_answer
from jaxplay.methods.questions import QUESTION_KEYS, question_of
from jaxplay.methods.unified_players.roles import attempt_with_python
from jaxplay.methods.unified_players.settings import PlayersConfig
from jaxplay.rollouts import Rollouts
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
    KEYS = QUESTION_KEYS

    def item(self, record: Record) -> Item:
        question = question_of(record)
        return Item(question.text, list(map(gold_answer, question.answers)), question.source)

    async def attempt(self, run: Rollouts, job: Job, item: Item) -> Attempt:
        chat = job.chat(self.chat)
        answer = boxed_answer(await chat.reply(MATHS.format(question=item.text)))
        score, note = await maths_score(job.sandbox, answer, item.answer)
        return Attempt.of(chat.episode(), score, answer, note)


class MathsWithPython(Maths):
    """As UnifiedPlayers' executor works."""

    async def attempt(self, run: Rollouts, job: Job, item: Item) -> Attempt:
        made = await attempt_with_python(run, replace(self.own(PlayersConfig), executor=self.chat), job, item.text)
        answer = made.trajectory.final_answer
        score, note = await maths_score(job.sandbox, answer, item.answer)
        return Attempt.of(made.episode, score, answer, note)


class Choice(RecordKind):
    KEYS = ("question",)

    def item(self, record: Record) -> Item:
        """The answer is the options, the right one's place, and whether they are to be shuffled."""
        question = record.text("question")
        if right := record.text("correct_answer", default=""):  # GPQA's.
            options = [right, *(record.text(f"incorrect_answer_{i}") for i in (1, 2, 3))]
            return Item(question, (options, 0, True), source_of(record))
        listed = record.structure("options", "choices") or [
            v for key in LETTERS.lower() if (v := record.get(key)) is not None
        ]
        if not (isinstance(listed, list) and 2 <= len(listed) <= len(LETTERS)):
            raise ValueError(f"'options' must be a list of 2 to {len(LETTERS)} texts")
        options = [str(option).strip() for option in listed]
        return Item(question, (options, _place(record, options), False), source_of(record))

    async def attempt(self, run: Rollouts, job: Job, item: Item) -> Attempt:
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


def _place(record: Record, options: list[str]) -> int:
    """A letter, a number from 0 as in MMLU, or the option's text."""
    answer, letters = record.text("answer_index", "answer_letter", "answer"), list(LETTERS[: len(options)])
    if answer.upper() in letters:
        return letters.index(answer.upper())
    by_number = int(answer) if answer.isdecimal() and int(answer) < len(options) else None
    if by_number is not None and (isinstance(record.get("answer"), int) or record.get("answer_index") is not None):
        return by_number
    places = {by_number, options.index(answer) if answer in options else None} - {None}
    if len(places) != 1:
        raise ValueError(f"the answer {answer!r:.60} does not name one of the {len(options)} options. Give its letter")
    return places.pop() or 0


class Code(RecordKind):
    KEYS = ("prompt", "question_content", "question", "test_list")

    def limits(self) -> SandboxConfig:
        return with_contest_limits(self.sandbox)

    def item(self, record: Record) -> Item:
        tests, question = read_tests(record), record.text("question_content", "question", "prompt", "text")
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
        return Item(text, tests, source_of(record))

    async def attempt(self, run: Rollouts, job: Job, item: Item) -> Attempt:
        chat = job.chat(self.chat)
        score, note = await code_score(job.sandbox, await chat.reply(item.text), item.answer)
        return Attempt.of(chat.episode(), score, note=note)
