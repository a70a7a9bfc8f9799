"""Seeded workloads of random token ids. A seed changes the ids but no length, so a repeat finds no cached prefix."""

import math
import random
import statistics
from dataclasses import dataclass

GROUP = 8
FIRST_ID, VOCABULARY = 100, 49152  # SmolLM2's ids, without its special ones.


@dataclass
class Script:
    """An episode whose turns are each: some given tokens, then an exact number of sampled ones."""

    turns: list[tuple[list[int], int]]


@dataclass
class Rollout:
    prompt: list[int]
    completion: list[int]
    reward: float


class _Ids(random.Random):
    def between(self, low: int, high: int) -> int:
        return low + int(self.random() * (high + 1 - low))

    def ids(self, count: int) -> list[int]:
        return [self.between(FIRST_ID, VOCABULARY - 1) for _ in range(count)]


def long_tailed(count: int, median: int, cap: int) -> list[int]:
    """Evenly spaced quantiles of a log-normal with sigma 0.8, in a fixed shuffled order."""
    rng, logs = random.Random(0), statistics.NormalDist(math.log(median), 0.8)
    keyed = [(rng.random(), round(math.exp(logs.inv_cdf((i + 0.5) / count)))) for i in range(count)]
    return [min(length, cap) for _, length in sorted(keyed)]


def uniform(seed: int) -> list[Script]:
    rng = _Ids(seed)
    return [Script([(rng.ids(64), 64)]) for _ in range(16)]


def group(seed: int) -> list[Script]:
    rng = _Ids(seed)
    prompts = [rng.ids(232), rng.ids(256), rng.ids(244)]
    return [Script([(prompts[i // GROUP], n)]) for i, n in enumerate(long_tailed(3 * GROUP, median=24, cap=96))]


def multiturn(seed: int) -> list[Script]:
    rng, sizes, scripts = _Ids(seed), _Ids(0), []
    for _ in range(8):
        given = [rng.ids(sizes.between(80, 112))]
        sampled = [sizes.between(12, 24) for _ in range(4)]
        given += [rng.ids(sizes.between(24, 40)) for _ in range(3)]
        scripts.append(Script(list(zip(given, sampled, strict=True))))
    return scripts


def smoke(seed: int) -> list[Script]:
    """A few shared prompts and ragged turns, for comparing greedy tokens with other engines."""
    rng = _Ids(seed)
    prompts = [rng.ids(37), rng.ids(41)]
    return [Script([(prompts[i // 2], 3 + i), (rng.ids(2 + i), 5 - i)]) for i in range(4)]


def update(seed: int) -> list[list[Rollout]]:
    rng, lengths = _Ids(seed), iter(long_tailed(2 * GROUP, median=32, cap=128))
    prompts = [rng.ids(80), rng.ids(96)]
    return [[Rollout(prompt, rng.ids(next(lengths)), rng.random()) for _ in range(GROUP)] for prompt in prompts]


SAMPLING = {"uniform": uniform, "group": group, "multiturn": multiturn, "smoke": smoke}
