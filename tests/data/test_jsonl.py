import gzip
import json
import tracemalloc

import pytest

from jaxplay.data import open_corpus
from jaxplay.errors import UserError

# In UTF-16, the last document holds the bytes of a newline across two characters.
DOCUMENTS = ["one\ntwo ", "a\u2028b\u2029c\x85d \U0001f600", "\u0100\u0a05\u0100"]
LINES = [json.dumps({"id": i, "text": text}, ensure_ascii=False) for i, text in enumerate(DOCUMENTS)]


@pytest.fixture
def read(tmp_path):
    def read(data, name="corpus.jsonl"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        with open_corpus(str(tmp_path / name)) as corpus:
            return list(corpus)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("start", ["", "\ufeff", "\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n \n\ufeff"])
def test_the_way_a_file_was_saved_does_not_matter(read, encoding, start, newline):
    assert read((start + newline.join(LINES)).encode(encoding)) == DOCUMENTS


@pytest.mark.parametrize(
    "record",
    [
        {"text": "no", "orig_doc": "yes"},
        {"contents": "no", "text": "yes"},
        {"id": "0", "contents": "yes"},
        {"orig_doc": None, "Text": "", "CONTENTS": "yes"},
        {"text": "yes", "Text": "no"},
    ],
)
def test_the_text_comes_from_the_first_filled_key(read, record):
    assert read(json.dumps(record)) == ["yes"]


def test_half_a_surrogate_pair_is_replaced(read):
    assert read(r'{"text": "cut \ud83d"}') == ["cut \ufffd"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "not valid JSON"),
        (b'{"text": "a"}\r{"text": "b"}', "carriage return"),
        (b'["a"]', "not an object"),
        (b'{"body": "a"}', "none of the keys .*body"),
        (b'{"text": 3}', "must be a string"),
        (b'{"text": " "}', "is empty"),
        (b'{"text": "caf\xe9"}', "not valid UTF-8"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="nested"),
    ],
)
def test_a_bad_record_is_reported_at_open_with_its_place(tmp_path, line, cause):
    (tmp_path / "bad.jsonl").write_bytes(b'{"text": "a"}\n\n' + line + b'\n{"text": "b"}\n')
    with pytest.raises(UserError, match=rf"bad\.jsonl, line 3: .*{cause}"):
        open_corpus(str(tmp_path / "bad.jsonl"))


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (b"", "a.jsonl", "no documents"),
        (b"\n\r\n", "a.jsonl", "no documents"),
        (gzip.compress(b'{"text": "a"}\n' * 99)[:-12], "a.jsonl", "damaged or cut short"),
        (b"PAR1\x15\x04", "a", "damaged or cut short"),
        (b"%PDF-1.7", "a.txt", "a PDF"),
        (b"Some words", "a.jsonl", "line 1: not valid JSON"),
    ],
)
def test_a_file_without_documents_is_explained(read, data, name, message):
    with pytest.raises(UserError, match=message):
        read(data, name)


def test_content_counts_for_more_than_the_name(read):
    assert read(LINES[0], "corpus.csv") == DOCUMENTS[:1]


def test_a_wrong_path_is_explained(tmp_path):
    for source, message in [
        (tmp_path / "no.jsonl", "does not exist"),
        (tmp_path, "is a folder"),
        (tmp_path / "*.md", "No file matches"),
        ("", "No corpus"),
        ("https://host/a", "not a local path"),
    ]:
        with pytest.raises(UserError, match=message):
            open_corpus(str(source))


def test_a_corpus_is_a_sequence_that_stays_on_disk(tmp_path):
    documents = [f"{i} " + "x" * 50_000 for i in range(100)] + ["y" * 3_000_000]
    (tmp_path / "big.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    tracemalloc.start()
    with open_corpus(str(tmp_path / "big.jsonl")) as corpus:
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert held < 1_000_000
        assert (len(corpus), corpus[-1], corpus[3::20]) == (101, documents[-1], documents[3::20])
        with pytest.raises(IndexError):
            corpus[101]


def test_a_file_that_shrinks_under_a_run_is_noticed(tmp_path):
    path = tmp_path / "corpus.jsonl"
    path.write_text('{"text": "a"}\n' * 3)
    with open_corpus(str(path)) as corpus:
        path.write_text("")
        with pytest.raises(UserError, match="changed after it was opened"):
            corpus[0]
