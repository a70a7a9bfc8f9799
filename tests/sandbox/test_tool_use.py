"""The base class of tool-use programs, as SPADE's released programs expect it, and its tools from outside."""

import asyncio
import json

import pytest

from jaxplay.sandbox import FaultKind, Sandbox, SandboxConfig
from jaxplay.sandbox.tool_use import ToolUseBaseEnv


class ShopEnv(ToolUseBaseEnv):
    def reset(self, seed=None):
        self._tools = {"echo": {"description": "Repeats.", "parameters": {"type": "object"}}, "fail": {}}
        self._expected_answer = "$1,200.50"
        return "Go.", {}

    def tool_echo(self, value):
        return json.dumps(value)

    def tool_fail(self):
        raise KeyError("shelf")

    def solution(self):
        return "It is 1200.5"


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def test_tools_become_openai_schemas_with_defaults():
    empty = {"type": "object", "properties": {}}
    assert ShopEnv(extra=1).get_tools() == [
        {"type": "function", "function": {"name": "echo", "description": "Repeats.", "parameters": {"type": "object"}}},
        {"type": "function", "function": {"name": "fail", "description": "", "parameters": empty}},
    ]


def test_only_a_call_that_succeeds_is_recorded_and_none_takes_a_turn():
    env = ShopEnv()
    assert env.execute_tool("echo", {"value": 1}) == {"output": "1", "returncode": 0}
    failures = [env.execute_tool(*each) for each in (("fail", {}), ("absent", {}), ("echo", {"other": 1}))]
    assert [failure["returncode"] for failure in failures] == [1, 1, 1]
    assert "shelf" in failures[0]["output"]
    assert (env._call_history, env.turn_count) == ([{"name": "echo", "arguments": {"value": 1}, "result": "1"}], 0)


@pytest.mark.parametrize(
    ("action", "reward", "terminated", "shown"),
    [
        ("<answer> 1200.505 </answer>" + call("fail"), 1, True, ""),
        ("<answer>1200.52</answer>" + call("echo", value=77), 0, False, "not right"),
        (call("echo", value={"a": {"b": 1}}) + call("fail"), 0, False, '{"a": {"b": 1}}'),
        (call("absent"), 0, False, "no tool"),
        ("<tool_call>{</tool_call>", -0.1, False, "<answer>"),
        ("Hm.", -0.1, False, "<answer>"),
    ],
)
def test_a_step_checks_an_answer_first_and_the_last_turn_shows_the_solution(action, reward, terminated, shown):
    env = ShopEnv(max_turns=2)
    observation, *rest = env.step(action)
    assert (shown in observation, rest) == (True, [reward, terminated, False, {}])
    observation, *rest = env.step(action)
    assert rest == ([1, True, False, {}] if terminated else [0, False, True, {}])
    assert terminated or "It is 1200.5" in observation


def test_answers_ignore_case_and_feedback_repeats_the_pending_instruction():
    env = ShopEnv()
    env._expected_answer, env._user_messages, env._current_msg = "Done", ["Pay.", "Ship."], 1
    assert [env._check_answer(answer) for answer in (" dONE ", "done!", "nan")] == [True, False, False]
    assert "2 of 2 is still open: Ship." in env.step("<answer>no</answer>")[0]


@pytest.fixture(scope="module")
def plain():
    with Sandbox(SandboxConfig("warn", preload=())) as sandbox:
        yield sandbox


def opened(sandbox, tools, then=None):
    code = f"""
class AEnv(ToolUseBaseEnv):
    def reset(self, seed=None):
        self._message_criteria = [lambda state: state.get("n") == 2, lambda state: True]
        return "Go.", {{}}
    def get_tools(self): return {tools}
    def tool_set(self, n): self._state["n"] = n
    def execute_tool(self, name, arguments): return {{"output": self.tool_set(**arguments)}}
"""

    async def run():
        async with sandbox.open(code, max_turns=1) as env:
            start = await env.reset(0)
            return await then(env) if then else start

    return asyncio.run(run())


def test_calls_reach_the_program_and_use_no_turn(plain):
    async def then(env):
        before, steps = await env.criteria(), [await env.call("set", {"n": n}) for n in (1, 2)]
        return before, [step.done for step in steps], await env.criteria()

    assert opened(plain, "[]", then) == ([False, True], [False, False], [True, True])
    assert opened(plain, r"[{'function': {'name': 'a\ud800'}}]").tools == ({"function": {"name": "a?"}},)


@pytest.mark.parametrize(
    "tools",
    [
        "{'a': 1}",
        "['a']",
        "[{'function': {'name': 'a', 'parameters': 3}}]",
        "[{'function': {'name': 'a', 'parameters': {'type': str}}}]",
        "[{'function': {'name': 'a', 'parameters': reduce(lambda a, _: {'x': a}, range(99), {})}}]",
    ],
)
def test_a_schema_that_would_trouble_a_template_is_the_programs_fault(plain, tools):
    assert opened(plain, tools).fault.kind == FaultKind.MALFORMED


def test_a_program_may_import_math_verify():
    with Sandbox(SandboxConfig("warn", call_cpu_seconds=20)) as sandbox:
        code = "from math_verify import parse, verify\nprint(verify(parse('$1/2$'), parse('0.5')))"
        assert asyncio.run(sandbox.run(code)).output == "True\n"
