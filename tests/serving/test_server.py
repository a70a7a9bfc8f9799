"""The real `openai` client against the server, on loopback."""

import asyncio
import contextlib
import json
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import openai
import pytest
from aiohttp import web

from jaxplay.devices.backend import Backend
from jaxplay.sampling import Completion, Engine, SamplerConfig, Sampling
from jaxplay.sampling.requests import Requests
from jaxplay.sampling.settings import ANYONE
from jaxplay.serving.server import ServerOptions, application
from jaxplay.text import Conversation, Tokenizer
from tests.tiny import one_device, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The client says so of /v1/completions.

HELLO = [{"role": "user", "content": "the quick fox"}]
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"properties": {"a": {"type": "integer"}}}}}]


def answered(*ids):
    """A conversation with the calls a, b and c, and then a result for each of `ids`."""
    calls = [{"id": name, "type": "function", "function": {"name": "add", "arguments": "{}"}} for name in "abc"]
    results = [{"role": "tool", "tool_call_id": name, "content": f"@{place}"} for place, name in enumerate(ids)]
    return [*HELLO, {"role": "assistant", "reasoning_content": "I ponder.", "tool_calls": calls}, *results]


@contextlib.contextmanager
def client_of(engine, key="none", **options):
    async def start():
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()

    runner = web.AppRunner(application([engine], "tiny", ServerOptions(**options)), handler_cancellation=True)
    (loop := asyncio.new_event_loop()).run_until_complete(start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        url, direct = f"http://127.0.0.1:{runner.addresses[0][1]}/v1", openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=direct) as client:
            yield client
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def post(client, body, **headers):
    request = urllib.request.Request(f"{client.base_url}chat/completions", body, headers)
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    return caught.value.status, json.load(caught.value)["error"]["message"]


@pytest.fixture(scope="module")
def engine(tiny_folder):
    model, config = tiny_model(), SamplerConfig(2048, max_sequences=4, prefill_tokens=32, decode_steps=2)
    engine = Engine(model.config, Tokenizer.load(tiny_folder), config, one_device(), Backend())
    engine.load(model)
    return engine


@pytest.fixture
def client(engine):
    with client_of(engine) as client:
        yield client


def test_a_reply_is_the_engines_own_whole_or_streamed(engine):
    (conversation := Conversation(engine.tokenizer)).add_user(HELLO[0]["content"])
    prompt = conversation.prompt()
    text = engine.tokenizer.decode(asyncio.run(engine.generate(prompt, Sampling(20, 0.0))).tokens)
    options = {"model": "any", "max_tokens": 20, "temperature": 0}
    with client_of(engine) as client:
        assert [model.id for model in client.models.list()] == ["tiny"]
        whole = client.chat.completions.create(messages=HELLO, **options)
        assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (text.lstrip(), "length")
        assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (len(prompt), 20)
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        *chunks, last = client.chat.completions.create(messages=HELLO, **options, **streaming)
        assert len(chunks) > 2 and "".join(c.choices[0].delta.content or "" for c in chunks) == text.lstrip()
        assert last.usage == whole.usage
        names = {i: name for name, i in engine.tokenizer.controls.items()}
        spelled = "".join(names.get(i) or engine.tokenizer.decode([i]) for i in prompt)
        for given in (prompt, spelled):
            assert client.completions.create(prompt=given, **options).choices[0].text == text
            assert (
                "".join(c.choices[0].text for c in client.completions.create(prompt=given, stream=True, **options))
                == text
            )


def test_concurrent_requests_share_batches_and_keep_their_seeds(client, engine, monkeypatch):
    def ask(seed):
        choices = client.completions.create(model="", prompt="the", max_tokens=100, seed=seed, n=2).choices
        return [choice.text for choice in choices]

    alone, sizes, decode = list(map(ask, range(6))), [], engine._device.batcher.decode
    monkeypatch.setattr(
        engine._device.batcher, "decode", lambda own, *rest: sizes.append(len(own.sequences)) or decode(own, *rest)
    )
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ask, range(6))) == alone
    assert max(sizes) == 4 and len({text for pair in alone for text in pair}) == 12


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_frees_its_slots(client, engine, stream, monkeypatch):
    commit, before = Requests.commit, engine.usage.sampled_tokens
    monkeypatch.setattr(Requests, "commit", lambda *given: time.sleep(0.02) or commit(*given))  # 20 s for the reply.
    options = {"model": "", "messages": HELLO, "n": 6, "temperature": 0}
    if stream:
        with client.chat.completions.create(stream=True, **options) as chunks:
            next(chunks)
    else:
        with pytest.raises(openai.APITimeoutError):
            client.chat.completions.create(timeout=0.3, **options)
    assert client.chat.completions.create(model="", messages=HELLO, max_tokens=1).choices
    requests = engine._requests_of(ANYONE)
    assert not requests.asking and not requests.scheduler.running and engine.usage.sampled_tokens - before < 2000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"messages": [{"role": "user", "content": "z" * 3000}]}, "maximum context length is 2,048"),
        ({"messages": [{"role": "user", "content": "z" * 10**6}]}, "far beyond"),
        ({"temperature": -1}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"presence_penalty": 1}, "does not support presence_penalty"),
        ({"extra_body": {"min_tokens": 10}}, "does not support min_tokens"),
        ({"extra_body": {"ignore_eos": True}}, "does not support ignore_eos"),
        ({"extra_body": {"guided_choice": ["yes", "no"]}}, "does not support guided_choice"),
        ({"extra_body": {"guided_json": {}}}, "does not support guided_json"),
        ({"extra_body": {"tomorrows_sampler": 1}}, "does not support tomorrows_sampler"),
        ({"extra_body": {"logprobs": 0}}, "does not support logprobs"),
        ({"extra_body": {"chat_template_kwargs": {"date": "today"}}}, "chat_template_kwargs.date"),
        ({"extra_body": {"chat_template_kwargs": {"enable_thinking": "no"}}}, "enable_thinking"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "A", "prefix": True}]}, "message with prefix"),
        ({"messages": answered("a", "z")}, "tool_call_id .{1,2}z.{1,2} names no call"),
        ({"messages": answered("a", "a")}, "tool_call_id .{1,2}a.{1,2} names no call"),
        ({"messages": answered("b")}, "No result has the tool_call_id"),
        ({"tools": [{"name": "f"}]}, r"tools\[0\] must have the form"),
        ({"tool_choice": "required"}, "not among the tools"),
        ({"stream": True, "extra_body": {"stop_token_ids": list(range(20))}}, "stop ids"),
    ],
)
def test_a_bad_request_gets_its_cause(client, options, message):
    with pytest.raises(openai.BadRequestError, match=message):
        client.chat.completions.create(**{"model": "", "messages": HELLO} | options)


@pytest.mark.parametrize("prompt", [[-1], [[1], [-(2**70)]], [2**40], [], [[]], ["a", 1]])
def test_a_bad_prompt_gets_a_400(client, prompt):
    with pytest.raises(openai.BadRequestError, match="prompt"):
        client.completions.create(model="", prompt=prompt)


@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
def test_a_body_that_is_not_in_its_encoding_gets_a_400(client, encoding):
    status, message = post(client, json.dumps({"messages": HELLO}).encode(), **{"Content-Encoding": encoding})
    assert status == 400 and "Content-Encoding" in message


def test_fields_that_change_nothing_are_accepted(client):
    fields = {"user": "ada", "metadata": {"a": "b"}, "store": True, "min_tokens": 0, "ignore_eos": False}
    fields |= {"presence_penalty": 0.0, "logit_bias": {}, "bad_words": [], "guided_choice": None, "logprobs": False}
    fields |= {"spaces_between_special_tokens": True}
    assert client.chat.completions.create(model="", messages=HELLO, max_tokens=1, extra_body=fields).choices


def test_keys_sizes_and_web_pages(engine, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", "secret")
    with client_of(engine, "secret", key_variable="SERVER_KEY") as client:
        assert client.models.list().data
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
        assert post(client, b"{}")[0] == 401
    with client_of(engine, max_request_mib=1) as client:
        assert post(client, b" " * (2**20 + 1)) == (413, "A request may have 1 MiB. See --max-request-mib.")
        assert post(client, b"{}", Origin="http://page.test")[0] == 403
        assert [post(client, body)[0] for body in (b"", b"[]", b"\xff", b'{"a":' + b"[" * 10**5)] == [400] * 4


def saying(tiny_folder, text, template=None):
    """An engine that says `text`, a token at a time."""
    files = {path.name: path.read_bytes() for path in tiny_folder.iterdir()}
    tokenizer, prompts = Tokenizer(files | ({"chat_template.jinja": template.encode()} if template else {})), []

    async def generate(prompt, sampling, seed, client, listener):
        prompts.append(tokenizer.decode(prompt))
        for token in (tokens := [*tokenizer.encode(text), *tokenizer.stop_ids]):
            listener([token])
        return Completion(tokens, [], "stop")

    engine = type("Scripted", (SimpleNamespace,), {"__hash__": object.__hash__})
    return engine(tokenizer=tokenizer, config=SamplerConfig(), generate=generate, prompts=prompts)


CALL = '<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>'


@pytest.mark.parametrize(
    ("text", "options", "reasoning", "content", "calls"),
    [
        (
            f"<think>\nOr {CALL}?\n</think>\n\nSo \U0001f600 <b.\n{CALL}\n{CALL}",
            {},
            f"Or {CALL}?",
            "So \U0001f600 <b.",
            2,
        ),
        (CALL * 2, {"parallel_tool_calls": False}, None, None, 1),
        ('{"name": "add", "parameters": {"a": 1}}', {}, None, None, 1),
        ("Well <tool_call>{oops", {}, None, "Well <tool_call>{oops", 0),
        (CALL, {"tool_choice": "none"}, None, CALL, 0),
        ('add", "arguments": {"a": 1}}</tool_call>', {"tool_choice": "required"}, None, None, 1),
        ('", "arguments": {"a": 1}}</tool_call>', {"tool_choice": TOOLS[0]}, None, None, 1),
        ("one EN two END three", {"stop": ["END"], "tools": None}, None, "one EN two ", 0),
    ],
)
def test_calls_and_reasoning_are_the_same_whole_or_streamed(tiny_folder, text, options, reasoning, content, calls):
    options = {k: v for k, v in ({"model": "", "messages": HELLO, "tools": TOOLS} | options).items() if v is not None}
    with client_of(saying(tiny_folder, text)) as client:
        chunks = [chunk.choices[0] for chunk in client.chat.completions.create(stream=True, **options)]
        choice = client.chat.completions.create(**options).choices[0]
    assert (getattr(choice.message, "reasoning_content", None), choice.message.content) == (reasoning, content)
    for name, whole in (("reasoning_content", reasoning), ("content", content)):
        assert "".join(getattr(chunk.delta, name, None) or "" for chunk in chunks) == (whole or "")
    for found in (choice.message.tool_calls or [], [call for chunk in chunks for call in chunk.delta.tool_calls or ()]):
        assert [(call.function.name, call.function.arguments) for call in found] == [("add", '{"a": 1}')] * calls
    assert choice.finish_reason == chunks[-1].finish_reason == ("tool_calls" if calls else "stop")


THINKING = (
    "{% for m in messages %}<|user|>{{ m.reasoning_content }}{{ m.content }}{% endfor %}"
    "{{ '<|assistant|>' ~ '<think>\\n' * enable_thinking if add_generation_prompt }}"
)


@pytest.mark.parametrize("opened", [True, False])
@pytest.mark.parametrize(("stop", "content"), [("\n", "Paris</b> is it."), ("</", "Paris"), ("<", "Paris")])
def test_a_stop_string_counts_only_in_the_content(tiny_folder, stop, content, opened):
    text = "<think>" * (not opened) + "Let me see.\nSure.</think>\n\nParis</b> is it.\nNext line."
    options = {"model": "", "messages": HELLO, "stop": [stop]}
    with client_of(saying(tiny_folder, text, THINKING), thinking=opened) as client:
        message = client.chat.completions.create(**options).choices[0].message
        deltas = [chunk.choices[0].delta for chunk in client.chat.completions.create(stream=True, **options)]
    assert (message.reasoning_content, message.content) == ("Let me see.\nSure.", content)
    assert "".join(delta.content or "" for delta in deltas) == content


def test_a_call_in_unclosed_reasoning_is_no_call(tiny_folder):
    with client_of(saying(tiny_folder, CALL, THINKING), thinking=True) as client:
        message = client.chat.completions.create(model="", messages=HELLO, tools=TOOLS).choices[0].message
    assert (message.reasoning_content, message.content, message.tool_calls) == (CALL, "", None)


@pytest.mark.parametrize(
    ("ids", "order"), [("bca", "201"), ("ba", "10"), ([None] * 3, "012"), (["c", None, None], "120")]
)
def test_results_are_shown_in_the_order_of_their_calls_and_after_the_reasoning(tiny_folder, ids, order):
    with client_of(engine := saying(tiny_folder, "ok", THINKING)) as client:
        client.chat.completions.create(model="", messages=answered(*ids), tools=TOOLS)
    before, *results = engine.prompts[0].split("@")
    assert "I ponder." in before and "".join(result[0] for result in results) == order


def test_a_call_and_its_result_go_back_to_the_model_as_in_training(tiny_folder):
    engine = saying(tiny_folder, CALL)
    with client_of(engine) as client:
        with client.chat.completions.stream(model="", messages=HELLO, tools=TOOLS) as stream:
            message = stream.get_final_completion().choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "2 <|assistant|>"}
        client.chat.completions.create(model="", messages=[*HELLO, message.model_dump(), result], tools=TOOLS)
    (conversation := Conversation(engine.tokenizer, tools=TOOLS)).add_user(HELLO[0]["content"])
    conversation.add_reply([*engine.tokenizer.encode(CALL), *engine.tokenizer.stop_ids])
    conversation.add_tool_results([result["content"]])
    assert engine.prompts[-1] == engine.tokenizer.decode(conversation.prompt())
