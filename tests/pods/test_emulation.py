"""Whole runs through every TPU kernel, on four simulated devices. As a script, this file is `jaxplay` with a twist."""

import json
import os
import subprocess
import sys
from unittest import mock

import pytest

pytestmark = pytest.mark.slow
MAX_GAP = 0.01
SHAPE = {"hidden_size": 128, "head_dim": 128, "num_attention_heads": 8, "num_key_value_heads": 4}
ATTENTION = "splash_attention, prefill attention: ragged_paged_attention, decode attention: ragged_paged_attention"
QUICK_COMPILING = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"


def train(folder, tpu, twist="", shape=None, **settings):
    """What it printed, and each step's figures."""
    from jaxplay.models import ModelConfig, initialize, save_model
    from tests.tiny import DESCRIPTION, one_device, write_checkpoint

    description = DESCRIPTION | SHAPE | (shape or {})
    model = initialize(ModelConfig.from_huggingface(description), 0, one_device(), std=0.04)
    save_model(model, description, write_checkpoint(folder / "model"))
    overrides = [f"--config.{key}={value}" for key, value in ({"model.name": folder / "model"} | settings).items()]
    program = ["-m", "tests.pods.test_emulation", twist] if twist else ["-m", "jaxplay"]
    words = [*program, "train", "tests/pods/two_turns.py", "--emulate", tpu, "--workdir", folder / "run", *overrides]
    environment = os.environ | {"XLA_FLAGS": QUICK_COMPILING}
    done = subprocess.run([sys.executable, *map(str, words)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    rows = [json.loads(line) for line in (folder / "run" / "metrics.jsonl").read_text().splitlines()]
    steps = [row for row in rows if "logprob_gap" in row]
    print([(row["logprob_gap"], row["kl"], row["grad_norm"]) for row in steps])
    return done.stdout + done.stderr, steps


def assert_learned(steps):
    assert steps
    assert all(0 < row["logprob_gap"] < MAX_GAP and row["grad_norm"] > 0 and not row["skipped_steps"] for row in steps)


def test_a_dense_model_trains_through_the_kernels_with_two_engines_of_two_cores_a_chip(tmp_path):
    said, steps = train(tmp_path, "v5p-8", **{"mesh.sampler_tensor": 2})
    assert f"Computing in bfloat16. Kernels: training attention: {ATTENTION}." in said
    assert steps[1]["kl"] > 0
    assert_learned(steps)


def test_replicas_that_span_hosts_train_through_the_kernels_in_one_program(tmp_path):
    said, steps = train(tmp_path, "v5p-16", steps=1, **{"grpo.kl_weight": 0})
    assert "mesh.sampler_tensor=4" in said and ATTENTION in said
    assert_learned(steps)


def test_experts_train_and_the_interpreter_finds_no_bad_read(tmp_path):
    from tests.tiny import EXPERTS

    experts = EXPERTS | {"num_experts": 8, "moe_intermediate_size": 128}
    said, steps = train(tmp_path, "v6e-4", "checked", experts, steps=1, **{"sampler.replay_routes": True})
    assert f"{ATTENTION}, experts: megablox_gmm." in said and "RACE DETECTED" not in said
    assert_learned(steps)


def test_a_context_that_is_one_token_short_shows_in_the_gap(tmp_path):
    _, (step,) = train(tmp_path, "v6e-4", "short", steps=1, **{"sampler.max_sequences": 1, "grpo.kl_weight": 0})
    assert step["logprob_gap"] > MAX_GAP


def checked():
    """The slower interpreter, which fills fresh memory with NaN and raises on a read out of bounds."""
    from jax._src import callback, effects
    from jax.experimental.pallas import tpu as pltpu

    for effect in (callback.IOEffect, callback.OrderedIOEffect):
        effects.remat_allowed_effects.add_type(effect)
    checks = pltpu.InterpretParams(detect_races=True, uninitialized_memory="nan", out_of_bounds_reads="raise")
    choose = pltpu.set_tpu_interpret_mode
    return mock.patch.object(pltpu, "set_tpu_interpret_mode", lambda _: choose(checks))


def short():
    from jaxplay.sampling import ragged_pool

    attend = ragged_pool.interpreted_ragged_attention

    def one_short(q, pool, lengths, pages, starts, *others, **options):
        return attend(q, pool, lengths - (lengths > starts[1:] - starts[:-1]), pages, starts, *others, **options)

    return mock.patch.object(ragged_pool, "interpreted_ragged_attention", one_short)


if __name__ == "__main__":
    from jaxplay.cli import main

    with {"checked": checked, "short": short}[sys.argv[1]]():
        sys.exit(main(sys.argv[2:]))
