import base64
import gzip
import json
import random
import re

from jaxplay.report import page, write_report
from tests.scripted import ScriptedPolicy, train_with
from tests.small_runs import small_config, write_corpus


def contents(path):
    html = path.read_text()
    pages = [
        json.loads(gzip.decompress(base64.b64decode(text))) for text in re.findall(r'id="page-\d+">([^<]*)<', html)
    ]
    return json.loads(re.search(r'id="runs">([^<]*)<', html)[1]), pages


def test_each_method_has_its_curves_and_what_it_generated(runs, jaxplay, tmp_path):
    result = jaxplay("report", *runs.values(), "--out", tmp_path / "new/report.html")
    assert result.lines == [str(tmp_path / "new/report.html")]
    found, pages = contents(tmp_path / "new/report.html")
    for run, kind in zip(found, ("programs", "cards", "proposals", "verdicts"), strict=True):
        assert all(pages[number] for number in run["collections"][kind].values())
        shares = [run["curves"][f"curriculum/{name}"][-1][1] for name in ("frontier", "mastered", "intractable")]
        assert abs(sum(shares) - 1) < 1e-3
    program, play = (pages[found[0]["collections"][kind]["round 0"]][0] for kind in ("programs", "plays"))
    assert program["hint"] == "Say win." and "class DiceEnv" in program["code"] and program["name"] == play["name"]
    assert "regret" in program and ["Say win." in str(play[arm]) for arm in ("hinted", "unhinted")] == [True, False]


def test_a_run_that_is_live_or_has_failed_shows_its_warnings(tiny_folder, tmp_path):
    def script(prompt, seed):
        write_report([tmp_path / "run"], tmp_path / "report.html")
        return "No program."

    try:
        train_with(
            ScriptedPolicy(tiny_folder, script),
            small_config("spade", write_corpus(tmp_path), 2, max_idle_rounds=2),
            tmp_path / "run",
        )
    except ValueError as error:
        assert "nothing to train on" in str(error)
    (run,), _ = contents(tmp_path / "report.html")
    assert run["step"] == 0 and any("Round 0: no valid program" in text for text in run["warnings"])


def test_what_does_not_fit_is_left_out_evenly(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_BYTES", 200_000)
    for number in range(1, 65):
        (folder := runs["spade"] / f"programs/round_{number:05d}").mkdir()
        (folder / "a.py").write_text(random.Random(number).randbytes(10_000).hex())
    write_report([runs["spade"]], tmp_path / "report.html")
    (run,), _ = contents(tmp_path / "report.html")
    shown = [int(label[6:]) for label, number in run["collections"]["programs"].items() if number is not None]
    assert (tmp_path / "report.html").stat().st_size < 240_000 and {0, 16, 32, 48, 64} <= set(shown) and len(shown) < 16


def test_only_a_report_is_overwritten_and_only_a_run_is_read(runs, jaxplay, tmp_path):
    assert [jaxplay("report", runs["sesa"], "--out", tmp_path / "a.html").status for _ in range(2)] == [0, 0]
    assert "is not a report" in jaxplay("report", runs["sesa"], "--out", runs["sesa"] / "metrics.jsonl").err
    assert "is a folder" in jaxplay("report", runs["sesa"], "--out", tmp_path).err
    assert "not the workdir of a run" in jaxplay("report", tmp_path, "--out", tmp_path / "b.html").err
