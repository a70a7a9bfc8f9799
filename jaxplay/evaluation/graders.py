"""One reply against one reference. `jaxplay grade`, `jaxplay eval` and the methods share these rules."""

import re
from collections.abc import Sequence
from typing import Any

from jaxplay.data import Record
from jaxplay.errors import UserError
from jaxplay.evaluation.code_tests import first_failure, read_tests
from jaxplay.methods.maths import boxed_answer, gold_answer, same_answer
from jaxplay.sandbox import Sandbox
from jaxplay.text.answers import exact_match
from jaxplay.text.replies import spoken
from jaxplay.text.tags import last_tagged

LETTERS = "ABCDEFGHIJ"

_STATED = re.compile(r"(?i:answer)(?: is|\W{0,3}:)[\s:*$(]{0,6}(?![AI] (?!because)[a-z])([A-J])(?![\w'])")
_LETTER = re.compile(r"[(\[*]{0,3}([A-Ja-j])(?:[)\].:*]{0,3}|[)\].:]\*{0,2} (?!(?:or|and|is) ).*)", re.DOTALL)
_LATEX = re.compile(r"\\(?:text|math)[a-z]*|[{}$]")


def _letter(text: str) -> str | None:
    """Of a letter alone, or one that its option follows."""
    match = _LETTER.fullmatch(" ".join(re.sub(r"\\[ ,;]", " ", _LATEX.sub("", text)).split()))
    return match[1].upper() if match else None


def chosen_letter(reply: str) -> str | None:
    """From the last box, or else the last <answer> block, the last "answer is X", or a reply that is only a letter."""
    text = spoken(reply).strip()
    marked = _letter(boxed_answer(reply) or "") or _letter(last_tagged(text, "answer") or "")
    return marked or next(reversed(_STATED.findall(text)), None) or (None if "\n" in text else _letter(text))


async def is_right_maths(sandbox: Sandbox, answer: str | None, golds: Sequence[str]) -> bool:
    return any([await same_answer(sandbox, answer, gold_answer(gold)) for gold in golds])


def reference(kind: str, record: Record) -> Any:
    """What a record's `answer` holds, checked. A ValueError gives the cause."""
    if kind == "code":
        return read_tests(record)
    answers = record.texts("answer", "answers", "golden_answers")
    if kind == "choice" and not all(map(_letter, answers)):
        raise ValueError(f"'answer' must be a letter from A to J, not {answers[0]!r:.60}")
    return answers


async def grade_against(sandbox: Sandbox, kind: str, response: str, checked: Any) -> float:
    match kind:
        case "math":
            return float(await is_right_maths(sandbox, boxed_answer(response), checked))
        case "qa":
            return float(exact_match(last_tagged(spoken(response), "answer") or "", checked))
        case "choice":
            return float(chosen_letter(response) in map(_letter, checked))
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
