"""No secret reaches a file or a log, and no local path reaches a report."""

import asyncio
import base64
import html
import json
import logging
import sys
import tarfile
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import pytest

from jaxplay.endpoints import Endpoint, EndpointError, Server
from jaxplay.endpoints.masking import Secrets, masked_message, masked_settings, secrets_of
from jaxplay.errors import UserError
from tests.endpoint import completion, serving
from tests.methods.searching import write_lines
from tests.report.test_page import contents
from tests.scripted import ScriptedPolicy, train_with
from tests.small_runs import learning_policy, script_of, small_config, write_corpus

KEY, PASSWORD, TOKEN, QUERY = 'sk-Zq7/xW+9"Lp4Vb2Nm8Kd5', "Tr0ub4dor3xq", "ghp9Xw2Lk7Qm4Zr8", "Qy6Hs1Fd9Jc3Wn5"
PLANTED = ("Lp4Vb2Nm", "Zq7/xW", PASSWORD, TOKEN, QUERY)


def b64(text):
    return base64.b64encode(text.encode()).decode()


def spellings(text):
    escaped = json.dumps(text).replace("/", "\\/")
    return [text, escaped, json.dumps(escaped), quote(text), quote(quote(text)), html.escape(text), b64(f"a{text}")]


def leaks(text):
    forms = (*PLANTED, b64(f"me:{PASSWORD}"), b64(f"{TOKEN}:")[:16], b64(f"aBearer {KEY}")[12:30])
    forms += (b64(f"aBasic {forms[-3]}")[12:30],)
    return [form for form in forms if form in text]


def written(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    reports = [json.dumps(contents(path)) for path in files if path.suffix == ".html"]
    return "\n".join([*reports, *(f"{path}\n{path.read_bytes().decode(errors='replace')}" for path in files)])


def test_a_secret_planted_in_every_setting_and_reply_is_in_no_file_or_log(
    tiny_folder, tmp_path, jaxplay, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "jaxplay")
    monkeypatch.setenv("TEST_KEY", KEY)
    monkeypatch.setitem(sys.modules, "wandb", wandb := mock.MagicMock(__spec__=mock.Mock()))
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(out)

    def quoting(server):
        """All that a server has been sent, and the password as it has decoded it."""
        header = server.keys[-1] or ""
        decoded = base64.b64decode(header[6:]).decode() if header.startswith("Basic") else ""
        return " ".join([*spellings(header), decoded, f"?key={QUERY}" * (TOKEN in decoded)])

    def chat(request):
        return (
            (400, {"error": quoting(model)}) if len(model.keys) % 3 == 1 else completion(f"Incorrect. {quoting(model)}")
        )

    def search(request):
        hit = {"id": quoting(search_corpus), "contents": f'"Title"\n{quoting(search_corpus)}'}
        return (
            (400, quoting(search_corpus))
            if len(search_corpus.keys) == 1
            else (200, {"result": [[hit]] * len(request["queries"])})
        )

    questions = write_lines(tmp_path / "quiz.jsonl", [{"question": f"riddle {i}?", "answer": "Ann"} for i in "12"])
    with serving(chat) as model, serving(search, "/retrieve") as search_corpus:
        one = {"retries": 0, "max_jobs": 1}  # So that the newest header is that of the request being answered.
        outside = {
            "judge": one | {"url": model.url, "key_variable": "TEST_KEY"},
            "distiller": one | {"url": f"{model.url}?key={QUERY}"},
            "eval_judge": one | {"url": model.url.replace("//", f"//{TOKEN}@") + f"?key={QUERY}"},
            "checker": {"key_variable": KEY},
        }
        searched = search_corpus.url.replace("//", f"//me:{PASSWORD}@")
        common = {"outside": outside, "model": {"name": str(tiny_folder)}, "log": {"wandb": "project"}}
        config = small_config("sesa", write_corpus(tmp_path), 1, **common)
        config.eval.update(suites=(f"qa={questions}",), search=searched)
        config.sesa.gates.evidence = False
        config.sesa.search.update(index="", server={"url": searched, "retries": 0})
        with pytest.raises(UserError, match="is not set") as refusal:
            train_with(ScriptedPolicy(tiny_folder), config, out / "run")
        config.outside.checker.key_variable = ""
        train_with(learning_policy(config, script_of("sesa")), config, out / "run")
        assert {f"Bearer {KEY}", f"Basic {b64(TOKEN + ':')}"} <= set(model.keys)
        assert set(search_corpus.keys) == {f"Basic {b64('me:' + PASSWORD)}"}

        judge = model.url.replace("//", f"//me:{PASSWORD}@")
        words = ["--suite", f"qa={questions}", "--judge", judge, "--config.sandbox.on_missing_layer=warn"]
        policy = ScriptedPolicy(
            tiny_folder, lambda prompt, seed: "<answer>Bob</answer>" if "Title" in prompt else "<search>a</search>"
        )
        with mock.patch("jaxplay.inference.open_models", policy.open):
            results = [jaxplay("eval", out / "run", *words, "--search", searched)]
            assert "does not store the secret" in jaxplay("eval", out / "run", *words).err
    results += [jaxplay("report", out / "run"), jaxplay("export", out / "run", "--role=solver", "--out", out / "model")]
    assert [result.status for result in results] == [0, 0, 0], results

    everything = f"{written(out)} {caplog.text} {results} {wandb.mock_calls} {refusal.value}"
    assert leaks(everything) == []
    assert "answered 400" in (out / "run/warnings.jsonl").read_text()
    assert "***" in written(out / "run/episodes") and "http://***@127.0.0.1" in written(out / "evals")
    wandb.Settings.assert_called_once_with(x_disable_meta=True)
    report = json.dumps(contents(out / "report.html"))
    assert str(tmp_path.parent) not in report and str(tiny_folder) not in report


@pytest.mark.parametrize(
    "words",
    [
        "train demo --workdir run --config.outside.designer.url=me:SECRET@127.0.0.1/v1",
        "train demo --workdir run --config.outside.designer.url=http://me:a/SECRET@127.0.0.1/v1",
        "train demo --workdir run --config.outside.designer.retries=http://SECRET@127.0.0.1",
        "train demo --workdir run outside.designer.url=http://127.0.0.1/v1?key=SECRET",
        "report run --judge=http://me:SECRET@127.0.0.1/v1",
        "index https://me:SECRET@127.0.0.1/corpus.jsonl --out index",
    ],
)
def test_a_refusal_does_not_repeat_the_secret(jaxplay, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    result = jaxplay(*words.split())
    assert result.status and "SECRET" not in result.err + written(tmp_path)


@pytest.mark.parametrize("text", [*spellings(KEY), KEY[:15], KEY[-13:], b64(f"Bearer {KEY}"), b64(f"ab{KEY}c")[:30]])
def test_a_key_is_found_however_it_is_quoted(text):
    masked = Secrets(secrets_of("", KEY)).masked(f"Got {text} here.")
    assert masked.startswith("Got ") and masked.endswith(" here.") and len(masked) < 30 and not leaks(masked)
    assert "***" in masked


def test_a_key_is_masked_before_an_error_is_cut_short(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with serving(lambda _: (400, "." * 288 + KEY)) as server, pytest.raises(EndpointError) as error:
        asyncio.run(Server(server.url, "TEST_KEY").post("/chat/completions", {}))
    assert "sk-" not in str(error.value)


def test_a_reply_keeps_a_key_that_is_an_ordinary_word(monkeypatch):
    monkeypatch.setenv("TEST_KEY", "EMPTY")
    with serving(lambda _: completion("The cell is EMPTY.")) as server:
        endpoint = Endpoint(f"{server.url}?index=The&api-version=cell", "TEST_KEY")
        assert asyncio.run(endpoint.complete([]))[0] == "The cell is EMPTY."


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("http://me:p@ss w/rd@host:8000/v1", "http://***@host:8000/v1"),
        ("HTTPS://token@host/v1?key=a#b", "HTTPS://***@host/v1?***"),
        ("http://me:a?b@host/v1", "http://***"),
        ("qa=s3://me:secret@bucket/a", "qa=s3://***@bucket/a"),
        ("http://host:8000/v1", None),
        ("hf://datasets/a/b@main/*.json", None),
        ("gs://bucket/a@b/part-?.jsonl", None),
        ("Cite as in https://host/?q=1, or write to a@b.", None),
    ],
)
def test_a_setting_loses_its_secret_and_nothing_else(value, stored):
    assert masked_settings({"a": [value]}) == {"a": [stored or value]} == masked_settings({"a": [stored or value]})
    assert stored or "Cite" in value or masked_message(f"See {value}.") == f"See {value}."


def test_a_stored_run_with_a_password_reports_without_it_and_resumes(tiny_folder, tmp_path, jaxplay):
    url = f"http://me:{PASSWORD}@127.0.0.1:9/v1"
    config = small_config("spade", write_corpus(tmp_path), 2, outside={"eval_judge": {"url": url}})
    train_with(ScriptedPolicy(tiny_folder, script_of("spade")), config, run := tmp_path / "run")
    (run / "config.json").write_text(json.dumps(config.to_dict()))
    warning = f"{url}/chat/completions answered 400: 'Bearer sk-Lp4Vb2Nm and Basic {b64('me:' + PASSWORD)}'"
    write_lines(run / "warnings.jsonl", [{"step": 0, "text": warning}])
    assert jaxplay("report", run, "--out", tmp_path / "shared/report.html").status == 0
    assert "http://***@127.0.0.1:9/v1" in written(tmp_path / "shared") and not leaks(written(tmp_path / "shared"))
    config.steps = 3
    assert len(train_with(ScriptedPolicy(tiny_folder, script_of("spade")), config, run).batches) == 1
    assert not leaks(written(run))


def test_a_report_holds_no_local_path(jaxplay, tmp_path):
    runs = [tmp_path / f"{owner} folder/run" for owner in ("private", "secluded")]
    for run in runs:
        with tarfile.open(Path(__file__).parents[1] / "formats/version_1/spade.tar.xz") as archive:
            archive.extractall(run.parent, filter="data")
        config = json.loads((run / "config.json").read_text()) | {"method": "/srv/private/mine.py"}
        config["model"]["name"], config["data"]["corpus"] = "Qwen/Qwen3-4B", f"{run.parent}/corpus.jsonl"
        config["eval"] |= {"suites": ["qa=~/private/quiz.jsonl", "data/private/a.csv"], "search": "gs://bucket/a/index"}
        (run / "config.json").write_text(json.dumps(config))
        texts = [f"{run.parent}/corpus.jsonl, line 3", 'File "/opt/private/lib/a.py", line 1, in <module>: 1/2 </a>']
        write_lines(run / "warnings.jsonl", [{"text": text} for text in texts])
        write_lines(run / "episodes/step_00009.jsonl", [{"messages": [f"{sys.prefix}/lib/a.py, /home/user/notes.txt"]}])
    assert jaxplay("report", *runs, "--out", tmp_path / "report.html").status == 0
    (first, second), pages = found = contents(tmp_path / "report.html")
    assert not [word for word in ("private", "secluded", "folder/", str(tmp_path), sys.prefix) if word in str(found)]
    assert (first["name"], second["name"], first["method"]) == ("run (1)", "run (2)", "…/mine.py")
    assert [run["config"]["data.corpus"] for run in (first, second)] == ['"…/corpus.jsonl"', '"…/corpus.jsonl (2)"']
    assert (first["config"]["model.name"], first["config"]["eval.search"]) == (
        '"Qwen/Qwen3-4B"',
        '"gs://bucket/a/index"',
    )
    assert 'File "…/a.py", line 1, in <module>: 1/2 </a>' in first["warnings"] and "/home/user/notes.txt" in str(pages)
