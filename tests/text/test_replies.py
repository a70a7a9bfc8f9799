import time
import warnings

import pytest

from jaxplay.text import after_reasoning, boxed_action, extract_program, last_boxed
from jaxplay.text.reasoning import first_stop
from jaxplay.text.replies import last_python_block


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (r"\boxed{3} or rather \boxed{\frac{1}{2}}", r"\frac{1}{2}"),
        (r"<answer>\boxed{3} \boxed{\frac{1}{2}}</answer>", r"\frac{1}{2}"),
        (r"} { \boxed {x}", "x"),
        (r"\boxed{1} \boxed{2", "1"),
        (r"\boxed{\boxed{4}}", "4"),
        (r"\boxed{\left\{ x \right.}", r"\left\{ x \right."),
        (r"\\boxed{a \\}", r"a \\"),
        (r"\boxed{}", ""),
        ("boxed{3}", None),
    ],
)
def test_last_boxed_takes_the_last_balanced_box(text, answer):
    assert last_boxed(text) == answer


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        (r"\boxed{ a } then \boxed{b}", r"\boxed{a}"),
        (r"\boxed{{go}}", r"\boxed{go}"),
        (r"\boxed{{{go}}}", r"\boxed{go}"),
        (r"\boxed{{a}} \boxed{b}", r"\boxed{b}"),
        (r"\boxed{\text{no}} \boxed{\text{go north}}", r"\boxed{\text{go north}}"),
        ("  go north\n", "go north"),
    ],
)
def test_the_action_is_the_first_simple_box(reply, action):
    assert boxed_action(reply) == action


def test_only_the_text_after_the_reasoning_remains():
    assert after_reasoning("<think>a</think>b</think>c") == "c"
    assert after_reasoning("plain") == "plain"


@pytest.mark.parametrize(
    ("reply", "program"),
    [
        ("Here:\n```text\nno\n```\n```python\na = 1\n```\n```python\nb = 2\n```", "a = 1"),
        ("a = 1\n", "a = 1"),
        ("```python\na = 1\nb = 2", "a = 1\nb = 2"),
        ("```Python \r\na = 1\r\n```\r\nDone.", "a = 1"),
        ("```python\na = 1```\nDone.", "a = 1"),
        ("1. Code:\n   ```python\n   if a:\n       b()\n   ```", "if a:\n    b()"),
        ("```python\na = '''\n    ```\n'''\nb = '```'\n```", "a = '''\n    ```\n'''\nb = '```'"),
    ],
)
def test_the_program_is_the_first_python_block(reply, program):
    assert extract_program(reply) == program


@pytest.mark.parametrize(
    "source",
    [
        'a = f"{n:>3} {m!r} {d[0]} {{x}} \\\\boxed@"',
        'a = f"@", {}, {"k": 1}, {1, 2}',
        'a = f"@"\nb = {}\nc = f"@ or @"',
        'a = (\n    f"use @"\n    f"{n} left"\n), {}',
        'a = f"""{n}\nuse @\nthe end\n"""',
    ],
)
@pytest.mark.parametrize("field", ["{<your move>}", "{row col}"])
def test_only_the_braces_that_break_an_f_string_are_doubled(source, field):
    assert extract_program(source.replace("@", field)) == source.replace("@", "{" + field + "}")


def test_an_empty_box_is_repaired_but_not_an_empty_dict():
    assert extract_program('a = f"\\\\boxed{}", {}') == 'a = f"\\\\boxed{{}}", {}'


def test_repair_stops_after_twenty_lines():
    line = 'a = f"{<x>}"\n'
    assert extract_program(line * 20).count("{{<x>}}") == 20
    assert extract_program(line * 21) == (line * 21).strip()


@pytest.mark.parametrize(
    "source",
    ["a = {1 2}}", "a\0b", "a = '\ud83d'", "(" * 5000, "-" * 50_000 + "1", "a" + ".b" * 50_000, r"a = '\d'"],
    ids=["syntax", "null", "surrogate", "brackets", "signs", "attributes", "escape"],
)
def test_what_cannot_be_repaired_comes_back_unchanged_and_quietly(source):
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert extract_program(source) == source
    assert not caught


def test_extraction_runs_nothing(tmp_path):
    extract_program(f"open({str(tmp_path / 'ran')!r}, 'w')\na = f'{{<x>}}'")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("unit", [r"\boxed{", r"\boxed{{a", "\\", "{", "}", "`", "``` ", " ", "\n", "</think"])
def test_repetition_takes_linear_time(unit):
    reply = "```python\n" + unit * (150_000 // len(unit))
    start = time.process_time()
    for parse in (last_boxed, boxed_action, extract_program, after_reasoning):
        parse(reply)
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("a</s>b</s>", "a</s>"),
        ("<think></s></think>a</s><think>b</think></s>", "<think></s></think>a</s>"),
        ("</s></think></s>b", "</s></think></s>"),
        ("<think></s>", None),
    ],
)
def test_a_stop_string_counts_only_outside_the_reasoning(reply, kept):
    assert first_stop(reply, ["</s>"]) == (kept and len(kept))
    assert first_stop("<think>a</think>b", ["</think>"]) == 16 and first_stop(reply, []) is None


def test_the_last_closed_python_block_is_taken():
    reply = "```python\nfirst\n```\nSo:\n  ```Python\n  a = '```'\n  b\n  ```\n```python\n \n```\n```python\nopen"
    assert last_python_block(reply) == ("```python\nfirst\n```\nSo:\n  ", "a = '```'\nb")
    assert last_python_block("```python\nx") is None
