"""Stands in for a slice's chips. The engines and the packer are the real ones, and their work only takes time."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from jaxplay import kept_sets
from jaxplay.devices.mesh import reshaped
from jaxplay.episodes import Group
from jaxplay.grpo.packing import arrange
from jaxplay.grpo.samples import minibatches
from jaxplay.runtime.planning import Plan
from jaxplay.runtime.planning.lowering import abstract_mesh
from jaxplay.runtime.samplers import SamplerPool
from jaxplay.runtime.settings import Source
from jaxplay.sampling import Engine
from jaxplay.sampling.batches import Batcher
from jaxplay.sampling.drafts import ORDERS, table_entries
from jaxplay.sampling.step_functions import IN_FLIGHT, STOPPED, DecodeBatch, PrefillBatch, Programs, Sampled
from jaxplay.simulation import costs
from jaxplay.simulation.clock import Clock
from jaxplay.simulation.text import Conversation, Script
from jaxplay.simulation.workload import draft_chance

SPLASH_BLOCK = 512


class NgramTable:
    """How much of each group's text a drafter still has. Later n-grams overwrite it at random."""

    def __init__(self, entries: int, reply_tokens: int) -> None:
        self._entries, self._reply_tokens, self._turnovers = entries, reply_tokens, 0.0
        self._tokens: dict[int, tuple[float, float]] = {}  # By group, with the turnovers at which they were counted.
        self.most_rows = Counter[int]()

    def write(self, groups: Sequence[int], counts: Sequence[int], tokens: int) -> None:
        self._turnovers += len(ORDERS) * tokens / self._entries
        for group, count in zip(groups, counts, strict=True):
            self._tokens[group] = self._left(group) + count, self._turnovers

    def siblings(self, group: int) -> float:
        """Each counts once a mean reply's worth of its text is there."""
        rows = self.most_rows[group]
        return (rows - 1) * min(1.0, self._left(group) / rows / self._reply_tokens)

    def _left(self, group: int) -> float:
        tokens, then = self._tokens.get(group, (0.0, 0.0))
        return tokens * math.exp(then - self._turnovers)


class Device:
    """Runs each call after the host has made it, and each step as long as its slowest replica takes."""

    at_work = False

    def __init__(self, slice_: "SliceReplicas", replicas: int, *_: Any) -> None:
        plan, self._clock, self._costs, self._rng = slice_.plan, slice_.clock, slice_.costs, slice_.rng
        self.programs = Programs(plan.settings.sampler, plan.model.vocab_size, plan.backend)
        self.batcher, self.is_joint, self.replicas = Batcher(self.programs), plan.is_joint, replicas
        self._share = replicas / len(slice_.owners)  # Of the slice.
        self._host_free, self._free, self._reply = 0.0, 0.0, slice_.reply_tokens
        self.unload()

    def load(self, weights: Any) -> None:
        self.weights = weights
        self._ends = np.zeros((self.replicas, self.programs.config.max_sequences + 1, 2), int)  # Position and token.
        self.forget_ngrams()

    def forget_ngrams(self) -> None:
        self._table = NgramTable(table_entries(self.programs.config), self._reply)

    def unload(self) -> None:
        self.weights = []

    def read_routes(self, replica: int, pages: list[int]) -> list[Any]:
        return []

    async def agree(self, wanted: Sequence[Sequence[int]], least: Sequence[int]) -> Sequence[int]:
        if self.is_joint:
            await self._clock.until(max(self._free, self._clock.now) + costs.AGREEMENT)
        return [max(column) for column in zip(*wanted, strict=True)]

    def copy(self, pairs: list[np.ndarray]) -> None:
        self._queue("prefill", 0, 0.0)

    def prefill(self, size: int, batches: list[PrefillBatch]) -> None:
        seconds = []
        for (_, positions, _, runs), *_ in batches:
            starts = np.asarray(runs.starts[: int(runs.in_use) + 1])
            keys, pairs = (positions[starts[1:] - 1] + 1).sum(), (positions[: starts[-1]] + 0.5).sum()
            seconds.append(self._costs.step(size, keys, pairs, drawn=False))
        self._table.write([], [], max(int(batch.inputs.runs.starts[-1]) for batch in batches))
        self._queue("prefill", max(int(batch.inputs.runs.in_use) for batch in batches), max(seconds))

    def decode(self, size: int, batches: list[DecodeBatch]) -> tuple[float, list[Sampled]]:
        groups = [each.groups[each.ends.positions != STOPPED] for each in batches]
        self._table.most_rows |= Counter(np.concatenate(groups).tolist())
        seconds, sampled = zip(*(self._decode(size, *pair) for pair in enumerate(batches)), strict=True)
        steps = [max(each) for each in itertools.zip_longest(*seconds, fillvalue=0.0)]
        sharing = self.is_joint * self._costs.between_replicas(len(steps), table_entries(self.programs.config))
        self._queue("decode", max(int(each.live[0]) for each in sampled), sum(steps) + sharing)
        return self._free, list(sampled)

    async def fetch(self, dispatch: tuple[float, list[Sampled]]) -> list[Sampled]:
        await self._clock.until(dispatch[0])
        return dispatch[1]

    def _queue(self, cause: str, sequences: int, seconds: float) -> None:
        self._host_free = max(self._host_free, self._clock.now) + costs.CALL + sequences * costs.CALL_PER_SEQUENCE
        self._free = max(self._free, self._host_free) + seconds
        self._clock.spent[cause] += seconds * self._share  # type: ignore[assignment]

    def _decode(self, size: int, replica: int, batch: Any) -> tuple[list[float], Sampled]:
        """Rows keep the drafts that the first step gives them. The real device hands on those of a row that ends."""
        ends, given = self._ends[replica], batch.ends.positions >= 0
        ends[batch.slots[given]] = np.column_stack([batch.ends.positions, batch.ends.recent[:, -1]])[given]
        rows = np.flatnonzero((given | (batch.ends.positions == IN_FLIGHT)) & (ends[batch.slots, 0] != STOPPED))
        if not len(rows):
            return [], Sampled(*[np.zeros(1, int) + STOPPED] * 4, *[np.zeros(1, int)] * 2)  # type: ignore[arg-type]
        (positions, tokens), groups = ends[batch.slots[rows]].T, batch.groups[rows].tolist()
        chances = np.array([draft_chance(self._table.siblings(group)) for group in groups])
        spare = size - len(rows)
        drafts = np.minimum(
            self.programs.most_drafts(size), spare // len(rows) + (np.arange(len(rows)) < spare % len(rows))
        )
        right = self._rng.geometric(1 - chances, (int(batch.steps), len(rows))) - 1
        left = np.minimum(tokens, batch.limits[rows] - 1 - positions)
        made = np.minimum(np.cumsum(1 + np.minimum(right, drafts), axis=0), left)
        before = np.vstack([np.zeros_like(left), made[:-1]])
        live = before < left
        keys = (positions + before + 1 + drafts) * live
        steps = self._costs.step(size, keys.sum(axis=1), (keys * (1 + drafts)).sum(axis=1), drawn=True)
        counts = made[-1]
        self._table.write(groups, counts.tolist(), int(counts.sum()))
        ends[batch.slots[rows]] = np.column_stack(
            [np.where(counts < left, positions + counts, STOPPED), tokens - counts]
        )
        new = np.repeat(tokens + np.cumsum(counts) - counts - 1, counts) - np.arange(counts.sum())
        nothing, hits = np.zeros(len(new)), ((right > 0) & live).sum(axis=1)
        arrays: Any = (
            np.repeat(rows, counts),
            new,
            nothing,
            np.zeros((len(new), kept_sets.WIDTH), np.float32),
            live.sum(axis=1),
            hits,
        )
        return steps[live.any(axis=1)].tolist(), Sampled(*arrays)


class SliceReplicas:
    """Those of all hosts, as if one host had them."""

    def __init__(self, plan: Plan, price: costs.Costs, clock: Clock, script: Script, seed: int) -> None:
        self.plan, self.costs, self.clock, self.rng = plan, price, clock, np.random.default_rng(seed)
        self.tokenizer, self.reply_tokens = cast(Any, script), script.reply_tokens
        tensor, count = plan.settings.mesh.sampler_tensor, plan.hardware.devices // plan.settings.mesh.sampler_tensor
        self.owners: Sequence[int] = [0] * count
        mesh, each = reshaped(abstract_mesh(plan), fsdp=1, tensor=tensor), count if plan.is_joint else 1
        device: Any = partial(Device, self, each)
        self.engines: Sequence[Engine] = [
            Engine(plan.model, self.tokenizer, plan.settings.sampler, mesh, plan.backend, device)
            for _ in range(count // each)
        ]

    def load(self, model: Any, source: Source) -> None:
        self.clock.block("weight transfer", self.costs.swap)
        for engine in self.engines:
            engine.adopt([model], source)

    def conversation(self, **options: Any) -> Any:
        return Conversation(self.tokenizer)


class Samplers(SamplerPool):
    """The hosts meet before each phase."""

    def __init__(self, weights: Any, replicas: SliceReplicas) -> None:
        super().__init__(weights, {"": replicas})
        self._slice = replicas

    def load(self, source: Source, counted: bool = False) -> Sequence[Engine]:
        self._slice.clock.block("gathering", self._slice.costs.gather(0))
        return super().load(source, counted)


class Weights:
    """Stands in for the weight store. `seconds` has those of each update."""

    learners = ()

    def __init__(self, plan: Plan, price: costs.Costs, clock: Clock) -> None:
        self._plan, self._costs, self._clock, self.step = plan, price, clock, 0
        self.seconds: list[float] = []

    def lend(self, *source: str) -> None:
        return None

    def version(self, name: str) -> int:
        return self.step

    def update(self, groups: Sequence[Group], loss: None) -> dict[str, float]:
        """The devices wait for each other in every layer, so a microbatch takes as long as its slowest row."""
        plan, grpo = self._plan, self._plan.settings.grpo
        rows = grpo.rows * plan.hardware.devices // plan.settings.mesh.tensor
        self._clock.block(
            "gathering", self._costs.gather(sum(len(s.tokens) for g in groups for e in g.episodes for s in e.segments))
        )
        started = self._clock.now
        for samples in minibatches(groups, grpo, self.step):
            layouts = arrange(samples, grpo.row_tokens, rows, plan.backend.shares_prompts)
            tokens = sum(rows * length for length, _ in layouts)
            pairs = sum(rows * max(_pairs([each.size for each in row]) for row in own) for _, own in layouts)
            passes = 3 + (grpo.remat == "always") + any(each.kl_weight for each in samples) + (grpo.minibatches > 1)
            self._clock.block("update", self._costs.update(tokens, pairs, tokens, passes))
        self.step += 1
        self.seconds.append(self._clock.now - started)
        return {"skipped_steps": 0}


def _pairs(sizes: Sequence[int]) -> int:
    """Of a query and a key, in the whole blocks that the kernel computes for a row of such episodes."""
    starts, blocks = np.cumsum([0, *sizes]), np.arange(-(-sum(sizes) // SPLASH_BLOCK))
    firsts = starts[np.searchsorted(starts, blocks * SPLASH_BLOCK, "right") - 1] // SPLASH_BLOCK
    return int((blocks - firsts + 1).sum()) * SPLASH_BLOCK**2
