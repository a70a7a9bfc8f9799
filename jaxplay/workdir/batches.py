"""A whole batch in a file, token for token, so that it can be trained on again."""

import json
from collections.abc import Sequence

import msgspec
from etils import epath

from jaxplay.episodes import Group
from jaxplay.errors import UserError, require_readable
from jaxplay.storing import from_parsed, to_json

FORMAT_VERSION = 1


class _Header(msgspec.Struct):
    format_version: int


class _Batch(_Header):
    vocab_size: int
    groups: list[Group]


def encode_batch(groups: Sequence[Group], vocab_size: int) -> bytes:
    return to_json(_Batch(FORMAT_VERSION, vocab_size, list(groups)), float).encode()


def read_batch(path: epath.PathLike, vocab_size: int) -> list[Group]:
    try:
        parsed = json.loads(epath.Path(path).expanduser().read_bytes())
        require_readable(path, from_parsed(parsed, _Header).format_version, FORMAT_VERSION)
        batch = from_parsed(parsed, _Batch)
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror or error}. A run keeps batches with log.batches=N."
        ) from error
    except (json.JSONDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise UserError(f"{path} is not a saved batch, or is damaged: {error}") from error
    if batch.vocab_size != vocab_size:
        raise UserError(
            f"{path} was sampled with a vocabulary of {batch.vocab_size:,}, but this one has {vocab_size:,}."
        )
    return batch.groups
