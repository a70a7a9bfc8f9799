"""A reply's program against tests: Python that asserts, cases on standard input, or calls of a function."""

import ast
import base64
import json
import pickletools
import re
import secrets
import textwrap
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from jaxplay.data import Record
from jaxplay.sandbox import Sandbox, SandboxConfig
from jaxplay.text import after_reasoning

MAX_UNPACKED_BYTES = 2**30

# Contest solutions count on these without importing them, as LiveCodeBench's runner lets them.
_PRELUDE = """\
from string import *
from re import *
from collections import *
from heapq import *
from bisect import *
from copy import *
from math import *
from random import *
from statistics import *
from itertools import *
from functools import *
from operator import *
from io import *
from sys import *
from json import *
from builtins import *
from typing import *
from collections import Counter, OrderedDict, ChainMap
import string, re, datetime, collections, heapq, bisect, copy, math, random, statistics, itertools, functools, operator
import io, sys, json
sys.set_int_max_str_digits(50000)
"""
_RUNNER = Path(__file__).with_name("code_runner.py").read_text()
_REFEREE = _RUNNER + Path(__file__).with_name("code_referee.py").read_text()
_FENCED = re.compile(r"```([\w+ -]{0,20})\n(.*?)(?:```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)
_DEFINED = re.compile(r"^def (\w+)\(", re.MULTILINE)
_BOUND = re.compile(r"^[ \t]*(?:def|class) (\w+)|^(\w+) = lambda\b", re.MULTILINE)
_CALLED = re.compile(r"(?<![\w.])(\w+)\(")
_SESSION = re.compile(r"\s*(?:>>>|\$ |In \[|python3? |pip3? )")
_READS = re.compile(r"\binput\b|\bstdin\b|\b(?:open|read)\(0")


@dataclass(frozen=True)
class Tests:
    test: str = ""  # Python that raises if the program is wrong.
    checks: bool = False  # Whether it only defines check(candidate), as HumanEval's does.
    prompt: str = ""  # The start of the program, which a reply may go on from.
    function: str = ""  # With cases, "" means standard input.
    cases: tuple[tuple[Any, Any], ...] = ()
    packed: str = ""  # More cases, as LiveCodeBench stores them. Unpacked, a suite's would take gigabytes.


class AppsTests(Tests):
    """Cases given as `inputs` and `outputs`, where each of a function's outputs may be wrapped in a list."""


def with_contest_limits(config: SandboxConfig) -> SandboxConfig:
    sizes: dict[str, Any] = {
        "max_output_bytes": 2**26,
        "max_reply_bytes": 2**26,
        "memory_mib": 1024,
        "call_cpu_seconds": 6.0,
    }
    return replace(config, **{name: max(size, getattr(config, name)) for name, size in sizes.items()})


def read_tests(record: Record, name: str = "") -> Tests:
    """HumanEval's, LiveCodeBench's or APPS's fields, in the record or one level down. A ValueError gives the cause."""
    name = record.text("entry_point", "fn_name", "metadata.func_name", default=name)
    answer = record.structure("tests", "input_output", "answer")
    if isinstance(answer, Mapping):
        return read_tests(Record(answer), name)
    test = record.structure("test", "test_list") or answer
    if isinstance(test, list) and test and all(isinstance(line, str) for line in test):
        test = "\n".join([*record.texts("test_imports", "test_setup_code", required=False), *test])  # MBPP's.
    if isinstance(test, str):
        prompt = record.get("prompt") if name else ""
        return Tests(test, _only_defines_check(test), prompt if isinstance(prompt, str) else "", name)
    private = record.get("private_test_cases")
    packed = private if isinstance(private, str) and not private.lstrip().startswith("[") else ""
    if (inputs := record.structure("inputs")) is not None:
        if not isinstance(outputs := record.structure("outputs"), list) or not isinstance(inputs, list):
            raise ValueError("'inputs' and 'outputs' must be lists")
        answer = [{"input": given, "output": wanted} for given, wanted in zip(inputs, outputs, strict=True)]
    cases = _cases(answer or record.structure("public_test_cases") or [], name)
    cases += _cases([] if packed else record.structure("private_test_cases") or [], name)
    if not (_cases(_unpack(packed), name) if packed else ()) + cases:
        raise ValueError("there are no tests. Give Python that asserts, or a list of cases with 'input' and 'output'")
    return (Tests if inputs is None else AppsTests)(function=name, cases=cases, packed=packed)


def _only_defines_check(test: str) -> bool:
    """A test that ran nothing would pass every program."""
    try:
        body = ast.parse(test).body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"the test is not valid Python: {error}") from error
    defined = {each.name: each for each in body if isinstance(each, ast.FunctionDef | ast.ClassDef)}
    run = [node for each in body if each not in defined.values() for node in ast.walk(each)]
    used = {node.id for node in run if isinstance(node, ast.Name)}
    found_by_runner = any(
        "TestCase" in ast.dump(each)
        if isinstance(each, ast.ClassDef)
        else name.startswith("test") and not each.args.args
        for name, each in defined.items()
    )
    raises = any(isinstance(node, ast.Assert | ast.Raise) or "assert" in getattr(node, "attr", "") for node in run)
    if not ("check" in defined or used & defined.keys() or found_by_runner or raises):
        raise ValueError("the test checks nothing. It must assert, or define check(candidate) or test_ functions")
    return "check" in defined and "check" not in used and not found_by_runner


def _cases(cases: Any, function: str) -> tuple[tuple[Any, Any], ...]:
    """A function's arguments are a list, or lines of JSON; its result is then JSON too."""
    if not (isinstance(cases, list) and all(isinstance(c, Mapping) and {"input", "output"} <= c.keys() for c in cases)):
        raise ValueError("the tests must be a list of cases, each with 'input' and 'output'")
    pairs = [(case["input"], case["output"]) for case in cases]
    if not function:
        return tuple((_lines(given), _lines(wanted)) for given, wanted in pairs)
    if not all(
        isinstance(given, list) or (isinstance(given, str) and isinstance(wanted, str)) for given, wanted in pairs
    ):
        raise ValueError("a function's 'input' must be the list of its arguments")
    return tuple(
        (given, wanted)
        if isinstance(given, list)
        else (list(map(json.loads, given.strip().split("\n"))), json.loads(wanted))
        for given, wanted in pairs
    )


def _lines(text: Any) -> str:
    return "\n".join(map(str, text)) if isinstance(text, list) else str(text)


def _unpack(packed: str) -> Any:
    """It is a pickle of one string. That is read from the opcodes, since loading a pickle can run code."""
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(packed), MAX_UNPACKED_BYTES)
        return json.loads(next(value for _, value, _ in pickletools.genops(data) if isinstance(value, str)))
    except (ValueError, zlib.error, StopIteration) as error:
        raise ValueError(f"'private_test_cases' is damaged: {error}") from error


def program_in(reply: str, tests: Tests = Tests()) -> str:
    """The last block of Python that is a solution, and does not just show how to use one; or else the whole reply."""
    text = after_reasoning(reply).replace("\r\n", "\n")
    found = [(name.strip().lower(), code) for name, code in _FENCED.findall(text) if code.strip()]
    blocks = (
        [code for name, code in found if name.startswith("py")] or [code for name, code in found if not name] or [text]
    )
    wanted = {tests.function} if tests.function else set(re.findall(r"\w+", tests.test))
    earlier, ranks = set[str](), []
    for place, code in enumerate(blocks):
        defined = {a or b for a, b in _BOUND.findall(code)}
        stands_alone = not (earlier - defined).intersection(_CALLED.findall(code))
        fits = bool(defined) if wanted else bool(_READS.search(code))
        named = bool(defined & wanted)
        ranks.append((not _SESSION.match(code), named, named or stands_alone, fits, place))
        earlier |= defined
    return blocks[max(ranks)[-1]]


async def first_failure(sandbox: Sandbox, reply: str, tests: Tests) -> str:
    """Empty if every test passes. What a case expects never enters the sandbox."""
    code = program_in(reply, tests)
    if not code.strip():
        return "there is no program"
    if tests.test:
        return await _failed_assertion(sandbox, code, tests)
    code = textwrap.dedent(code)
    cases = tests.cases + (_cases(_unpack(tests.packed), tests.function) if tests.packed else ())
    may_be_wrapped = isinstance(tests, AppsTests) and all(isinstance(w, list) and len(w) == 1 for _, w in cases)
    readings = {False, may_be_wrapped}  # Whether the outputs are wrapped. One reading must fit every case.
    for number, (given, wanted) in enumerate(cases, 1):
        if tests.function:
            result = await sandbox.run(_RUNNER, call="call", args=[_PRELUDE, code, tests.function, given])
            readings = {wrapped for wrapped in readings if result.value == (wanted[0] if wrapped else wanted)}
        else:
            result = await sandbox.run(_RUNNER, call="script", args=[_PRELUDE, code], stdin=given)
        if result.fault:
            return f"case {number}: {result.fault}"
        if not (readings if tests.function else _same_output(result.output, wanted)):
            return f"case {number}: wrong answer"
    return ""


async def _failed_assertion(sandbox: Sandbox, code: str, tests: Tests) -> str:
    prompt, name = tests.prompt, tests.function
    if prompt and not re.search(rf"^[ \t]*def {re.escape(name)}\(", code, re.MULTILINE):  # It is the function's body.
        indented = code.lstrip("\n").startswith((" ", "\t"))
        code = f"{prompt}\n{code if indented else textwrap.indent(code, '    ')}"
    else:
        code = textwrap.dedent(code)
    prompt = prompt if _parses(prompt) else ""  # It may be words, or stop in mid-statement.
    if tests.checks and not (name := name or next(reversed(_DEFINED.findall(code)), "")):
        return "the program defines no function"
    receipt = secrets.token_hex(8)  # A program that writes a reply of its own does not have it.
    result = await sandbox.run(_REFEREE, call="asserts", args=[prompt, code, tests.test, name, tests.checks, receipt])
    return str(result.fault or ("" if result.value == receipt else "the tests did not run to their end"))


def _parses(source: str) -> bool:
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _same_output(output: str, wanted: str) -> bool:
    """Line by line, without the spaces at their ends. Numbers are compared by their exact values."""
    ours, theirs = ([line.strip() for line in text.strip().split("\n")] for text in (output, wanted))
    try:
        return len(ours) == len(theirs) and all(
            a == b or list(map(Decimal, a.split())) == list(map(Decimal, b.split()))
            for a, b in zip(ours, theirs, strict=True)
        )
    except InvalidOperation:
        return False
