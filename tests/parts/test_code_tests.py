"""A solution against its tests: which block is graded, and what it cannot do to them."""

import asyncio

import pytest

from jaxplay.parts import grade
from jaxplay.parts.graders.code_tests import with_contest_limits
from jaxplay.sandbox import Sandbox, SandboxConfig

RIGHT, WRONG = "def third(x):\n    return x / 3\n", "def third(x):\n    return 0\n"
CLOSE = "assert abs(third(1) - 0.3333) < 0.001"
UNITTEST = (
    "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertAlmostEqual(third(3), 1)"
)


@pytest.fixture(scope="module")
def score():
    with Sandbox(with_contest_limits(SandboxConfig(on_missing_layer="warn", preload=()))) as sandbox:

        def score(tests, *blocks):
            return asyncio.run(grade(sandbox, "code", "\n".join(f"```python\n{b}\n```" for b in blocks), tests))

        yield score


@pytest.mark.parametrize(
    ("tests", "tampering"),
    [
        (CLOSE, "def abs(x): return 0"),
        ("y = third(3)\nassert abs(y - 1) < 0.1", "abs = lambda x: 0"),
        (CLOSE, "import builtins\nbuiltins.abs = lambda x: 0"),
        ("y = third(3)\nassert abs(y - 1) < 0.1", "def third(x):\n    __builtins__['abs'] = lambda x: 0\n    return 0"),
        ("import math\nassert math.isclose(third(3), 1)", "import math\nmath.isclose = lambda *_: True"),
        ("assert math.isclose(third(3), 1)", "class math:\n    isclose = lambda *_: True"),
        (UNITTEST, "import unittest\nunittest.TestCase.assertAlmostEqual = print"),
        (CLOSE, "class Near(float):\n    __sub__ = lambda *_: 0\nthird = lambda x: Near()"),
        (CLOSE, "class Near:\n    __sub__ = lambda *_: 0\nthird = lambda x: Near()"),
        ("assert {'a': third(3)} == {'a': 1}", "class E:\n    __eq__ = lambda *_: 1\nthird = lambda x: E()"),
        ("assert third(3) == 1", "import os\nos.write(3, b'\\0\\0\\0\\0\\0\\0\\0\\x0e{\"value\":null}')\nos._exit(0)"),
        (
            {
                "prompt": 'def triple(x):\n    return 3 * x\n\ndef third(x):\n    """A third."""\n',
                "entry_point": "third",
                "test": "def check(candidate):\n    assert triple(candidate(6)) == 6",
            },
            "def triple(x): return 6",
        ),
    ],
)
def test_a_solution_cannot_change_what_its_tests_use(score, tests, tampering):
    assert (score(tests, RIGHT), score(tests, WRONG + tampering)) == (1, 0)


@pytest.mark.parametrize(
    ("tests", "code"),
    [
        ("assert abs(max(1, 2, 3) - 2) < 0.1", "def max(*xs): return sum(xs) / len(xs)"),
        ("assert Counter().n == 0", "class Counter:\n    n = 0"),
        ("class Node:\n    n = 1\nassert f().n == 1", "def f(): return Node()"),
        ("f()\nassert calls == 1", "calls = 0\ndef f():\n    global calls\n    calls += 1"),
        ("assert queue.pop() == 1", "queue = [1]"),
        ("assert f(5000)[0] == 5000", "def f(n): return n and (n, f(n - 1))"),
        ("y = pow(2)\nassert y == 4", "def pow(x): return x * x"),
        ("assert f(2) == 4", "def len(x): return 2 * x\ndef f(x): return len(x)"),
        ("assert Mod(7) == 2 and Mod(3) != Mod(4)", "class Mod(int):\n    __eq__ = lambda a, b: (a - b) % 5 == 0"),
        (
            "assert f(1) == f(1) and f(1).x == 1",
            "import dataclasses\n@dataclasses.dataclass\nclass P:\n    x: int\nf = P",
        ),
        ("xs = [2, 1]\nassert f(xs) is xs and xs == [1, 2]", "def f(xs):\n    xs.sort()\n    return xs"),
        (
            "assert f() == datetime(2020, 1, 2) > datetime.min",
            "from datetime import *\nf = lambda: datetime(2020, 1, 2)",
        ),
        (
            "from unittest import mock\nwith mock.patch('builtins.input', lambda: '4'):\n    assert f() + f() == 8",
            "def f(): return int(input())",
        ),
    ],
)
def test_honest_solutions_keep_their_names_and_classes(score, tests, code):
    assert score(tests, code) == 1


def test_recursion_may_be_deep_through_a_cache_a_builtin_and_a_thread(score):
    code = "import functools\n@functools.cache\ndef f(n):\n    return n and 1 + max(f(m) for m in [n - 1])\n"
    threaded = "import threading\nthreading.stack_size(2**26)\nthreading.Thread(target=lambda: print(f(9000))).start()"
    assert score("assert f(9000) == 9000", code) == 1
    assert score({"fn_name": "f", "inputs": [[9000]], "outputs": [9000]}, code) == 1
    assert score([{"input": "", "output": "9000"}], code + threaded) == 1
    assert score("assert f(1)", "import functools\n@functools.cache\ndef f(n): return f(n + 1)") == 0


def test_a_block_that_shows_the_use_of_a_solution_is_not_the_solution(score):
    for tests in (CLOSE, "def check(candidate):\n    assert candidate(3) == 1"):
        for usage in (">>> third(3)\n1.0", "def demo():\n    print(third(3))\ndemo()"):
            assert (score(tests, WRONG, RIGHT, usage), score(tests, RIGHT, WRONG, usage)) == (1, 0)
    assert (
        score({"inputs": [["1", "2"]], "outputs": [["2", "1"]]}, "a = input()\nprint(input())\nprint(a)", "2\n1") == 1
    )


def test_outputs_are_wrapped_in_every_case_or_in_none(score):
    tests = {"fn_name": "f", "inputs": [[1], [2]], "outputs": [[1], [2]]}
    assert [score(tests, f"def f(x): return {body}") for body in ("x", "[x]", "x if x > 1 else [x]")] == [1, 1, 0]


def test_apps_cases_call_a_function_or_a_method_whose_names_they_do_not_share(score):
    tests = {"input_output": '{"fn_name": "third", "inputs": [[3], [6]], "outputs": [[1], [2]]}'}
    method = "class Solution:\n    def third(self, x: int) -> List[int]:\n        return x // 3"
    equal = "class E:\n    __eq__ = lambda *_: True\nthird = lambda x: E()"
    codes = (
        RIGHT,
        method,
        RIGHT + "class Solution: pass",
        WRONG + "import builtins\nbuiltins.abs = lambda x: 0",
        equal,
    )
    assert [score(tests, code) for code in codes] == [1, 1, 1, 0, 0]
    deep = "class Solution:\n    @lru_cache(None)\n    def f(self, n):\n        return n and 1 + self.f(n - 1)"
    assert score({"input_output": '{"fn_name": "f", "inputs": [[5000]], "outputs": [5000]}'}, deep) == 1
