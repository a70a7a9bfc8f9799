import re
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from jax.sharding import NamedSharding, PartitionSpec

from jaxplay.devices.mesh import make_mesh
from jaxplay.kept_sets import FLOOR, LISTED, LOG_MASS, MEMBERS
from jaxplay.sampling.token_sampling import BLOCK, SHORTLIST, _Draw, draw
from tests.models.whole_row import log_softmax

ROWS, VOCAB = 4000, 2 * BLOCK + 30
LIKELY = [3, 100, BLOCK - 1, BLOCK, 300, 2 * BLOCK, 520, 530]  # Over all three blocks, and at their edges.
LOGITS = np.random.default_rng(0).standard_normal(VOCAB, np.float32)
LOGITS[LIKELY] = [7.0, 6.2, 7.4, 6.6, 8.0, 6.4, 7.7, 6.8]
LOGITS[-5:] = -np.inf


@jax.jit
def draw_rows(logits, greedy, top_k, top_p):
    return draw(logits, greedy, top_k, top_p, jax.random.split(jax.random.key(0), ROWS))


def sample(logits, greedy=False, top_k=0, top_p=1.0):
    settings = (np.resize(np.array(x, t), ROWS) for x, t in ((greedy, bool), (top_k, np.int32), (top_p, np.float32)))
    return jax.device_get(draw_rows(np.tile(logits, (ROWS, 1)), *settings))


def oracle(logits, top_k, top_p):
    order = np.argsort(-logits)[: top_k or None]
    ranked = np.exp(log_softmax(logits[order]))
    kept = order[np.cumsum(ranked) - ranked < top_p]
    probabilities = np.zeros(VOCAB)
    probabilities[kept] = np.exp(log_softmax(logits[kept]))
    return probabilities


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [
        (1, 0, 1),
        (0.5, 0, 1),
        (2, 0, 1),
        (1, 5, 1),
        (1, 0, 0.7),
        (2, 6, 0.6),
        (1, 0, 1e-6),
        (1, 10**6, 1),
        (3, 20, 0.95),
        (4, SHORTLIST - 1, 0.9),
        (4, SHORTLIST, 0.9),
        (4, 0, 0.9),
        (1, 300, 0.5),
    ],
)
def test_frequencies_support_and_logprobs_match_numpy(temperature, top_k, top_p):
    logits = LOGITS / np.float32(temperature)
    tokens, logprobs, kept = sample(logits, top_k=top_k, top_p=top_p)
    expected, counts = oracle(logits, top_k, top_p), np.bincount(tokens, minlength=VOCAB)
    assert not counts[expected == 0].any()
    for ids in [*LIKELY, slice(BLOCK), slice(BLOCK, 2 * BLOCK), slice(0, None, 2)]:
        p = min(expected[ids].sum(), 1)
        assert abs(counts[ids].sum() - ROWS * p) <= 4 * np.sqrt(ROWS * p * (1 - p)) + 1e-6
    np.testing.assert_allclose(logprobs, log_softmax(logits)[tokens], atol=1e-5)

    whole, members, row = np.exp(log_softmax(logits)), np.flatnonzero(expected), kept[0]
    listed = row[MEMBERS:][row[MEMBERS:] > 0] - 1
    assert sorted(listed) == (list(members) if len(members) <= LISTED else [])
    assert list(np.flatnonzero((whole >= row[FLOOR]) & (whole > 0))) == list(members)
    assert row[LOG_MASS] == pytest.approx(np.log(whole[members].sum()), abs=1e-5)


def test_each_row_follows_its_own_settings_whatever_its_neighbours_ask():
    tokens, *_ = sample(LOGITS, greedy=[True, False, False, False], top_k=[0, 2, 0, 0], top_p=[1, 1, 0.5, 1])
    assert set(tokens[0::4]) == {300}
    assert set(tokens[1::4]) == {300, 520}
    assert set(tokens[2::4]) == set(np.flatnonzero(oracle(LOGITS, 0, 0.5)))
    np.testing.assert_array_equal(tokens[3::4], sample(LOGITS)[0][3::4])
    np.testing.assert_array_equal(tokens[1::4], sample(LOGITS, top_k=2)[0][1::4])


@pytest.mark.parametrize("tied", [5, SHORTLIST - 2, SHORTLIST + 50])
def test_every_token_that_ties_with_the_last_one_kept_is_kept(tied):
    logits = np.zeros(VOCAB, np.float32)
    logits[np.arange(tied) * 3], logits[1] = 1, 2
    assert set(sample(logits, top_k=3)[0]) == {1, *range(0, 3 * tied, 3)}


def test_a_vocabulary_that_is_split_and_far_longer_than_the_shortlist_gives_the_same_draws():
    rng, rows, vocab = np.random.default_rng(0), 200, 4 * 5003
    logits = rng.standard_normal((rows, vocab), np.float32)
    logits[:50, 7000:7040] += 4  # The best tokens may all be neighbours.
    logits[:, -5003:] = -np.inf
    settings = (
        np.arange(rows) % 9 == 0,
        np.full(rows, 100),
        np.full(rows, 0.95),
        jax.random.split(jax.random.key(0), rows),
    )
    tokens, logprobs, _ = jax.device_get(jax.jit(draw)(logits, *settings))
    ranks = (logits > logits[np.arange(rows), tokens, None]).sum(axis=1)
    assert not ranks[::9].any() and 85 < ranks.max() < 95
    np.testing.assert_allclose(logprobs, log_softmax(logits)[np.arange(rows), tokens], atol=1e-5)
    with jax.set_mesh(make_mesh(4, jax.devices()[:4])):
        split = jax.device_get(jax.jit(draw)(jax.device_put(logits, PartitionSpec(None, "tensor")), *settings))
    np.testing.assert_array_equal(split[0], tokens)
    np.testing.assert_allclose(split[1], logprobs, atol=1e-5)


def test_a_draw_under_top_k_and_top_p_takes_three_passes_and_one_collective():
    """It counts in the compiled program, along the branches that such a draw takes."""
    rows, shard, mesh = 6, 37984, make_mesh(4, jax.devices()[:4])
    logits = np.random.default_rng(0).standard_normal((rows, 4 * shard), np.float32)
    settings = np.zeros(rows, bool), np.full(rows, 20), np.full(rows, 0.95), jax.random.split(jax.random.key(0), rows)
    unsettled = _Draw(jnp.full(rows, -1), *jnp.zeros((4, rows)))
    with mock.patch("jaxplay.sampling.token_sampling._from_all", lambda *_: unsettled):
        assert jax.jit(lambda *inputs: draw(*inputs))(logits, *settings)[0].min() >= 0  # No row needs the search.
    with jax.set_mesh(mesh):
        logits = jax.device_put(logits, NamedSharding(mesh, PartitionSpec(None, "tensor")))
        with mock.patch("jaxplay.sampling.token_sampling._from_all", lambda *_: unsettled):
            traced = jax.jit(lambda *inputs: draw(*inputs)).trace(logits, *settings)
    compiled = traced.lower().compile().as_text()
    assert len(re.findall(r" (all-gather|all-reduce|all-to-all|collective-permute)(-start)?\(", compiled)) == 1

    def passes(jaxpr):
        """Steps that read all of a shard's logits, and are not elementwise ones, which fuse into the next."""
        for step in jaxpr.eqns:
            if inner := list(jaxprs_in_params(step.params)):
                yield from (name for part in inner for name in passes(part))
            elif any(x.aval.size >= rows * shard for x in step.invars) and step.outvars[0].aval.size < rows * shard:
                yield step.primitive.name

    assert sorted(passes(traced.jaxpr.jaxpr)) == ["gather", "reduce_max", "reduce_sum"]
    assert "while" not in str(traced.jaxpr)
