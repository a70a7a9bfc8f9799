import jax
import numpy as np
import pytest

from jaxplay.sampling.draw import BLOCK, draw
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
    [(1, 0, 1), (0.5, 0, 1), (2, 0, 1), (1, 5, 1), (1, 0, 0.7), (2, 6, 0.6), (1, 0, 1e-6), (1, 10**6, 1)],
)
def test_frequencies_support_and_logprobs_match_numpy(temperature, top_k, top_p):
    logits = LOGITS / np.float32(temperature)
    tokens, logprobs = sample(logits, top_k=top_k, top_p=top_p)
    expected, counts = oracle(logits, top_k, top_p), np.bincount(tokens, minlength=VOCAB)
    assert not counts[expected == 0].any()
    for ids in [*LIKELY, slice(BLOCK), slice(BLOCK, 2 * BLOCK), slice(0, None, 2)]:
        p = min(expected[ids].sum(), 1)
        assert abs(counts[ids].sum() - ROWS * p) <= 4 * np.sqrt(ROWS * p * (1 - p)) + 1e-6
    np.testing.assert_allclose(logprobs, log_softmax(logits)[tokens], atol=1e-5)


def test_each_row_follows_its_own_settings_whatever_its_neighbours_ask():
    tokens, _ = sample(LOGITS, greedy=[True, False, False, False], top_k=[0, 2, 0, 0], top_p=[1, 1, 0.5, 1])
    assert set(tokens[0::4]) == {300}
    assert set(tokens[1::4]) == {300, 520}
    assert set(tokens[2::4]) == set(np.flatnonzero(oracle(LOGITS, 0, 0.5)))
    np.testing.assert_array_equal(tokens[3::4], sample(LOGITS)[0][3::4])
