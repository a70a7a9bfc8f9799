"""SPADE's fixed-pool baseline with Qwen3-8B, for a v6e-32.

Run: jaxplay train fixed_pool_8b --config.fixed.programs=gs://BUCKET/games --workdir gs://BUCKET/run
"""

from ml_collections import ConfigDict

from jaxplay import load_config


def get_config() -> ConfigDict:
    config = load_config("fixed_pool_4b")
    config.model.name = "Qwen/Qwen3-8B"
    config.grpo.kl_weight = 0.005
    config.fixed.agent.update(thinking=True, keep_reasoning=False)
    return config
