"""The layouts of question files. What a file's fields mean is settled once, before any record is converted."""

import contextlib
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

from jaxplay.data import options
from jaxplay.data.decimals import require_plain_numbers, with_decimal_point
from jaxplay.data.options import Keyed, Options, key_meaning
from jaxplay.data.records import Record, Source, reading
from jaxplay.data.scanning import converted
from jaxplay.data.streams import Row
from jaxplay.data.tables import Cell
from jaxplay.errors import UserError
from jaxplay.text.replies import last_boxed

Value = TypeVar("Value")
Names = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """Each string has names that mean the same. A file uses the first string of which it has a name filled in."""

    kind: str  # "" is `math` or `qa`, as the answers look.
    marks: str  # Any of these fields tells that a record has this layout.
    question: Names
    answer: Names = ()


_TRUTH = "reward_model.ground_truth"
_ASKED = ("question.stem question extra_info.question problem", "prompt", "query", "messages")
_LISTS = f"golden_answers {_TRUTH}.target answers.text answers answer.value+answer.aliases"
_PLAIN = "answer final_answer expected_answer ground_truth"
_ANSWER = (f"{_LISTS} {_PLAIN} solution",)
_KEY = (
    "answer_index answer_idx answer_letter answer answerkey answer_key",
    *("correct_answer", "correct_option", "correct", "gold", "cop", "label"),
)
_TASK = ("task prompt query question messages conversation_input",)
_TESTS = "test tests test_list public_test_cases inputs input_output"
LAYOUTS = (  # A record has the first that fits, and a file the one that most of its records have.
    Layout("code", _TESTS, ("question_content question prompt text", "problem")),
    Layout("choice", " ".join(options.LISTS + options.WRONG), (*_ASKED, "question_stem", "ctx"), _KEY),
    Layout("rubric", "rubric rubrics checklist", _TASK),
    Layout("pairwise", "baseline", _TASK),
    Layout("qa", _LISTS, _ASKED, _ANSWER),
    Layout("", _TRUTH, ("question problem", "prompt", "extra_info.question"), (f"{_TRUTH} {_PLAIN}",)),  # verl's.
    Layout("", _PLAIN, _ASKED, _ANSWER),
    Layout("math", "solution", _ASKED, _ANSWER),
    Layout("pairwise", "messages", _TASK),
)
PASSAGES = ("context", "passage", "article", "paragraph", "story")
OPENING = "body"  # SVAMP's question is only the last sentence of its problem.

_SHORT = ("math", "qa", "")
_MATERIAL = re.compile(
    r"(.*_)?(context|passage|article|paragraph|story|document|ctx|background|premise|scenario|table|image)s?(_text)?"
    r"|body|text|input|support|evidence|hint|options|choices"
)
_BARE_BOX = re.compile(r"\\boxed +([^\s{$][^$\n]*?)\.?\s*(?=\$|\\[])]|\n|$)")  # It runs to the formula's end.
_TOTAL = re.compile(r"(grand |sub)?totals?:?|(sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)

_warn_once = cache(logging.getLogger(__name__).warning)  # A method may read its questions in every round.


@dataclass(frozen=True)
class Example:
    """A record, as its file's layout reads it."""

    record: Record
    turns: list[tuple[str, str]]  # Roles and texts. A plain question is one turn of the user's, after its passage.
    source: str  # The set that it belongs to.
    answers: tuple[str, ...] = ()
    options: Options | None = None

    @property
    def question(self) -> str:
        """The user's turn. What the assistant said may be a worked solution."""
        asked = [text for role, text in self.turns if role.lower() in ("user", "human")]
        if len(asked) != 1:
            raise ValueError(f"a question's messages must have one turn of the user's, not {len(asked)}")
        return asked[0]


class _File:
    def __init__(self, source: Source, name: str, rows: Iterator[Row], kind: str | None) -> None:
        self.name, self._path, self._stated, self._rows = name, source.path, source.stated, list(rows)
        self._valid = [row for row in self._rows if isinstance(row.fields, Record)]
        self._records: list[Record] = [row.fields for row in self._valid]
        self._names = list(dict.fromkeys(name for record in self._records for name in record.names))
        self._columns = [] if "options" in self._stated else options.option_columns(self._names)
        self._lists = ("options",) if "options" in self._stated else options.LISTS
        self._layout = self._commonest([each for each in LAYOUTS if _serves(each, kind)])
        self._question = self._fields("question", self._layout.question)
        self._answer, self._key = self._fields("answer", self._layout.answer), self._fields("answer", _KEY)

    def _commonest(self, layouts: Sequence[Layout]) -> Layout:
        marks = {layout: layout.marks.split() for layout in layouts}
        for layout in (each for each in layouts if each.kind == "choice"):
            marks[layout] = [*self._lists, *options.WRONG, *self._columns, *options.wrong_columns(self._names)]
        marks = {layout: filled for layout, names in marks.items() if (filled := list(filter(self._has, names)))}
        votes = Counter(
            next((layout for layout, names in marks.items() if record.get(*names) is not None), None)
            for record in self._records
        )
        usual = next((layout for layout in layouts if not layout.kind), layouts[0])
        return next((layout for layout, _ in votes.most_common() if layout), usual)

    def _has(self, name: str) -> bool:
        may = name in self._stated or name in self._names or name.partition(".")[0] in self._names
        return may and any(record.get(name) is not None for record in self._records)

    def _fields(self, role: str, synonyms: Names) -> list[str]:
        if role in self._stated or not synonyms:
            return [role]
        return next(filter(None, (list(filter(self._has, each.split())) for each in synonyms)), [role])

    def _each(self, read: Callable[[Record], Value]) -> list[tuple[str, Value]]:
        """With their places. A bad record is reported later, where it may be skipped."""
        found = []
        for row in self._valid:
            with contextlib.suppress(ValueError):
                found.append((row.place, read(row.fields)))
        return found

    def votes(self) -> Counter[str]:
        if self._layout.kind:
            return Counter({self._layout.kind: len(self._records)})
        return Counter(
            "math" if re.search(r"####|\\", answers[0]) or not re.search(r"[^\W\d]{3}", answers[0]) else "qa"
            for _, answers in self._each(self._answers)
        )

    @cached_property
    def _all_listed(self) -> bool:
        """Whether the answers are lists, written as text. `[1, 3]` alone may be an interval."""
        lists = [each for record in self._records if (each := record.structure(*self._answer)) is not None]
        return all(isinstance(each, list) for each in lists) and any(isinstance(x, str) for xs in lists for x in xs)

    def _answers(self, record: Record) -> list[str]:
        field = next((name for name in self._answer if record.get(name) is not None), self._answer[0])
        if field == "solution":
            solution = _BARE_BOX.sub(r"\\boxed{\1}", record.text(field).replace(r"\fbox", r"\boxed"))
            if not (boxed := (last_boxed(solution) or "").strip()):
                raise ValueError("there is no 'answer', and no box in 'solution'. Name its field with :answer=FIELD")
            return [boxed]
        if field == _TRUTH and isinstance(record.structure(field), Mapping):
            raise ValueError(f"{field!r} is an object. If it holds tests, add :tests={field} to the path")
        answers = record.texts(field, listed=self._all_listed)
        return list(map(with_decimal_point, answers)) if self._stated.get("decimal") == "comma" else answers

    def keyed(self) -> list[tuple[str, Keyed]]:
        return self._each(self._keyed) if self._columns or any(map(self._has, self._lists)) else []

    def _keyed(self, record: Record) -> Keyed:
        return Keyed(record, self._lists, self._columns, self._key)

    def _check_answers(self) -> None:
        keyed = [row for _, row in self.keyed()]
        pointing = [row.key for row in keyed if row.places and "texts" not in row.places]
        if 2 * len(pointing) > len(self._records):
            raise UserError(
                f"{self.name} has options, and answers such as {pointing[0]!r:.60} only point to them. Read it as a "
                "choice suite, or add :options= to the path if they are no options."
            )
        if "decimal" not in self._stated:
            answers = [(place, each) for place, own in self._each(self._answers) for each in own]
            is_table = any(isinstance(record.get(*self._answer), Cell) for record in self._records)
            require_plain_numbers(self.name, answers, is_table)

    def _passages(self, searching: bool) -> list[str]:
        """The fields that go before the question. Others like them get a warning."""
        if "context" in self._stated:
            return ["context"]
        shown = [
            name
            for name in (*PASSAGES * (not searching), OPENING)
            if name in self._names and all(_is_text(record.structure(name)) for record in self._records)
        ]
        used = {
            *shown,
            *self._question,
            *self._stated,
            *self._stated.values(),
            *self._lists * (self._layout.kind == "choice"),
        }
        for name in self._names:
            if _MATERIAL.fullmatch(name) and name not in used and self._has(name):
                _warn_once(
                    "%s: the model is not shown %r. To put it before the question, add :context=%s to the path. "
                    "An empty :context= leaves it out.",
                    *(self._path, name, name),
                )
        return shown

    def _example(self, record: Record, passages: Sequence[str], meaning: str) -> Example:
        turns = _turns(record, self._question)
        if record is self._records[-1] and _TOTAL.fullmatch(turns[0][1]):
            raise ValueError(f"{turns[0][1]!r} sums the table up, and is no question. Delete the row")
        first = next((i for i, (role, _) in enumerate(turns) if role != "system"), 0)
        role, text = turns[first]
        before = [part for name in passages for part in record.texts(name, required=False) if part not in text]
        turns[first] = role, "\n\n".join([*before, text])
        source = record.text("data_source", default="")
        if self._layout.kind == "choice":
            right = record.text(*["correct_answer"] * ("answer" not in self._stated), *self._key, default="")
            apart = options.shuffled_options(record, right)
            return Example(record, turns, source, options=apart or self._keyed(record).options(meaning))
        if self._layout.kind == "code" and "tests" in self._stated:
            record = record.without(set(_TESTS.split()) - {"tests"})
        return Example(record, turns, source, tuple(self._answers(record)) if self._layout.answer else ())

    def read(self, convert: Callable[[Example], Value], searching: bool, meaning: str) -> list[Value]:
        if self._layout.kind == "choice":
            meaning = self._stated.get("keys") or meaning or key_meaning(self.name, self.keyed())
        elif self._layout.kind in _SHORT:
            self._check_answers()
        unnamed = [row.place for row in self._valid if row.fields.get("data_source") is None]
        if 0 < len(unnamed) < len(self._records):
            _warn_once(
                "%s, %s: this record names no set under 'data_source', but others do. The %d without one form a set "
                "that counts as much as any other. Name their set, or delete them.",
                *(self.name, unnamed[0], len(unnamed)),
            )
        passages = self._passages(searching)
        rows = converted(self.name, self._rows, lambda record: convert(self._example(record, passages, meaning)))
        return [value for _, value in rows]


def _serves(layout: Layout, kind: str | None) -> bool:
    return kind is None or layout.kind == kind or (layout.kind in _SHORT and kind in _SHORT)


def _is_text(value: Any) -> bool:
    return all(each is None or isinstance(each, str) for each in (value if isinstance(value, list) else [value]))


def _turns(record: Record, fields: Sequence[str]) -> list[tuple[str, str]]:
    if isinstance(turns := record.structure(*fields), list) and turns and isinstance(turns[0], Mapping):
        return [(turn.text("role"), turn.text("content.answer", "content")) for turn in map(Record, turns)]
    return [("user", record.text(*fields))]


def _files(source: str, kind: str | None) -> Iterator[_File]:
    named = Source.of(source)
    if named.stated.get("keys", "labels") not in options.MEANINGS:
        raise UserError(f":keys= must be one of {', '.join(options.MEANINGS)}, not {named.stated['keys']!r}.")
    if named.stated.get("decimal", "point") not in ("point", "comma"):
        raise UserError(f":decimal= must be comma or point, not {named.stated['decimal']!r}.")
    asked = " ".join(names for layout in LAYOUTS if _serves(layout, kind) for names in layout.question)
    keys = sorted({name.partition(".")[0] for name in asked.split()}, key=lambda name: (name != "question", name))
    return (_File(named, name, rows, kind) for name, rows in named.parts(keys))


def kind_of(source: str) -> str:
    """The kind of suite that most of the records look like."""
    votes = Counter[str]()
    with reading(source, "suite"):
        for file in _files(source, None):
            votes += file.votes()
    if votes.keys() == {"math", "qa"} and min(votes.values()) > votes.total() / 3:
        raise UserError(
            f"Some answers in {source} look like maths and some like words. Write math={source} or qa={source}"
        )
    return max(votes, key=votes.__getitem__, default="qa")  # Reading it then tells what is wrong.


def read_examples(
    source: str, convert: Callable[[Example], Value], setting: str, kind: str, searching: bool = False
) -> list[Value]:
    """`setting` names `source` in messages. A model that is `searching` is not given the passage to find."""
    with reading(source, setting):
        files, meaning = _files(source, kind), ""
        if kind == "choice":  # A file of few questions may not tell what its keys mean, where all of them together do.
            held = list(files)
            files, keyed = iter(held), [each for file in held for each in file.keyed()]
            with contextlib.suppress(UserError):
                meaning = key_meaning(source, keyed)
            meaning *= all(row.fits(meaning) for _, row in keyed)
        if not (values := [value for file in files for value in file.read(convert, searching, meaning)]):
            raise UserError(f"{source} holds no records.")
        return values
