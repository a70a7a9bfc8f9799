"""SESA's baseline after SkillRL with Qwen3-4B: the bank and the solver on a file of questions, for a v6e-32.

Run: jaxplay train sesa_baseline_skillrl --config.sesa.questions=FILE --config.sesa.search.index=DIR --workdir DIR
"""

from ml_collections import ConfigDict

from jaxplay import load_config


def get_config() -> ConfigDict:
    config = load_config("sesa_qwen3_4b")
    config.roles.challenger = "base"
    config.sesa.update(propose=False, frontier=False)
    return config
