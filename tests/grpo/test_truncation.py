"""Top-k and top-p, from the engine's draws to the learner's gradient."""

import asyncio
import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxplay import kept_sets
from jaxplay.devices.backend import Backend
from jaxplay.episodes import Episode, Group
from jaxplay.grpo import GrpoConfig, Learner
from jaxplay.runtime.jobs import derive_seed
from jaxplay.sampling import Chat, ChatConfig, Engine, SamplerConfig
from jaxplay.text import Conversation, Tokenizer
from jaxplay.workdir.batches import encode_batch, read_batch
from tests.grpo.test_learner import causal, momentum, shared_compilations  # noqa: F401
from tests.tiny import one_device, tiny_model

CONFIG = GrpoConfig(1e-3, row_tokens=96, aggregation="token", importance_cap=1e3, max_grad_norm=1e6)


@pytest.fixture(scope="module")
def engine(tiny_folder):
    model, config = tiny_model(), SamplerConfig(96, 1, prefill_tokens=40)
    engine = Engine(model.config, Tokenizer.load(tiny_folder), config, one_device(), Backend())
    engine.load(model)
    return engine


def play(engine, config, seed, turns=1):
    async def run():
        def generate(prompt, turn, routes_from):
            return engine.generate(prompt, config, derive_seed(0, seed, turn))

        chat = Chat(Conversation(engine.tokenizer), generate, config.temperature, 0, engine.usage)
        for _ in range(turns):
            await chat.reply("the fox")
        return chat

    return asyncio.run(run())


def learner_of(engine, model, **changes):
    config, size = dataclasses.replace(CONFIG, **changes), engine.vocab_size
    return Learner(model, config, one_device(), Backend(), vocab_size=size, total_updates=2, load_reference=tiny_model)


def next_logits(model, tokens, vocab):
    return model(np.array([tokens]), np.arange(len(tokens))[None], causal, Backend())[0, -1] @ model.head[:vocab].T


def nudged():
    return jax.tree.map(lambda a, b: a + 0.15 * (b - a), tiny_model(), tiny_model(1))


@pytest.mark.parametrize(
    ("top_k", "top_p", "stale"), [(5, 1, False), (20, 0.6, False), (0, 0.3, False), (0, 0.93, False), (6, 0.9, True)]
)
def test_the_expected_gradient_is_that_of_the_truncated_policy(engine, top_k, top_p, stale):
    """Every token that can be drawn is weighted by its true chance. Later weights are scored within the same set."""
    temperature, model = 0.7, nudged if stale else tiny_model
    (drawn,) = play(engine, ChatConfig(1, temperature, top_k, top_p), 0).episode().segments
    prompt, vocab = drawn.tokens[:-1], engine.vocab_size
    whole = np.asarray(jax.nn.softmax(jax.jit(lambda m: next_logits(m, prompt, vocab))(tiny_model()) / temperature))
    best = np.argsort(-whole)[: top_k or None]
    kept = best[(np.cumsum(whole[best]) - whole[best]) / whole[best].sum() < top_p]
    assert 1 < len(kept) < vocab and (len(kept) > kept_sets.LISTED) == (top_p == 0.93)
    chances, rewards = whole[kept] / whole[kept].sum(), np.random.default_rng(0).random(len(kept))

    def expected_reward(model):
        return jax.nn.softmax(next_logits(model, prompt, vocab)[kept] / temperature) @ jnp.array(rewards)

    def episode(token, reward):
        logprobs = [*drawn.logprobs[:-1], float(np.log(whole[token]))]
        return Episode([dataclasses.replace(drawn, tokens=[*prompt, int(token)], logprobs=logprobs)], float(reward))

    learner = learner_of(engine, model())
    learner.update([Group("agent", list(map(episode, kept, len(kept) * chances * rewards)), "none")])
    gradient = jax.tree.map(lambda x: -10 * x, momentum(learner))
    chex.assert_trees_all_close(gradient, jax.jit(jax.grad(expected_reward))(model()), atol=2e-5)


def test_a_token_that_had_no_rival_gets_no_gradient_but_the_kl_term_still_sees_it(engine):
    groups = [Group("agent", [play(engine, ChatConfig(4, top_p=0.001), 0).episode(1.0)], "none")]
    assert learner_of(engine, nudged()).update(groups)["grad_norm"] == 0
    assert learner_of(engine, tiny_model(), kl_weight=1.0).update(groups)["kl"] < 1e-9
    figures = learner_of(engine, nudged(), kl_weight=1.0).update(groups)
    assert figures["kl"] > 1e-3 and figures["grad_norm"] > 1e-2


def test_sets_follow_their_tokens_through_turns_masks_and_a_saved_batch(engine, tmp_path):
    """Before any update the importance weight is 1, so each token's loss is minus its advantage."""
    configs = ChatConfig(9, 0.3, top_k=20, top_p=0.95), ChatConfig(5, top_p=0.9), ChatConfig(5, 0.6)
    chats = [play(engine, config, seed, turns=2) for seed, config in enumerate(configs)]
    chats[1].mask_reply()
    (tmp_path / "batch").write_bytes(encode_batch([Group("agent", [c.episode(1.0) for c in chats], "none")], 300))
    figures = learner_of(engine, tiny_model()).update(read_batch(tmp_path / "batch", 300))
    assert figures["loss"] == pytest.approx(-1, abs=1e-5) and figures["logprob_gap"] < 1e-5


@pytest.mark.parametrize("temperature", [1e-6, 1e-30, 2e-38, 1e-46])
def test_a_tiny_temperature_is_greedy(engine, temperature):
    episodes = []
    for seed, own in enumerate((temperature, 0)):
        engine.flush()  # Or the second would draft from the first, and round otherwise.
        episodes.append(play(engine, ChatConfig(5, own), seed).episode())
    assert episodes[0] == episodes[1]
