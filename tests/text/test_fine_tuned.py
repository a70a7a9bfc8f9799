"""What a fine-tuned checkpoint declares: its format's tags as special tokens, and a template for tools."""

import pytest

from jaxplay.errors import UserError
from jaxplay.text import Conversation, Tokenizer, after_reasoning
from jaxplay.text.history import Turn, history_prompt
from tests.text.conftest import REASONING_TEMPLATE, byte_level_spec
from tests.text.test_tools import END, NO_TOOLS, TOOLS, spelled

NAMES = ["think", "answer", "search", "question", "task", "score", "verdict", "rubrics", "rubric", "plan"]
TAGS = [f"<{slash}{name}>" for name in NAMES for slash in ("", "/")]
MARKS = ["<s>", "</s>", "<user>", "</user>", "<turn>", "</turn>", "<pad>"]
TOOL_USE = "{% for tool in tools %}{{ tool.function.name }}!{% endfor %}" + NO_TOOLS  # It fails without tools.
NAMED = {"default": NO_TOOLS, "tool_use": TOOL_USE}


def with_special(checkpoint, file="tokenizer_config", template=REASONING_TEMPLATE, **files):
    spec = byte_level_spec(TAGS[2:] + MARKS)
    for token in spec["added_tokens"]:
        token["special"] |= file == "tokenizer"
    declared = {file: {"additional_special_tokens": TAGS + MARKS}, "tokenizer": spec}
    return checkpoint(template + "{{ '</turn>' if false }}", **declared, **files)


def replying(tokenizer, *pieces, **options):
    (chat := Conversation(tokenizer, thinking=True, **options)).add_user("go")
    ids = [i for p in pieces for i in ([tokenizer.controls[p]] if p in tokenizer.controls else tokenizer.encode(p))]
    return chat, chat.add_reply(ids)


@pytest.mark.parametrize("file", ["tokenizer", "tokenizer_config", "special_tokens_map"])
def test_special_tags_decode_and_turn_marks_do_not(checkpoint, file):
    tokenizer = with_special(checkpoint, file)
    assert replying(tokenizer, *TAGS, *MARKS, "<|im_start|>", "<|im_end|>")[1] == "".join(TAGS)
    assert after_reasoning(replying(tokenizer, "<think>", r"\boxed{1}?", "</think>", "No idea.")[1]) == "No idea."
    assert set(tokenizer.encode("".join(TAGS))).isdisjoint(tokenizer.controls.values())


def test_a_tag_that_ends_the_turn_is_kept(checkpoint):
    tokenizer = with_special(checkpoint, generation_config={"eos_token_id": 263})
    assert replying(tokenizer, "<answer>", "Paris", "</answer>")[1] == "<answer>Paris</answer>"


def test_a_template_opens_and_drops_reasoning_whose_tags_are_special(checkpoint):
    tokenizer = with_special(checkpoint, template=REASONING_TEMPLATE + "{{ '<think>' if add_generation_prompt }}")
    assert replying(tokenizer, "hm", "<|im_end|>")[1] == "<think>hm"
    chat, _ = replying(tokenizer, "hm", "</think>", "<answer>", "a", "b", "<|im_end|>", keep_reasoning=False)
    chat.add_user("more")
    kept = [*tokenizer.encode("assistant\n"), tokenizer.controls["<answer>"], *map(ord, "@A"), END]  # a, b: unmerged.
    assert str(kept)[1:-1] in str(chat.prompt())


def test_a_control_token_stops_alone_or_is_refused_by_name(checkpoint):
    tokenizer = with_special(checkpoint)
    assert tokenizer.ids_among(["<", "<|im_end|>", "</answer>", "a</answer>"]) == [END]
    with pytest.raises(UserError, match=r"'a<\|im_end\|>' holds the control token"):
        tokenizer.ids_among(["a<|im_end|>"])


def shown(tokenizer, tools):
    (chat := Conversation(tokenizer, tools=tools)).add_user("go")
    assert history_prompt(tokenizer, [Turn("user", "go")], tools)[0] == chat.prompt()
    return spelled(tokenizer, chat.prompt())


@pytest.mark.parametrize("layout", ["list", "mapping", "files"])
def test_the_template_for_tools_is_used_and_saved(checkpoint, tmp_path, layout):
    if layout == "files":
        (tmp_path / "additional_chat_templates").mkdir()
        (tmp_path / "additional_chat_templates/tool_use.jinja").write_text(TOOL_USE)
        tokenizer = checkpoint(NO_TOOLS)
    else:
        templates = [{"name": name, "template": source} for name, source in NAMED.items()]
        tokenizer = checkpoint(None, tokenizer_config={"chat_template": templates if layout == "list" else NAMED})
    tokenizer.save(tmp_path / "out")
    for each in (tokenizer, Tokenizer.load(tmp_path / "out")):
        assert (shown(each, TOOLS), shown(each, [])) == ("f![user:go][assistant:", "[user:go][assistant:")


def test_a_template_for_tools_alone_is_saved_beside_the_plain_one(checkpoint, tmp_path):
    checkpoint(None, tokenizer_config={"chat_template": {"tool_use": TOOL_USE}}).save(tmp_path / "out")
    saved = Tokenizer.load(tmp_path / "out")
    assert shown(saved, TOOLS).startswith("f!") and shown(saved, []).startswith("User: go")


def test_a_broken_template_for_tools_fails_only_with_tools(checkpoint):
    tokenizer = checkpoint(None, tokenizer_config={"chat_template": NAMED | {"tool_use": "{% if"}})
    assert shown(tokenizer, [])
    with pytest.raises(UserError, match="not valid Jinja"):
        shown(tokenizer, TOOLS)
