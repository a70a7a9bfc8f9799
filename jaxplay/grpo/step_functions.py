"""What the learner runs on the devices, as pure functions. None of them holds a tokens-by-vocabulary array."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import optax

from jaxplay.devices.backend import SPLASH, Backend
from jaxplay.devices.mesh import constrain
from jaxplay.devices.platforms import unfused
from jaxplay.grpo.loss import Logprobs, ReferenceLogprobs
from jaxplay.grpo.packing import Microbatch, Targets
from jaxplay.grpo.settings import GrpoConfig
from jaxplay.kept_sets import FLOOR, MEMBERS
from jaxplay.models import Transformer
from jaxplay.models.attention import packed_attention
from jaxplay.models.layers import unembed
from jaxplay.models.lora import adapted
from jaxplay.models.splash import splash_attention
from jaxplay.models.transformer import is_matrix, parameter_name

Sums = dict[str, jax.Array]
Loss = Callable[[Logprobs, Targets, ReferenceLogprobs, GrpoConfig], tuple[jax.Array, Sums]]
KEPT_BYTES = 2**30  # Of activations, where no plan has decided whether to recompute them.

State = TypeVar("State")
Weights = Any  # What is trained: a Transformer, or an Adapter on a frozen one.


@dataclass(frozen=True)
class Programs:
    config: GrpoConfig
    vocab_size: int  # The tokenizer's.
    backend: Backend

    @property
    def optimizer(self) -> optax.GradientTransformation:
        """AdamW at a rate of 1. `apply` scales its steps, so the schedule counts updates and nothing else."""
        c = self.config

        def decayed(model: Weights) -> Any:
            return jax.tree.map_with_path(lambda path, _: is_matrix(parameter_name(path)), model)

        return optax.adamw(1.0, c.adam_b1, c.adam_b2, weight_decay=c.weight_decay, mask=decayed)

    def score(self, model: Transformer, batch: Microbatch) -> Logprobs:  # [B, T], in the order of the targets
        hidden, head = self._hidden(model, batch), self._head(model)

        def chunk(take: Callable[..., Any], put: Callable[..., jax.Array], logprobs: Logprobs) -> Logprobs:
            return jax.tree.map(put, logprobs, self._logprobs(take(hidden), head, take(batch.targets)))

        return self._over_chunks(batch.targets, chunk, Logprobs(*jnp.zeros((2, *batch.tokens.shape))))

    def accumulate(
        self,
        loss: Loss,
        weights: Weights,
        gradients: Weights,
        batch: Microbatch,
        reference: ReferenceLogprobs,
        base: Transformer | None = None,
    ) -> tuple[Weights, Sums]:
        """Adds one microbatch's gradient.

        The loss is a sum over tokens, so each chunk of logits is differentiated as soon as it exists and then
        dropped. Only the gradients of the hidden states and of the output layer are carried on.
        """

        def features(weights: Weights) -> tuple[jax.Array, Any]:
            if base is None:
                return self._hidden(weights, batch), self._head(weights)
            return self._hidden(adapted(base, weights), batch), None

        (hidden, head), backward = jax.vjp(features, weights)
        frozen_head = None if base is None else self._head(base)

        def chunk_loss(hidden: jax.Array, head: Any, targets: Targets, reference: ReferenceLogprobs) -> Any:
            head = head if base is None else frozen_head
            return loss(self._logprobs(hidden, head, targets), targets, reference, self.config)

        def chunk(take: Callable[..., Any], put: Callable[..., jax.Array], state: Any) -> Any:
            gradient = jax.grad(chunk_loss, argnums=(0, 1), has_aux=True)
            (d_hidden, d_head), sums = gradient(take(hidden), head, take(batch.targets), take(reference))
            return put(state[0], d_hidden), *jax.tree.map(jnp.add, state[1:], (d_head, sums))

        sums = jax.eval_shape(chunk_loss, hidden, head, batch.targets, reference)[1]
        zeros: Any = jnp.zeros_like(hidden), *optax.tree.zeros_like((head, sums), jnp.float32)
        d_hidden, d_head, sums = self._over_chunks(batch.targets, chunk, zeros)
        d_head = optax.tree.cast(d_head, self.backend.dtype)
        if jax.sharding.get_abstract_mesh().size > 1:  # JAX cannot differentiate the experts' shard_map into a Ref.
            return jax.tree.map(jnp.add, gradients, backward((d_hidden, d_head))[0]), sums
        totals = jax.tree.map(jax.new_ref, gradients)  # Added to in place, so that no second gradient exists.
        cast(Any, backward).with_refs(totals)((d_hidden, d_head))
        return jax.tree.map(jax.freeze, totals), sums

    def apply(
        self, model: Weights, state: optax.OptState, gradients: Weights, rate: jax.Array
    ) -> tuple[Weights, optax.OptState, jax.Array]:
        """One clipped AdamW step, and the gradient's norm. If that is not finite, nothing changes."""
        norm = optax.tree.norm(gradients)

        def step(model: Weights, state: optax.OptState) -> tuple[Weights, optax.OptState]:
            clipped = optax.tree.scale(jnp.minimum(1.0, self.config.max_grad_norm / norm), gradients)
            steps, state = self.optimizer.update(clipped, state, model)
            return optax.apply_updates(model, optax.tree.scale(rate, steps)), state

        return *jax.lax.cond(jnp.isfinite(norm), step, lambda *same: same, model, state), norm

    def _hidden(self, model: Transformer, batch: Microbatch) -> jax.Array:
        """The state that predicts each target."""
        routes = None if batch.routes is None else batch.routes.reshape(*batch.tokens.shape, model.config.layers, -1)
        if self.backend.training_attention == SPLASH:
            attend = splash_attention(batch.segments, self.backend.cores)
        else:
            attend = packed_attention(batch.segments, batch.parents)
        hidden = model(batch.tokens, batch.positions, attend, self.backend, remat=self._remat(model), routes=routes)
        return jnp.take_along_axis(hidden, batch.targets.column[..., None], axis=1)

    def _head(self, model: Transformer) -> jax.Array:  # [V, D], or [FSDP shards, V, D]
        """A copy for each shard of the rows, so that no chunk of logits makes the devices exchange weights."""
        head, shards = model.head.astype(self.backend.dtype), jax.sharding.get_abstract_mesh().shape.get("fsdp", 1)
        if shards == 1:
            return head
        head = jnp.broadcast_to(constrain(head, "vocab", None), (shards, *head.shape))
        return constrain(head, "batch", "vocab", None)

    def _remat(self, model: Transformer) -> bool:
        c = self.config
        kept = c.rows * c.row_tokens * model.config.kept_activations * jnp.dtype(self.backend.dtype).itemsize
        return kept > KEPT_BYTES if c.remat == "auto" else c.remat == "always"

    def _logprobs(self, hidden: jax.Array, head: jax.Array, targets: Targets) -> Logprobs:
        project = partial(unembed, vocab_size=self.vocab_size)
        if head.ndim == 2:
            logits = project(hidden, head, targets.temperature)
        else:
            shards = hidden.reshape(len(head), -1, hidden.shape[-1]), head, targets.temperature.reshape(len(head), -1)
            logits = jax.vmap(project)(*shards).reshape(*hidden.shape[:-1], -1)
        return _among_all_and_kept(constrain(unfused(logits), "batch", None, "vocab"), targets)

    def _over_chunks(self, targets: Targets, body: Callable[..., State], start: State) -> State:
        """Folds `body(take, put, state)` over the chunks of columns that hold any target."""
        length = targets.weight.shape[1]
        most = max(1, self.config.logit_chunk // self.config.rows)
        size = next(size for size in range(min(most, length), 0, -1) if length % size == 0)

        def step(i: jax.Array, state: State) -> State:
            def take(tree: Any) -> Any:
                return jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, i * size, size, axis=1), tree)

            return body(take, lambda x, part: jax.lax.dynamic_update_slice_in_dim(x, part, i * size, axis=1), state)

        return jax.lax.fori_loop(0, -(-(targets.weight > 0).sum(axis=1).max() // size), step, start)


def _among_all_and_kept(logits: jax.Array, targets: Targets) -> Logprobs:  # [B, T, V]
    """A kept set either lists its members or has a floor. The target always counts as one of them."""
    members, target = targets.kept[..., MEMBERS:].astype(jnp.int32) - 1, targets.token[..., None]
    listed = jnp.take_along_axis(logits, jnp.concatenate([target, jnp.maximum(members, 0)], axis=-1), axis=-1)
    counts = jnp.concatenate([jnp.ones_like(target, bool), (members >= 0) & (members != target)], axis=-1)
    chosen, peak = listed[..., 0], jax.lax.stop_gradient(logits).max(axis=-1)
    weights = unfused(jnp.exp(logits - peak[..., None]))
    log_total = jnp.log(weights.sum(axis=-1))
    floor = jnp.minimum(jnp.log(targets.kept[..., FLOOR]) + peak + log_total, chosen)
    log_above = jnp.log(jnp.where(logits >= jax.lax.stop_gradient(floor)[..., None], weights, 0).sum(axis=-1))
    among_listed = jax.nn.log_softmax(listed, where=counts)[..., 0]
    return Logprobs(chosen - peak - log_total, jnp.where(members[..., 0] >= 0, among_listed, chosen - peak - log_above))
