import json

import pyarrow
import pyarrow.parquet
import pytest

from jaxplay.errors import UserError
from jaxplay.methods.scope.tasks import Criterion, Task, read_tasks
from jaxplay.methods.sesa.targets import Target, read_targets
from jaxplay.parts import read_cards
from jaxplay.parts.questions import Question, read_questions

QUESTION = Question("Who?", ("Ada", "1815"), "nq")


def write(tmp_path, *records, encoding="utf-8"):
    (tmp_path / "f.jsonl").write_text("\r\n\r\n".join(map(json.dumps, records)), encoding)
    return str(tmp_path / "f.jsonl")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_questions_are_read_in_any_encoding_and_letter_case(tmp_path, encoding):
    record = {"Question": "Who?", "GOLDEN_ANSWERS": ["Ada", 1815, " "], "data_source": "nq"}
    assert read_questions(write(tmp_path, record, record, encoding=encoding), "key") == [QUESTION] * 2


def test_questions_are_read_from_search_r1s_parquet_and_from_a_folder(tmp_path):
    row = {"question": "Who?", "data_source": "nq", "reward_model": {"ground_truth": {"target": ["Ada", "1815"]}}}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "a.parquet")
    write(tmp_path, {"question": "Why?", "answer": "So"})
    assert read_questions(str(tmp_path), "key") == [QUESTION, Question("Why?", ("So",))]
    (tmp_path / "a.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(UserError, match=r"a\.parquet is damaged"):
        read_questions(str(tmp_path), "key")


def test_targets_and_tasks_are_read(tmp_path):
    pool = write(
        tmp_path, {"ground_truth": "Ada", "search_turns": 2, "sys_question_example": "Q1"}, {"ground_truth": 7}
    )
    assert read_targets(pool) == [Target("Ada", 2, "Q1"), Target("7")]
    tasks = write(tmp_path, {"task": "Do", "rubric": ["One", {"text": "Two", "priority": "Bonus"}]})
    assert read_tasks(tasks, "key") == [Task("Do", (Criterion("One"), Criterion("Two", "bonus")))]


@pytest.mark.parametrize(
    ("read", "record", "message"),
    [
        (read_questions, {"question": "Who?"}, "line 1: 'answer' is missing or empty.* add :answer=FIELD"),
        (read_questions, {"question": ["Who?"], "answer": "x"}, "'question' must be text"),
        (read_questions, [1], "an object in braces is needed"),
        (read_tasks, {"task": "Do", "rubric": "One"}, "'rubric' must be a list"),
        (read_tasks, {"task": "Do", "rubric": [{"text": "One", "priority": "top"}]}, "priority must be one of"),
        (read_cards, {"description": "d", "triggers": ["t"], "avoid": ["a"]}, "'query_templates' is missing"),
        (lambda path, _: read_targets(path), {"ground_truth": "x", "search_turns": -1}, "must be a whole number"),
    ],
)
def test_a_bad_record_is_reported_with_its_place(tmp_path, read, record, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, record), "key")


def test_a_missing_or_empty_file_names_its_setting(tmp_path):
    for source, message in ((tmp_path / "none", "does not exist"), (write(tmp_path), "holds no records")):
        with pytest.raises(UserError, match=f"my.key: .* {message}"):
            read_questions(str(source), "my.key")
