"""SPADE's fixed-pool baseline with Qwen3-30B-A3B-Instruct-2507, for a v5p-64.

Run: jaxplay train fixed_pool_30b --config.fixed.programs=gs://BUCKET/games --workdir gs://BUCKET/run
"""

from ml_collections import ConfigDict

from jaxplay import load_config


def get_config() -> ConfigDict:
    config = load_config("fixed_pool_4b")
    config.model.name = "Qwen/Qwen3-30B-A3B-Instruct-2507"
    return config
