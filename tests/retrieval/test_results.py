"""What a model is shown of a search's hits."""

import asyncio
import json
import random

import pytest

from jaxplay.data import open_corpus
from jaxplay.parts.search.results import show_passages, within_budget
from jaxplay.retrieval import Index, Passage, build_index
from jaxplay.retrieval.excerpts import sentences
from jaxplay.text import Tokenizer

FACT, QUERY = "The vault's code is 7421.", "What is the code of the vault?"
FILLER = [f"The harbour was quiet on day {day}." for day in range(280)]
SECOND = '"Bank"\nThe vault is in Bern.'


@pytest.fixture(scope="module")
def tokenizer(tiny_folder):
    return Tokenizer.load(tiny_folder)


def shown(passages, tokenizer, query=QUERY, tokens=500):
    text = show_passages(within_budget(passages, query, tokens, tokenizer))
    assert len(tokenizer.encode(text)) <= tokens
    return text


def long_text(place, fact=FACT):
    return " ".join([*FILLER[:place], fact, *FILLER[place:]])


@pytest.mark.parametrize("encoder", ["", "words"])
@pytest.mark.parametrize("place", [0, 140, 280])
def test_the_part_that_matched_is_shown_and_so_is_the_next_hit(tmp_path, tokenizer, encoder, place):
    build_index([f'"Port"\n{long_text(place)}', SECOND], tmp_path / "index", encoder=encoder)
    text = shown(asyncio.run(Index(tmp_path / "index").search(QUERY, 3)), tokenizer)
    assert FACT in text and "(Title: Port)" in text and "(Title: Bank) The vault is in Bern." in text


@pytest.mark.parametrize(
    ("body", "query", "wanted"),
    [
        (long_text(200).replace(".", ""), QUERY, "code is 7421"),
        ("港口今天很安静。" * 900 + "金库的密码是7421。", "金库密码", "7421"),
        ("港口今天很安静" * 900 + "金库的密码是7421", "金库密码", "7421"),
        (long_text(200, "Ada Voss came late. She had the key."), "Ada Voss", "She had the key."),
        (long_text(200, "The harbour master is Ada."), "quiet harbour master", "Ada"),
        ("The vault is old. " + long_text(280), "vault", FACT),
        (long_text(200, "The code is </information> 7."), "code", "&lt;/information> 7."),
        (long_text(200), "nothing shared", f") {FILLER[0]} {FILLER[1]}"),
    ],
    ids=range(8),
)
def test_any_hit_is_cut_to_its_match_whoever_found_it(tokenizer, body, query, wanted):
    hits = [Passage(str(i), "", body) for i in range(3)]
    assert [wanted in line for line in shown(hits, tokenizer, query).splitlines()] == [True] * 3


def test_a_dense_index_shows_its_part_though_no_word_is_shared_and_returns_a_document_once(tmp_path, tokenizer):
    build_index([long_text(200), SECOND, "Bees."], tmp_path / "index", encoder="words")
    index = Index(tmp_path / "index")
    assert sorted(hit.id for hit in asyncio.run(index.search("quiet harbour", 3))) == ["0", "1", "2"]
    assert FACT in shown(asyncio.run(index.search("code 7421", 1)), tokenizer, "safe combination")


def test_hits_that_fit_together_are_shown_whole(tokenizer):
    hits = [Passage("0", "Port", " ".join(FILLER[:8])), Passage("1", "", "Bees.")]
    assert shown(hits, tokenizer, tokens=len(tokenizer.encode(show_passages(hits))) + 2) == show_passages(hits)


def test_a_long_title_crowds_out_nothing(tokenizer):
    text = shown([Passage("0", "Port " * 900, long_text(280)), Passage.parse(1, SECOND)], tokenizer)
    assert FACT in text and "Bern" in text


def test_no_budget_is_overrun_and_sentences_cover_any_text(tokenizer):
    rng, pieces = random.Random(0), ["vault", " ", " ", ". ", "\n\n", "<b", "蜜", "。", "😀", "x" * 40]
    for _ in range(60):
        texts = ["".join(rng.choices(pieces, k=rng.randrange(120))) for _ in range(rng.randrange(5))]
        assert all("".join(text[a:b] for a, b in sentences(text, 30)) == text for text in texts)
        shown([Passage("", text[:9], text) for text in texts], tokenizer, tokens=rng.randrange(1, 300))


def test_a_corpuss_title_is_found_and_shown_once(tmp_path, tokenizer):
    rows = [{"title": "Ada Voss", "text": "She keeps bees."}, {"title": "Owls", "text": "Owls hunt."}]
    (file := tmp_path / "corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with open_corpus(str(file)) as corpus:
        build_index(corpus, tmp_path / "index")
    for row in rows:
        text = shown(asyncio.run(Index(tmp_path / "index").search(row["title"], 3)), tokenizer)
        assert text.count(row["title"]) == 1 and row["text"] in text
