"""The expected costs and lengths were computed by a separate script, from the same constants."""

import numpy as np
import pytest

from jaxplay.devices.tpus import Slice
from jaxplay.models.attention import Layout
from jaxplay.models.shapes import SHAPES
from jaxplay.simulation.costs import Costs
from jaxplay.simulation.devices import NgramTable, _pairs
from jaxplay.simulation.workload import Turn, Workload

SMALL = [f"--config.spade.{each}" for each in ("games=2", "batch=8", "hinted_plays=2", "steps_per_round=2")]


@pytest.mark.parametrize(
    ("model", "tpu", "tensor", "seconds"),
    [
        ("Qwen3-4B", "v6e-32", 8, (0.0041476423, 0.014346971, 0.50502784, 4.8299279)),
        ("Qwen3-8B", "v5e-32", 1, (0.047931175, 0.25135190, 0.66380854, 19.606881)),
        ("Qwen3-30B-A3B", "v5p-64", 4, (0.012523598, 0.024883109, 0.57629832, 6.7351939)),
    ],
)
def test_the_costs_of_decoding_prefill_a_swap_and_an_update(model, tpu, tensor, seconds):
    costs = Costs(SHAPES[f"Qwen/{model}"], Slice.parse(tpu), tensor)
    decode, prefill = costs.step(64, 16 * 3004, 64 * 3002, drawn=True), costs.step(2048, 3048, 2048 * 2024, drawn=False)
    assert (decode, prefill, costs.swap, costs.update(10**6, 4e9, 600_000, 4)) == pytest.approx(seconds)


def test_the_workload_keeps_a_whole_reply_or_the_end_of_a_thought():
    assert Workload(450, False, 3).play((1, 2), 5)[:2] == [Turn(431, 107, 74), Turn(612, 77, 850)]
    assert Workload(450, True, 3).play((1, 2), 5)[:2] == [Turn(431, 107, 220), Turn(538, 227, 2548)]


@pytest.fixture
def simulate(jaxplay):
    def simulate(*words):
        words = (
            "plan",
            "spade_games_4b",
            "--tpu",
            "v6e-16",
            "--simulate",
            "--json",
            *SMALL,
            "--reply-tokens",
            40,
            *words,
        )
        (report,) = jaxplay(*words).lines
        return report

    return simulate


def test_a_simulation_repeats_and_accounts_for_every_hour_and_dollar(simulate):
    report = simulate()
    assert report["modelled"] and report == simulate() != simulate("--seed", 1)
    assert sum(report["hours_by_cause"].values()) == pytest.approx(report["hours"], abs=0.04)
    assert report["dollars"] == pytest.approx(report["hours"] * 16 * 2.7, abs=1.5)
    assert min(report["hours_by_cause"].values()) > 0


def test_attention_is_charged_by_whole_blocks():
    for sizes in ([700, 90, 1500, 600], [512, 512], [5]):
        segments = np.pad(np.repeat(1 + np.arange(len(sizes)), sizes), (0, -sum(sizes) % 512))[None].astype(np.int32)
        assert _pairs(sizes) == Layout.of(segments, segments).needed_blocks(512).sum() * 512**2


def test_siblings_count_by_the_text_that_is_left_of_them():
    table = NgramTable(7000, reply_tokens=10)
    table.most_rows[1] = 4
    assert table.siblings(1) == 0
    table.write([1] * 4, [5] * 4, 20)
    assert table.siblings(1) == 1.5
    table.write([], [], 1000)
    assert table.siblings(1) == pytest.approx(1.5 / np.e)


def test_drafts_wide_replicas_and_fewer_turns_each_save_time(simulate):
    hours = simulate()["hours"]
    assert simulate("--config.spade.max_turns=2")["hours"] < 0.9 * hours
    for without in ("sampler.draft_tokens=0", "mesh.sampler_tensor=1"):
        assert simulate(f"--config.{without}")["hours"] > 1.1 * hours


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("sesa_qwen3_4b", "--tpu", "v6e-32"), "SPADE's games alone"),
        (("spade_games_4b", "--tpu", "v6e-16", *SMALL, "--config.spade.designer.max_tokens=8"), "none fits"),
        (("spade_games_4b", "--tpu", "v4-64"), "but not of v4"),
        (("spade_games_4b", "--tpu", "v6e-32", "--reply-tokens", 0), "at least 1"),
    ],
)
def test_what_has_no_model_is_refused(jaxplay, words, message):
    result = jaxplay("plan", *words, "--simulate")
    assert result.status == 2 and message in result.err
