"""Refuses each field that the server does not obey, unless it is known to leave the reply as it is."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from jaxplay.errors import UserError

# They label or route a request, or speed it up.
_HARMLESS = frozenset(
    {"model", "user", "safety_identifier", "metadata", "store", "service_tier", "request_id", "priority"}
    | {"prediction", "prompt_cache_key", "prompt_cache_retention", "cache_salt", "cache_prompt"}
)
# The values that ask for nothing, which many clients send. So does an empty list or object, in any field.
_NEUTRAL: dict[str, Any] = {
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "min_p", "min_tokens", "top_logprobs"), 0),
    **dict.fromkeys(("repetition_penalty", "length_penalty", "typical_p", "best_of"), 1),
    **dict.fromkeys(("logprobs", "echo", "ignore_eos", "use_beam_search", "include_stop_str_in_output"), False),
    **dict.fromkeys(("add_special_tokens", "continue_final_message", "prefix", "partial"), False),
    **dict.fromkeys(("skip_special_tokens", "spaces_between_special_tokens", "add_generation_prompt"), True),
    "response_format": {"type": "text"},
    "modalities": ["text"],
    "function_call": "none",
    "suffix": "",
}
_ASKS_WHEN_EMPTY = ("guided_json", "web_search_options")


def refuse_others(fields: Mapping[str, Any], obeyed: Collection[str], where: str = "") -> None:
    """`where` comes before a field's name in the error."""
    for key, value in fields.items():
        if not (key in obeyed or key in _HARMLESS or _asks_for_nothing(key, value)):
            raise UserError(f"This server does not support {where}{key:.100}={json.dumps(value):.100}.")


def _asks_for_nothing(key: str, value: Any) -> bool:
    if value in (None, [], {}):
        return key not in _ASKS_WHEN_EMPTY
    neutral = _NEUTRAL.get(key)
    return value == neutral and isinstance(value, bool) == isinstance(neutral, bool)  # logprobs=0 asks for some.
