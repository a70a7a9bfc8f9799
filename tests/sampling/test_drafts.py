"""Drafts change how many steps a reply takes, and nothing else."""

import asyncio
from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import make_mesh
from jaxplay.sampling import Client, Engine, SamplerConfig, Sampling
from jaxplay.sampling.batches import Batcher
from jaxplay.sampling.drafts import HitRate, propose
from jaxplay.sampling.settings import FAMILY_SIZE
from jaxplay.sampling.step_functions import Programs
from jaxplay.sampling.transfer import Transfer
from jaxplay.sampling.usage import Usage
from jaxplay.text import Tokenizer
from tests.sampling.test_engine import ids, run, scaled_head
from tests.tiny import one_device

CONFIG = SamplerConfig(max_context=80, max_sequences=2, page_size=6, prefill_tokens=37, decode_steps=3)
LONG = Sampling(max_tokens=60, stop_ids=())
PROMPTS = [ids(9), ids(9), ids(30, 1), ids(4, 2) * 5, ids(1, 3)]  # The third meets the context's end.


@pytest.fixture(scope="module")
def tokenizer(tiny_folder):
    return Tokenizer.load(tiny_folder)


@pytest.fixture(scope="module")
def model(tokenizer):
    """It mostly keeps to a few letters, so that its text half repeats."""
    return scaled_head([8 * (tokenizer.decode([i]) in tuple("abcdef")) for i in range(320)])


@pytest.fixture(scope="module")
def engines(model, tokenizer):
    """With no drafts, and with them."""
    made = [Engine(model.config, tokenizer, replace(CONFIG, draft_tokens=n), one_device(), Backend()) for n in (0, 3)]
    for engine in made:
        engine.load(model)
    return made


def replies(engine, sampling, order=range(5)):
    async def main():
        return await asyncio.gather(*(engine.generate(PROMPTS[i], sampling, seed=i) for i in order))

    engine.flush()
    engine.usage = Usage()
    return [reply for _, reply in sorted(zip(order, run(main()), strict=True))]


def assert_same(ours, theirs):
    assert [(each.tokens, each.end) for each in ours] == [(each.tokens, each.end) for each in theirs]
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one.logprobs, other.logprobs, atol=2e-4)
        assert len(one.kept) == len(other.kept)


@pytest.mark.parametrize(
    "options",
    [{"temperature": 0}, {}, {"temperature": 2, "top_k": 3}, {"top_p": 0.8}, {"stop": "abc"}, {"stop": "cac"}],
    ids=str,
)
def test_a_seed_gives_the_same_reply_with_drafts_and_without_in_any_order(engines, options):
    sampling, (plain, drafting) = replace(LONG, **options), engines
    expected = replies(plain, sampling)
    assert plain.usage.sampled_tokens <= plain.usage.sequence_steps
    for order in (range(5), (4, 2, 3, 1, 0)):
        assert_same(replies(drafting, sampling, order), expected)
        saved = drafting.usage.sampled_tokens - drafting.usage.sequence_steps
        assert "stop" in options or (saved > 20 and drafting.usage.sampled_tokens < 3.5 * drafting.usage.sequence_steps)


def test_a_stop_id_among_drafts_that_hold_ends_the_reply_there(engines):
    drafting = engines[1]
    free = replies(drafting, LONG)[0].tokens
    for stop in set(free):
        drafting.usage = Usage()
        reply = run(drafting.generate(PROMPTS[0], replace(LONG, stop_ids=(stop,)), seed=0))
        assert (reply.tokens, reply.end) == (free[: free.index(stop) + 1], "stop")


def steps_of(engine, client):
    engine.usage = Usage()
    reply = run(engine.generate(ids(5), replace(LONG, temperature=1e4), 7, client))
    return reply.tokens, engine.usage.sequence_steps


def test_a_reply_drafts_from_the_others_of_its_family_alone(engines):
    (drafting := engines[1]).flush()
    first, stranger, sibling = (steps_of(drafting, Client(group=group)) for group in (1, FAMILY_SIZE, 1))
    assert first[0] == stranger[0] == sibling[0]
    assert first[1] == stranger[1] > 55 and sibling[1] <= 30  # Drafts have just failed, so a step has one.
    drafting.flush()
    assert steps_of(drafting, Client(group=1)) == first


def test_a_prefix_that_another_group_prefilled_still_gives_drafts(engines):
    (drafting := engines[1]).flush()
    text = ids(40, 5)
    run(drafting.generate(text, Sampling(1), 0, Client(group=1)))
    for group, expected in ((2, [True] * 3), (FAMILY_SIZE, [False] * 3)):
        tokens, found = propose(drafting._device._cache.ngrams, np.array([group]), np.array([text[10:16]]), 3, 300)
        assert (found[0] & (tokens[0] == np.array(text[16:19]))).tolist() == expected


def test_replicas_of_one_program_reply_as_a_lone_one_does_and_share_their_text(engines, model, tokenizer):
    mesh = make_mesh(devices=jax.devices()[:6])
    transfer = Transfer(model.config, "float32", mesh, tensor=2)
    joint = Engine(model.config, tokenizer, replace(CONFIG, max_sequences=1), transfer.replicas, Backend())
    joint.adopt(transfer(jax.device_get(model), [transfer.replicas])[0])

    async def unequal():  # The last replica has nothing to do.
        asked = (joint.generate(prompt, LONG, i, Client(replica=int(i == 2))) for i, prompt in enumerate(PROMPTS))
        return await asyncio.gather(*asked)

    assert_same(run(unequal()), replies(engines[0], LONG))
    first, sibling = (steps_of(joint, Client(group=1, replica=replica)) for replica in (0, 2))
    assert first[0] == sibling[0] and first[1] > 55 and sibling[1] < 20


def test_a_step_drafts_less_in_a_full_batch_and_not_at_all_once_drafts_keep_failing():
    batcher, hits = Batcher(Programs(SamplerConfig(max_sequences=64), 300, Backend())), HitRate()
    hits.add(9000, 10000)
    assert [batcher.decode_size(sequences, hits) for sequences in (2, 8, 32, 64)] == [8, 32, 32, 64]
    hits.add(0, 100_000)
    assert [batcher.decode_size(sequences, hits) for sequences in (2, 8, 32, 64)] == [2, 8, 32, 64]
