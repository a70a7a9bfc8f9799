"""SmolLM2-135M-Instruct learns one Reasoning Gym task, on a laptop's CPU. It needs the `gym` extra.

Run: jaxplay train fixed_smollm2 --workdir runs/fixed_smollm2
"""

from ml_collections import ConfigDict

from jaxplay import default_config


def get_config() -> ConfigDict:
    config = default_config("fixed")
    config.model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config.steps = 30
    config.eval.every = 10
    config.checkpoint.update(every=30, keep=1)
    config.sampler.update(max_context=128, max_sequences=32)
    config.grpo.update(learning_rate=2e-5, row_tokens=256)

    fixed = config.fixed
    fixed.update(
        generators="reasoning_gym", tasks=("chain_sum",), problems=6, plays=16, eval={"questions_each": 64, "plays": 2}
    )
    fixed.prompts.question = "Q: 12 + 3 =\nA: 15\nQ: 19 - 11 =\nA: 8\nQ: {observation}\nA:"
    fixed.agent.update(max_tokens=3, temperature=1.0, top_k=0, top_p=1.0)
    return config
