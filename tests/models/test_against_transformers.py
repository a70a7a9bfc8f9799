"""transformers is the oracle. With `-s`, each test prints the largest difference that it saw."""

import asyncio

import numpy as np
import pytest

from jaxplay.models import find_model, load_model
from jaxplay.sampling import Engine, SamplerConfig, Sampling
from jaxplay.text import Conversation, Tokenizer
from tests.models.whole_row import log_softmax, row_logits
from tests.tiny import one_device

pytestmark = pytest.mark.slow

SIZES = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
}
# A new family is one more row: its model type, and the settings that set it apart.
FAMILIES = {
    "llama": ("llama", {"rope_theta": 5e5, "rms_norm_eps": 1e-5}),
    "llama-biased": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "qwen2.5": ("qwen2", {"rope_theta": 1e6, "tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"rope_theta": 5e6, "head_dim": 32}),
    "qwen3-tied": ("qwen3", {"rope_theta": 1e6, "head_dim": 8, "tie_word_embeddings": True, "attention_bias": True}),
}


def compare(folder, tokenizer, prompt, new_tokens):
    import torch
    import transformers

    oracle = transformers.AutoModelForCausalLM.from_pretrained(str(folder), dtype=torch.float32).eval()
    model = load_model(folder, one_device())
    config = SamplerConfig(max_context=len(prompt) + new_tokens, max_sequences=1, prefill_tokens=32)
    engine = Engine(model.config, tokenizer, config, one_device())
    engine.load(model)
    completion = asyncio.run(engine.generate(prompt, Sampling(new_tokens, temperature=0, stop_ids=())))
    tokens = prompt + completion.tokens
    with torch.no_grad():
        expected = oracle(torch.tensor([tokens])).logits[0].numpy()
    gap = np.abs(row_logits(model, tokens) - expected).max()
    print(f"largest logit difference: {gap:.1e}")
    assert gap < 1e-3
    # If each token is the oracle's best after those before it, the oracle's greedy reply is this one.
    following = log_softmax(expected[len(prompt) - 1 : -1])
    assert len(completion.tokens) == new_tokens
    assert completion.tokens == following.argmax(axis=1).tolist()
    np.testing.assert_allclose(completion.logprobs, following.max(axis=1), atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tiny_random_checkpoint_gives_the_same_logits_and_greedy_tokens(family, tiny_folder, tmp_path):
    import torch
    import transformers

    model_type, settings = FAMILIES[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
    oracle = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in oracle.named_parameters():  # Zero biases and unit norms would hide a forgotten one.
        torch.nn.init.normal_(parameter, mean=float(name.endswith("norm.weight")), std=0.2)
    oracle.save_pretrained(tmp_path, max_shard_size="200KB")
    prompt = np.random.default_rng(0).integers(256, size=600).tolist()
    compare(tmp_path, Tokenizer.load(tiny_folder), prompt, 24)


def test_smollm2_gives_the_same_logits_and_greedy_tokens():
    folder = find_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer = Tokenizer.load(folder)
    conversation = Conversation(tokenizer)
    conversation.add_user("Explain in a few sentences why the sky is blue, and why sunsets are red.")
    compare(folder, tokenizer, conversation.prompt(), 32)
