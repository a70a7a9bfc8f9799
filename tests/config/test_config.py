import pytest
from jaxplay.configs import list_presets

from jaxplay.config import default_config, load_config, validate
from jaxplay.errors import UserError
from jaxplay.workdir.resuming import flatten


@pytest.mark.parametrize("preset", list_presets())
def test_every_preset_is_valid_and_has_the_common_keys(preset):
    config = load_config(preset)
    assert validate(config)[0].steps == config.steps
    common = {"seed", "steps", "deterministic", "model.name", "data.corpus", "grpo.kl_weight", "checkpoint.every"}
    assert common <= dict(flatten(config.to_dict())).keys()


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("deterministic", "False", False),
        ("grpo.kl_weight", "1", 1.0),
        ("model.name", "123", "123"),
        ("spade.reward.band", "0.2,0.4", (0.2, 0.4)),
        ("spade.reward.band", "(0.2, 0.4)", (0.2, 0.4)),
        ("spade.skills", "Word Play, Logic,Maps", ("Word Play", "Logic", "Maps")),
        ("spade.agent.stop_ids", "3,4", (3, 4)),
        ("sandbox.preload", "('numpy')", ("numpy",)),
        ("sandbox.preload", "", ()),
    ],
)
def test_an_override_takes_the_type_of_its_setting(key, text, value):
    config = load_config("spade_smollm2", {key: text})
    validate(config)
    assert repr(dict(flatten(config.to_dict()))[key]) == repr(value)


def test_a_config_file_is_read_like_a_preset(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("from jaxplay.config import default_config\ndef get_config(): return default_config('spade')\n")
    assert load_config(str(path), {"seed": "7"}).seed == 7


@pytest.mark.parametrize(("source", "message"), [("", "must define get_config"), ("1 / 0", "ZeroDivisionError")])
def test_a_broken_config_file_is_explained(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(UserError, match=message):
        load_config(str(tmp_path / "mine.py"))


def test_a_mistyped_key_in_a_config_file_raises():
    with pytest.raises(AttributeError, match="kl_weight"):
        default_config("spade").grpo.kl_wieght = 0.1
