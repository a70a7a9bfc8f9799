from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.experimental.pallas import tpu as pltpu

from jaxplay.devices.backend import Backend
from jaxplay.models.transformer import Window
from jaxplay.sampling import SamplerConfig, Sampling, ragged_pool
from jaxplay.sampling.batches import Batcher
from jaxplay.sampling.paged_attention import paged_attention
from jaxplay.sampling.ragged_pool import RaggedPool
from jaxplay.sampling.scheduler import Sequence
from jaxplay.sampling.tiled_pool import TILES_AT_ONCE, TiledPool
from tests.models.whole_row import log_softmax

HEAD_DIM = 128


@pytest.mark.parametrize(
    ("pool", "window"),
    [(TiledPool(), 0), (TiledPool(flat_pages=False), 9), (RaggedPool(interpreted=True), 9)],
    ids=["tiled", "tiled with a window", "ragged with a window"],
)
def test_many_ragged_chunks_attend_to_their_own_scattered_pages(pool, window):
    config, rng = SamplerConfig(max_context=150, max_sequences=8, page_size=4), np.random.default_rng(0)
    spans = [(0, 1), (0, 40), (63, 65), (100, 150), (7, 24), (128, 129), (30, 62), (59, 60)]
    table = 1 + rng.permutation(config.pool_pages).astype(np.int32).reshape(8, -1)
    # A token's id is its index in these, so that it can be found wherever the batch puts it.
    q, k, v = (rng.standard_normal((8 * 150, heads, HEAD_DIM), np.float32) / 3 for heads in (4, 2, 2))
    ids = np.arange(8 * 150).reshape(8, 150)
    chunks = [(Sequence([*ids[i].tolist(), 0], 151, Sampling(), (), 0, slot=i), *span) for i, span in enumerate(spans)]
    longest = pool.longest_run(config.prefill_tokens)
    programs = SimpleNamespace(config=config, backend=Backend(), longest_run=longest, drafting_tokens=0)
    batch = Batcher(programs).prefill(chunks, table, 160).inputs
    assert batch.runs.in_use > TILES_AT_ONCE

    earlier = np.concatenate([ids[slot, :start] for slot, (start, _) in enumerate(spans)])
    places = table[earlier // 150, earlier % 150 // 4] * 4 + earlier % 150 % 4
    stale = [rng.standard_normal(shape, np.float32) for shape in pool.shapes(config.pool_pages + 1, 4, 2, HEAD_DIM)]
    cache = jax.jit(pool.write)(tuple(stale), places, k[earlier], v[earlier])
    span = Window(window, batch.positions) if window else None
    with pltpu.force_tpu_interpret_mode(True):
        attend = paged_attention(pool, batch.positions, batch.places, batch.runs, longest)
        out = np.asarray(attend(q[batch.tokens], k[batch.tokens], v[batch.tokens], cache, span)[0])

    used = sum(end - start for start, end in spans)
    assert not out[used:].any()
    results = dict(zip(batch.tokens[:used].tolist(), out, strict=False))
    for slot, (start, end) in enumerate(spans):
        own, context = ids[slot, start:end], ids[slot, :end]
        visible = (np.tri(end) - np.tri(end, k=-(window or end)))[start:]
        for head in range(4):
            weights = np.exp(log_softmax(np.where(visible, q[own, head] @ k[context, head // 2].T, -np.inf)))
            np.testing.assert_allclose([results[i][head] for i in own], weights @ v[context, head // 2], atol=1e-5)


@pytest.mark.parametrize(
    ("slots", "kv_heads", "head_dim", "taken"),
    [(256, 8, 128, True), (256, 1, 256, True), (256, 3, 128, False), (256, 8, 64, False), (512, 8, 128, False)],
)
def test_the_kernel_takes_whole_tiles_and_a_table_that_fits_its_scalar_memory(slots, kv_heads, head_dim, taken):
    assert ragged_pool.takes(SamplerConfig(32768, slots), kv_heads, head_dim, "bfloat16") == taken
