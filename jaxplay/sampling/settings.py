"""The engine's sizes, what a request asks for, and what it gets back."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jaxplay.errors import UserError, require_at_least

MAX_STOP_IDS, MAX_DRAFT_TOKENS = 8, 7
FAMILY_SIZE = 2**16  # So many neighbouring groups of clients are one family.
LOWEST_TEMPERATURE = 1e-5  # A lower one counts as 0, since logits and gradients are divided by it.


@dataclass(frozen=True)
class SamplerConfig:
    max_context: int = 4096  # Tokens in one sequence, prompt included.
    max_sequences: int = 64  # Sequences that decode together; more wait for a slot. 0 leaves it to the plan.
    page_size: int = 0  # Tokens in a page of the KV pool; 0 takes 16, rising to 128 for long contexts.
    num_pages: int = 0  # 0 gives every slot room for a whole context, as far as the memory goes.
    prefill_tokens: int = 256  # Prompt tokens in one dispatch.
    decode_steps: int = 8  # Most decode steps in one dispatch. 0 leaves it to the plan.
    replay_routes: bool = False  # Records which experts each token took, so that the update takes the same ones.
    draft_tokens: int = 4  # Most tokens of one sequence that a step guesses from n-grams, and checks; 0 for none.

    def __post_init__(self) -> None:
        if not self.page_size:  # The host's work goes by the page, so a context should not have many more than 256.
            object.__setattr__(self, "page_size", next((n for n in (16, 32, 64) if 256 * n >= self.max_context), 128))
        require_at_least(0, self, "max_sequences", "decode_steps")
        require_at_least(1, self, "page_size", "prefill_tokens")
        require_at_least(2, self, "max_context")
        if not 0 <= self.draft_tokens <= MAX_DRAFT_TOKENS:
            raise UserError(f"draft_tokens must be from 0 to {MAX_DRAFT_TOKENS}, but it is {self.draft_tokens}.")
        if self.num_pages and self.num_pages < self.pages_per_sequence:
            raise UserError(
                f"num_pages={self.num_pages} holds {self.num_pages * self.page_size:,} tokens, but one episode may "
                f"need max_context={self.max_context:,}. Raise num_pages to {self.pages_per_sequence} or lower "
                "max_context."
            )

    @property
    def pages_per_sequence(self) -> int:
        return math.ceil(self.max_context / self.page_size)

    @property
    def pool_pages(self) -> int:
        return self.num_pages or self.max_sequences * self.pages_per_sequence


@dataclass(frozen=True)
class Sampling:
    max_tokens: int = 256
    temperature: float = 1.0  # 0 is greedy.
    top_k: int = 0  # 0 keeps every token.
    top_p: float = 1.0  # Applied to what top-k leaves.
    stop: tuple[str, ...] = ()  # A reply ends with the token that completes one of these, outside its reasoning.
    stop_ids: tuple[int, ...] | None = None  # None takes the tokenizer's.

    def __post_init__(self) -> None:
        require_at_least(1, self, "max_tokens")
        require_at_least(0, self, "temperature", "top_k")
        if not 0 < self.top_p <= 1:
            raise UserError(f"top_p must be above 0 and at most 1, but it is {self.top_p}.")
        if isinstance(self.stop, str):
            object.__setattr__(self, "stop", (self.stop,))
        if "" in self.stop:
            raise UserError("A stop string must not be empty.")
        if self.temperature < LOWEST_TEMPERATURE:
            object.__setattr__(self, "temperature", 0.0)

    @property
    def truncated(self) -> bool:
        return self.temperature > 0 and (self.top_k > 0 or self.top_p < 1)


@dataclass(frozen=True)
class ChatConfig(Sampling):
    """How a role talks: its sampling, and what it asks of the chat template."""

    thinking: bool = False
    keep_reasoning: bool = True  # False lets the template drop earlier reasoning; each turn is then a segment.


class Client(NamedTuple):
    """Who asks, such as a job."""

    place: tuple[int, ...] = ()  # In the round. The lowest is the oldest, and is served first.
    group: int = 0  # Below 2**31. Its drafts come from this group's text, and else from its family's.
    replica: int = 0  # Among those that this host has in the engine.
    weights: Hashable = None  # If it names any, it waits until the engine holds them.


ANYONE = Client()


@dataclass
class Completion:
    tokens: list[int]  # The stop id included.
    logprobs: list[float]  # Tempered and untruncated; at temperature 0, the model's unscaled ones.
    end: Literal["stop", "length", "context"]
    routes: bytes = b""  # Under `replay_routes`: for each token from the position asked for, but the last.
    kept: bytes = b""  # Under top-k or top-p: the `kept_sets` of the tokens.
