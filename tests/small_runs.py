"""A short run of any of the four methods, with scripted replies and the real loop, sandbox and checkpoints."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from jaxplay.config import default_config, validate
from jaxplay.devices.backend import Backend
from jaxplay.episodes import Segment
from jaxplay.runtime.weights import WeightStore
from jaxplay.sampling import SamplerConfig
from jaxplay.text import Tokenizer
from tests.methods import players, scripts, searching
from tests.scripted import ScriptedPolicy
from tests.tiny import one_device

METHODS = ("spade", "sesa", "scope", "unified_players")
SMALL = searching.SMALL | {
    "unified_players": players.SMALL | {"iterations": 0},
    "scope": searching.SMALL["scope"] | {"iterations": 0},
    "spade": {"games": 2, "batch": 8, "steps_per_round": 2, "hinted_plays": 2, "max_turns": 3, "skills": ("a",)}
    | {"active_skills": 1, "guards": {"duplicates": False, "probes": 4}, "memory": {"size": 6}}
    | {"prompts": {"designer": "DESIGN {document} {skill}{examples}", "hint": "ADVISE {code}"}},
}
TAIL = 12


def script_of(method):
    if method == "spade":
        return scripts.script()
    module = players if method == "unified_players" else searching
    replies = players.PLAYERS if module is players else getattr(searching, method.upper())
    return lambda prompt, seed: replies[module.role_of(prompt)](prompt, seed)


def write_corpus(folder):
    documents = [f'"SECRET{i}x"\nIt lies at place{i}.' for i in range(20)] + ['"SECRET20x"\nThe weather at place20.']
    return searching.write_lines(folder / "corpus.jsonl", [{"text": text} for text in documents])


def small_config(method, corpus, steps, **common):
    config = default_config(method)
    config.update(steps=steps, data={"corpus": str(corpus)}, sampler={"max_context": 32768}, checkpoint={"every": 1})
    config[method].update(SMALL[method])
    config.update(common)
    return config


class TailStore(WeightStore):
    """The real learners, on the end of each episode. In the updates of `poisoned`, the log-probs are NaN."""

    def __init__(self, settings, poisoned, folder):
        grpo = replace(settings.grpo, learning_rate=1e-2, kl_weight=0.0, rows_per_device=4, logit_chunk=TAIL)
        small = replace(settings, sampler=SamplerConfig(TAIL), grpo=replace(grpo, row_tokens=TAIL))
        super().__init__(small, folder, one_device(), Backend(), Tokenizer.load(folder).vocab_size)
        self._poisoned = poisoned

    def update(self, groups, loss):
        logprob = np.nan if self.step + 1 in self._poisoned else -5.0

        def tail(episode):
            tokens = episode.segments[-1].tokens[-TAIL:]
            return replace(
                episode, segments=[Segment(tokens, [i > 0 for i in range(len(tokens))], [logprob] * len(tokens))]
            )

        return super().update([replace(g, episodes=list(map(tail, g.episodes)), kl_weight=None) for g in groups])


def learning_policy(config, script, poisoned=()):
    return ScriptedPolicy(Path(config.model.name), script, partial(TailStore, validate(config)[0], poisoned))
