"""A checkpoint's vocabulary, chat template and stop ids, read from a Hugging Face folder."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from etils import epath

from jaxplay.errors import UserError
from jaxplay.text.calls import CALL_TAGS
from jaxplay.text.template import ChatTemplate, plain_template
from jaxplay.text.vocabulary import JsonVocabulary, SentencePieceVocabulary, Vocabulary

_FILES = (
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
)
_MODEL_CONFIG = "config.json"  # Read for its end ids, but the model's to write.
_END_OF_CALL = "<|eom_id|>"  # Llama 3.1 ends a turn with this when it waits for a tool.


class Tokenizer:
    """Text never becomes a control id here, and only `template` writes one. Only a call's tags decode to text.

    Attributes:
        vocab_size: The highest real id plus one. A model's output layer may be wider.
        stop_ids: Every id that ends a turn. A checkpoint's files often disagree, so this is their union.
        controls: The ids of the control tokens, by spelling.
        template: The compiled chat template.
    """

    def __init__(self, files: Mapping[str, bytes]) -> None:
        """`files` holds the contents of a Hugging Face folder by file name."""
        self._files = {name: data for name, data in files.items() if name in _FILES}
        config = _settings(files, "special_tokens_map.json") | _settings(files, "tokenizer_config.json")
        named = {key: text for key, value in config.items() if key.endswith("_token") and (text := _spelling(value))}
        self._vocabulary = _vocabulary(files, config, named.values())
        self.vocab_size = self._vocabulary.size
        self.controls = self._vocabulary.controls
        self._spellings = {i: name for name, i in self.controls.items()}
        self._control_ids = frozenset(self._spellings)
        self._call_tags = {self.controls[tag]: tag for tag in CALL_TAGS if tag in self.controls}
        if not (source := _template_source(files, config)):
            source = plain_template(named)
            self._files["chat_template.jinja"] = source.encode()
        self.template = ChatTemplate(source, self.controls, named)

        model = _settings(files, _MODEL_CONFIG)
        closers = [named.get("eos_token"), self.template.end_of_turn, self.template.end_of_chat]
        closers += [_END_OF_CALL] if _END_OF_CALL in source else []
        ends = [self.controls.get(name) for name in closers if name]
        for settings in (model, model.get("text_config") or {}, _settings(files, "generation_config.json")):
            value = settings.get("eos_token_id")
            ends += value if isinstance(value, list) else [value]
        self.stop_ids = frozenset(i for i in ends if isinstance(i, int) and 0 <= i < self.vocab_size)

    @classmethod
    def load(cls, folder: epath.PathLike) -> Self:
        folder = epath.Path(folder)
        files = {name: (folder / name).read_bytes() for name in (*_FILES, _MODEL_CONFIG) if (folder / name).exists()}
        try:
            return cls(files)
        except UserError as error:
            raise UserError(f"Cannot load a tokenizer from {folder}. {error}") from error

    def save(self, folder: epath.PathLike) -> None:
        """Writes the files as they were read, and the plain template if it was used: an export speaks as trained."""
        folder = epath.Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in self._files.items():
            (folder / name).write_bytes(data)

    def encode(self, text: str) -> list[int]:
        """Plain text, with no start token. A spelled-out control token stays text."""
        if not text.isascii():  # A program's output can hold half a surrogate pair, which UTF-8 cannot.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        ids = self._vocabulary.encode(text)
        if self._control_ids.isdisjoint(ids):
            return ids
        # Some vocabularies hold control tokens as ordinary pieces too, and match them whatever they are told.
        return [j for i in ids for j in (self._spell_out(i) if i in self._control_ids else [i])]

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`, without control ids or the spare ids of a wide output layer."""
        tags = self._call_tags
        kept = [i for i in map(int, ids) if (i not in self._control_ids and i < self.vocab_size) or i in tags]
        if not tags:
            return self._vocabulary.decode(kept)
        return "".join(
            "".join(tags[i] for i in run) if is_tag else self._vocabulary.decode(list(run))
            for is_tag, run in itertools.groupby(kept, tags.__contains__)
        )

    def opens_reasoning(self, prompt: Sequence[int]) -> bool:
        """Whether it ends in a <think> of the template's, so that the reply will have none of its own."""
        return self.decode(prompt[-12:]).rstrip().endswith("<think>")

    def cut(self, text: str, tokens: int) -> str:
        """The start of `text` that takes at most `tokens`."""
        ids = self.encode(text)
        return text if len(ids) <= tokens else self.decode(ids[: max(0, tokens)]).rstrip("\ufffd")

    def _spell_out(self, control: int) -> list[int]:
        return [
            i for char in self._spellings[control] for i in self._vocabulary.encode(char) if i not in self._control_ids
        ]


def _settings(files: Mapping[str, bytes], name: str) -> dict[str, Any]:
    try:
        settings = json.loads(files.get(name, b"{}"))
    except ValueError as error:
        raise UserError(f"{name} is not valid JSON: {error}.") from error
    if not isinstance(settings, dict):
        raise UserError(f"{name} must hold a JSON object.")
    return settings


def _spelling(token: Any) -> str | None:
    """Configs give a token as a string, or as an object with the string under `content`."""
    token = token.get("content") if isinstance(token, dict) else token
    return token if isinstance(token, str) else None


def _vocabulary(files: Mapping[str, bytes], config: Mapping[str, Any], named: Iterable[str]) -> Vocabulary:
    added = config.get("added_tokens_decoder") or {}
    special = {*named, *(token["content"] for token in added.values() if token.get("special"))}
    for key in ("additional_special_tokens", "extra_special_tokens"):
        tokens = config.get(key) or []
        special.update(filter(None, map(_spelling, tokens.values() if isinstance(tokens, dict) else tokens)))
    ids = _settings(files, "added_tokens.json") | {token["content"]: int(i) for i, token in added.items()}
    name = next((name for name in ("tokenizer.json", "tokenizer.model") if name in files), None)
    if name is None:
        raise UserError("It has neither tokenizer.json nor tokenizer.model.")
    try:
        if name == "tokenizer.json":
            return JsonVocabulary(files[name], special)
        return SentencePieceVocabulary(files[name], special, ids)
    except Exception as error:  # tokenizers raises nothing narrower.
        raise UserError(f"{name} is damaged or was not downloaded in full: {error}") from error


def _template_source(files: Mapping[str, bytes], config: Mapping[str, Any]) -> str | None:
    if "chat_template.jinja" in files:
        return files["chat_template.jinja"].decode("utf-8-sig")
    source = config.get("chat_template") or _settings(files, "chat_template.json").get("chat_template")
    if isinstance(source, list):
        source = {entry["name"]: entry["template"] for entry in source}.get("default")
    return source
