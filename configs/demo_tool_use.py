"""SPADE's tool use with a tiny model, offline, in minutes on a CPU.

Run: jaxplay train demo_tool_use --workdir runs/demo_tool_use
"""

from ml_collections import ConfigDict

from jaxplay import load_config
from jaxplay.demo.desks import SKILLS


def get_config() -> ConfigDict:
    config = load_config("demo")
    config.steps = 80
    config.eval.every = 40
    config.sampler.max_context = 96

    spade = config.spade
    spade.update(environments="tool_use", skills=SKILLS, games=12, batch=96, max_turns=8)
    spade.use_audit = False  # The tiny model cannot judge a program.
    spade.warm_start.steps = 400
    spade.prompts.update(tool_designer=spade.prompts.designer, tool_document="{document}", tool_hint="{code}")
    spade.agent.max_tokens = 5
    return config
