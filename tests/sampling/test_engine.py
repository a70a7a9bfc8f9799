import asyncio
import json
from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxplay.devices.backend import Backend
from jaxplay.devices.mesh import make_mesh
from jaxplay.errors import UserError
from jaxplay.runtime.metrics import compile_counts
from jaxplay.sampling import Client, Engine, SamplerConfig, Sampling
from jaxplay.sampling.engine import warm_up
from jaxplay.sampling.usage import Usage
from jaxplay.text import Tokenizer
from tests.models.whole_row import log_softmax, row_logits
from tests.tiny import one_device, tiny_model

# No limit divides another, and a context spans three blocks of keys.
CONFIG = SamplerConfig(max_context=151, max_sequences=3, page_size=6, prefill_tokens=37, decode_steps=5)
GREEDY = Sampling(max_tokens=12, temperature=0, stop_ids=())
RANDOM = replace(GREEDY, temperature=1)


@pytest.fixture(scope="module")
def model():
    return tiny_model()


@pytest.fixture(scope="module")
def tokenizer(tiny_folder):
    return Tokenizer.load(tiny_folder)


@pytest.fixture(scope="module")
def warm_engine(model, tokenizer):
    engine = Engine(model.config, tokenizer, CONFIG, one_device(), Backend())
    engine.load(model)
    warm_up([engine])
    return engine


@pytest.fixture
def engine(warm_engine, model):
    engine = warm_engine
    engine.load(model)
    engine.usage = Usage()
    return engine


def ids(length, seed=0):
    return np.random.default_rng(seed).integers(5, 290, size=length).tolist()


def scaled_head(scales):
    model = tiny_model()
    head = np.asarray(model.head) * np.array(scales, np.float32)[:, None]
    model.lm_head.weight[...] = jax.device_put(head, model.head.sharding)
    return model


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, timeout=120))


def together(engine, prompts, sampling=GREEDY, first_seed=0):
    async def main():
        return await asyncio.gather(*(engine.generate(p, sampling, first_seed + i) for i, p in enumerate(prompts)))

    return run(main())


def assert_follows(model, engine, prompt, completion, temperature=0, atol=1e-4):
    """The completion's log-probs are those of the whole row, and at temperature 0 so are its tokens."""
    logits = row_logits(model, prompt + completion.tokens)[len(prompt) - 1 : -1, : engine.vocab_size]
    expected = log_softmax(logits / (temperature or 1))
    assert completion.tokens
    if not temperature:
        assert completion.tokens == expected.argmax(axis=1).tolist()
    np.testing.assert_allclose(completion.logprobs, expected[np.arange(len(expected)), completion.tokens], atol=atol)


def test_nothing_compiles_after_warm_up(engine, model):
    before = compile_counts()
    assert before["compiles"] + before["compile_cache_hits"] > 0
    engine.load(model)
    for count, length in enumerate([1, 2, 32, 33, 34, 38, 39, 75, 149, 150]):
        sampling = Sampling(max_tokens=count + 1, top_k=count % 3, top_p=1 - count % 2 / 4, stop_ids=(1,) * (count % 4))
        together(engine, [ids(length, count)] * (1 + count % 4), sampling)
    assert compile_counts() == before


def test_ragged_prompts_prefilled_in_chunks_match_the_whole_row(engine, model):
    prompts = [ids(length, length) for length in (1, 2, 6, 7, 38, 64, 65, 139)]
    for prompt, completion in zip(prompts, together(engine, prompts), strict=True):
        assert (len(completion.tokens), completion.end) == (12, "length")
        assert_follows(model, engine, prompt, completion)


def test_one_batch_serves_each_request_with_its_own_settings(engine, model):
    settings = [replace(RANDOM, temperature=0.3), replace(RANDOM, top_k=1), replace(RANDOM, temperature=2, top_p=0.5)]

    async def main():
        return await asyncio.gather(*(engine.generate(ids(9), sampling) for sampling in settings))

    completions = run(main())
    for sampling, completion in zip(settings, completions, strict=True):
        assert_follows(model, engine, ids(9), completion, sampling.temperature)
    assert completions[1].tokens == together(engine, [ids(9)])[0].tokens


@pytest.mark.parametrize(("shared", "reused"), [(24, 24), (26, 24), (40, 40), (52, 51)])
def test_a_cached_prefix_is_reused_in_whole_and_partial_pages(engine, model, shared, reused):
    (first,) = together(engine, [ids(40)], replace(GREEDY, max_tokens=1 if shared <= 40 else 12))
    prompt = (ids(40) + first.tokens)[:shared] + ids(10, seed=1)
    engine.usage = Usage()
    (second,) = together(engine, [prompt])
    assert engine.usage.prefilled_tokens == len(prompt) - 1 - reused
    assert_follows(model, engine, prompt, second)


@pytest.mark.parametrize("length", [4, 25, 100])
def test_a_group_arriving_together_is_prefilled_once(engine, model, length):
    for completion in together(engine, [ids(length)] * 7, RANDOM):
        assert_follows(model, engine, ids(length), completion, temperature=1)
    assert engine.usage.prefilled_tokens == length - 1


def test_new_weights_never_meet_an_old_prefix(engine):
    together(engine, [ids(40)])
    updated = tiny_model(seed=1)
    engine.load(updated)
    assert_follows(updated, engine, ids(40), together(engine, [ids(40)])[0])


def test_a_seed_fixes_a_reply_whatever_shares_its_batch(engine):
    group = [tuple(c.tokens) for c in together(engine, [ids(8)] * 5, RANDOM)]
    assert len(set(group)) == 5
    assert [tuple(together(engine, [ids(8)], RANDOM, seed)[0].tokens) for seed in range(5)] == group
    assert not {tuple(c.tokens) for c in together(engine, [ids(8)] * 5, RANDOM, 2**32)} & set(group)


def test_each_position_draws_afresh(engine):
    (completion,) = together(engine, [ids(3)], replace(RANDOM, temperature=1e4, max_tokens=40))
    assert len(set(completion.tokens)) > 30


def test_a_spare_id_is_never_sampled_even_with_the_top_logit(engine, tokenizer):
    model = scaled_head(np.where(np.arange(320) < tokenizer.vocab_size, 1, 100))
    assert (row_logits(model, ids(9)).argmax(axis=1) >= tokenizer.vocab_size).all()
    engine.load(model)
    for sampling in (GREEDY, RANDOM):
        (completion,) = together(engine, [ids(9)], sampling)
        assert max(completion.tokens) < tokenizer.vocab_size
        assert_follows(model, engine, ids(9), completion, sampling.temperature)


def test_every_end_token_of_the_checkpoint_stops_a_reply(engine, model, tiny_folder, monkeypatch):
    free = [c.tokens for c in together(engine, [ids(9)] * 2, RANDOM)]
    files = {path.name: path.read_bytes() for path in tiny_folder.iterdir()}
    files["config.json"] = json.dumps({"eos_token_id": free[0][2]}).encode()
    files["generation_config.json"] = json.dumps({"eos_token_id": [free[1][7]]}).encode()
    monkeypatch.setattr(engine, "tokenizer", Tokenizer(files))
    stopped = together(engine, [ids(9)] * 2, replace(RANDOM, stop_ids=None))
    assert [(c.tokens, c.end) for c in stopped] == [(free[0][:3], "stop"), (free[1][:8], "stop")]
    prompt = ids(9) + stopped[0].tokens  # A stop id in a prompt is attended to, and stops nothing.
    assert_follows(model, engine, prompt, together(engine, [prompt], replace(GREEDY, stop_ids=None))[0])


def test_a_stop_id_on_the_last_allowed_token_is_no_cut_off(engine):
    (free,) = together(engine, [ids(9)], RANDOM)
    (stopped,) = together(engine, [ids(9)], replace(RANDOM, stop_ids=(free.tokens[-1],)))
    assert (stopped.tokens, stopped.end) == (free.tokens, "stop")


def test_a_stop_string_ends_a_reply_with_the_token_that_completes_it(engine, tokenizer):
    # Random bytes are not text, so this model all but keeps to ASCII.
    model = scaled_head([3 * ((text := tokenizer.decode([i])).isascii() and text != "") for i in range(320)])
    engine.load(model)
    sampling = replace(RANDOM, max_tokens=20)
    (free,) = together(engine, [ids(9)], sampling)
    texts = [tokenizer.decode(free.tokens[:count]) for count in range(21)]
    assert texts[-1].isascii()
    for count in range(3, 21):  # Every place in a dispatch, and across two.
        stop = texts[count][-4:]
        expected = next(n for n, text in enumerate(texts) if stop in text)
        (stopped,) = together(engine, [ids(9)], replace(sampling, stop=("absent", stop)))
        assert (stopped.tokens, stopped.end) == (free.tokens[:expected], "stop")
        prompt = ids(9) + stopped.tokens + [7, 8]  # The device ran past the stop, and that must not be reused.
        assert_follows(model, engine, prompt, together(engine, [prompt])[0])


def test_a_stop_string_stops_nothing_while_the_reasoning_is_open(engine, tokenizer):
    prompt = tokenizer.encode("the fox<think>\n")
    (free,) = together(engine, [prompt], GREEDY)
    (completion,) = together(engine, [prompt], replace(GREEDY, stop=(tokenizer.decode(free.tokens[:3]),)))
    assert (completion.tokens, completion.end) == (free.tokens, "length")


def test_a_control_token_as_a_stop_string_ends_the_reply(engine, tokenizer):
    user = tokenizer.controls["<|user|>"]
    engine.load(scaled_head([30 * (i == user) for i in range(320)]))
    sampling = replace(RANDOM, max_tokens=30)
    free = next(c for c in together(engine, [ids(9)] * 4, sampling) if user in c.tokens)
    stopped = together(engine, [ids(9)] * 4, replace(sampling, stop=("<|user|>",)))
    assert (free.tokens[: free.tokens.index(user) + 1], "stop") in [(c.tokens, c.end) for c in stopped]
    with pytest.raises(UserError, match="holds the control token"):
        together(engine, [ids(9)], replace(sampling, stop=("\n<|user|>",)))


def test_a_string_is_one_stop_string():
    assert Sampling(stop="</answer>").stop == ("</answer>",)


def test_a_stop_string_in_the_prompt_stops_nothing(engine, tokenizer):
    (completion,) = together(engine, [tokenizer.encode("lazy dog")], replace(GREEDY, stop=("lazy dog",)))
    assert completion.end == "length"


def test_only_the_sequence_that_reaches_the_context_limit_is_cut_off(engine, model):
    completions = together(engine, [ids(length) for length in (147, 150, 151, 400, 20)])
    assert [len(c.tokens) for c in completions] == [4, 1, 0, 0, 12]
    assert [c.end for c in completions] == ["context"] * 4 + ["length"]
    assert_follows(model, engine, ids(147), completions[0])


def test_freed_slots_are_refilled_while_a_long_reply_goes_on(engine):
    finished, unguessable = [], replace(RANDOM, temperature=1e4)

    async def ask(name, max_tokens, seed=12):
        await engine.generate(ids(4, seed), replace(unguessable, max_tokens=max_tokens), seed)
        finished.append(name)

    async def main():
        await asyncio.gather(ask("long", 140), *(ask("short", 10, i) for i in range(12)))

    run(main())
    assert finished == ["short"] * 12 + ["long"]
    assert 130 < engine.usage.decode_steps <= 140
    assert engine.usage.metrics()["sampler/slot_use"] > 0.9


def test_a_slow_environment_delays_only_its_own_episode(engine):
    async def main():
        others_done = asyncio.Event()

        async def slow():
            await engine.generate(ids(5), GREEDY, client=Client((1,)))
            await others_done.wait()
            return await engine.generate(ids(9), GREEDY, client=Client((1,)))

        task = asyncio.create_task(slow())
        for turn in range(4):
            await engine.generate(ids(5, turn), GREEDY)
        assert not task.done()
        others_done.set()
        return await task

    assert len(run(main()).tokens) == 12


def test_in_lockstep_timing_changes_no_bit(engine, model):
    async def episode(client, delay):
        with engine.lockstep(Client((client,))):
            tokens, logprobs = ids(10 + client, client), []
            for turn in range(3):
                await asyncio.sleep(delay)
                reply = await engine.generate(
                    tokens, replace(RANDOM, max_tokens=4 + 3 * client), turn, Client((client,))
                )
                tokens, logprobs = tokens + reply.tokens, logprobs + reply.logprobs
            return tokens, logprobs

    async def main(delays):
        engine.load(model)
        engine.usage = Usage()
        return await asyncio.gather(*map(episode, range(4), delays)), engine.usage.decode_steps

    assert run(main([0.03, 0, 0.01, 0])) == run(main([0, 0.02, 0, 0.03]))


def test_cancelling_running_and_waiting_requests_frees_their_slots(engine, model):
    async def main():
        tasks = [asyncio.create_task(engine.generate(ids(9, i), replace(GREEDY, max_tokens=140))) for i in range(5)]
        while not engine.usage.sampled_tokens:
            await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="has requests"):
            engine.unload()
        for task in tasks[:4]:
            task.cancel()
        return await tasks[4]

    assert_follows(model, engine, ids(9, 4), run(main()))
    assert engine.usage.sampled_tokens < 200


def test_the_engine_outlives_a_loop_that_ended_in_mid_reply(engine, model):
    async def main():
        task = asyncio.create_task(engine.generate(ids(20), replace(GREEDY, max_tokens=100)))
        while not engine.usage.sampled_tokens:
            await asyncio.sleep(0)
        return task

    assert run(main()).cancelled()
    assert_follows(model, engine, ids(20), together(engine, [ids(20)])[0])


def test_a_device_error_reaches_the_caller_and_the_engine_goes_on(engine, model, monkeypatch):
    def fail(size, batches):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(engine._device, "prefill", fail)
        together(engine, [ids(20)] * 4)
    assert_follows(model, engine, ids(20), together(engine, [ids(20)])[0])


@pytest.mark.parametrize(
    ("prompt", "stop_ids"), [([], ()), ([320], ()), ([-1], ()), ([5], tuple(range(9))), ([5], (2**40,))]
)
def test_a_bad_request_fails_alone(engine, prompt, stop_ids):
    async def main():
        bad = engine.generate(prompt, replace(GREEDY, stop_ids=stop_ids))
        return await asyncio.gather(bad, engine.generate([5], GREEDY), return_exceptions=True)

    bad, good = run(main())
    assert isinstance(bad, UserError)
    assert len(good.tokens) == 12


@pytest.mark.parametrize(
    "bad", [{"max_tokens": 0}, {"temperature": -1}, {"temperature": np.nan}, {"top_k": -1}, {"top_p": 0}]
)
def test_a_bad_sampling_setting_is_named(bad):
    with pytest.raises(UserError, match=next(iter(bad))):
        Sampling(**bad)


def test_a_sharded_pool_of_one_context_preempts_without_changing_replies(engine, model, tokenizer):
    config = SamplerConfig(max_context=48, max_sequences=2, page_size=4, num_pages=12, prefill_tokens=16)
    small = Engine(model.config, tokenizer, config, make_mesh(tensor=2, devices=jax.devices()[:2]), Backend())
    small.load(model)
    prompts, sampling = [ids(7, seed // 2) for seed in range(4)], replace(RANDOM, max_tokens=41)
    completions = together(small, prompts, sampling)
    assert small.usage.preemptions > 0
    assert [c.tokens for c in completions] == [c.tokens for c in together(engine, prompts, sampling)]
    for prompt, completion in zip(prompts, completions, strict=True):
        assert_follows(model, small, prompt, completion, temperature=1)


@pytest.mark.parametrize("family", ["qwen2", "olmo3"])  # With biases, and with a norm over all heads.
def test_a_copy_may_span_more_devices_than_it_has_key_value_heads(tokenizer, family):
    model = jax.tree.map(lambda x: x + np.random.default_rng(0).normal(0, 0.1, x.shape), tiny_model(model_type=family))
    config, mesh = SamplerConfig(32, 1, prefill_tokens=16, draft_tokens=0), make_mesh(4, jax.devices()[:4])
    (wide := Engine(model.config, tokenizer, config, mesh, Backend())).load(model)
    assert_follows(model, wide, ids(9), together(wide, [ids(9)])[0])


def test_bfloat16_stays_near_float32(model, tokenizer):
    config = SamplerConfig(max_context=64, max_sequences=1, prefill_tokens=32)
    engine = Engine(model.config, tokenizer, config, one_device(), Backend(dtype="bfloat16"))
    engine.load(model)
    assert_follows(model, engine, ids(40), together(engine, [ids(40)], RANDOM)[0], temperature=1, atol=0.15)
