"""A run keeps its date, notices a changed data file, and never trains on a suite's tasks."""

import json
import shutil
from dataclasses import dataclass
from datetime import datetime
from unittest import mock

import pytest

from jaxplay import ChatConfig, Group, Method, UserError, default_config
from jaxplay.config import METHODS
from jaxplay.data import reading
from jaxplay.parts import SearchConfig, next_batch, open_search_corpus, read_questions
from jaxplay.retrieval import build_index
from jaxplay.runtime.settings import Settings
from jaxplay.workdir import Workdir
from tests.methods.searching import write_lines
from tests.scripted import ScriptedPolicy, train_with


@dataclass
class Config:
    questions: str = ""


async def play_round(run, config, state):
    async def attempt(job, question):
        await (chat := job.chat(ChatConfig(4))).reply(question.text)
        return chat.episode(job.copy)

    questions = next_batch(run, read_questions(config.questions), 2)
    run.update([Group("solver", episodes) for episodes in await run.map("solver", attempt, questions, 2)])


def sums(path, numbers, form="What is {}+1?"):
    return write_lines(path, [{"question": form.format(n), "answer": n + 1} for n in numbers])


@pytest.fixture
def train(monkeypatch, tiny_folder, tmp_path):
    monkeypatch.setitem(METHODS, "toy", Method("toy", play_round, config=Config))
    sums(tmp_path / "train.jsonl", range(6))

    def train(steps, folder=tiny_folder, **changes):
        config = default_config("toy")
        config.update(steps=steps, toy={"questions": str(tmp_path / "train.jsonl")}, **changes)
        return train_with(ScriptedPolicy(folder), config, tmp_path / "run")

    return train


def test_the_tasks_of_a_suite_are_left_out_however_they_are_typed(train, tmp_path):
    tests = sums(tmp_path / "test.jsonl", [0, 1, 2, 3], "what is  {} + 1")
    policy = train(3, eval={"suites": (str(tests),), "limit": 1})
    asked = {group.episodes[0].messages[0]["content"] for batch in policy.batches for group in batch}
    assert asked == {"What is 4+1?", "What is 5+1?"}


def test_a_file_that_is_also_a_suite_leaves_nothing_to_train_on(train, tmp_path):
    with pytest.raises(UserError, match="nothing is left"):
        train(1, eval={"suites": (str(tmp_path / "train.jsonl"),), "limit": 1})


@pytest.mark.parametrize("changed", ["train.jsonl", "corpus.jsonl"])
def test_a_resumed_run_names_a_file_that_has_changed(train, tmp_path, caplog, changed):
    data = {"corpus": str(write_lines(tmp_path / "corpus.jsonl", [{"text": "What is 5+1?"}]))}
    train(1, data=data)
    train(2, data=data)
    assert "has changed" not in caplog.text
    (tmp_path / changed).write_text((tmp_path / changed).read_text().replace("5+1", "7+1"))
    train(4, data=data)
    assert caplog.text.count("has changed") == caplog.text.count(f"{changed} has changed") == 1


def test_an_index_that_was_built_again_has_another_checksum(tmp_path):
    config, settings = SearchConfig(index=str(tmp_path / "index")), Settings("sesa")

    def checksum():
        with reading(keep_checksums=True) as read:
            open_search_corpus(config, settings, Workdir(tmp_path / "run"), "sesa", draws=True)
        return read.checksums[config.index]

    build_index(["Owls hunt."], config.index)
    assert (first := checksum()) == checksum()
    shutil.rmtree(config.index)
    build_index(["Bats hunt."], config.index)
    assert checksum() != first


def test_a_batch_reads_only_its_own_items_where_there_is_no_suite():
    corpus = mock.MagicMock(**{"__len__.return_value": 1000})
    run = mock.Mock(settings=Settings("toy"), round=0, held_out_keys=set())
    assert len(next_batch(run, corpus, 2)) == corpus.__getitem__.call_count == 2


def test_a_resumed_run_keeps_its_date(train, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    template = "{{ strftime_now('%Y') }}{% for message in messages %}{{ message.content }}{% endfor %}"
    (folder / "chat_template.jinja").write_text(template)
    assert train(1, folder).prompts[0].startswith(str(datetime.now().year))
    (tmp_path / "run/inputs.json").write_text(json.dumps({"started": "1999-12-31T23:59:59"}))
    assert train(2, folder).prompts[0].startswith("1999")
