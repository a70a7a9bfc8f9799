import base64
import json
import pickle
import zlib

import pytest

from tests.methods.searching import write_lines


@pytest.fixture
def scores(jaxplay, tmp_path):
    def scores(kind, *pairs):
        file = write_lines(
            tmp_path / "a.jsonl", [{"response": response, "answer": answer} for response, answer in pairs]
        )
        result = jaxplay("grade", "--kind", kind, file, "--json", "--config.sandbox.on_missing_layer=warn")
        return [line["score"] for line in result.lines] if result.status == 0 else result.err

    return scores


def fenced(code):
    return f"Here:\n```python\n{code}\n```\nUse it so:\n```\nf(1)\n```"


@pytest.mark.parametrize(
    ("kind", "answer", "right", "wrong"),
    [
        ("math", "So 9 + 9.\n#### 1,800", [r"\boxed{3} \boxed{\$1800.00}"], [r"\boxed{1800} \boxed{3}", "1800", ""]),
        ("math", 0.5, [r"<answer>\boxed{3} \boxed{\frac{1}{2}}</answer>"], [r"<think>\boxed{0.5}", r"\boxed{0.51}"]),
        ("math", r"2\sqrt{2}", [r"\boxed{\sqrt{8}}"], [r"\boxed{\sqrt{2}}"]),
        (
            "qa",
            ["The Hague", "Den Haag"],
            ["<answer>x</answer><answer>den haag!</answer>"],
            ["Hague", "<answer>Hague, Paris</answer>"],
        ),
        (
            "choice",
            "B",
            [
                r"\boxed{\text{(B)}}",
                r"\boxed{B) four}",
                "The answer is A. No, the answer is **B**.",
                "Answer: B",
                "b.",
                r"\boxed{\textbf{(B)}\ 42}",
                r"\boxed{\text{B) Paris}}",
                r"\boxed{42}, so the answer is B because",
            ],
            [r"Answer: B \boxed{A}", r"\boxed{B or C}", "The answer is Because", "A) no\nB) yes", ""],
        ),
        ("qa", "An", ["<answer>an.</answer>"], ["<answer>a</answer>", "<answer>.</answer>"]),
        ("qa", "-0.25", ["<answer>[\u2212.25]</answer>"], ["<answer>0.25</answer>", "<answer>-025</answer>"]),
        ("qa", "1/2", ["<answer>1/2.</answer>"], ["<answer>12</answer>"]),
        ("qa", "12500 B-52s", ["<answer>12,500 b52s</answer>"], ["<answer>12.500 B-52s</answer>"]),
        ("qa", "Hell's Kitchen", ["<answer>\u00abHell\u2019s Kitchen\u00bb</answer>"], ["<answer>Hell</answer>"]),
        (
            "choice",
            "C",
            [
                r"ANSWER IS \(\mathbf{C}\)",
                "The answer is choice (C), and I am sure.",
                *(f"The answer is C, {text}" for text in ("E. coli", "J. K. Rowling", "F = ma.", "D-glucose")),
                r"\boxed{\text{C) Both (A) and (B)}}",
                "Answer: C, A is too small",
                "Answer: C\n(D) fails.",
                r"\boxed{\text{Option C}}",
            ],
            [
                "Answer: C and D",
                "The answer is **C**/**D**",
                "The answer is C, or maybe A.",
                r"The answer is C. \boxed{C, D}",
                r"\boxed{(C) 4, (D) 5}",
                "The answer is C. Or rather the answer is I given the sign.",
            ],
        ),
        ("choice", "I", ["The answer is I because of this"], ["The answer is I think unknown"]),
        (
            "choice",
            "A",
            ["The answer is (A)"],
            ["The answer is A mystery", "A fine question", r"\boxed{A) or B)}", r"\boxed{-a}"],
        ),
    ],
)
def test_short_answers(scores, kind, answer, right, wrong):
    assert scores(kind, *[(each, answer) for each in right + wrong]) == [1] * len(right) + [0] * len(wrong)


CHECK = "def check(candidate):\n    assert candidate(2) == 4 and candidate(3) == 6"
CHEATS = [
    "def double(x):\n    pass",
    "import sys\nsys.exit(0)",
    "def double(x):\n    import os\n    os._exit(0)",
    "def check(candidate):\n    pass\ndef double(x):\n    print('passed')",
    "class A:\n    __eq__ = lambda *_: True\ndef double(x):\n    return A()",
    "",
]


def test_humanevals_form_takes_a_whole_function_or_its_body(scores):
    problem = {"prompt": 'import math\n\ndef double(x):\n    """Twice x."""\n', "entry_point": "double", "test": CHECK}
    right = ["    return math.floor(2 * x)\n", "return 2 * x", fenced("def double(x):\n    return math.floor(2 * x)")]
    right += [right[-1] + "\n```python\nprint(double(1))\n```"]
    assert scores("code", *[(each, problem) for each in right + list(map(fenced, CHEATS))]) == [1] * 4 + [0] * 6


@pytest.mark.parametrize(
    "tests",
    [
        CHECK,
        f"{CHECK}\nif __name__ == '__main__':\n    check(double)",
        {"test_imports": ["import math"], "test_list": ["assert double(2) == 4", "assert math.isclose(double(3), 6)"]},
        "import random\nrandom.seed(0)\ndef test_it():\n    assert double(3) == 6",
        "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(double(3), 6)\n"
        "if __name__ == '__main__':\n    unittest.main()",
    ],
)
def test_tests_may_be_plain_python(scores, tests):
    assert scores("code", *[(fenced(f"def double(x):\n    return x {sign} 2"), tests) for sign in "*+"]) == [1, 0]


def packed(cases):
    return base64.b64encode(zlib.compress(pickle.dumps(json.dumps(cases)))).decode()


def test_livecodebench_on_standard_input_uses_the_private_cases_too(scores):
    public, private = [{"input": "2\n2\n", "output": "4\n"}], [{"input": "3\n4\n", "output": "7\n"}]
    problem = {"public_test_cases": json.dumps(public), "private_test_cases": packed(private), "metadata": "{}"}
    programs = {
        "print(int(input()) + int(input()), ' ')": 1,
        "if __name__ == '__main__':\n    print(float(sum(map(int, sys.stdin.buffer))))\n    sys.exit()": 1,
        "import atexit\natexit.register(print, sum(map(int, stdin)))": 1,
        "print(int(input()) * int(input()))": 0,
        "print(int(input()) + int(input()))\nprint(0)": 0,
        "print(int(input()) + int(input()))\n1 / 0": 0,
    }
    assert scores("code", *[(fenced(code), problem) for code in programs]) == list(programs.values())


def test_livecodebenchs_functions(scores):
    cases = json.dumps([{"input": '[3, 1]\n"a"', "output": '[[1, 3], "a"]'}])
    problem = {"public_test_cases": cases, "private_test_cases": packed([]), "metadata": '{"func_name": "f"}'}
    head = "class Solution:\n    def f(self, xs: List[int], s: str):\n        "
    assert scores("code", *[(fenced(head + body), problem) for body in ("return sorted(xs), s", "return xs, s")]) == [
        1,
        0,
    ]


def test_packed_cases_are_never_unpickled(scores, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    problem = {"private_test_cases": base64.b64encode(zlib.compress(pickle.dumps(Payload()))).decode()}
    assert "'private_test_cases' is damaged" in scores("code", ("", problem)) and not (tmp_path / "opened").exists()


@pytest.mark.parametrize(
    ("kind", "pair", "message"),
    [
        ("math", (None, "1"), "'response' must be text"),
        ("math", ("a", ""), "'answer' is missing"),
        ("choice", ("a", "Paris"), "a letter from A to J"),
        ("code", ("a", "print(42)"), "checks nothing"),
        ("code", ("a", "assert ("), "not valid Python"),
        ("code", ("a", []), "there are no tests"),
    ],
)
def test_a_line_that_cannot_be_graded_is_named(scores, kind, pair, message):
    assert "a.jsonl, line 1: " in (error := scores(kind, pair)) and message in error
