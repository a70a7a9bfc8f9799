"""Trains an agent on the programs in a folder. That takes only a config.

Run: jaxplay train examples/own_environment.py --config.model.name=MODEL --workdir runs/own
"""

from pathlib import Path

from ml_collections import ConfigDict

from jaxplay import default_config


def get_config() -> ConfigDict:
    config = default_config("fixed")
    config.fixed.programs = config.fixed.eval.programs = str(Path(__file__).parent / "environments")
    config.fixed.agent.max_tokens = 256
    return config
