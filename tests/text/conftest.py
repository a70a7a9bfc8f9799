"""Small tokenizers, built from nothing but this file."""

import json

import pytest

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


def byte_level_spec():
    """A tokenizer.json with the 256 bytes, the one merge "a" + "b", and added tokens like Qwen's."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [*map(chr, visible), *map(chr, range(256, 256 + 256 - len(visible)))]
    vocab = {piece: i for i, piece in enumerate([*alphabet, "ab"])}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    added = [
        {"id": len(vocab) + i, "content": name, "special": name.startswith("<|"), **flags}
        for i, name in enumerate(["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"])
    ]
    stage = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    model = {"type": "BPE", "vocab": vocab, "merges": [["a", "b"]]}
    return {"version": "1.0", "added_tokens": added, "pre_tokenizer": stage, "decoder": stage, "model": model}


@pytest.fixture
def checkpoint(tmp_path):
    """Writes a checkpoint's text files and loads them. Each further keyword is a JSON file's stem."""

    def load(template=REASONING_TEMPLATE, **files):
        files = {"tokenizer": byte_level_spec(), "tokenizer_config": {"eos_token": "<|endoftext|>"}} | files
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
