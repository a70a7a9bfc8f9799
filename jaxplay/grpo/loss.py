"""Losses as pure functions of per-token arrays. They return sums: the weights carry the normalisation."""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from jaxplay.grpo.packing import Targets
from jaxplay.grpo.settings import GrpoConfig
from jaxplay.kept_sets import LOG_MASS

MAX_LOG_RATIO = 20.0  # Clamped before exp, or an overflow would put NaN in the gradient even behind a clip.


class Logprobs(NamedTuple):
    """Of the targets. The two are the same without top-k and top-p."""

    whole: jax.Array  # Among all tokens.
    kept: jax.Array  # Among those that the sampler kept.


class ReferenceLogprobs(NamedTuple):
    """Under other weights."""

    old: Logprobs | None = None  # The policy before this update; None while that is still the current one.
    reference: Logprobs | None = None  # The starting model; None without a KL term.


class Tokens(NamedTuple):
    """What a loss of one's own is given: arrays of one shape. They hold padding too, so treat each entry alone.

    Under top-k or top-p, every log-prob is within the set that the sampler kept.
    """

    logprob: jax.Array  # Under the weights that are being trained. Only this carries a gradient.
    old_logprob: jax.Array  # Under those before this update.
    sampler_logprob: jax.Array
    advantage: jax.Array


TokenLoss = Callable[[Tokens], jax.Array]


def grpo_loss(
    logprobs: Logprobs, targets: Targets, baselines: ReferenceLogprobs, config: GrpoConfig, own: TokenLoss | None = None
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Sums weight * (c * max(-rA, -clip(r) A) + kl_weight * KL) over tokens (Shao et al. 2024, arXiv:2402.03300).

    r is the ratio to the old policy, and c = min(old / sampler, cap) corrects for stale or mismatched samples.
    `own` takes the place of that first term.

    The first term scores a token within the set that it was drawn from (DeepSeek-V3.2, arXiv:2512.02556). The KL term
    compares whole distributions, since within one set it would not see probability move into or out of that set.
    """
    chex.assert_equal_shape([*logprobs, targets.weight])
    sampler = targets.sampler_logprob - targets.kept[..., LOG_MASS]
    old = jax.lax.stop_gradient(logprobs) if baselines.old is None else baselines.old
    ratio = _ratio(logprobs.kept - old.kept)
    clipped = jnp.clip(ratio, 1 - config.clip_low, 1 + config.clip_high + targets.extra_clip)
    is_clipped = clipped * targets.advantage < ratio * targets.advantage
    loss = -jnp.where(is_clipped, clipped, ratio) * targets.advantage
    importance = jnp.minimum(_ratio(old.kept - sampler), config.importance_cap or jnp.inf)
    if config.importance_cap:
        loss *= importance
    if own:  # Padding is given harmless values, since a NaN there would reach the gradient.
        real = targets.weight > 0
        tokens = Tokens(*(jnp.where(real, x, -1.0) for x in (logprobs.kept, old.kept, sampler, targets.advantage)))
        loss, is_clipped = jnp.where(real, own(tokens), 0.0), jnp.zeros_like(real)
    kl = (
        jnp.zeros_like(loss) if baselines.reference is None else kl_estimate(baselines.reference.whole - logprobs.whole)
    )
    total = jnp.sum(targets.weight * (loss + targets.kl_weight * kl))
    return total, {
        "loss": total,
        "kl": jnp.sum(targets.weight * kl),
        "clipped": jnp.sum(targets.weight * is_clipped),
        "weight": jnp.sum(targets.weight),
        "importance": jnp.sum(targets.weight * importance),
        "capped": jnp.sum(targets.weight * (importance == config.importance_cap)),
        "gap": jnp.sum(targets.fresh * jnp.abs(old.whole - targets.sampler_logprob)),
        "fresh": jnp.sum(targets.fresh),
    }


def supervised_loss(
    logprobs: Logprobs, targets: Targets, baselines: ReferenceLogprobs, config: GrpoConfig
) -> tuple[jax.Array, dict[str, jax.Array]]:
    chex.assert_equal_shape([*logprobs, targets.weight])
    total = -jnp.sum(targets.weight * logprobs.whole)
    return total, {"loss": total}


def kl_estimate(log_ratio: jax.Array) -> jax.Array:
    """exp(d) - 1 - d with d = log reference - log policy, the low-variance estimator, capped at 10."""
    d = jnp.clip(log_ratio, -MAX_LOG_RATIO, MAX_LOG_RATIO)
    return jnp.minimum(jnp.expm1(d) - d, 10.0)


def _ratio(log_ratio: jax.Array) -> jax.Array:
    return jnp.exp(jnp.clip(log_ratio, -MAX_LOG_RATIO, MAX_LOG_RATIO))
