import jax
import numpy as np
import pytest

from jaxplay.models.transformer import Window
from jaxplay.sampling import SamplerConfig, Sampling
from jaxplay.sampling.batches import Batcher
from jaxplay.sampling.paged_attention import TILES_AT_ONCE, paged_attention
from jaxplay.sampling.scheduler import Sequence
from tests.models.whole_row import log_softmax


@pytest.mark.parametrize("window", [0, 9])
def test_many_ragged_chunks_attend_to_their_own_scattered_pages(window):
    config, rng = SamplerConfig(max_context=150, max_sequences=8, page_size=5), np.random.default_rng(0)
    spans = [(0, 1), (0, 40), (63, 65), (100, 150), (7, 24), (128, 129), (30, 62), (59, 60)]
    table = 1 + rng.permutation(config.pool_pages).astype(np.int32).reshape(8, -1)
    chunks = [(Sequence([0] * 150, 150, Sampling(), (), 0, slot=i), *span) for i, span in enumerate(spans)]
    batch = Batcher(config).prefill(chunks, table)
    assert batch.tiles.in_use > TILES_AT_ONCE
    q, k, v = (rng.standard_normal((len(batch.tokens), heads, 8), np.float32) for heads in (4, 2, 2))
    cache = tuple(rng.standard_normal((2, 2, config.pool_pages + 1, 5, 8), np.float32))
    span = Window(window, batch.positions) if window else None
    out, _ = jax.jit(lambda b, *inputs: paged_attention(b.positions, b.places, b.tiles)(*inputs, span))(
        batch, q, k, v, cache
    )

    first = 0
    for slot, (start, end) in enumerate(spans):
        own = slice(first, first := first + end - start)
        for head in range(4):
            keys, values = (
                np.vstack([pool[head // 2, table[slot]].reshape(-1, 8)[:start], new[own, head // 2]])
                for pool, new in zip(cache, (k, v), strict=True)
            )
            scores = np.where((np.tri(end) - np.tri(end, k=-(window or end)))[start:], q[own, head] @ keys.T, -np.inf)
            np.testing.assert_allclose(np.asarray(out)[own, head], np.exp(log_softmax(scores)) @ values, atol=1e-5)
