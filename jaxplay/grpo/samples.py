"""What an update trains on: the segments of its episodes, each with its terms of the loss."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxplay.episodes import Episode, Group
from jaxplay.grpo.advantages import advantages
from jaxplay.grpo.packing import Sample
from jaxplay.grpo.settings import GrpoConfig


class Scored(NamedTuple):
    episode: Episode
    advantage: float
    kl_weight: float = 0.0
    extra_clip: float = 0.0


def minibatches(groups: Sequence[Group], config: GrpoConfig, version: int, every: bool = False) -> list[list[Sample]]:
    """One for each optimiser step, from the episodes that have a reward."""
    scored = []
    for group in groups:
        kl_weight = config.kl_weight if group.kl_weight is None else group.kl_weight
        extra_clip = 0.0 if group.clip_high is None else group.clip_high - config.clip_high
        scored += [Scored(episode, advantage, kl_weight, extra_clip) for episode, advantage in advantages(group)]
    parts = min(config.minibatches, max(1, len(scored)))
    return [samples(scored[i::parts], config, version, every) for i in range(parts)]


def samples(scored: Sequence[Scored], config: GrpoConfig, version: int, every: bool = False) -> list[Sample]:
    """Episodes that add nothing to the gradient keep their share of the mean, but are left out unless `every`."""
    lengths = [item.episode.sampled_tokens for item in scored]
    needed = [bool(every or item.advantage or item.kl_weight) for item in scored]
    fresh = [item.episode.version == version and n > 0 for item, n in zip(scored, lengths, strict=True)]
    if any(fresh) and not any(map(min, needed, fresh)):
        needed[fresh.index(True)] = True  # So that the gap to the sampler is still measured.
    made, total = [], sum(lengths)
    for item, length, is_needed, is_fresh in zip(scored, lengths, needed, fresh, strict=True):
        if is_needed and length:
            weight = 1 / (total if config.aggregation == "token" else length * len(scored))
            terms = weight, item.advantage, item.kl_weight, is_fresh, item.extra_clip
            made += [Sample(segment, *terms) for segment in item.episode.segments]
    return made
