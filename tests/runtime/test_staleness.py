"""Maps that run ahead of the updates."""

import asyncio
from unittest import mock

import jax
import numpy as np
import pytest

from jaxplay import ChatConfig, Episode, Group, Method, UserError, default_config, train
from jaxplay.config import METHODS, load_config, validate
from jaxplay.models import load_model
from tests.methods.conftest import spade  # noqa: F401
from tests.methods.scripts import script
from tests.models.whole_row import log_softmax, row_logits
from tests.scripted import ScriptedPolicy, read_metrics, restoring_the_compilation_cache, train_with
from tests.tiny import one_device

GROUPS = [Group("a", [Episode([], 0.0), Episode([], 1.0)])]


@pytest.fixture
def configure(monkeypatch):
    def configure(play_round, **changes):
        method = Method("toy", play_round, roles={"a": "policy"}, updates_in_a_round=lambda config: 4)
        monkeypatch.setitem(METHODS, "toy", method)
        (config := default_config("toy")).update(**changes)
        return config

    return configure


@pytest.mark.parametrize(("staleness", "expected"), [(0, [0, 1, 2, 3]), (1, [0, 0, 2, 2]), (9, [0, 0, 0, 0])])
def test_a_batch_starts_no_more_than_so_many_updates_early(configure, tiny_folder, tmp_path, staleness, expected):
    starts = []

    async def play_round(run, config, state):
        async def note_step(job, item):
            return run.step

        async for ((_, step),) in run.maps("a", note_step, (starts.append(i) or [i] for i in range(9))):
            starts[run.step] = step
            run.update(GROUPS)

    train_with(ScriptedPolicy(tiny_folder), configure(play_round, steps=4, max_staleness=staleness), tmp_path)
    assert starts == expected


def test_a_second_update_before_the_next_batch_is_refused(configure, tiny_folder, tmp_path):
    async def play_round(run, config, state):
        async for _ in run.maps("a", lambda job, _: asyncio.sleep(0), [[0], [1]]):
            run.update(GROUPS)
            run.update(GROUPS)

    with pytest.raises(UserError, match="further behind than max_staleness"):
        train_with(ScriptedPolicy(tiny_folder), configure(play_round, max_staleness=1), tmp_path)


def test_a_batch_that_is_left_behind_ends_with_its_round(configure, tiny_folder, tmp_path):
    async def play_round(run, config, state):
        async for _ in run.maps("a", lambda job, _: asyncio.sleep(0), [[0], [1]]):
            return run.update(GROUPS)

    train_with(ScriptedPolicy(tiny_folder), configure(play_round, steps=3, max_staleness=1), tmp_path)
    assert len(read_metrics(tmp_path)) == 3


def test_a_reply_goes_on_across_an_update_and_each_token_keeps_its_own_logprob(configure, tiny_folder, tmp_path):
    models, replies = [load_model(tiny_folder, one_device())], []

    async def speak(job, length):
        chat = job.chat(ChatConfig(length, stop_ids=()))
        await chat.reply("the fox")
        return chat.episode(float(job.copy))

    async def play_round(run, config, state):
        async for ((_, episodes),) in run.maps("a", speak, [[3], [400]], n=2):
            replies.append(episodes[0].segments[0])
            run.update([Group("a", episodes)])
            models.append(jax.device_put(jax.device_get(run.weights.model("policy")), jax.devices()[0]))

    config = configure(play_round, steps=2, max_staleness=1, model={"name": str(tiny_folder)})
    config.sampler.update(max_context=512, max_sequences=4, prefill_tokens=32, draft_tokens=0)
    config.grpo.update(learning_rate=1e-2, warmup_steps=0)
    config.sandbox.update(on_missing_layer="warn", preload=())
    with restoring_the_compilation_cache(), mock.patch("jax.devices", lambda: jax.local_devices()[:1]):
        train(config, tmp_path)

    reply, first = replies[1], replies[1].mask.index(True)
    by_model = [log_softmax(row_logits(model, reply.tokens)[first - 1 : -1, :300]) for model in models[:2]]
    old, new = (
        np.isclose(each[range(400), reply.tokens[first:]], reply.logprobs[first:], atol=1e-4) for each in by_model
    )
    change = old.argmin()
    assert 3 <= change < 400 and new[change:].all()
    fresh, stale = read_metrics(tmp_path)
    assert (fresh["a/lag"], stale["a/lag"]) == (0, 1)
    assert fresh["importance_weight"] == pytest.approx(1, abs=1e-4) != stale["importance_weight"]


def test_spade_lags_within_a_round_and_resumes_exactly(spade, tmp_path):  # noqa: F811
    common = {"max_staleness": 1, "deterministic": True, "checkpoint": {"every": 1}}
    whole = spade(script(), 6, "whole", common, steps_per_round=3)
    assert [row["agent/lag"] for row in read_metrics(tmp_path / "whole")] == [0, 1, 0] * 2
    spade(script(), 3, "parts", common, steps_per_round=3)
    assert spade(script(), 6, "parts", common, steps_per_round=3).batches == whole.batches[3:]


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [("demo_sesa", {}), ("demo_scope", {}), ("demo_unified_players", {}), ("demo", {"spade.steps_per_round": "1"})],
)
def test_a_round_of_one_update_refuses_staleness(preset, overrides):
    with pytest.raises(UserError, match="no episode can lag"):
        validate(load_config(preset, {"max_staleness": "1"} | overrides))
