from unittest import mock

import pytest

from tests.scripted import ScriptedPolicy


@pytest.fixture
def evaluate(jaxplay, tiny_folder, tmp_path):
    """`jaxplay eval` with a scripted model. The result also has the `prompts` that the model was given."""

    def evaluate(script, *words, out="out"):
        policy = ScriptedPolicy(tiny_folder, script)
        with mock.patch("jaxplay.inference.open_models", policy.open):
            words = [*words, "--out", tmp_path / out, "--json", "--config.sandbox.on_missing_layer=warn"]
            result = jaxplay("eval", tiny_folder, *words)
        result.prompts = policy.prompts
        return result

    return evaluate
