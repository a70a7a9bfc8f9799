"""transformers is the oracle. With `-s`, each test prints the largest difference that it saw."""

import asyncio
import json
from dataclasses import replace

import numpy as np
import pytest

from jaxplay.devices.backend import Backend
from jaxplay.models import find_model, load_model, read_config, save_model
from jaxplay.models.huggingface import portable_config
from jaxplay.sampling import Engine, SamplerConfig, Sampling
from jaxplay.text import Conversation, Tokenizer
from tests.models.oracle import FAMILIES, oracle_logits, write_family
from tests.models.whole_row import log_softmax, row_logits
from tests.tiny import one_device

pytestmark = pytest.mark.slow

PROMPT = np.random.default_rng(0).integers(256, size=600).tolist()


def compare(oracle, folder, tokenizer, prompt, new_tokens, tolerance):
    model = load_model(folder, one_device())
    config = SamplerConfig(max_context=len(prompt) + new_tokens, max_sequences=1, prefill_tokens=32)
    engine = Engine(model.config, tokenizer, config, one_device(), Backend())
    engine.load(model)
    completion = asyncio.run(engine.generate(prompt, Sampling(new_tokens, temperature=0, stop_ids=())))
    tokens = prompt + completion.tokens
    expected = oracle_logits(oracle, tokens)
    gap = np.abs(row_logits(model, tokens) - expected).max()
    print(f"largest logit difference: {gap:.1e}")
    assert gap < tolerance
    # If each token is the oracle's best after those before it, the oracle's greedy reply is this one.
    following = log_softmax(expected[len(prompt) - 1 : -1])
    assert len(completion.tokens) == new_tokens
    assert completion.tokens == following.argmax(axis=1).tolist()
    np.testing.assert_allclose(completion.logprobs, following.max(axis=1), atol=tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tiny_random_checkpoint_gives_the_same_logits_and_greedy_tokens(family, tiny_folder, tmp_path):
    oracle = write_family(family, tmp_path)
    compare(oracle, tmp_path, Tokenizer.load(tiny_folder), PROMPT, 24, 1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_what_we_write_is_the_same_model_with_or_without_the_newer_rope_key(family, tmp_path):
    import transformers

    expected = oracle_logits(write_family(family, source := tmp_path / "in"), PROMPT)
    config = portable_config(json.loads((source / "config.json").read_text()), "float32")
    older = {key: value for key, value in config.items() if key != "rope_parameters"}  # All that transformers 4 reads.
    for raw in (config, older):
        save_model(load_model(source, one_device()), raw, out := tmp_path / "out")
        oracle, report = transformers.AutoModelForCausalLM.from_pretrained(out, output_loading_info=True)
        assert not any(report.values())
        np.testing.assert_allclose(oracle_logits(oracle, PROMPT), expected, atol=1e-5)
        assert replace(read_config(out), family="") == replace(read_config(source), family="")


@pytest.mark.parametrize("size", ["135M", "360M"])
def test_smollm2_gives_the_same_logits_and_greedy_tokens(size):
    import transformers

    folder = find_model(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
    tokenizer = Tokenizer.load(folder)
    conversation = Conversation(tokenizer)
    conversation.add_user("Explain in a few sentences why the sky is blue, and why sunsets are red.")
    oracle = transformers.AutoModelForCausalLM.from_pretrained(str(folder), dtype="float32")
    compare(oracle, folder, tokenizer, conversation.prompt(), 32, 1e-3)
