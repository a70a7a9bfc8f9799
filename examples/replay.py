"""Trains on a saved batch again, with another reward and another loss. Nothing is sampled.

Save:   jaxplay train CONFIG --config.log.batches=1 --workdir runs/first
Replay: jaxplay train examples/replay.py --config.model.name=MODEL --workdir runs/again \\
            --config.replay.batch=runs/first/batches/step_00001.json
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxplay import Method, Run, default_config
from jaxplay.parts import Tokens


@dataclass
class Config:
    batch: str = "step_00001.json"
    token_cost: float = 0.001


def capped_reinforce(tokens: Tokens) -> jax.Array:
    weight = jnp.minimum(jnp.exp(tokens.old_logprob - tokens.sampler_logprob), 2.0)
    return -weight * tokens.advantage * tokens.logprob


async def play_round(run: Run, config: Config, state: object) -> None:
    groups = run.load_batch(config.batch)
    for episode in (episode for group in groups for episode in group.episodes):
        if episode.reward is not None:
            episode.reward -= config.token_cost * episode.sampled_tokens
    run.update(groups, loss=capped_reinforce)


METHOD = Method("replay", play_round, config=Config)


def get_config() -> ConfigDict:
    config = default_config(__file__)
    config.steps = 4
    return config
