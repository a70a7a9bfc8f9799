"""One reply against one reference. `jaxplay grade`, `jaxplay eval` and the methods share these rules."""

import re
from collections.abc import Sequence
from typing import Any

from jaxplay.data import Record
from jaxplay.errors import UserError
from jaxplay.evaluation.code_tests import first_failure, read_tests
from jaxplay.methods.maths import boxed_answer, canonical, gold_answer, same_answer
from jaxplay.sandbox import Sandbox
from jaxplay.text.answers import exact_match
from jaxplay.text.replies import spoken
from jaxplay.text.tags import last_tagged

LETTERS = "ABCDEFGHIJ"

_STATED = re.compile(r"(?i:answer)(?: is|\W{0,3}:)[\s:*$(]{0,6}([A-J])(?:(?![\w' ])| (?![a-z]))")
_LETTER = re.compile(r"\W{0,3}([A-Ja-j])(?:\W{0,3}|[).:] .*)", re.DOTALL)


def chosen_letter(reply: str) -> str | None:
    """From the last box, or else the last <answer> block, the last "answer is X", or a reply that is only a letter."""
    text = spoken(reply).strip()
    if marked := boxed_answer(reply) or last_tagged(text, "answer"):
        match = _LETTER.fullmatch(marked) or _LETTER.fullmatch(str(canonical(marked)))
        return match[1].upper() if match else None
    if stated := _STATED.findall(text):
        return stated[-1]
    return match[1].upper() if (match := _LETTER.fullmatch(text)) and "\n" not in text else None


async def is_right_maths(sandbox: Sandbox, answer: str | None, golds: Sequence[str]) -> bool:
    return any([await same_answer(sandbox, answer, gold_answer(gold)) for gold in golds])


def reference(kind: str, record: Record) -> Any:
    """What a record's `answer` holds, checked. A ValueError gives the cause."""
    if kind == "code":
        return read_tests(record)
    answers = record.texts("answer", "answers", "golden_answers")
    if kind == "choice" and not all(_LETTER.fullmatch(answer) for answer in answers):
        raise ValueError(f"'answer' must be a letter from A to J, not {answers[0]!r:.60}")
    return answers


async def grade_against(sandbox: Sandbox, kind: str, response: str, checked: Any) -> float:
    match kind:
        case "math":
            return float(await is_right_maths(sandbox, boxed_answer(response), checked))
        case "qa":
            return float(exact_match(last_tagged(spoken(response), "answer") or "", checked))
        case "choice":
            return float(chosen_letter(response) in map(chosen_letter, checked))
        case "code":
            return float(not await first_failure(sandbox, response, checked))
    raise UserError(f"The kind of grader must be math, qa, choice or code, not {kind!r}.")


async def grade(sandbox: Sandbox, kind: str, response: str, answer: Any) -> float:
    """1 or 0, as `jaxplay grade` gives it."""
    try:
        checked = reference(kind, Record({"answer": answer}))
    except ValueError as error:
        raise UserError(f"Cannot grade against this answer: {error}.") from error
    return await grade_against(sandbox, kind, response, checked)
