"""Searching in any script, and in the indexes that an earlier version stored."""

import tarfile
import unicodedata
from pathlib import Path

import pytest

from jaxplay.retrieval import Index, build_index, open_embedder
from tests.retrieval.bert import write_bert
from tests.retrieval.test_index import search

# Each passage, with the queries that find it first.
PASSAGES = {
    "猫头鹰在夜间捕食。": ["猫头鹰", "猫", "猫吃什么"],
    "蜜蜂酿造蜂蜜。": ["蜂蜜"],
    "東京タワーは1958年にiPhoneなしで完成した。": ["タワー", "ﾀﾜｰ", "東京", "1958", "iphone"],
    "꿀벌은 꿀을 만든다.": ["꿀벌", "꿀", unicodedata.normalize("NFD", "꿀벌")],
    "นกฮูกล่าเหยื่อตอนกลางคืน": ["นกฮูก"],
    "ผึ้งทำน้ำผึ้ง": ["น้ำผึ้ง", "ผึ้ง"],
    "ឃ្មុំធ្វើទឹកឃ្មុំ": ["ទឹក"],
    "वह किताब पढ़ता है।": ["किताब"],
    "वह कातिब है।": ["कातिब"],
    "தேனீ தேன் தரும்": ["தேன்"],
    "النَّحْلُ يَصْنَعُ عَسَل": ["عسل", "عَسَل"],
    "דְּבַשׁ מָתוֹק": ["דבש"],
    unicodedata.normalize("NFD", "Dvořák wrote nine symphonies."): ["Dvořák", "DVOŘÁK", "dvorak"],
    "Con ma": ["ma"],
    "Con má": ["má"],
    "İzmir Straße": ["izmir", "İzmir", "STRASSE"],
    "The ﬁrst Walkman™ was por\u00adtable.": ["first", "walkman", "portable"],
    "Vitamin D comes from sunlight.": ["vitamin D"],
    "Vitamin C comes from oranges.": ["vitamin C", "vitamin c"],
    "Vitamin A comes from carrots.": ["vitamin A", "vitamin a", "Is vitamin A good?"],
    "A fox's den isn't a cave.": ["fox", "a cave"],
    "Cut in an emoji \ud83d": ["emoji\ud83d"],
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    build_index(list(PASSAGES), folder := tmp_path_factory.mktemp("index"))
    return Index(folder)


def found(index, *queries, k=3):
    return [[int(passage.id) for passage in passages] for passages in search(index, *queries, k=k)]


@pytest.mark.parametrize(("place", "queries"), list(enumerate(PASSAGES.values())))
def test_words_are_found_in_any_script(index, place, queries):
    assert found(index, *queries, k=1) == [[place]] * len(queries)


def test_a_passage_that_shares_no_word_is_not_returned(index):
    assert found(index, "蜂蜜", "ตลก", "a zebra", "A zebra's", "won't") == [[1], [], [], [], []]


def test_embedders_tell_scripts_apart_and_take_half_a_surrogate_pair(tmp_path):
    words = open_embedder("words")
    assert (words.queries(["蜂蜜"]) @ words.passages(list(PASSAGES)).T).argmax() == 1
    encoder = open_embedder(write_bert(tmp_path / "bert"))
    assert (encoder.queries(["a\ud800"]) == encoder.queries(["a\ufffd"])).all()


@pytest.mark.parametrize("kind", ["bm25", "dense"])
def test_an_index_of_version_1_finds_what_it_found(tmp_path, kind):
    with tarfile.open(Path(__file__).with_name("version_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    queries = ["蜜蜂酿造蜂蜜", "Dvor\u030ca\u0301k", "vitamin C", "oranges"]
    assert found(Index(tmp_path / kind), *queries, k=1) == [[1], [2], [3], [4]]
