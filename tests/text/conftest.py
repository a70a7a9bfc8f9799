"""Small tokenizers, built from nothing but this file."""

import io
import json

import pytest
import sentencepiece

from jaxplay.text import Tokenizer, train_tokenizer

# Behaves as Qwen3's does: history loses its reasoning, and thinking is switched off with an empty block.
REASONING_TEMPLATE = r"""
{%- for turn in messages %}
    {%- set said = turn.content %}
    {%- if turn.role == 'assistant' and '</think>' in said %}
        {%- set said = said.rpartition('</think>')[2].lstrip() %}
    {%- endif %}
    {{- '<|im_start|>' ~ turn.role ~ '\n' ~ said ~ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' ~ ('' if enable_thinking else '<think>\n\n</think>\n\n') }}
{%- endif %}"""


def byte_level_spec(more_added=()):
    """A tokenizer.json with the 256 bytes, the one merge "a" + "b", and added tokens like Qwen's."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [*map(chr, visible), *map(chr, range(256, 256 + 256 - len(visible)))]
    vocab = {piece: i for i, piece in enumerate([*alphabet, "ab"])}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    added = [
        {"id": len(vocab) + i, "content": name, "special": name.startswith("<|"), **flags}
        for i, name in enumerate(["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>", *more_added])
    ]
    stage = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    model = {"type": "BPE", "vocab": vocab, "merges": [["a", "b"]]}
    return {"version": "1.0", "added_tokens": added, "pre_tokenizer": stage, "decoder": stage, "model": model}


@pytest.fixture
def checkpoint(tmp_path):
    """Writes a checkpoint's text files and loads them. Each further keyword is a JSON file's stem."""

    def load(template=REASONING_TEMPLATE, added=(), **files):
        files = {"tokenizer": byte_level_spec(added), "tokenizer_config": {"eos_token": "<|endoftext|>"}} | files
        for stem, content in files.items():
            (tmp_path / f"{stem}.json").write_text(json.dumps(content))
        if template:
            (tmp_path / "chat_template.jinja").write_text(template)
        return Tokenizer.load(tmp_path)

    return load


@pytest.fixture
def tokenizer(checkpoint):
    return checkpoint()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    texts = [f"The pile holds {n} stones.\nTake some." for n in range(30)]
    return train_tokenizer(texts, tmp_path_factory.mktemp("trained"), symbols=[r"\boxed{3}", " 3"], vocab_size=400)


@pytest.fixture
def gemma_folder(tmp_path):
    """A sentencepiece model laid out as Gemma 3's: turn marks are ordinary pieces, and an image token is added."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"The user and the model find {n} tools in Oslo. What is the result?" for n in range(30)),
        model_writer=model,
        model_type="bpe",
        vocab_size=340,
        **{f"{name}_id": i for i, name in enumerate(["pad", "eos", "bos", "unk"])},
        eos_piece="<eos>",
        bos_piece="<bos>",
        user_defined_symbols=["<start_of_turn>", "<end_of_turn>", "\n", "\n\n"],
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    names = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>", "\n", "\n\n"]
    added = {**dict(enumerate(names)), 340: "<image_soft_token>"}
    config = {
        "added_tokens_decoder": {i: {"content": name, "special": name[0] == "<"} for i, name in added.items()},
        "tokenizer_class": "GemmaTokenizer",
        "add_bos_token": True,
        **{f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos", "unk")},
    }
    folder = tmp_path / "gemma"
    folder.mkdir()
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
