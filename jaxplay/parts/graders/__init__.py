"""One reply against one reference. `jaxplay grade`, `jaxplay eval` and the methods share these rules."""

import logging
from typing import Any

from jaxplay.data import Record, read_records
from jaxplay.data.decimals import require_plain_numbers, with_decimal_point
from jaxplay.data.records import Source
from jaxplay.data.tables import Cell
from jaxplay.errors import UserError
from jaxplay.parts.graders.choices import chosen_letter, letter_of
from jaxplay.parts.graders.code_tests import Tests, first_failure, read_tests
from jaxplay.parts.maths import any_same, boxed_answer, gold_answer
from jaxplay.sandbox import Sandbox, StalledError
from jaxplay.text import after_reasoning
from jaxplay.text.answers import exact_match
from jaxplay.text.tags import last_tagged

_ANSWER = ("answer", "answers", "golden_answers")

_logger = logging.getLogger(__name__)


async def maths_score(sandbox: Sandbox, answer: str | None, golds: list[str]) -> tuple[float | None, str]:
    """With the reason if there is no score."""
    same = await any_same(sandbox, answer, list(map(gold_answer, golds)))
    return (None, "the grader ran out of time, or failed") if same is None else (float(same), "")


async def code_score(sandbox: Sandbox, reply: str, tests: Tests) -> tuple[float | None, str]:
    """With the reason if it is not 1. A program that uses up its own time is wrong."""
    try:
        failure = await first_failure(sandbox, reply, tests)
    except StalledError as error:
        _logger.warning("A program has no score, since %s.", error)
        return None, str(error)
    return float(not failure), failure


def reference(kind: str, record: Record) -> Any:
    """What a record's `answer` holds, checked. A ValueError gives the cause."""
    if kind == "code":
        return read_tests(record)
    answers = record.texts(*_ANSWER)
    if kind == "choice" and not all(map(letter_of, answers)):
        raise ValueError(f"'answer' must be a letter from A to J, not {answers[0]!r:.60}")
    return answers


def read_replies(source: str, kind: str) -> list[tuple[str, Any]]:
    """Each response with its checked reference. A decimal comma is treated as in a file of questions."""
    rows = read_records(
        source, lambda row: (row.verbatim("response"), reference(kind, row), row), "grade", ["response"]
    )
    decimal = Source.of(source).stated.get("decimal")
    if decimal not in (None, "point", "comma"):
        raise UserError(f":decimal= must be comma or point, not {decimal!r}.")
    if kind == "math" and decimal == "comma":
        return [(response, list(map(with_decimal_point, answers))) for response, answers, _ in rows]
    if kind == "math" and not decimal:
        answers = [(f"record {i}", each) for i, (_, own, _) in enumerate(rows, 1) for each in own]
        require_plain_numbers(source, answers, any(isinstance(row.get(*_ANSWER), Cell) for *_, row in rows))
    return [(response, checked) for response, checked, _ in rows]


async def grade_against(sandbox: Sandbox, kind: str, response: str, checked: Any) -> float | None:
    match kind:
        case "math":
            return (await maths_score(sandbox, boxed_answer(response), checked))[0]
        case "qa":
            return float(exact_match(last_tagged(after_reasoning(response), "answer") or "", checked))
        case "choice":
            return float(chosen_letter(response) in map(letter_of, checked))
        case "code":
            return (await code_score(sandbox, response, checked))[0]
    raise UserError(f"The kind of grader must be math, qa, choice or code, not {kind!r}.")


async def grade(sandbox: Sandbox, kind: str, response: str, answer: Any) -> float | None:
    """1 or 0, as `jaxplay grade` gives it. None, with a warning, if the grader ran out of time."""
    try:
        checked = reference(kind, Record({"answer": answer}))
    except ValueError as error:
        raise UserError(f"Cannot grade against this answer: {error}.") from error
    return await grade_against(sandbox, kind, response, checked)
