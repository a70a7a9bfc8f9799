import weakref

import pytest

from jaxplay.retrieval import build_index, embedders

OWN_METHOD = """
from dataclasses import dataclass
from jaxplay import Method, default_config

@dataclass
class Config:
    critic_kl_weight: float = 0.0

async def play_round(run, config, state): ...

METHOD = Method("own", play_round, config=Config)

def get_config():
    config = default_config(__file__)
    config.model.name = "Qwen/Qwen3-4B"
    return config
"""


@pytest.fixture
def sampling(jaxplay, monkeypatch):
    """The parts of that phase, as `plan` gives them."""
    monkeypatch.setattr(embedders, "_open", weakref.WeakValueDictionary())  # Other tests leave encoders open.

    def run(config, *overrides):
        (plan,) = jaxplay("plan", config, "--tpu", "v6e-8", "--json", *(f"--config.{each}" for each in overrides)).lines
        return plan["phases"]["sampling"]

    return run


def test_a_methods_own_kl_term_is_counted(sampling, tmp_path):
    term = "spade.designer_kl_weight=0.1"
    assert sampling("spade_games_4b", term) == sampling("spade_games_4b", "grpo.kl_weight=0.1")
    assert sampling("spade_games_4b", term)["reference"] == 0.94
    assert sampling("spade_games_4b", term, "spade.freeze_designer=true")["reference"] == 0
    (own := tmp_path / "own.py").write_text(OWN_METHOD)
    assert [sampling(own, f"own.critic_kl_weight={weight}")["reference"] for weight in (0, 0.1)] == [0, 0.94]


def test_each_encoder_is_counted_once(sampling, tmp_path):
    build_index(["Owls hunt."], bm25 := tmp_path / "bm25")
    (dense := tmp_path / "dense").mkdir()
    (dense / "index.json").write_text((bm25 / "index.json").read_text().replace('""', '"intfloat/e5-base-v2"'))
    for config, *overrides, gib in (
        ("sesa_qwen3_4b", 0.48),
        ("sesa_qwen3_4b", "sesa.use_bank=false", None),
        ("sesa_qwen3_4b", "sesa.bank.embedder=words", f"sesa.search.index={bm25}", None),
        ("sesa_qwen3_4b", f"sesa.search.index={dense}", 0.48),
        ("sesa_qwen3_4b", f"sesa.search.index={dense}", "sesa.bank.embedder=intfloat/e5-small-v2", 0.66),
        ("scope_qwen25_7b", f"scope.search.index={dense}", 0.48),
        ("scope_qwen25_7b", f"scope.search.index={tmp_path}/not_built_yet", 0.48),
        ("spade_games_4b", "eval.suites=qa=questions.jsonl", f"eval.search={dense}", 0.48),
        ("spade_games_4b", "eval.suites=qa=questions.jsonl", "eval.search=corpus.jsonl", None),
    ):
        assert sampling(config, *overrides).get("encoders") == gib


def test_plan_gives_the_parts_of_each_phase(jaxplay):
    result = jaxplay("plan", "spade_games_8b", "--tpu", "v6e-32", "--json")
    (plan,) = result.lines
    assert result.status == 0 and plan["fits"] and plan["peak_gib"] <= plan["limit_gib"] == 31.24
    assert plan["peak_gib"] == pytest.approx(max(sum(parts.values()) for parts in plan["phases"].values()), abs=0.05)
    assert plan["phases"]["update"]["reference"] > 0 and plan["phases"]["sampling"]["kv_pool"] > 0
    assert jaxplay("plan", "spade_games_8b", "--tpu", "v6e-32").lines[-1].startswith("Fits: ")


def test_a_slice_that_is_too_small_is_refused_with_the_way_out_and_still_gives_json(jaxplay):
    result = jaxplay("plan", "spade_games_30b", "--tpu", "v5p-8", "--json")
    (plan,) = result.lines
    assert result.status == 2 and not plan["fits"] and plan["peak_gib"] > plan["limit_gib"]
    assert f"The smallest v5p slice that fits is {plan['smallest_slice']}." in result.err


@pytest.mark.parametrize(("tpu", "message"), [("v6e-33", "Choose from v6e-1, v6e-4"), ("h100", "generations are v4")])
def test_an_unknown_slice_is_named(jaxplay, tpu, message):
    result = jaxplay("plan", "spade_games_4b", "--tpu", tpu)
    assert result.status == 2 and message in result.err


def test_doctor_reports_every_check_and_fails_if_one_does(jaxplay, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXPLAY_SANDBOX_DISABLE", "seccomp")
    result = jaxplay("doctor", "--workdir", tmp_path, "--json")
    findings = {line["check"]: line for line in result.lines}
    passed = [check for check in findings if findings[check]["ok"]]
    assert passed == ["devices", "KV pool", "storage"]
    assert result.status == 2 and "seccomp" in findings["sandbox"]["detail"]
    assert not list(tmp_path.iterdir())
