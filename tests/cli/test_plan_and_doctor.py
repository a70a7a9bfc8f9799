import pytest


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
    assert result.status == 1 and not plan["fits"] and plan["peak_gib"] > plan["limit_gib"]
    assert f"The smallest v5p slice that fits is {plan['smallest_slice']}." in result.err


@pytest.mark.parametrize(("tpu", "message"), [("v6e-33", "Choose from v6e-1, v6e-4"), ("h100", "generations are v4")])
def test_an_unknown_slice_is_named(jaxplay, tpu, message):
    result = jaxplay("plan", "spade_games_4b", "--tpu", tpu)
    assert result.status == 1 and message in result.err


def test_doctor_reports_every_check_and_fails_if_one_does(jaxplay, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXPLAY_SANDBOX_DISABLE", "seccomp")
    result = jaxplay("doctor", "--workdir", tmp_path, "--json")
    findings = {line["check"]: line for line in result.lines}
    passed = [check for check in findings if findings[check]["ok"]]
    assert passed == ["devices", "host-local collectives", "KV pool", "storage"]
    assert result.status == 1 and "seccomp" in findings["sandbox"]["detail"]
    assert not list(tmp_path.iterdir())
