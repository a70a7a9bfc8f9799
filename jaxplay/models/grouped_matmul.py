"""Multiplies runs of rows by a matrix each. The work follows the rows, not the number of matrices.

`lax.ragged_dot` is no substitute: on a CPU at least, XLA multiplies every row by every matrix and masks the result.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import megablox

from jaxplay.devices.backend import MEGABLOX, Backend

MAX_TILE_ROWS = 128
# The kernel's largest tiles of the weights and of the rows: those of MaxText's default, which fit every generation.
WEIGHT_TILE_BYTES, ROW_TILE_BYTES = 2**21, 2**20


def kernel_takes(*widths: int) -> bool:
    return not any(width % 128 for width in widths)


def grouped_matmul(
    x: jax.Array,  # [M, in], sorted by group
    weights: jax.Array,  # [G, out, in]
    sizes: jax.Array,  # [G] rows in each group
    backend: Backend,
) -> jax.Array:  # [M, out]; rows past the last group are 0
    used = (jnp.arange(len(x)) < sizes.sum())[:, None]
    # Both sides are masked, since neither way writes to those rows in the result or in the gradient.
    x = jnp.where(used, x, 0)
    if backend.experts != MEGABLOX:
        return jnp.where(used, _tiled(x, weights, sizes), 0)
    tiling = Tiling(512 if len(x) >= 512 * len(sizes) else 128, x.dtype.itemsize, backend.cores)
    padded = jnp.pad(x, ((0, -len(x) % tiling.rows), (0, 0)))
    return jnp.where(used, megablox.gmm(padded, weights, sizes, x.dtype, tiling, None, None, True)[: len(x)], 0)


@dataclass(frozen=True)
class Tiling:
    """The kernel asks this for each product's tiles, so those of the gradient get their own."""

    rows: int
    itemsize: int
    cores: int  # They share out the tiles of the columns.

    def __call__(self, rows: int, inner: int, columns: int) -> tuple[int, int, int]:
        def fitting(size: int, most: int) -> list[int]:
            return [n for n in range(128, max(128, min(size, most)) + 1, 128) if size % n == 0]

        widest = ROW_TILE_BYTES // self.itemsize // self.rows
        pairs = [
            (k, n)
            for n in fitting(columns, min(widest, columns // self.cores))
            for k in fitting(inner, min(widest, WEIGHT_TILE_BYTES // self.itemsize // n))
        ]
        return self.rows, *max(pairs, key=lambda pair: (columns // pair[1] % self.cores == 0, pair[0] * pair[1], pair))


@jax.custom_vjp
def _tiled(x: jax.Array, weights: jax.Array, sizes: jax.Array) -> jax.Array:
    return _products(x, weights, sizes, "mi,oi->mo", weights.shape[1])


def _backward(saved: tuple[jax.Array, ...], d_out: jax.Array) -> tuple[jax.Array, jax.Array, None]:
    x, weights, sizes = saved
    tile = _tile_rows(x, sizes)
    inputs, outputs = (jnp.pad(rows, ((0, tile), (0, 0))) for rows in (x, d_out))

    def add(group: jax.Array, start: jax.Array, end: jax.Array, d_weights: jax.Array) -> jax.Array:
        rows, d_rows = (jax.lax.dynamic_slice_in_dim(rows, start, tile) for rows in (inputs, outputs))
        d_rows = jnp.where(start + jnp.arange(tile)[:, None] < end, d_rows, 0)
        return d_weights.at[group].add(jnp.einsum("mo,mi->oi", d_rows, rows, preferred_element_type=jnp.float32))

    d_weights = _over_tiles(sizes, tile, add, jnp.zeros(weights.shape, jnp.float32))
    return _products(d_out, weights, sizes, "mo,oi->mi", x.shape[1]), d_weights.astype(weights.dtype), None


_tiled.defvjp(lambda *inputs: (_tiled(*inputs), inputs), _backward)


def _products(x: jax.Array, weights: jax.Array, sizes: jax.Array, formula: str, width: int) -> jax.Array:
    """A group's last tile runs over into the next group's rows, which that group then overwrites."""
    tile = _tile_rows(x, sizes)
    padded = jnp.pad(x, ((0, tile), (0, 0)))

    def write(group: jax.Array, start: jax.Array, end: jax.Array, out: jax.Array) -> jax.Array:
        product = jnp.einsum(formula, jax.lax.dynamic_slice_in_dim(padded, start, tile), weights[group])
        return jax.lax.dynamic_update_slice_in_dim(out, product, start, 0)

    return _over_tiles(sizes, tile, write, jnp.zeros((len(padded), width), x.dtype))[: len(x)]


def _tile_rows(x: jax.Array, sizes: jax.Array) -> int:
    """About an average group, so that the tiles' padding at most doubles the work."""
    return min(MAX_TILE_ROWS, -(-len(x) // len(sizes)))


def _over_tiles(sizes: jax.Array, tile: int, body: Callable[..., jax.Array], start: jax.Array) -> jax.Array:
    """Folds `body(group, the tile's first row, the group's end, state)` over the tiles that hold rows."""
    tiles = -(-sizes // tile)
    ends, tile_ends = sizes.cumsum(), tiles.cumsum()

    def step(i: jax.Array, state: jax.Array) -> jax.Array:
        group = jnp.sum(tile_ends <= i)
        first_row = ends[group] - sizes[group] + (i - tile_ends[group] + tiles[group]) * tile
        return body(group, first_row, ends[group], state)

    return jax.lax.fori_loop(0, tile_ends[-1], step, start)
