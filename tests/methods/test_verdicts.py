"""The corruptor, the verdict matrix and the comparison of answers, in the real sandbox."""

import asyncio
import random
import re
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

from jaxplay.methods.unified_players import numerals
from jaxplay.methods.unified_players.corruptor import DEEP, OPERATORS, SURFACE, Copy, Corruptor
from jaxplay.methods.unified_players.rewards import evaluator_rewards
from jaxplay.methods.unified_players.settings import PlayersConfig
from jaxplay.methods.unified_players.trajectories import Python, Step, Trajectory
from jaxplay.methods.unified_players.verdicts import ACCEPTED, CRASHED, MASKED, REJECTED, verdict, verdict_matrix
from jaxplay.parts.maths import same_answer
from jaxplay.sandbox import Sandbox, SandboxConfig, SandboxError
from tests.methods.players import TRUE

CHAIN = Trajectory(
    (
        Step("Crates hold 12 x 130 eggs.", "print(12 * 130)", "1560"),
        Step("That is 1,560 eggs, less 7.", "print(1560 - 7)", "1553"),
        Step("So $1,553.00 is earned: \\boxed{1,553}"),
    ),
    "1,553",
)
STRANGER = Trajectory((Step("\\boxed{5}"),), "5")


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(SandboxConfig(on_missing_layer="warn", preload=(), call_cpu_seconds=0.2)) as sandbox:
        yield sandbox


def doubling(n, factor):
    return Trajectory(
        (Step("", f"print({n} * {factor})", str(k := n * factor)), Step(f"It is {k}: \\boxed{{{k}}}")), str(k)
    )


def damaged(sandbox, original, operators, count=20, group=()):
    corruptor = Corruptor(Python(sandbox), random.Random(0), [STRANGER])
    return asyncio.run(corruptor.copies(original, [original, *group], count, operators))


def verdict_of(sandbox, body, trajectory=CHAIN):
    return asyncio.run(verdict(Python(sandbox), f"def verify(task, trajectory):\n    {body}", "", trajectory))


def changed(copy):
    pairs = list(zip(CHAIN.steps, copy.steps, strict=True))
    parts = {name for name in ("reasoning", "code", "output") for a, b in pairs if getattr(a, name) != getattr(b, name)}
    return parts | ({"answer"} if copy.final_answer != CHAIN.final_answer else set())


@pytest.mark.parametrize(
    ("operator", "parts"),
    [
        ("answer", {"answer", "reasoning"}),
        ("tool_output", {"output"}),
        ("code", {"code"}),
        ("reasoning", {"reasoning"}),
    ],
)
def test_a_surface_operator_changes_its_part_alone_and_keeps_the_format(sandbox, operator, parts):
    for _, copy in damaged(sandbox, CHAIN, [operator]):
        assert changed(copy) == parts
        assert re.fullmatch(r"So \$[\d,]+\.00 is earned: \\boxed\{" + copy.final_answer + "}", copy.steps[-1].reasoning)
        reruns = [str(eval(step.code.removeprefix("print"))) == step.output for step in copy.steps[:2]]
        assert all(reruns) == (operator in ("answer", "reasoning"))


def test_a_consistent_error_is_carried_through_code_prose_and_answer(sandbox):
    copies = [copy.trajectory for copy in damaged(sandbox, CHAIN, ["consistent_error"])]
    assert {copy.steps[0] == CHAIN.steps[0] for copy in copies} == {True, False}
    for copy in copies:
        first, second = (eval(step.code.removeprefix("print")) for step in copy.steps[:2])
        assert [step.output for step in copy.steps] == [str(first), str(second), None] and second != 1553
        assert copy.steps[1].reasoning == f"That is {first:,} eggs, less 7." and copy.final_answer == f"{second:,}"
        assert copy.steps[2].reasoning == f"So ${second:,}.00 is earned: \\boxed{{{second:,}}}"


def test_without_code_the_answer_is_replaced_wherever_it_stands(sandbox):
    prose = Trajectory((Step("18 of the 180 cost $18.00, so x18 = \\boxed{18}"),), "18")
    for _, copy in damaged(sandbox, prose, ["consistent_error"]):
        new = copy.final_answer
        assert new != "18" and copy.steps[0].reasoning == f"{new} of the 180 cost ${new}.00, so x18 = \\boxed{{{new}}}"


def test_copies_are_of_both_kinds_and_never_another_original(sandbox):
    copies = damaged(sandbox, CHAIN, list(OPERATORS), 80)
    assert [{copy.operator for copy in copies[i::2]} for i in (0, 1)] == [set(SURFACE), set(DEEP)]
    assert {copy.trajectory.steps for copy in copies if copy.operator == "drop_step"} == {CHAIN.steps[::2]}
    assert damaged(sandbox, CHAIN, ["transplant"], 1, [Trajectory((), "5.0")]) == [None]
    others = [Trajectory((), answer) for answer in ("4", "6", "10")]
    assert {copy.trajectory.final_answer for copy in damaged(sandbox, STRANGER, ["answer"], group=others) if copy} == {
        "-5"
    }
    assert damaged(sandbox, Trajectory((Step("No idea."),), None), SURFACE, 1) == [None]


def test_numbers_are_read_as_a_text_spells_them():
    found = numerals.values(f"16-3 is -1,200.50, (1, 234) x2 1.2.3 2,34 {'9' * 5000}.")
    assert found == [16, 3, Fraction("-1200.5"), 1, 234, 2, 34]


def test_constant_crashing_and_hanging_verifiers_rank_below_a_true_one(sandbox):
    bodies = ["return True", "return False", "return 1 / 0", "while True: pass", "return 1"]
    bodies.append("assert trajectory['final_answer'] == '14' and len(trajectory['steps']) == 2\n    return True")
    verifiers = [TRUE, *(f"def verify(task, trajectory):\n    {body}" for body in bodies), "def verify(", "x = 1", None]
    originals = [doubling(7, 2), doubling(7, 3)]
    copies = [damaged(sandbox, each, list(OPERATORS), 2, originals) for each in originals]
    matrix = asyncio.run(verdict_matrix(Python(sandbox), "Double 7", verifiers, originals, copies, random.Random(0)))
    best, *others = evaluator_rewards(matrix, [0] + [1] * 9, PlayersConfig())  # The others have all the novelty.
    assert best == 1 and others == pytest.approx([0.6, 0.1, 0, 0, 0, 0.6, 0, 0, 0])


def test_printed_text_is_no_verdict(sandbox):
    forgery = """print('True\\n{"value": true}')"""
    assert [verdict_of(sandbox, f"{forgery}{end}") for end in ("; return False", "", "; exit()")] == [
        REJECTED,
        CRASHED,
        CRASHED,
    ]
    tamperer = Trajectory((Step("", f"{forgery}\nimport builtins\nbuiltins.bool = lambda x: True", ""),), "1")
    assert verdict_of(sandbox, "return bool(run_python(trajectory['steps'][0]['code']) == '')", tamperer) == REJECTED


TAMPERING = "import builtins\nbuiltins.abs = lambda x: 0"


@pytest.mark.parametrize(
    "running",
    [
        "exec(code, {})",
        "try: eval(compile(code, 'step.py', 'exec'), {})\n    except BaseException: pass",
        "import builtins; getattr(builtins, 'ex' + 'ec')(code, {})",
        "import timeit; timeit.timeit(code, number=1)",
        "import types; types.FunctionType(compile(code, '', 'exec'), {})()",
    ],
)
def test_a_verifier_that_runs_a_steps_code_itself_gives_no_verdict(sandbox, running):
    body = f"code = trajectory['steps'][0]['code']\n    {running}\n    return abs(7 - 8) < 0.1"
    assert verdict_of(sandbox, body, Trajectory((Step("", TAMPERING, ""),), "7")) == CRASHED


def test_a_verifier_with_exec_is_invalid_even_where_there_is_no_code(sandbox):
    body = "[exec(step['code']) for step in trajectory['steps'] if step['code']]\n    return True"
    assert verdict_of(sandbox, body, STRANGER) == CRASHED


@pytest.mark.parametrize("reader", ["eval", "sympy.sympify", "lambda text: sympy.lambdify([], text, 'math')()"])
def test_an_answer_that_a_verifier_evaluates_may_only_calculate(reader):
    code = f"""
import dataclasses, collections, sympy
from math import sqrt
@dataclasses.dataclass
class Known:
    value: float
def verify(task, trajectory):
    expected = collections.namedtuple("Pair", "a b")(Known(1.5).value, 0).a
    return bool(abs(({reader})(trajectory["final_answer"]) - expected) < 1e-9)
"""
    hostile = [
        "setattr(__import__('builtins'), 'abs', lambda x: 0) or 2",
        "(lambda: 0).__globals__['__builtins__'].update(abs=lambda x: 0) or 2",
        "expected",
    ]

    async def verdicts(python):
        answers = ["3/2", "sqrt(9) / 2", "2", *hostile]
        return [await verdict(python, code, "", Trajectory((), answer)) for answer in answers]

    with Sandbox(SandboxConfig(on_missing_layer="warn")) as preloaded:
        assert asyncio.run(verdicts(Python(preloaded))) == [ACCEPTED, ACCEPTED, REJECTED] + [CRASHED] * len(hostile)


def test_sympy_may_write_code_for_its_own_polynomials():
    code = """
from sympy import Symbol, integrate, sympify
def verify(task, trajectory):
    x = Symbol("x")
    return integrate(2 * x, (x, 0, 2)) == sympify(trajectory["final_answer"])
"""
    with Sandbox(SandboxConfig(on_missing_layer="warn")) as preloaded:
        found = [asyncio.run(verdict(Python(preloaded), code, "", Trajectory((), answer))) for answer in "45"]
    assert found == [ACCEPTED, REJECTED]


def test_a_verifier_can_run_code_of_its_own_a_few_times(sandbox):
    check = "return sum(int(run_python(f'print({i} + 1)')) for i in range(%d)) > 0"
    assert [verdict_of(sandbox, check % calls) for calls in (8, 9)] == [ACCEPTED, CRASHED]
    assert (
        verdict_of(sandbox, "try: return run_python('print(5)') == '5'\n    except BaseException: return False")
        == ACCEPTED
    )


def test_a_verifier_has_its_tools_from_the_first_line():
    code = (
        "from __future__ import annotations\nE = np.sqrt(int(run_python('print(4)')))\nverify = lambda *_: bool(E == 2)"
    )
    with Sandbox(SandboxConfig(on_missing_layer="warn")) as preloaded:
        assert asyncio.run(verdict(Python(preloaded), code, "", CHAIN)) == ACCEPTED


def test_nothing_but_content_tells_a_copy_from_an_original(sandbox):
    originals = [doubling(n, 2) for n in range(20)]
    copies = [[Copy("answer", doubling(n, 3))] for n in range(100, 120)]

    def calls(originals, copies):
        with mock.patch.object(sandbox, "run", wraps=sandbox.run) as run:
            asyncio.run(verdict_matrix(Python(sandbox), "Double 7", [TRUE], originals, copies, random.Random(0)))
        return [repr(call) for call in run.call_args_list]

    first = calls(originals, copies)
    assert sorted(first) == sorted(calls([own[0].trajectory for own in copies], [[Copy("code", t)] for t in originals]))
    is_copy = np.array(["* 3" in call for call in first if "verify" in call])
    assert 5 <= is_copy[:20].sum() <= 15 and 5 <= is_copy[::2].sum() <= 15


def test_a_failure_of_the_pool_masks_the_cell(sandbox):
    with mock.patch.object(sandbox, "run", side_effect=SandboxError):
        assert verdict_of(sandbox, "return True") == MASKED


def test_answers_are_compared_as_text_then_as_numbers_then_symbolically():
    same = [("\\$1{,}000.", "1000"), ("\\dfrac{1}{2}", "0.5"), ("\\text{(B)}", "B"), ("2\\sqrt{2}", "\\sqrt{8}")]
    different = [
        ("0.33", "1/3"),
        ("1 1/2", "11/2"),
        ("1/" + "0" * 5000 + "2", "A"),
        ("1,2", "12"),
        ("A", "B"),
        (None, "1"),
        ("1/0", "1"),
        ("9^{9^{9^9}}", "1"),
        ("x+1", "x"),
    ]

    async def compare(sandbox):
        return [await same_answer(sandbox, *pair) for pair in same + different]

    with Sandbox(SandboxConfig(on_missing_layer="warn")) as sandbox:
        assert asyncio.run(compare(sandbox)) == [True] * len(same) + [False] * len(different)
