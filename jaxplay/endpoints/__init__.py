"""Other people's servers: calls with retries, and a model behind an OpenAI-compatible endpoint."""

import asyncio
import contextlib
import email.utils
import json
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp

from jaxplay.endpoints.masking import MASK, Secrets, masked_url, secrets_of
from jaxplay.errors import PassingError, UserError, require_at_least
from jaxplay.progress import advance

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0  # Seconds between tries. Each is twice the last.
LONGEST_ASKED_PAUSE = 120.0  # By a server's Retry-After.
DOWN_SECONDS, REST_SECONDS = 900, 60

_LASTING = {
    401: "key_variable",
    403: "key_variable",
    404: "url or model",
    405: "url",
}  # What to check, by status.


class EndpointError(RuntimeError):
    """A call failed. That says nothing about any model's work, so leave the item out and count it."""


class Refused(EndpointError):
    """The server is up, but this one call came to nothing."""


@dataclass
class _Health:
    """A circuit breaker. Without one, a server that never answers would hold up each call of a round in turn."""

    has_answered: bool = False
    first_failure: float = -math.inf
    last_failure: float = -math.inf

    def note(self, is_answer: bool, timeout: float) -> None:
        now = time.monotonic()
        if is_answer:
            self.has_answered, self.last_failure = True, -math.inf
        else:
            is_new = now - self.last_failure > timeout + LONGEST_ASKED_PAUSE + REST_SECONDS
            self.first_failure, self.last_failure = now if is_new else self.first_failure, now

    def is_down(self) -> bool:
        is_long = self.last_failure - self.first_failure > DOWN_SECONDS
        return is_long and time.monotonic() - self.last_failure < REST_SECONDS


_health: dict[str, _Health] = defaultdict(_Health)  # By URL.


@dataclass(frozen=True)
class Server:
    url: str = ""  # It may hold user:password@ and a query. Whatever is written has `shown_url` instead.
    key_variable: str = ""  # The environment variable that holds the key, which is thus never stored.
    timeout_seconds: float = 600.0
    retries: int = 4

    def __post_init__(self) -> None:
        require_at_least(0, self, "retries")
        require_at_least(0.001, self, "timeout_seconds")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise UserError("url must start with http:// or https://, as in http://HOST:8000/v1.")

    @property
    def shown_url(self) -> str:
        return masked_url(self.url)

    def headers(self) -> dict[str, str]:
        """Refuses credentials that cannot work."""
        if MASK in self.url and self.url == self.shown_url:
            raise UserError(f"A run does not store the secret of {self.url}. Give the whole URL, as with --search.")
        if re.match(r"https?://[^/?#@]*:(?!\d+/)[^@]*[/?#].*@", self.url):
            raise UserError("In the password of a url, write / as %2F, ? as %3F and # as %23.")
        if not self.key_variable:
            return {}
        if re.match(r"https?://[^/]*@", self.url):
            raise UserError(f"Give {self.shown_url} either a user and a password, or a key_variable, not both.")
        if not self._key:
            raise UserError(f"The environment variable that key_variable names for {self.shown_url} is not set.")
        return {"Authorization": f"Bearer {self._key}"}

    @property
    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    async def post(self, path: str, request: Mapping[str, Any]) -> Any:
        """Whatever comes back is masked here, before anything can cut it short or keep it."""
        base, mark, query = self.url.partition("?")
        url = f"{base.rstrip('/').removesuffix(path)}{path}{mark}{query}"
        shown, secrets = masked_url(url), Secrets(secrets_of(self.url, self._key))
        timeout = aiohttp.ClientTimeout(total=self.timeout_seconds)
        async with aiohttp.ClientSession(timeout=timeout, headers=self.headers(), trust_env=True) as session:
            pause, health = 0.0, _health[url]
            for attempt in range(self.retries + 1):
                await asyncio.sleep(pause)
                if health.is_down():
                    raise EndpointError(f"{shown} has failed every call for over {DOWN_SECONDS // 60} minutes.")
                advance()  # A call ends by its own limits, so it is no hang.
                pause = min(LONGEST_PAUSE, FIRST_PAUSE * 2**attempt)
                try:
                    async with session.post(url, json=request, allow_redirects=False) as response:
                        pause = max(pause, min(LONGEST_ASKED_PAUSE, _seconds(response.headers.get("Retry-After"))))
                        status, text = response.status, await response.text(errors="replace")
                    health.note(not (_may_pass(status) or status in _LASTING), self.timeout_seconds)
                    if status == 200:
                        return secrets.masked(json.loads(text))
                except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                    health.note(False, self.timeout_seconds)
                    problem = f"{shown} failed with {type(error).__name__}: {secrets.masked_error(str(error))}"
                    continue
                problem = f"{shown} answered {status}: {secrets.masked_error(text[:100_000])!r:.300}"
                if status in _LASTING:
                    kind = PassingError if health.has_answered else UserError  # It may be being deployed anew.
                    raise kind(f"{problem}. Check the endpoint's {_LASTING[status]}.")
                if not _may_pass(status):
                    raise Refused(problem)
        raise EndpointError(problem)


def _may_pass(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def _seconds(retry_after: str | None) -> float:
    """The header has either a number or a date."""
    with contextlib.suppress(ValueError):
        return max(0.0, float(retry_after or ""))
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(retry_after or "").timestamp() - time.time()
    return 0.0


@dataclass(frozen=True)
class Endpoint(Server):
    """Its `url` goes up to and including /v1."""

    model: str = ""  # A server with one model may need no name.
    send_sampling: bool = True  # False leaves out temperature and top_p, which some reasoning models refuse.
    max_jobs: int = 32  # At once, on each host.

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "max_jobs")
        if self.model and not self.url:
            raise UserError("url must start with http:// or https://. A model of your own goes under checkpoint.")

    async def complete(self, messages: Sequence[Mapping[str, str]], **options: Any) -> tuple[str, bool]:
        """The reply, and whether it ran out of tokens."""
        request = {"messages": list(messages), **({"model": self.model} if self.model else {}), **options}
        match await self.post("/chat/completions", request):
            case {"choices": [{"message": {"content": str() | None as text}, **rest}, *_]}:
                return (text or "").encode(errors="replace").decode(), rest.get("finish_reason") == "length"
            case other:
                raise EndpointError(f"{self.shown_url} answered with no chat completion: {other!r:.200}")
