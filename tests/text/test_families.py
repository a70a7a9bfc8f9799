"""Whole conversations against `apply_chat_template`, under each family's published template as trl ships it."""

import importlib.util
import itertools
import json
import pathlib

import pytest

from jaxplay.text import Conversation, Tokenizer, ToolCall, tool_calls

pytestmark = pytest.mark.slow

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}, "filter": {"type": "object"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": 'Finds <a> "café".', "parameters": PARAMETERS}}
    for name in ("find", "book")
]
CALLS = [ToolCall("find", {"city": "Tromsø", "filter": {"open": True}}), ToolCall("book", {"city": "Oslo"})]
LLAMA_TOKENS = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>"]
TEXT_TAGS = ["think", "tool_call", "tool_response", "functions", "function_calls"]


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def hermes(calls):
    return "\n".join(f"<tool_call>\n{dumps({'name': c.name, 'arguments': c.arguments})}\n</tool_call>" for c in calls)


def llama(calls):
    (call,) = calls
    return dumps({"name": call.name, "parameters": call.arguments})


def olmo(calls):
    lines = [f"{c.name}({', '.join(f'{key}={dumps(value)}' for key, value in c.arguments.items())})" for c in calls]
    return "<function_calls>" + "\n".join(lines) + "</function_calls>"


# Template: how the model writes calls, and whether the template itself takes `tools` and `tool_calls`.
FAMILIES = {
    "qwen2_5": (hermes, True),
    "qwen3": (hermes, True),
    "qwen3_instruct_2507": (hermes, True),
    "qwen3_thinking_2507": (hermes, True),
    "llama3_1": (llama, True),
    "llama3_2": (llama, True),
    "olmo3_instruct": (olmo, True),
    "olmo3_think": (olmo, False),
    "gemma3": (hermes, False),
    "smollm2": (hermes, False),
    "plain": (hermes, False),
}
REWRITES_HISTORY = {"qwen3", "qwen3_thinking_2507", "olmo3_think"}


def published(name):
    trl = pathlib.Path(importlib.util.find_spec("trl").origin).parent
    return (trl / "chat_templates" / f"{name}.jinja").read_text()


def write_vocabulary(name, folder):
    """SmolLM2's merges with the family's added tokens. Like theirs, it ends a word at a run of newlines."""
    import tokenizers
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    backend = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").backend_tokenizer
    newlines = tokenizers.pre_tokenizers.Split(tokenizers.Regex("\n+"), "isolated")
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Sequence([newlines, backend.pre_tokenizer])
    backend.add_special_tokens(LLAMA_TOKENS)
    backend.add_tokens([f"<{slash}{tag}>" for tag in TEXT_TAGS for slash in ("", "/")])
    named = {"bos_token": LLAMA_TOKENS[0]} if name.startswith("llama") else {}
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|endoftext|>", **named).save_pretrained(folder)


@pytest.fixture
def pair(name, gemma_folder, tmp_path):
    """Ours, and transformers' reading of what ours saves."""
    from transformers import AutoTokenizer

    folder = gemma_folder if name == "gemma3" else tmp_path / "source"
    if name != "gemma3":
        write_vocabulary(name, folder)
    if name != "plain":
        (folder / "chat_template.jinja").write_text(published(name))
    ours = Tokenizer.load(folder)
    ours.save(tmp_path / "export")
    return ours, AutoTokenizer.from_pretrained(tmp_path / "export")


def script(name, tools):
    """Each turn's tool results, then its user text, then the calls of its reply."""
    if not tools:
        return [([], text, []) for text in ("What is 2 + 2?", "def f():\n\treturn '你好'", "Thanks.")]
    first = CALLS[:1] if name.startswith("llama") else CALLS
    return [
        ([], "Find a hotel.", first),
        (['{"é": "a\nb"}', ""][: len(first)], None, CALLS[1:]),
        (["Booked."], None, []),
        ([], "One more.", CALLS[1:]),
        (["Booked."], "Thanks.", []),
    ]


def play(name, ours, theirs, system, tools, thinking, keep_reasoning):
    """For each turn: our prompt, transformers' prompt, and the reply's ids."""
    write, native = FAMILIES[name]
    chat = Conversation(ours, system=system, tools=tools, thinking=thinking, keep_reasoning=keep_reasoning)
    messages = [{"role": "system", "content": system}] if system else []
    for results, text, calls in script(name, tools):
        if results:
            chat.add_tool_results(results)
            messages += [{"role": "tool", "content": result} for result in results]
        if text:
            chat.add_user(text)
            messages.append({"role": "user", "content": text})
        given = {"conversation": messages, "tools": tools} if native else {"conversation": chat.messages}
        expected = theirs.apply_chat_template(**given, add_generation_prompt=True, enable_thinking=thinking)
        prompt = chat.prompt()
        prefilled = ours.decode(prompt).rstrip().endswith("<think>")
        reasoning = "Hm.\n</think>\n\n" if prefilled else "<think>\nHm.\n</think>\n\n" * (thinking and name == "qwen3")
        answer = "" if calls else "It is done."
        reply = " " * (name == "plain") + reasoning + (write(calls) if calls else answer)
        ids = [*ours.encode(reply), ours.controls[ours.template.end_of_turn]]
        assert chat.add_reply(ids) == reply
        assert tool_calls(reply) == calls
        structured = [{"type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in calls]
        messages.append(
            {"role": "assistant", "content": reasoning + answer} | ({"tool_calls": structured} if calls else {})
        )
        yield prompt, expected["input_ids"], ids


@pytest.mark.parametrize("name", FAMILIES)
def test_every_prompt_equals_that_of_transformers_or_extends_the_last(name, pair):
    for case in itertools.product([None, "Be brief."], [None, TOOLS], [False, True]):
        followed, kept = (list(play(name, *pair, *case, keep_reasoning)) for keep_reasoning in (False, True))
        for prompt, expected, _ in followed:
            assert pair[1].decode(prompt) == pair[1].decode(expected), case
            assert prompt == expected, case
        for (prompt, _, reply), (following, _, _) in itertools.pairwise(kept):
            assert following[: len(prompt + reply)] == prompt + reply, case
        assert kept[0] == followed[0], case
        assert (kept != followed) == (name in REWRITES_HISTORY), case


@pytest.mark.parametrize("name", ["qwen3_coder"])
def test_the_xml_calls_of_a_published_template_are_read(name, pair):
    calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in CALLS]
    messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "", "tool_calls": calls}]
    text = pair[1].apply_chat_template(messages, tokenize=False)
    assert "<parameter=city>" in text
    assert tool_calls(text) == CALLS


@pytest.mark.parametrize("name", ["olmo3_instruct"])
def test_olmos_last_token_gives_way_when_the_template_is_followed(name, pair):
    ours, theirs = pair
    chat = Conversation(ours, keep_reasoning=False)
    for text in ("one", "two", "three"):
        chat.add_user(text)
        assert chat.prompt() == theirs.apply_chat_template(chat.messages, add_generation_prompt=True)["input_ids"]
        chat.add_reply([*ours.encode("ok"), theirs.eos_token_id])


def test_transformers_renders_the_plain_template_with_a_start_token(gemma_folder, tmp_path):
    from transformers import AutoTokenizer

    ours = Tokenizer.load(gemma_folder)
    ours.save(tmp_path / "export")
    theirs = AutoTokenizer.from_pretrained(tmp_path / "export")
    chat = Conversation(ours, system="Be brief.")
    for text in ("one", "two", "three"):
        chat.add_user(text)
        assert chat.prompt() == theirs.apply_chat_template(chat.messages, add_generation_prompt=True)["input_ids"]
        chat.add_reply([*ours.encode(" ok"), theirs.eos_token_id])
    assert chat.prompt()[0] == theirs.bos_token_id
