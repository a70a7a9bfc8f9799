"""Masks secrets: those that stand in a URL, which their place gives away, and known ones that a server quotes back."""

import base64
import html
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
PIECE = 12  # This many characters in a row of a secret count as the secret, so a quotation that is cut is found too.

# A password may hold an unescaped / or @. Outside HTTP, only a colon tells it from a name such as gs://bucket/a@b.
_URL = re.compile(r"(?is)(?P<scheme>[a-z][a-z0-9+]*:/+)?(?:(?P<user>.*)@)?(?P<place>[^?#]*)(?P<query>.*)")
_START = r"(?:https?:/|[a-z][a-z0-9+]*://[^\s/@]*(?::\S*)?@|[\w.-]+:(?!//)\S*@|[\w.:-]+(?:/[^\s?]*)?\?[\w-]+=)"
_IN_SETTING = re.compile(rf"(?i)(\s*(?:[\w.-]+=)?)({_START}.*\s*)")
_IN_MESSAGE = re.compile(rf"(?i)(?<![\w.:/-]){_START}\S*?(?=[\"'),.:;]*(?:\s|$))")
_HEADER = re.compile(r"\b(Bearer|Basic) (?![a-z]+\b(?![-=]))[^\s\"']+")
_KEY_NAME = re.compile(r"(?i)key|token|secret|pass|pwd|auth|sig|code|cred")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2}))?")


def masked_url(url: str) -> str:
    """Without its user, password and query. Where a ? comes before an @, no part is sure to be harmless."""
    scheme, user, place, query = _parts(url)
    return scheme + (MASK if re.search("[?#]", user) else f"{MASK}@" * bool(user) + place + f"?{MASK}" * bool(query))


def masked_settings(value: Any, key: str = "") -> Any:
    """A config as it may be stored. Only a value that is a URL changes, so a prompt that cites one stays whole."""
    if isinstance(value, Mapping):
        return {name: masked_settings(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked_settings(item) for item in value]
    if not (value and isinstance(value, str)):
        return value
    if key == "key_variable":  # The key itself is easily given in place of its variable's name.
        return value if value in os.environ or re.fullmatch(r"[A-Z][A-Z0-9]{,11}(_[A-Z0-9]+)*", value) else MASK
    return found[1] + masked_url(found[2]) if (found := _IN_SETTING.fullmatch(value)) else value


def masked_message(text: str) -> str:
    """Without the secrets of any URL or Authorization header in it."""
    return _HEADER.sub(rf"\1 {MASK}", _IN_MESSAGE.sub(lambda url: masked_url(url[0]), text))


def secrets_of(url: str, key: str = "") -> list[str]:
    """What a server at `url` is sent to prove who calls, alone and with what stands beside it in a request."""
    _, user, _, query = _parts(url)
    name, _, password = user.partition(":")
    secrets = [password or name, name * (len(name) > PIECE), user and f"{name}:{password}"]
    secrets += [base64.b64encode(unquote(secrets[-1]).encode(errors="replace")).decode()]  # As HTTP sends them.
    for pair in re.split("[?&#]", query):
        name, _, value = pair.partition("=") if "=" in pair else ("", "", pair)
        secrets += [pair, value] * bool(_KEY_NAME.search(name) or len(value) > PIECE)
    return [each for each in (key, key and f"Bearer {key}", *secrets, *map(unquote, secrets)) if each]


class Secrets:
    """Finds known secrets in a text: plain, cut short, or escaped as JSON, a URL, HTML or base64 would have them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted(set(secrets) - {""}, key=len, reverse=True)
        # A stand-in such as vLLM's key "EMPTY" is also an ordinary word, which a reply must keep.
        distinct = [s for s in self._secrets if len(s) >= 8 or (len(s) >= 6 and not (s.isalpha() or s.isdigit()))]
        self._spellings = sorted({each for s in distinct for each in _spellings(s)}, key=len, reverse=True)
        self._pieces = {piece for each in self._spellings for piece in _pieces(each)}

    def masked(self, value: Any) -> Any:
        """A text, or each text in a value of JSON's types."""
        if isinstance(value, dict):
            return {self.masked(key): self.masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.masked(item) for item in value]
        if not (self._spellings and isinstance(value, str)):
            return value
        for spelling in self._spellings:
            value = value.replace(spelling, MASK)
        return re.sub(r"[!-~]{8,}", lambda word: MASK if self._quotes(word[0]) else word[0], value)

    def masked_error(self, text: str) -> str:
        """Nothing is scored on an error's words, so it loses even the shortest secret."""
        text = self.masked(text)
        for secret in self._secrets:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
        return masked_message(text)

    def _quotes(self, word: str) -> bool:
        plain = _ESCAPE.sub(lambda code: chr(int(code[1] or code[2], 16)) if code.lastindex else "", word)
        if (plain := unquote(unquote(html.unescape(plain)))) != word and any(each in plain for each in self._spellings):
            return True
        return not self._pieces.isdisjoint(_pieces(word) + _pieces(plain))


def _parts(url: str) -> tuple[str, ...]:
    found = _URL.fullmatch(url)
    assert found, "Each part is optional."
    return found.groups("")


def _pieces(text: str) -> list[str]:
    return [text[start : start + PIECE] for start in range(len(text) - PIECE + 1)]


def _spellings(secret: str) -> list[str]:
    """In base64, a text has three spellings, by where it starts. Its end characters depend on its neighbours."""
    data = secret.encode(errors="replace")
    encoded = [
        encode(b"\0" * lead + data).decode()[(lead * 4 + 2) // 3 : (lead + len(data)) * 4 // 3]
        for lead in range(3)
        for encode in (base64.b64encode, base64.urlsafe_b64encode)
    ]
    return [secret, json.dumps(secret)[1:-1], quote(data, safe=""), *encoded]
