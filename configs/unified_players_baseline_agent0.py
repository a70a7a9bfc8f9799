"""Agent0 with Qwen3-4B-Base: a majority vote in place of the evaluator, for a v6e-32.

Run: jaxplay train unified_players_baseline_agent0 --workdir gs://BUCKET/run
"""

from ml_collections import ConfigDict

from jaxplay import load_config


def get_config() -> ConfigDict:
    config = load_config("unified_players_qwen3_4b")
    config.roles.evaluator = "base"
    config.eval.every = 45
    config.unified_players.judge = "majority"
    return config
