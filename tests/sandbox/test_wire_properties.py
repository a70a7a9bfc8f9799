"""A program shares a process with the code that replies, so any bytes may come back."""

import asyncio
import contextlib
import json
import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxplay.sandbox import Sandbox, SandboxConfig, wire
from jaxplay.sandbox.results import parse_criteria, parse_reply, parse_step
from tests.properties import seeded


def values(floats):
    leaves = st.none() | st.booleans() | st.integers() | floats | st.text()
    keys = st.sampled_from(["value", "kind", "message", "function", "name", "parameters"]) | st.text(max_size=3)
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(keys, inner, max_size=3), max_leaves=12
    )


anything = values(st.floats())
steps = st.tuples(st.text(), st.floats(), st.booleans(), st.booleans(), st.lists(anything, max_size=2)).map(list)


@pytest.fixture(scope="module")
def pool():
    with Sandbox(SandboxConfig("warn", preload=())) as sandbox:
        yield sandbox


@seeded
@given(st.lists(st.binary(max_size=200), max_size=5), st.integers(1, 3))
def test_frames_come_back_as_they_were_sent_and_a_cut_one_is_noticed(payloads, cut):
    reader, writer = os.pipe()
    wire.write_all(writer, b"".join(map(wire.frame, payloads)) + wire.frame(b"last")[:-cut])
    os.close(writer)
    assert [wire.read_frame(reader) for _ in payloads] == payloads
    with pytest.raises(EOFError):
        wire.read_frame(reader)
    os.close(reader)


@seeded
@given(
    st.binary()
    | (anything | (anything | steps).map(lambda value: {"value": value})).map(lambda v: json.dumps(v).encode())
)
def test_any_reply_is_a_sound_value_or_the_programs_fault(payload):
    with contextlib.suppress(wire.ProgramError):
        value, fault = parse_reply(payload)
        assert fault is None or (value is None and fault.kind in wire.FaultKind)
        with contextlib.suppress(wire.ProgramError):
            assert all(isinstance(each, bool | str) for each in parse_criteria(value))
        step = parse_step(value, 20)
        assert (
            math.isfinite(step.reward) and abs(step.reward) <= wire.MAX_REWARD and len(step.observation.encode()) <= 80
        )


@seeded
@given(values(st.floats(allow_nan=False, allow_infinity=False)))
def test_any_json_value_survives_the_way_in_and_out(pool, value):
    assert asyncio.run(pool.run("def same(x): return x", call="same", args=[value])).value == value


@seeded
@given(st.binary(min_size=1, max_size=40))
def test_noise_on_the_channel_is_a_fault_and_harms_no_other_program(pool, noise):
    assert asyncio.run(pool.run(f"import os\nos.write(3, {noise!r})\nos._exit(0)")).fault
    assert asyncio.run(pool.run("print(1)")).output == "1\n"


def test_a_program_beyond_the_limit_is_refused_unread(pool):
    async def reset(code):
        async with pool.open(code) as env:
            return await env.reset(0)

    for result in (asyncio.run(pool.run(code := "#" * (2**20 + 1))), asyncio.run(reset(code))):
        assert result.fault.kind == "size" and "sandbox.max_program_chars" in result.fault.message
