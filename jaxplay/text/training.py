"""Trains a small sentencepiece tokenizer, so that the demo needs no download."""

import io
import json
from collections.abc import Iterable, Sequence

import sentencepiece
from etils import epath

from jaxplay.errors import UserError
from jaxplay.text.tokenizer import Tokenizer
from jaxplay.text.vocabulary import SPACE

_END = "<|end|>"
_CONTROLS = ("<unk>", _END, "<|system|>", "<|user|>", "<|assistant|>")  # In id order.
_BYTES = 256
_CHUNK = 4096  # The trainer skips long texts, and aborts on very long ones.

# One token a turn, and one more to close a reply: a tiny model's time goes by the token.
_TEMPLATE = (
    "{% if tools %}<|system|>{{ tools | tojson }}{% endif %}"
    "{% for message in messages %}<|{{ 'system' if message.role == 'tool' else message.role }}|>{{ message.content }}"
    "{% if message.role == 'assistant' %}<|end|>{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def train_tokenizer(
    texts: Iterable[str], folder: epath.PathLike, *, symbols: Sequence[str] = (), vocab_size: int
) -> Tokenizer:
    """Trains a BPE vocabulary that can spell any text exactly, and saves it in `folder`.

    Args:
        symbols: Strings that each become one token. They may be long, and span lines.
        vocab_size: A soft limit. The result is smaller if the texts run out of merges, and larger if the control
            tokens, the 256 bytes, the symbols and the texts' characters alone need more.
    """
    chunks = [text[start : start + _CHUNK] for text in texts for start in range(0, len(text), _CHUNK)]
    if not chunks:
        raise UserError("A tokenizer needs some text to train on, and none was given.")
    for symbol in symbols:
        if not symbol or symbol in _CONTROLS or SPACE in symbol or "\0" in symbol:
            raise UserError(f"{symbol!r} cannot be a symbol: it is empty or a control token, or holds NUL or U+2581.")
    pieces = list(dict.fromkeys(symbol.replace(" ", SPACE) for symbol in symbols))
    required = len(_CONTROLS) + _BYTES + len(pieces) + len(set(" ").union(*chunks)) + 1
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*chunks, " "]),  # Without a piece of its own, a space would decode as U+2581.
        model_writer=model,
        model_type="bpe",
        vocab_size=max(vocab_size, required),
        hard_vocab_limit=False,
        control_symbols=list(_CONTROLS[1:]),
        user_defined_symbols=pieces,
        bos_id=-1,
        eos_id=-1,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        split_by_whitespace=False,
        split_by_unicode_script=False,
        split_by_number=False,
        max_sentencepiece_length=64,
        max_sentence_length=4 * _CHUNK,
        num_threads=1,
        minloglevel=2,
    )
    config = {
        "added_tokens_decoder": {str(i): {"content": name, "special": True} for i, name in enumerate(_CONTROLS)},
        "chat_template": _TEMPLATE,
        "add_prefix_space": False,
        "tokenizer_class": "PreTrainedTokenizerFast",  # Or transformers would go by the model's family.
        "eos_token": _END,
        "unk_token": _CONTROLS[0],
    }
    files = {"tokenizer.model": model.getvalue(), "tokenizer_config.json": json.dumps(config, indent=2).encode()}
    tokenizer = Tokenizer(files)
    tokenizer.save(folder)
    return tokenizer
