"""Question files as they are published and saved: each is read rightly in every format, or refused."""

import csv
import json

import pyarrow
import pyarrow.parquet
import pytest

from jaxplay.config import kinds_of
from jaxplay.data import reading
from jaxplay.errors import UserError
from jaxplay.evaluation.catalogue import look_up
from jaxplay.methods.scope.tasks import read_tasks
from jaxplay.parts.questions import Question, read_questions

XYZ, VITAMINS = ["x", "y", "z"], ["C", "A", "D"]
CHAT = [{"role": role, "content": text} for role, text in (("system", "S"), ("user", "Q"), ("assistant", "WORKED"))]


@pytest.fixture(params=["jsonl", "json", "csv", "tsv", "parquet"])
def write(request, tmp_path):
    def write(*records):
        file, names = tmp_path / f"a.{request.param}", list({name: 0 for record in records for name in record})
        if request.param == "parquet":
            pyarrow.parquet.write_table(pyarrow.table({n: [each.get(n) for each in records] for n in names}), file)
        elif request.param.startswith("json"):
            file.write_text(json.dumps(records) if request.param == "json" else "\n".join(map(json.dumps, records)))
        else:
            with file.open("w", newline="") as out:
                rows = [
                    [json.dumps(v) if isinstance(v, list | dict) else v for v in map(r.get, names)] for r in records
                ]
                csv.writer(out, "excel" if request.param == "csv" else "excel-tab").writerows([names, *rows])
        return str(file)

    return write


def read(spec):
    name, entry = look_up(spec)
    return entry.kind, kinds_of()[entry.kind].read(entry.source, name)


def keyed(*rows):
    return [{"question": "Q", "options": options, "answer": key} for options, key in rows]


def places(spec):
    return [item.answer[1] for item in read(spec)[1]]


def test_what_keys_mean_is_settled_for_the_whole_file(write):
    for rows, expected in (
        ([(XYZ, "y"), (VITAMINS, "C")], [1, 0]),
        ([(XYZ, "y"), (["c", "a", "d"], "c")], [1, 0]),
        ([(XYZ, "b"), (VITAMINS, "C"), (XYZ, "(A)")], [1, 2, 0]),
        ([(VITAMINS, "C")], [2]),
        ([([36, 42], 42), ([1, 2, 3, 4], 2)], [1, 1]),
        ([(XYZ, 1), (XYZ, 3)], [0, 2]),
        ([(XYZ, 0), (["1", "2", "3"], 2), (VITAMINS, 1)], [0, 2, 1]),
        ([(XYZ, 0.0), (XYZ, 2.0)], [0, 2]),
    ):
        assert places(write(*keyed(*rows))) == expected


def test_doubtful_keys_are_refused_even_where_bad_records_are_skipped(write):
    for rows in ([(XYZ, 1), (XYZ, 2)], [(XYZ, 0), (XYZ, 1), (XYZ, 3)], [([1, 0], 0), ([0, 1], 1)]):
        with reading(skip_bad_records=True), pytest.raises(UserError, match=r"Say which: add .*:keys=from0"):
            read(write(*keyed(*rows)))
    file = write(*keyed((XYZ, 1), (XYZ, 2)))
    assert (places(f"{file}:keys=from0"), places(f"{file}:keys=from1")) == ([1, 2], [0, 1])
    with reading(skip_bad_records=True):
        assert places(write(*keyed((XYZ, 1), (XYZ, 9), (["x", None, "z"], 3)))) == [0]


def test_a_second_key_settles_the_first(write):
    for index in (1, 2):
        assert places(write({"question": "Q", "options": XYZ, "answer": "B", "answer_index": index})) == [1]


def test_files_of_one_question_each_settle_their_keys_together(tmp_path):
    for i, record in enumerate(keyed((XYZ, 1), (XYZ, 3))):
        (tmp_path / f"{i}.json").write_text(json.dumps(record))
    assert places(str(tmp_path)) == [0, 2]


def test_options_may_be_padded_but_have_no_gap(write):
    padded = {"question": "Q", "A": "x", "B": "y", "C": None, "answer": "B"}
    assert read(write(padded))[1][0].answer == (["x", "y"], 1, False)
    assert read(write(*keyed((["x", "y", None, ""], "A"))))[1][0].answer == (["x", "y"], 0, False)
    for record in (padded | {"D": "w"}, *keyed(([None, "y", "z"], "B"))):
        with pytest.raises(UserError, match="is empty, but a later one is not"):
            read(write(record))


def test_a_key_is_one_of_its_own_rows_labels(write):
    rows = [(["2", "3", "1"], ["1", "2", "3"], "2"), (["B", "A"], ["A", "B"], "A"), (XYZ, ["A", "B", "C"], "z")]
    records = [{"question": "Q", "choices": {"text": t, "label": names}, "answerKey": key} for t, names, key in rows]
    assert places(write(*records[:2])) == [1, 0]
    with pytest.raises(UserError, match="'z' does not name one"):
        read(write(*records))


CHOICES = {  # The right option is y.
    "RACE": ({"article": "P", "question": "Q", "options": XYZ, "answer": "B"}, "P\n\nQ"),
    "HellaSwag": ({"ctx_a": "q", "ctx": "Q", "endings": ["y", "x"], "label": "0"}, "Q"),
    "OpenBookQA": ({"question_stem": "Q", "choices": {"text": XYZ, "label": [*"ABC"]}, "answerKey": "B"}, "Q"),
    "CommonsenseQA": (
        {
            "question": {"stem": "Q", "choices": [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]},
            "answerKey": "B",
        },
        "Q",
    ),
    "MedQA": ({"question": "Q", "options": {"A": "x", "B": "y"}, "answer": "y", "answer_idx": "B"}, "Q"),
    "MedMCQA": ({"question": "Q", "opa": "y", "opb": "x", "cop": 0, "exp": "WORKED"}, "Q"),
    "AGIEval": ({"passage": "P", "question": "Q", "options": XYZ, "label": "B", "answer": None}, "P\n\nQ"),
    "SciQ": ({"question": "Q", "distractor1": "x", "distractor2": "z", "correct_answer": "y"}, "Q"),
    "numbered columns": ({"question": "Q", "Option 1": "x", "Option 2": "y", "answer": 2}, "Q"),
}
ANSWERS = {
    "SVAMP": ({"Body": "P", "Question": "Q", "Equation": "4 + 5", "Answer": 9}, "math", "P\n\nQ", ["9"]),
    "MATH": (
        {"problem": "Q", "solution": "\\boxed{1}\n#### So\n$\\boxed{\\frac{1}{2}}$."},
        "math",
        "Q",
        ["\\frac{1}{2}"],
    ),
    "a bare box": ({"problem": "Q", "solution": "It is $\\boxed 9$."}, "math", "Q", ["9"]),
    "OpenR1": ({"problem": "Q", "solution": "\\boxed{1}", "answer": "9", "messages": CHAT}, "math", "Q", ["9"]),
    "messages": ({"messages": CHAT, "answer": "9"}, "math", "Q", ["9"]),
    "verl": (
        {"prompt": CHAT[:2], "reward_model": {"ground_truth": "9"}, "extra_info": {"question": "q", "answer": "1"}},
        *("math", "Q", ["9"]),
    ),
    "Skywork": ({"prompt": CHAT[:2], "reward_model": {"ground_truth": '["9"]'}}, "math", "Q", ["9"]),
    "an interval": ({"question": "Q", "answer": "[1, 3]"}, "math", "Q", ["[1, 3]"]),
    "Search-R1": (
        {"prompt": CHAT[:2], "extra_info": {"question": "q"}, "reward_model": {"ground_truth": {"target": ["y"]}}},
        *("qa", "q", ["y"]),
    ),
    "SQuAD": ({"context": "P", "question": "Q", "answers": {"text": ["y"]}}, "qa", "P\n\nQ", ["y"]),
    "TriviaQA": ({"question": "Q", "answer": {"value": "Ada", "aliases": ["Byron"]}}, "qa", "Q", ["Ada", "Byron"]),
    "NQ": ({"question": "Q", "answer": '["Ada", "Byron"]'}, "qa", "Q", ["Ada", "Byron"]),
    "a list as text": ({"question": "Q", "golden_answers": '[1969, "July"]'}, "qa", "Q", ["1969", "July"]),
}


def test_published_layouts(write):
    for name, (record, text) in CHOICES.items():
        kind, (item,) = read(write(record))
        assert (kind, item.text, item.answer[0][item.answer[1]]) == ("choice", text, "y"), name
    for name, (record, *expected) in ANSWERS.items():
        kind, (item,) = read(file := write(record))
        assert [kind, item.text, list(item.answer)] == expected, name
        assert read_questions(file) == [Question(item.text, tuple(item.answer))], name
    assert read(write({"messages": CHAT[1:]}))[0] == "pairwise"


def test_apps(write):
    cases = {"inputs": ["1\n"], "outputs": ["2\n"]}
    record = {"question": "Q", "solutions": '["WORKED"]', "input_output": json.dumps(cases), "starter_code": ""}
    called = {"input_output": '{"fn_name": "f", "inputs": [[1]], "outputs": [2]}', "starter_code": "class Solution:"}
    kind, (script, method) = read(write(record, record | called))
    assert kind == "code" and script.answer.cases == (("1\n", "2\n"),) and "WORKED" not in script.text
    assert (method.answer.function, method.answer.cases) == ("f", (([1], 2),)) and "class Solution:" in method.text


def test_what_would_be_misread_is_refused(write):
    for records, message in (
        ([{"problem": "Q", "solution": "A proof."}], "no box in 'solution'"),
        ([{"prompt": CHAT + CHAT[1:2], "answer": "9"}], "one turn of the user's, not 2"),
        ([{"prompt": CHAT[:2], "reward_model": {"ground_truth": '{"inputs": []}'}}], "is an object"),
        ([{"question": "Q", "answers": "[Ada, Byron]"}], "looks like a list"),
        ([{"question": "Q", "answer": 1}, {"question": "Total", "answer": 1}], "sums the table up"),
        (keyed((XYZ, "B")), "only point to them"),
    ):
        with pytest.raises(UserError, match=message):
            read_questions(write(*records))


def test_the_user_says_which_field_is_which(write):
    file = write({"Frage": "Q", "loesung": "9", "lesetext": "P", "x": "8", "y": "9", "rubric": None})
    with pytest.raises(UserError, match="add :question=FIELD:answer=FIELD to the path"):
        read(file)
    named = f"{file}:question=Frage:answer=loesung"
    assert look_up(named)[0] == "a" and read(named)[0] == "math" and places(f"{named}:options=x+y") == [1]
    assert read_questions(f"{named}:context=lesetext") == [Question("P\n\nQ", ("9",))]
    for slip, message in ((":anwser=x", "not by :anwser="), (":context=z", "field 'z'"), (":keys=1", "must be one of")):
        with pytest.raises(UserError, match=message):
            read_questions(named + slip)
    assert read_tasks(write({"todo": "Do", "rubric": ["Well"]}) + ":task=todo", "key")[0].text == "Do"
    code = write({"question": "Q", "test": "no", "checks": "assert f()"})
    assert read(f"{code}:tests=checks")[1][0].answer.test == "assert f()"


def test_no_passage_or_missing_set_goes_unmentioned(write, caplog):
    record = {"question": "Q", "answer": "y", "context": "P"}
    assert read_questions(write(record) + ":context=")[0].text == "Q" and not caplog.text
    assert read_questions(write(record), searching=True)[0].text == "Q" and "not shown 'context'" in caplog.text
    assert read_questions(write(record | {"context": None, "passage": {"title": ["T"]}}))[0].text == "Q"
    assert "not shown 'passage'" in caplog.text
    for _ in range(2):
        read_questions(write(record | {"data_source": "s"}, record), searching=True)
    assert caplog.text.count("names no set") == caplog.text.count("not shown 'context'") == 1


def test_decimal_commas_are_never_guessed(write):
    def answers(texts, stated=""):
        file = write(*({"question": "Q", "answer": text} for text in texts))
        return [question.answers[0] for question in read_questions(file + stated)]

    for cell in ("2,5", "1250,5", "1.250,5", "-0,125", "2,5 kg"):
        with pytest.raises(UserError, match=f"'{cell}' may have a decimal comma"):
            answers(["7", cell])
    assert answers(["1.250,5", "1,250", "1.250", "7"], ":decimal=comma") == ["1250.5", "1.250", "1250", "7"]
    if write().endswith("sv"):
        with pytest.raises(UserError, match="may be negative"):
            answers(["(7)"])
    assert answers(["2,5"], ":decimal=point") == ["2,5"]
    for plain in (["1,250", "(2,5)"], ["2,5", *["\\pi"] * 11]):
        assert answers(plain) == plain


def test_a_name_among_words_has_no_decimal_comma(write):
    answers = ["Paris", "Rome", "Oslo", "2,4-D", "1952-"]
    questions = read_questions(write(*({"question": "Q", "answer": each} for each in answers)))
    assert [question.answers[0] for question in questions] == answers


def test_a_box_without_braces_is_read_whole(write):
    boxes = {r"$\boxed 2.5$.": "2.5", r"\boxed{1}, so \[\boxed -3.\]": "-3", r"$\boxed {7}$": "7", r"\boxed 9": "9"}
    questions = read_questions(write(*({"problem": "Q", "solution": each} for each in boxes)))
    assert [question.answers[0] for question in questions] == list(boxes.values())


def test_nan_is_an_empty_field(tmp_path):
    records = [{"question": "Q", "answer": "1", "context": each} for each in ("P", float("nan"))]
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert [question.text for question in read_questions(str(file))] == ["P\n\nQ", "Q"]
