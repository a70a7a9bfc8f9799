import json

import pytest

from jaxplay.config import default_config
from tests.scripted import ScriptedPolicy, train_with


@pytest.fixture
def spade(tiny_folder, tmp_path):
    """Runs SPADE with a scripted policy, whose programs are all alike. `common` is settings outside `spade`."""
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"text": f"SECRET{i}"}) + "\n" for i in range(50)))

    def run(script, steps, workdir="run", common=(), **changes):
        config = default_config("spade")
        config.update(steps=steps, max_idle_rounds=3)
        config.data.corpus = str(corpus)
        config.update(dict(common))
        config.spade.update(games=4, batch=16, steps_per_round=2, hinted_plays=4, design_tries=2, max_turns=3)
        config.spade.update(skills=("a", "b"), active_skills=2, guards={"duplicates": False, "probes": 4})
        config.spade.prompts.update(designer="DESIGN {document} {skill}{examples}", hint="ADVISE {code}")
        config.spade.update(changes)
        return train_with(ScriptedPolicy(tiny_folder, script), config, tmp_path / workdir)

    return run
