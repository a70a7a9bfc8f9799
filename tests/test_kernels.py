"""The TPU kernels, interpreted on the CPU."""

import jax
import numpy as np
import pytest
from jax.experimental import pallas
from jax.experimental.pallas import tpu as pltpu

from jaxplay import platforms
from jaxplay.doctor.kernels import KERNELS
from jaxplay.episodes import Episode, Group, Segment
from jaxplay.grpo import GrpoConfig, Learner
from tests.tiny import one_device, tiny_model

SUMS = dict.fromkeys(("loss", "kl", "clipped", "gap", "fresh", "grad_norm", "skipped"), 0.0)


@pytest.fixture
def traced(monkeypatch):
    """Turns the kernels on, and gets an entry for each one that is traced."""
    traced, call = [], pallas.pallas_call
    monkeypatch.setattr(platforms, "use_kernels", lambda: True)
    monkeypatch.setattr(pallas, "pallas_call", lambda *args, **kw: traced.append(1) or call(*args, **kw))
    jax.clear_caches()
    with pltpu.force_tpu_interpret_mode():
        yield traced
    jax.clear_caches()


# The paged kernel rounds keys and values to bfloat16.
@pytest.mark.parametrize(("name", "tolerance"), [*zip(KERNELS, (1e-5, 1e-2, 1e-5), strict=True)])
def test_a_kernel_matches_the_xla_path(traced, name, tolerance):
    error = KERNELS[name]()
    print(f"{name}: {error:.1e}")
    assert traced and error < tolerance


def test_episodes_keep_their_prompt_where_the_kernel_cannot_share_it(monkeypatch):
    model, mesh = tiny_model(head_dim=64), one_device()
    learner = Learner(model, GrpoConfig(row_tokens=128), mesh, vocab_size=300, total_updates=1)
    segments = [Segment([5] * 40 + [i, 9], [False] * 40 + [True] * 2, [0.0] * 42) for i in range(2)]
    monkeypatch.setattr(learner, "_optimize", lambda loss, parts, *_: rows.extend(parts[0]) or SUMS)
    for use, tokens in ((False, 39 + 2 * 2), (True, 2 * 41)):
        monkeypatch.setattr(platforms, "use_kernels", lambda use=use: use)
        rows = []
        learner.update([Group("role", [Episode([segment], i) for i, segment in enumerate(segments)])])
        (batch,) = rows
        assert np.count_nonzero(batch.segments) == tokens
        assert (batch.parents == batch.segments).all() == use
