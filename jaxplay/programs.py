"""Reads a game's source and decides whether it can be played. No JAX here, so `jaxplay env` starts quickly."""

import codecs
import io
import tokenize

from etils import epath

from jaxplay.errors import UserError
from jaxplay.sandbox import Sandbox

PROBE_SEEDS = (42, 123)
PROBE_ACTIONS = ("\\boxed{1}", "\\boxed{test}", "\\boxed{42}")
BARE_ACTIONS = ("1", "2", "test")


def read_program(path: epath.PathLike) -> str:
    """The text of a source file: in UTF-8, the encoding that it declares or, with a byte-order mark, UTF-16."""
    try:
        data = epath.Path(path).read_bytes()
        return data.decode(_encoding(data))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from error


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        "".encode(encoding)  # Some codecs, such as "hex", are not for text.
    except (SyntaxError, LookupError):
        return "utf-8-sig"
    return encoding


async def find_flaw(sandbox: Sandbox, code: str) -> str | None:
    """Why `code` is no valid game, or None if it is one.

    A game may raise on an action that is not boxed, which only costs the player. It may not hang or die on one.
    """
    async with sandbox.open(code) as env:
        for seed, actions in zip(PROBE_SEEDS, (PROBE_ACTIONS, BARE_ACTIONS), strict=True):
            step = await env.reset(seed)
            if step.fault:
                return f"reset(seed={seed}): {step.fault}"
            if not step.observation.strip():
                return f"reset(seed={seed}) gave an empty observation"
            for action in actions:
                step = await env.step(action)
                if step.fault and not (actions is BARE_ACTIONS and step.fault.kind in ("exception", "malformed")):
                    return f"step({action!r}): {step.fault}"
                if step.done:
                    break
    return None
