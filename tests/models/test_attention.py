"""Attention over packed rows, in XLA and with the splash kernel, against the whole square."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import tpu as pltpu

from jaxplay.models import attention
from jaxplay.models.attention import Layout, packed_attention
from jaxplay.models.splash import row_kernel, splash_attention
from jaxplay.models.transformer import Window

EIGHT_EPISODES = np.repeat(1 + 4096 * np.arange(8), 4096)


def rows_of(*rows):
    """Each row is a list of (tokens, segment, parent, first position)."""
    columns = [[(s, p, first + i) for count, s, p, first in row for i in range(count)] for row in rows]
    return np.moveaxis(np.array(columns, np.int32), 2, 0)


def whole_square(segments, parents):
    def attend(q, k, v, cache, window):
        keys = segments[:, None]
        visible = np.tri(segments.shape[1], dtype=bool) & ((keys == segments[..., None]) | (keys == parents[..., None]))
        if window:
            visible &= window.positions[..., None] - window.positions[:, None] < window.size
        return jax.nn.dot_product_attention(q, k, v, mask=visible[:, None], scale=1.0), cache

    return attend


def with_gradients(attend, segments, window, kv_heads=2, head_dim=64):
    rng, real = np.random.default_rng(0), (segments > 0)[..., None, None]
    shapes = [(*segments.shape, heads, head_dim) for heads in (4, kv_heads, kv_heads, 4)]
    q, k, v, probe = (rng.standard_normal(shape, np.float32) for shape in shapes)

    @jax.jit
    def run(*inputs):
        out, backward = jax.vjp(lambda *inputs: attend(*inputs, None, window)[0] * real, *inputs)
        return out, backward(probe)

    return run(q / 8, k, v)


@pytest.mark.parametrize("window", [0, 300])
def test_skipping_blocks_changes_neither_results_nor_gradients(window):
    """The second completion is two blocks away from its prompt, and the row does not end with a block."""
    segments, parents, positions = rows_of(
        [(200, 1, 1, 0), (1000, 2, 1, 200), (400, 3, 1, 200), (301, 4, 4, 0)],
        [(700, 1, 1, 0), (30, 2, 2, 0), (1171, 0, 0, 0)],
    )
    span = Window(window, positions, jnp.array(True)) if window else None
    expected = with_gradients(whole_square(segments, parents), segments, span)
    chex.assert_trees_all_close(
        with_gradients(packed_attention(segments, parents), segments, span), expected, atol=2e-4
    )


@pytest.mark.parametrize(("window", "cores", "kv_heads"), [(0, 2, 1), (150, 1, 2)])
def test_splash_skips_blocks_with_the_same_results_and_gradients(window, cores, kv_heads):
    segments, _, positions = rows_of(
        [(100, 1, 1, 0), (290, 2, 2, 0), (122, 3, 3, 0), (128, 4, 4, 0)], [(400, 1, 1, 0), (240, 0, 0, 0)]
    )
    span = Window(window, positions, jnp.array(True)) if window else None
    with pltpu.force_tpu_interpret_mode(True):
        actual = with_gradients(splash_attention(segments, cores), segments, span, kv_heads)
    chex.assert_trees_all_close(
        actual, with_gradients(whole_square(segments, segments), segments, span, kv_heads), atol=2e-4
    )


def test_splash_runs_and_reads_only_the_blocks_within_eight_packed_episodes():
    kernel = row_kernel(Layout.of(*[jnp.array(EIGHT_EPISODES)] * 2), heads=4, head_dim=128)
    for info, order in ((kernel.fwd_mask_info, "C"), (kernel.dq_mask_info, "C"), (kernel.dkv_mask_info, "F")):
        assert np.count_nonzero(info.block_mask) == 8 * 36
        assert np.count_nonzero(np.diff(np.ravel(info.data_next[0], order))) <= 8 * 36  # A change is a read.


def test_xla_runs_only_the_blocks_within_eight_packed_episodes(monkeypatch):
    product, blocks = attention._product, []

    def counted(formula, *factors):
        if formula == "bkts,bksh->bkth":  # Once a block in the forward pass, and once in the backward pass.
            jax.debug.callback(lambda: blocks.append(factors[0].shape))
        return product(formula, *factors)

    monkeypatch.setattr(attention, "_product", counted)
    x, attend = jnp.ones((1, 32768, 1, 2)), packed_attention(*[EIGHT_EPISODES[None]] * 2)
    jax.block_until_ready(jax.jit(jax.grad(lambda q: attend(q, x, x, None, None)[0].sum()))(x))
    jax.effects_barrier()
    assert blocks == [(1, 1, 128, 128)] * 2 * 8 * (32 * 33 // 2)
