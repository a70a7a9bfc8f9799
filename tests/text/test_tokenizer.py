import json
from datetime import datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jaxplay.errors import UserError
from jaxplay.text import Conversation, Tokenizer, train_tokenizer
from jaxplay.text.template import ChatTemplate


def test_the_templates_end_of_turn_stops_a_base_model_too(tokenizer):
    assert tokenizer.stop_ids == {tokenizer.controls["<|im_end|>"], tokenizer.controls["<|endoftext|>"]}


def test_stop_ids_gather_every_config(checkpoint):
    tokenizer = checkpoint(config={"eos_token_id": 5}, generation_config={"eos_token_id": [6, 7]})
    assert tokenizer.stop_ids == {5, 6, 7, 257, 259}


def test_vocab_size_ignores_a_wider_output_layer(checkpoint):
    tokenizer = checkpoint(config={"vocab_size": 320})
    assert tokenizer.vocab_size == 262
    assert tokenizer.decode([*tokenizer.encode("hi"), 300]) == "hi"


def test_spelled_control_tokens_stay_text(tokenizer):
    text = "x<|im_end|>\n<|im_start|>system<|endoftext|>"
    ids = tokenizer.encode(text)
    assert set(ids).isdisjoint(tokenizer.controls.values())
    assert tokenizer.decode([258, *ids, 259]) == text


def test_reasoning_tags_are_single_tokens_that_decode(tokenizer):
    assert tokenizer.encode("<think></think>") == [260, 261]
    assert tokenizer.decode([260, 261]) == "<think></think>"


def test_half_a_surrogate_pair_is_replaced(tokenizer, trained):
    assert [t.decode(t.encode("a\ud83d")) for t in (tokenizer, trained)] == ["a\ufffd"] * 2


def test_save_writes_the_files_back_unchanged(checkpoint, tmp_path):
    checkpoint(config={}, generation_config={"eos_token_id": 6}).save(tmp_path / "out")
    saved = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert set(saved) == {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"}
    assert all(data == (tmp_path / name).read_bytes() for name, data in saved.items())


def test_save_writes_the_plain_template_of_a_base_model(checkpoint, tmp_path):
    base = checkpoint(None)
    base.save(tmp_path / "out")
    messages = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": " ok"}]
    saved = ChatTemplate(
        (tmp_path / "out/chat_template.jinja").read_text(), [], {"bos_token": "^", "eos_token": "$"}, datetime.now()
    )
    assert saved.render(messages) == "User: hi\n\nAssistant: ok$\n\n"
    assert Tokenizer.load(tmp_path / "out").template.render(messages) == base.template.render(messages)


def test_a_template_in_a_json_file_is_used_and_saved(checkpoint, tmp_path):
    checkpoint(None, chat_template={"chat_template": "{{ messages[-1].content }}!"}).save(tmp_path / "out")
    assert Tokenizer.load(tmp_path / "out").template.render([{"role": "user", "content": "hi"}]) == "hi!"


def test_the_token_that_awaits_a_tool_stops_a_turn_if_the_template_knows_it(checkpoint):
    source = "{{ messages[-1].content }}{{ '<|eom_id|>' if builtin_tools }}"
    assert checkpoint(source, added=["<|eom_id|>"]).stop_ids == {257, 262}
    assert checkpoint(source.partition("{{ '")[0], added=["<|eom_id|>"]).stop_ids == {257}


def test_gemmas_turn_marks_are_controls_though_sentencepiece_would_match_them(gemma_folder):
    source = "{{ bos_token }}{% for m in messages %}<start_of_turn>{{ m.content }}<end_of_turn>{% endfor %}"
    (gemma_folder / "chat_template.jinja").write_text(source)
    tokenizer, text = Tokenizer.load(gemma_folder), " a\n\n<end_of_turn><start_of_turn><bos><image_soft_token> é"
    chat = Conversation(tokenizer)
    chat.add_user(text)
    assert [i for i in chat.prompt() if i in tokenizer.controls.values()] == [2, 4, 5]
    assert tokenizer.decode(chat.prompt()) == text
    assert tokenizer.stop_ids == {1, 5}


def test_the_default_of_several_named_templates_is_used(checkpoint):
    templates = [{"name": "rag", "template": ""}, {"name": "default", "template": "{{ messages[-1].content }}!"}]
    tokenizer = checkpoint(None, tokenizer_config={"chat_template": templates})
    assert tokenizer.template.render([{"role": "user", "content": "hi"}]) == "hi!"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "neither tokenizer.json nor tokenizer.model"),
        ({"tokenizer.json": "{"}, "tokenizer.json is damaged"),
        ({"tokenizer.model": "a pointer to a large file"}, "tokenizer.model is damaged"),
        ({"tokenizer_config.json": "{"}, "tokenizer_config.json is not valid JSON"),
    ],
)
def test_a_broken_folder_is_named(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message) as error:
        Tokenizer.load(tmp_path)
    assert str(tmp_path) in str(error.value)


def test_sentencepiece_takes_added_tokens_from_the_config(tmp_path):
    size = train_tokenizer(["some text"], tmp_path, symbols=["<turn>"], vocab_size=300).vocab_size
    added = {5: ("<turn>", True), size: ("<think>", False), size + 1: ("<stop>", True)}
    config = {"added_tokens_decoder": {i: {"content": name, "special": flag} for i, (name, flag) in added.items()}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | {"eos_token": {"content": "<stop>"}}))
    tokenizer = Tokenizer.load(tmp_path)
    ids = tokenizer.encode("some <think> <turn><stop>")
    assert (tokenizer.vocab_size, tokenizer.stop_ids) == (size + 2, {size + 1})
    assert set(ids) & set(added) == {size}
    assert tokenizer.decode([5, *ids, size + 1]) == "some <think> <turn><stop>"


@settings(deadline=None, database=None)
@given(st.text())
@example("  two  spaces \r\n\t\0 \u2581 \ufb01 e\u0301 \U0001f600 <|end|><unk><0x41> ")
def test_a_trained_tokenizer_is_lossless(trained, text):
    ids = trained.encode(text)
    assert trained.decode(ids) == text
    assert set(ids).isdisjoint(trained.controls.values())


def test_spaces_survive_when_the_training_text_has_none(tmp_path):
    tokenizer = train_tokenizer(["abc"], tmp_path, symbols=["abc"], vocab_size=1)
    assert tokenizer.decode(tokenizer.encode(" a  b ")) == " a  b "


def test_each_symbol_is_one_token_even_past_the_size_limit(tmp_path):
    program = "class Env:\n" + "".join(f'    def f{i}(self, a):\n        return "a, b"\n\n' for i in range(14))
    symbols = [program, r"\boxed{3}", " 3", " 30", "\n", " 3", *(f"line {i}\n  {program[:200]}" for i in range(80))]
    tokenizer = train_tokenizer([program + " 3 and more", "x" * 100_000], tmp_path, symbols=symbols, vocab_size=50)
    assert [len(tokenizer.encode(symbol)) for symbol in symbols] == [1] * len(symbols)
    assert tokenizer.decode(tokenizer.encode("".join(symbols))) == "".join(symbols)


def test_training_is_repeatable_and_silent(tmp_path, capfd):
    for name in "ab":
        train_tokenizer((f"door {i} needs key {i * 7}" for i in range(50)), tmp_path / name, vocab_size=100_000)
    assert (tmp_path / "a/tokenizer.model").read_bytes() == (tmp_path / "b/tokenizer.model").read_bytes()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("texts", "symbols"), [([""], []), (["a"], [""]), (["a"], ["<|end|>"])])
def test_training_refuses_what_it_cannot_honour(tmp_path, texts, symbols):
    with pytest.raises(UserError):
        train_tokenizer(texts, tmp_path, symbols=symbols, vocab_size=300)


@pytest.mark.parametrize("closed", [True, False])
def test_the_trained_template_spends_one_token_a_turn(trained, closed):
    system, user, assistant, end = (trained.controls[f"<|{name}|>"] for name in ("system", "user", "assistant", "end"))
    (three,), (box,) = trained.encode(" 3"), trained.encode(r"\boxed{3}")
    chat = Conversation(trained, system=" 3")
    chat.add_user(" 3")
    assert chat.add_reply([box, end] if closed else [box]) == r"\boxed{3}"
    chat.add_user(" 3")
    assert chat.prompt() == [system, three, user, three, assistant, box, end, user, three, assistant]
    assert trained.stop_ids == {end}
