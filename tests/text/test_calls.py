import json
import time
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxplay.text import ToolCall, tool_calls

FIND = ToolCall("find", {"city": "Oslo", "filter": {"stars": [4, 5], "open": True}})
STOP = ToolCall("stop", {})
ARGUMENTS = json.dumps(FIND.arguments)
XML_FIND = (
    "<function=find>\n<parameter=city>\nOslo\n</parameter>\n"
    '<parameter=filter>\n{"stars": [4, 5], "open": true}\n</parameter>\n</function>'
)


def block(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


@pytest.mark.parametrize(
    "reply",
    [
        f"Let me look.\n{block('find', ARGUMENTS)}\n{block('stop', '{}')} Done.",
        block("find", json.dumps(ARGUMENTS)) + '<tool_call>{"name": "stop"}',
        f"<think>{block('no', '{}')} or <tool_call>?</think>{block('find', ARGUMENTS)}{block('stop', '{}')}",
        f"<tool_call>\n{XML_FIND}\n</tool_call>\n<tool_call>\n<function=stop>\n</function>\n</tool_call>",
        f"{XML_FIND}\n</tool_call><function=stop></function>",
        f'{{"name": "find", "parameters": {ARGUMENTS}}}; {{"type": "function", "name": "stop", "parameters": {{}}}}',
        f'<|python_tag|>{{"parameters": {ARGUMENTS}, "name": "find"}}\n{{"name": "stop", "parameters": {{}}}}',
        '<function_calls>find(city="Oslo", filter={"stars": [4, 5], "open": true})\nstop()</function_calls>',
        "<function_calls>\nfind(\n city='Oslo', filter={'stars': (4, 5,), 'open': True},\n), stop( )\n",
    ],
)
def test_each_familys_syntax_gives_the_same_calls(reply):
    assert tool_calls(reply) == [FIND, STOP]


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Call find(city='Oslo').",
        '{"name": "Ada", "age": 36}',
        '{"name": "Ada", "likes": "parameters"}',
        "{1, 2}",
        f"<think>Perhaps {block('stop', '{}')}",
        f"{block('stop', '{}')}</think>No need.",
        f"Well. <think>Perhaps {block('stop', '{}')}",
        f"<think>a</think>Well. <think>Perhaps {block('stop', '{}')}",
    ],
)
def test_a_reply_without_an_attempt_has_no_calls(reply):
    assert tool_calls(reply) == []


@pytest.mark.parametrize(
    "reply",
    [
        "<tool_call>",
        "find</tool_call>",
        "<tool_call>[]</tool_call>",
        '<tool_call>{"arguments": {}}</tool_call>',
        '<tool_call>{"name": 3}</tool_call>',
        '<tool_call>{"name": "stop"} and more</tool_call>',
        block("stop", "{}") + block("find", '{"city": '),
        *(block("find", bad) for bad in ("[1]", '"Oslo"', '{"a": NaN}', '{"a": 1e999}', r'{"a": "\ud83d"}')),
        block("find", '{"a": ' + "[" * 100 + "]" * 100 + "}"),
        "<function=find><parameter=city>Oslo</function>",
        "<function=f><parameter=a>1<parameter=b>2</parameter></function>",
        "<function=f><parameter=a>1</function><function=g><parameter=b>2</parameter></function>",
        '{"name": "find", "parameters": {"city": "Os',
        "<function_calls></function_calls>",
        *(f"<function_calls>find({bad})" for bad in ("'Oslo'", "a=b", "a=1+1", "a=f'{1}'", "a={1}", "a=...", "**a")),
    ],
)
def test_a_broken_attempt_gives_none(reply):
    assert tool_calls(reply) is None


def test_python_calls_take_any_name_and_warn_of_nothing():
    reply = r"<function_calls>maps.get-route(from='a\d', to='''it's''', by=None, n=-1_0, x=.5)</function_calls>"
    with warnings.catch_warnings(record=True, action="always") as caught:
        (call,) = tool_calls(reply)
    assert call == ToolCall("maps.get-route", {"from": r"a\d", "to": "it's", "by": None, "n": -10, "x": 0.5})
    assert not caught


def test_python_calls_run_nothing(tmp_path):
    assert tool_calls(f"<function_calls>f(a=open({str(tmp_path / 'ran')!r}, 'w'))</function_calls>") is None
    assert not (tmp_path / "ran").exists()


def test_xml_values_are_json_unless_declared_strings():
    values = {"zip": "123", "n": "123", "on": "True", "text": " a\n\nb ", "quote": '"a"', "word": "NaN"}
    reply = "".join(f"<parameter={key}>\n{value}\n</parameter>" for key, value in values.items())
    reply = f"<function=f>{reply}</function>"
    tool = {"function": {"name": "f", "parameters": {"properties": {"zip": {"type": "string"}}}}}
    assert tool_calls(reply, [tool]) == [ToolCall("f", values | {"n": 123, "on": True})]
    assert tool_calls(reply)[0].arguments["zip"] == 123


STRING, NULL = {"type": "string"}, {"type": "null"}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"anyOf": [STRING, NULL]}, "12345", "12345"),
        ({"anyOf": [STRING, NULL]}, "null", None),
        ({"oneOf": [{"allOf": [{"$ref": "#/$defs/zip"}]}, NULL]}, "1", "1"),
        ({"$ref": "#/$defs/circle"}, "1", "1"),
        ({"type": ["string", "null"]}, "true", "true"),
        ({"type": ["string", "integer"]}, "1", 1),
        ({"type": ["string", "integer"]}, "1.10", "1.10"),
        ({"type": "string", "nullable": True}, "null", None),
        (STRING, "null", "null"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"enum": [1, "2"]}, "2", "2"),
        ({"enum": [1, "2"]}, "1", 1),
        ({"const": "true"}, "true", "true"),
        ({"pattern": "^[0-9]+$"}, "1", "1"),
        ({"type": "integer", "format": "int32"}, "1", 1),
        ({"type": "integer"}, "1.0", 1.0),
        ({"type": "float"}, "1.5", 1.5),
        ({"anyOf": 3, "$ref": "#/no/such", "type": [{}]}, "1", 1),
    ],
)
def test_an_xml_value_is_a_string_however_its_schema_says_so(schema, text, value):
    definitions = {"zip": STRING, "circle": {"anyOf": [{"$ref": "#/$defs/circle"}, STRING]}}
    definitions["all"] = {"properties": {"a": schema}}
    for parameters in (definitions["all"], {"additionalProperties": schema}, {"$ref": "#/$defs/all"}):
        tool = {"function": {"name": "f", "parameters": parameters | {"$defs": definitions}}}
        (call,) = tool_calls(f"<function=f><parameter=a>{text}</parameter></function>", [tool])
        assert repr(call.arguments) == repr({"a": value})


@pytest.mark.parametrize("reasoning", ["", "<think>x</think>", "It's x.</think>\n\n"])
@pytest.mark.parametrize("value", ["a</think>b", "</think>", "<think>", "<think>a\n</think>"])
def test_a_reasoning_tag_in_a_value_stays_there(reasoning, value):
    for call in (
        block("f", json.dumps({"s": value})),
        block("f", json.dumps(json.dumps({"s": value}))),
        json.dumps({"name": "f", "parameters": {"s": value}}),
        f"<function=f><parameter=s>{value}</parameter></function>",
        f"<function_calls>f(s={value!r})</function_calls>",
        f"<function_calls>f(s='''{value}''')</function_calls>",
    ):
        assert tool_calls(reasoning + call) == [ToolCall("f", {"s": value})]


def test_brackets_alone_make_no_list():
    (call,) = tool_calls("<function_calls>f(a=(1), b=(1,), c=())</function_calls>")
    assert call.arguments == {"a": 1, "b": [1], "c": []}


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
TAGS = st.sampled_from(["</tool_call>", "<tool_call>", "</function_calls>", "})", "<think>", "a</think>b"])
VALUES = st.recursive(SCALARS | TAGS, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=8)


@settings(deadline=None, database=None, max_examples=60)
@given(VALUES)
def test_any_json_value_survives(value):
    text = json.dumps(value)
    for reply in (
        block("f", f'{{"a": {text}}}'),
        f'{{"name": "f", "parameters": {{"a": {text}}}}}',
        f"<function_calls>f(a={text})</function_calls>",
        f"<function_calls>f(a={value!r})</function_calls>",
    ):
        assert tool_calls(reply) == [ToolCall("f", {"a": value})]


@pytest.mark.parametrize(
    "start",
    [
        "",
        "<tool_call>",
        '{"name": "f", "parameters": ',
        "<function=f>",
        "<function=f><parameter=a>",
        "<function_calls>",
    ],
)
def test_repetition_takes_linear_time(start):
    start += "f(a=" if start == "<function_calls>" else ""
    units = ["[", '{"a":', "(", "-", "1", " ", "\n", "'", "\\", "a", "'é', a=", "1)f(a=", "<tool_call>", "<function="]
    for unit in [*units, "<parameter=a>", "<parameter=a>x</parameter>", block("f", "{}")]:
        began = time.process_time()
        calls = tool_calls(start + unit * (100_000 // len(unit)) + "<tool_call>")
        assert time.process_time() - began < 2, unit
        assert calls is None
