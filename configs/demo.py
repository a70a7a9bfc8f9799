"""SPADE with a tiny model, offline, in minutes on a CPU.

Run: jaxplay train demo --workdir runs/demo
"""

from ml_collections import ConfigDict

from jaxplay import default_config
from jaxplay.demo.corridors import SKILLS, documents


def get_config() -> ConfigDict:
    config = default_config("demo_spade")
    config.steps = 120
    config.deterministic = True
    config.checkpoint.every = 20
    config.eval.every = 60
    config.sandbox.update(on_missing_layer="demo", preload=())
    config.sampler.update(max_context=128, max_sequences=128, page_size=8, prefill_tokens=512)
    config.grpo.update(learning_rate=5e-4, warmup_steps=5, weight_decay=0.0, rows_per_device=8)
    config.grpo.kl_weight = 0.08  # Without it, the agent settles on a wrong rule for some colours and stops exploring.

    spade = config.spade
    spade.update(skills=SKILLS, steps_per_round=2, hinted_plays=4, max_turns=10, design_tries=2)
    spade.update(max_role_weight=6.0, designer_kl_weight=2.0)
    spade.guards.update(duplicates=False, probes=2)  # Corridors differ by little, and have only six moves.
    # The tiny model cannot learn from examples in its prompt, and it reads only the terse prompts it was started on.
    spade.memory.update(good_examples=0, bad_examples=0)
    spade.prompts.update(system="", designer="{document}\n{skill}{examples}", hint="{code}", agent="{observation}")
    spade.prompts.ungrounded_designer = documents()[0] + "\n{skill}{examples}"
    spade.designer.update(max_tokens=24, temperature=1.0, top_k=0, top_p=0.95)
    spade.agent.update(max_tokens=3, temperature=1.0, top_k=0, top_p=1.0)
    spade.hint.max_tokens = 4
    return config
