import asyncio
from dataclasses import replace
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import tpu as pltpu

from jaxplay.devices.backend import MEGABLOX, XLA, Backend
from jaxplay.devices.mesh import make_mesh
from jaxplay.episodes import Group
from jaxplay.errors import UserError
from jaxplay.grpo import GrpoConfig, Learner
from jaxplay.models import load_model, save_model
from jaxplay.models.grouped_matmul import grouped_matmul
from jaxplay.sampling import Chat, Engine, SamplerConfig, Sampling
from jaxplay.text import Conversation, Tokenizer
from tests.models.whole_row import log_softmax
from tests.tiny import DESCRIPTION, EXPERTS, one_device, tiny_model

SAMPLER = SamplerConfig(
    max_context=88, max_sequences=2, page_size=4, num_pages=23, prefill_tokens=16, replay_routes=True
)
GRPO = GrpoConfig(1e-2, row_tokens=96, logit_chunk=24)


@pytest.mark.parametrize("kernel", [False, True], ids=["xla", "megablox"])
def test_a_grouped_matmul_and_its_gradients_match_a_matrix_for_each_row(kernel):
    backend = Backend(experts=MEGABLOX if kernel else XLA)
    rng, sizes = np.random.default_rng(0), np.array([0, 150, 1, 0, 33], np.int32)
    x, weights, probe = (jnp.array(rng.standard_normal(s, np.float32)) for s in ((200, 128), (5, 256, 128), (200, 256)))
    member = np.eye(6, 5, dtype=np.float32)[np.repeat(np.arange(6), [*sizes, 16])]

    def measure(multiply):
        out, backward = jax.vjp(multiply, x, weights)
        return out, backward(probe)

    with pltpu.force_tpu_interpret_mode():
        ours = jax.jit(lambda: measure(partial(grouped_matmul, sizes=jnp.array(sizes), backend=backend)))
        assert ("pallas_call" in str(ours.trace().jaxpr)) == kernel
        chex.assert_trees_all_close(ours(), measure(partial(jnp.einsum, "mg,mi,goi->mo", member)), atol=2e-4, rtol=1e-5)


def test_the_work_follows_the_rows_and_not_the_number_of_experts(monkeypatch):
    einsum, rows = jnp.einsum, []

    def counted(formula, x, matrix):
        assert matrix.ndim == 2
        jax.debug.callback(lambda _: rows.append(len(x)), x)
        return einsum(formula, x, matrix)

    monkeypatch.setattr(jnp, "einsum", counted)
    sizes = np.random.default_rng(0).multinomial(512, np.full(128, 1 / 128)).astype(np.int32)
    grouped_matmul(jnp.ones((512, 8)), jnp.ones((128, 8, 8)), jnp.array(sizes), Backend()).block_until_ready()
    jax.effects_barrier()
    assert 512 <= sum(rows) <= 2 * 512


def test_a_token_gets_its_best_experts_weighted_by_their_share():
    moe = jax.tree.map(lambda x: np.asarray(x)[0], tiny_model(**EXPERTS).layers.mlp)
    x = np.random.default_rng(0).standard_normal((9, 32), np.float32)
    out, routes = jax.jit(lambda: moe(x, None, Backend()))()
    gate, up, down = (getattr(moe.experts, f"{name}_proj").weight[...] for name in ("gate", "up", "down"))
    for token, result, taken in zip(x, out, routes, strict=True):
        shares = np.exp(log_softmax(moe.gate.weight[...] @ token))
        best = np.argsort(-shares)[:2]
        parts = [shares[e] * down[e] @ (jax.nn.silu(gate[e] @ token) * (up[e] @ token)) for e in best]
        np.testing.assert_allclose(result, sum(parts) / shares[best].sum(), atol=1e-5)
        assert list(taken) == list(best + 1)


def play(mesh, tokenizer):
    """Two-turn chats with one shared prompt, on a pool so small that pages are evicted and computed again."""
    model = tiny_model(mesh=mesh, **EXPERTS)
    engine = Engine(model.config, tokenizer, SAMPLER, mesh, Backend())
    engine.load(model)

    async def episode(seed):
        def generate(prompt, turn, routes_from):
            return engine.generate(prompt, Sampling(27, stop_ids=()), 2 * seed + turn, routes_from=routes_from)

        chat = Chat(Conversation(tokenizer), generate, 1.0, 0, engine.usage)
        await chat.reply("the quick brown fox jumps over the lazy dog")
        await chat.reply("the dog")
        return chat.episode(float(seed))

    async def group():
        return Group("agent", await asyncio.gather(*map(episode, range(4))))

    played = asyncio.run(group())
    assert engine.usage.recomputed_tokens
    return played


@pytest.fixture(scope="module")
def group(tiny_folder):
    return play(make_mesh(2, jax.devices()[:2]), Tokenizer.load(tiny_folder))


def learn(model, mesh, groups, tiny_folder):
    learner = Learner(model, GRPO, mesh, Backend(), vocab_size=Tokenizer.load(tiny_folder).vocab_size, total_updates=1)
    return learner.update(groups), jax.device_get(learner.optimizer_state[0].mu)


def test_sharded_experts_sample_and_learn_as_on_one_device(group, tiny_folder):
    mesh = make_mesh(tensor=2)
    model = tiny_model(mesh=mesh, **EXPERTS)
    assert model.layers.mlp.experts.up_proj.weight[...].addressable_shards[0].data.shape == (2, 3, 16, 8)
    figures, gradient = learn(model, mesh, [group], tiny_folder)
    assert 0 < figures["logprob_gap"] < 1e-5
    alone = learn(tiny_model(**EXPERTS), one_device(), [group], tiny_folder)[1]
    chex.assert_trees_all_close(gradient, alone, atol=1e-7, rtol=1e-4)
    assert np.abs(alone.layers.mlp.gate.weight[...]).max() > 1e-4


def test_replay_holds_the_samplers_routes_when_the_router_would_flip(group, tiny_folder):
    def gap(group):
        model = tiny_model(**EXPERTS)
        model.layers.mlp.gate.weight[...] += 0.004 * np.random.default_rng(0).standard_normal((2, 6, 32), np.float32)
        return learn(model, one_device(), [group], tiny_folder)[0]["logprob_gap"]

    segments = [segment for episode in group.episodes for segment in episode.segments]
    assert all(len(segment.routes) == (len(segment.tokens) - 1) * 2 * 2 for segment in segments)
    forgotten = [replace(e, segments=[replace(s, routes=b"") for s in e.segments]) for e in group.episodes]
    assert 1.5 * gap(group) < gap(Group("agent", forgotten))


def test_routes_survive_preemption_and_a_cancelled_neighbour(tiny_folder):
    model, config = tiny_model(**EXPERTS), SamplerConfig(64, 2, 16, 5, 32, replay_routes=True)
    engine = Engine(model.config, Tokenizer.load(tiny_folder), config, one_device(), Backend())

    async def routes(*lasts):
        engine.load(model)
        ask = partial(engine.generate, sampling=Sampling(35, 0, stop_ids=()), routes_from=18)
        cancelled, *kept = (asyncio.ensure_future(ask([*range(10, 29), last])) for last in (99, *lasts))
        await asyncio.sleep(0.001)
        cancelled.cancel()
        return [completion.routes for completion in await asyncio.gather(*kept)]

    together = asyncio.run(routes(40, 41))
    assert engine.usage.preemptions and len(together[0]) == (20 + 35 - 1 - 18) * 4
    assert together == asyncio.run(routes(40)) + asyncio.run(routes(41))


def test_each_shard_reads_its_own_experts(tmp_path):
    save_model(tiny_model(**EXPERTS), DESCRIPTION | EXPERTS, tmp_path)
    chex.assert_trees_all_equal(*jax.device_get([load_model(tmp_path, make_mesh(tensor=2)), tiny_model(**EXPERTS)]))


def test_replay_is_refused_for_a_dense_model(tiny_folder):
    with pytest.raises(UserError, match="replay_routes needs a model with"):
        Engine(tiny_model().config, Tokenizer.load(tiny_folder), SAMPLER, one_device(), Backend())
