"""Our ids against `apply_chat_template`, with SmolLM2's vocabulary under several published templates."""

import importlib.util
import pathlib

import pytest

from jaxplay.text import Conversation, Tokenizer

pytestmark = pytest.mark.slow

OBSERVATIONS = ["What is 2 + 2?", "\n\n  def f():\n\treturn '你好 \U0001f600'  \n", "", "<think> is only a word here"]


def load_pair(name, folder):
    from transformers import AutoTokenizer

    theirs = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    if name:
        trl = pathlib.Path(importlib.util.find_spec("trl").origin).parent
        theirs.chat_template = (trl / "chat_templates" / f"{name}.jinja").read_text()
        theirs.add_tokens(["<think>", "</think>"])
    theirs.save_pretrained(folder)
    return Tokenizer.load(folder), theirs


@pytest.mark.parametrize(
    ("name", "thinking", "keep_reasoning"),
    [
        (None, False, True),
        (None, False, False),
        ("qwen2_5", False, True),
        ("qwen3_instruct_2507", False, True),
        ("qwen3", False, False),
        ("qwen3", True, False),
        ("qwen3_thinking_2507", True, False),
    ],
)
def test_every_prompt_equals_that_of_transformers(name, thinking, keep_reasoning, tmp_path):
    ours, theirs = load_pair(name, tmp_path)
    for system in (None, "Be brief."):
        chat = Conversation(ours, system=system, thinking=thinking, keep_reasoning=keep_reasoning)
        for turn, observation in enumerate(OBSERVATIONS):
            chat.add_user(observation)
            expected = theirs.apply_chat_template(chat.messages, add_generation_prompt=True, enable_thinking=thinking)
            assert chat.prompt() == expected["input_ids"]
            reply = ("<think>\nHm.\n</think>\n\n" if thinking else "") + f"Move {turn}."
            assert chat.add_reply([*ours.encode(reply), theirs.eos_token_id]) == reply


def test_kept_reasoning_is_followed_by_the_templates_own_next_turn(tmp_path):
    ours, theirs = load_pair("qwen3", tmp_path)
    chat = Conversation(ours)
    chat.add_user("one")
    first, reply = chat.prompt(), [*ours.encode("ok"), theirs.eos_token_id]
    chat.add_reply(reply)
    chat.add_user("two")
    alone = theirs.apply_chat_template(chat.messages[-1:], add_generation_prompt=True, enable_thinking=False)
    assert chat.prompt() == first + reply + ours.encode("\n") + alone["input_ids"]


def test_transformers_reads_a_trained_tokenizer_as_we_do(trained, tmp_path):
    from transformers import AutoTokenizer

    trained.save(tmp_path)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    chat = Conversation(trained, system="Take some.")
    chat.add_user("The pile holds 3 stones.\n  Take é \\boxed{3}")
    assert chat.prompt() == theirs.apply_chat_template(chat.messages, add_generation_prompt=True)["input_ids"]
