"""What rollouts produce and updates consume. Plain data: it can be stored in a checkpoint as JSON."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from jaxplay.errors import UserError

Baseline = Literal["standardize", "standardize_unbiased", "center", "none"]


@dataclass
class Segment:
    """One unbroken context. The lists run in parallel, and `mask` marks the tokens that the policy sampled."""

    tokens: list[int]
    mask: list[bool]
    logprobs: list[float]  # The sampler's, at `temperature` and before truncation; 0 where `mask` is false.
    temperature: float = 1.0
    routes: bytes = b""  # If recorded, the experts that each token but the last took in each layer.
    kept: bytes = b""  # The `kept_sets` of the tokens that were drawn under top-k or top-p.

    def extend(self, context: list[int], sampled: list[int], logprobs: list[float], routes: bytes = b"") -> None:
        self.routes += routes
        self.tokens += context + sampled
        self.mask += [False] * len(context) + [True] * len(sampled)
        self.logprobs += [0.0] * len(context) + logprobs


@dataclass
class Episode:
    """One attempt. A new segment starts where a prompt no longer extends the last one.

    A `reward` of None means that scoring failed through no fault of the model. Such an episode is left out of its
    group and counted, because a 0 would move the baseline.
    """

    segments: list[Segment]
    reward: float | None = None
    end: str = "done"  # Why it ended. "length" and "context" are cut-offs.
    messages: list[dict[str, str]] = field(default_factory=list)  # For people to read; never trained on.
    version: int = 0  # How many updates the sampling weights had received.

    @property
    def sampled_tokens(self) -> int:
        return sum(sum(segment.mask) for segment in self.segments)

    @property
    def cut_off(self) -> bool:
        return self.end in ("length", "context")

    def readable(self) -> dict[str, object]:
        return {"reward": self.reward, "end": self.end, "messages": self.messages}

    def untrained(self) -> "Episode":
        """A copy with no token to train on. Its reward still counts in its group."""
        return replace(self, segments=[])


@dataclass
class Group:
    """Episodes of one role that share a baseline."""

    role: str
    episodes: list[Episode]
    baseline: Baseline = "standardize"
    weight: float = 1.0  # Multiplies the advantages.
    kl_weight: float | None = None  # None takes `grpo.kl_weight`.
    clip_high: float | None = None  # Likewise.

    def __post_init__(self) -> None:
        if self.baseline not in get_args(Baseline):
            raise UserError(f"A group's baseline is one of {', '.join(get_args(Baseline))}, not {self.baseline!r}.")
