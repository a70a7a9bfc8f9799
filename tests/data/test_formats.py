import bz2
import csv
import gzip
import io
import json
import lzma
import os
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest

from jaxplay.data import corpus, json_rows, open_corpus, reading, streams, tables
from jaxplay.errors import UserError
from jaxplay.parts import read_cards
from jaxplay.parts.questions import Question, read_questions

DOCUMENTS = ['He said, "go; now"\n\nand\tleft|', "caf\xe9 \u2028 \U0001f600", "[1, 2]"]
RECORDS = [{"id": i, "text": text} for i, text in enumerate(DOCUMENTS)]


def table(separator=",", names=("id", "text"), newline="\n"):
    csv.writer(out := io.StringIO(), delimiter=separator, lineterminator="\n").writerows([names, *enumerate(DOCUMENTS)])
    return out.getvalue().replace("\n", newline)


def parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), out := io.BytesIO())
    return out.getvalue()


def zstd(data):
    return pyarrow.compress(data, "zstd", asbytes=True)


TEXTS = {
    "lines.jsonl": "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS),
    "array.json": json.dumps(RECORDS, ensure_ascii=False),
    "indented.json": json.dumps(RECORDS, indent=2),
    "objects.jsonl": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}, indent=1),
    "commas.csv": table(),
    "windows.csv": table(";", (" ID", "Text "), "\r\n") + ";\r\n\r\n",
    "tabs.tsv": table("\t"),
    "spreadsheet.txt": table("\t"),
    "titled.csv": "sep=|\nMy documents, second draft\n\nText\n" + table("|"),
    "padded.csv": "Contents,\n,\n" + table(),
}


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        with open_corpus(tmp_path / name) as found:
            return list(found)

    return read


@pytest.mark.parametrize("name", TEXTS)
def test_every_form_of_a_file_gives_the_same_documents(read, name, monkeypatch):
    monkeypatch.setattr(json_rows, "_BLOCK", 7)
    monkeypatch.setattr(streams, "_PIECE_CHARS", 7)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        assert read(name, TEXTS[name].encode(encoding)) == DOCUMENTS
    for pack in (gzip.compress, zstd, bz2.compress, lzma.compress):
        assert read(f"{name}.gz", pack(TEXTS[name].encode())) == DOCUMENTS


@pytest.mark.parametrize("data", [TEXTS["lines.jsonl"], TEXTS["indented.json"], table(), parquet()])
def test_a_wrong_name_or_none_does_not_matter(read, data):
    assert read("data", data) == read("data.json", data) == read("data.csv", data) == DOCUMENTS


def test_folders_and_patterns_are_read_in_order(tmp_path, caplog):
    for name, data in {
        "b/2.md": "\ufeff[A link](x)\r\n\r\ntext, more\r\n \r\n".encode(),
        "a.txt": "one\ntwo".encode("utf-16"),
        "b/.hidden.txt": b"no",
        "c.png": b"no",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    with open_corpus(tmp_path) as found:
        assert list(found) == ["one\ntwo", "[A link](x)\n\ntext, more\n"]
    assert "1 file(s) of other kinds" in caplog.text
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/README.md").write_text("About")
    for i in range(100):
        (tmp_path / f"shards/{i:03d}.jsonl").write_text(json.dumps({"text": str(i)}))
    for source in ("shards", "shards/*.jsonl", "**/*.jsonl"):
        with open_corpus(tmp_path / source) as found:
            assert list(found) == list(map(str, range(100)))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "id,text\n1,a\n2,b, and c\n", "line 3: the row has 3 cell"),
        ("a.csv", "id,text\n1,a\nand b\n", "line 3: the row has 1 cell"),
        ("a.csv", "text\na, b\n", "line 2: the row has 2 cell"),
        ("a.csv", 'id,text\n1,"a\nb"\n2,"c\n3,d\n', "line 4: the quotation marks"),
        ("a.csv", "text,Text\na,b\n", "line 1: two columns"),
        ("a.csv", "id,body\n1,a\n", "line 1: the file has no header .* 'id,body'"),
        ("a.csv", b"id,text\n1,a\n2,caf\xe9\n", "line 3: .*not valid UTF-8"),
        ("a.md", b"a\ncaf\xe9", "line 2: .*not valid UTF-8"),
        ("a.json", '[\n{"text": "a"},\n{"text": b}\n]', "line 3: not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b"}', "line 3: .*cut short"),
        ("a.json", '[\n{"text": "a"},\n\n{"text": 5}]', "line 4, record 2: 'text' must be a string"),
        ("a.jsonl", zstd(TEXTS["lines.jsonl"].encode())[:-5], "cut short"),
        ("a.jsonl", 'xt": "cut"}\n{"text": "a, text, b"}\n{"text": "c, d, e"}', "line 1: not valid JSON"),
        ("a.csv", "text\nfirst\nContents; Index\n1,000", "line 4: the row has 2 cell"),
        ("a.csv", "id,text,\n1,1,000", "line 2: the row has 3 cell"),
        ("a.bin", b"\x01\0\0\x07\xff" * 9, "holds no text"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_named_with_its_line(read, name, data, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(name, data)


def test_bad_records_are_skipped_only_by_choice_and_counted(read, tmp_path, caplog):
    data = '{"text": "a"}\n{"text": \n{"body": "b"}\n{"text": "c"}\n'
    with reading(skip_bad_records=True) as noted:
        assert read("a.jsonl", data) == read("a.jsonl", data) == ["a", "c"]
    assert noted.skipped == {str(tmp_path / "a.jsonl"): 2} and "The first, line 2" in caplog.text
    with pytest.raises(UserError, match="line 2"):
        read("a.jsonl", data)


def test_a_card_of_a_later_format_is_refused_and_never_skipped(tmp_path):
    (tmp_path / "bank.jsonl").write_text('{"format_version": 2, "lesson": "a"}')
    with reading(skip_bad_records=True), pytest.raises(UserError, match=r"bank\.jsonl, line 1: .*format version 2"):
        read_cards(str(tmp_path / "bank.jsonl"), "key")


def test_sizes_have_limits(read, monkeypatch):
    monkeypatch.setattr(corpus, "MAX_DOCUMENT_CHARS", 10)
    monkeypatch.setattr(streams, "MAX_RECORD_CHARS", 100)
    for size, message in ((11, "a document may have 10"), (200, "a line may have 100")):
        with pytest.raises(UserError, match=f"line 2: {message}"):
            read("a.jsonl", f'{{"text": "a"}}\n{{"text": "{"x" * size}"}}')


def test_a_tables_cell_may_hold_a_list(tmp_path):
    (tmp_path / "q.csv").write_text("Question;Golden Answers\nWho?;['Ada', 'Lovelace']\nWhich?; \"[1, 2]\"\n")
    expected = [Question("Who?", ("Ada", "Lovelace")), Question("Which?", ("1", "2"))]
    assert read_questions(str(tmp_path / "q.csv")) == expected
    (tmp_path / "q.csv").write_text('Question;Answer\nRange?; "[1, 2]"\n')
    assert read_questions(str(tmp_path / "q.csv")) == [Question("Range?", ("[1, 2]",))]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json.gz", "a.csv"])
def test_memory_does_not_grow_with_the_corpus(tmp_path, name):
    records = [json.dumps({"text": f"{i} " + "x" * 2000}) for i in range(10_000)]
    text = {"a.jsonl": "\n".join(records), "a.json.gz": f"[{','.join(records)}]"}.get(name)
    data = (text or "text\n" + "\n".join(json.loads(record)["text"] for record in records)).encode()
    (tmp_path / name).write_bytes(gzip.compress(data, 1) if name.endswith("gz") else data)
    tracemalloc.start()
    with open_corpus(tmp_path / name) as found:
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert found[9_999].startswith("9999 ") and peak < len(data) / 3 and held < 100_000


def test_data_check_shows_what_training_would_see(jaxplay, tmp_path):
    (tmp_path / "a.csv").write_text(table() + "3,\n")
    assert "a.csv, line 7: 'text' is empty" in jaxplay("data", "check", tmp_path / "a.csv", "--json").err
    result = jaxplay("data", "check", tmp_path / "a.csv", "--json", "--skip-bad-records")
    assert result.lines == [{"text": text} for text in DOCUMENTS] and "3 documents" in result.err
    (tmp_path / "q.json").write_text('{"question": "Who?", "answer": 7}')
    lines = jaxplay("data", "check", tmp_path / "q.json", "--kind", "questions", "--json").lines
    assert lines == [{"text": "Who?", "answers": ["7"], "source": ""}]
    for kind, record in {
        "tasks": {"task": "Do", "rubric": ["Well"]},
        "targets": {"ground_truth": "Ada"},
        "cards": dict.fromkeys(("description", "triggers", "avoid", "query_templates"), "a"),
    }.items():
        (tmp_path / "q.json").write_text(json.dumps(record))
        assert jaxplay("data", "check", tmp_path / "q.json", "--kind", kind).lines[-1] == f"1 {kind}."


def test_tab_separated_text_need_not_be_quoted(read):
    documents = ['"Weird Al is who?', "plain", 'How long is 12"', '"Hey Jude" is by whom?']
    assert read("a.tsv", "text\tid\n" + "".join(f"{text}\t1\n" for text in documents)) == documents


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", "Contents\tPage\nIntro\t1"), ("a.md", "Field|Text\n---|---\na|b")]
)
def test_a_table_in_a_text_is_text(read, name, text):
    assert read(name, text) == [text]


def test_answers_are_read_as_they_were_meant(tmp_path):
    answers = {0.00001: "0.00001", "['a', 'b']": "['a', 'b']", True: "True"}
    (file := tmp_path / "q").write_text(
        "".join(json.dumps({"question": "?", "answers": [], "answer": a}) + "\n" for a in answers)
    )
    assert [question.answers for question in read_questions(str(file))] == [(each,) for each in answers.values()]
    pyarrow.parquet.write_table(pyarrow.table({"question": [b"?"], "answer": pyarrow.array([0.1], "float32")}), file)
    assert read_questions(str(file)) == [Question("?", ("0.1",))]
    for text, message in (
        ('{"question": "?", "answer": NaN}', "missing or empty"),
        ("question,answers\n?,['a' 'b']", "without commas"),
    ):
        file.write_text(text)
        with pytest.raises(UserError, match=message):
            read_questions(str(file))


def test_no_file_is_read_twice_or_dropped_for_its_name(tmp_path):
    for name in (
        "license_plates.jsonl",
        "ch1/README.md",
        "ch1/.ipynb_checkpoints/a.md",
        "README.md",
        "dataset_info.json",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"text": name}) if "json" in name else name)
    for source in (tmp_path, tmp_path / "**/*"):
        with open_corpus(source) as found:
            assert list(found) == ["ch1/README.md", "license_plates.jsonl"]
    (tmp_path / "license_plates.jsonl.gz").touch()
    os.mkfifo(tmp_path / ".pipe")
    for source, message in ((tmp_path, "count twice"), (tmp_path / ".pipe", "is a pipe")):
        with pytest.raises(UserError, match=message):
            open_corpus(source)


def test_compression_is_told_by_content(read):
    data = TEXTS["lines.jsonl"].encode()
    in_parallel = b"\x50\x2a\x4d\x18\4\0\0\0\0\0\0\0" + zstd(data[:9]) + zstd(data[9:])  # As pzstd writes it.
    for content in (data, gzip.compress(data), in_parallel, zstd(parquet())):
        assert read("a.jsonl.zst", content) == read("a.jsonl.gz", content) == read("a", content) == DOCUMENTS


def test_an_array_loses_and_changes_nothing(read):
    data = r'[{"text": "\ud83d\u00e9 \ude00", "id": 123456789012345678901234567890}]' + '\n\ufeff{"text": "b"}[]\x1a'
    assert read("a.json", data) == ["\ufffd\xe9 \ufffd", "b"]
    with reading(skip_bad_records=True):
        assert read("a.json", b'[{"text": "a"}, {"text": "caf\xe9"}, {"text": "b"}]') == ["a", "b"]
    with pytest.raises(UserError, match="nested too deeply"):
        read("a.json", "[" * 100_000)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.tsv", "a.parquet"])
def test_a_document_has_its_title_once(read, name):
    titled = {"Marie Curie": "She won.", "Owl": "Owls hunt.", "1": "1984 is a novel."}
    unchanged = {
        "": "No title.",
        " ": "A blank one.",
        None: "A null one.",
        "Bees": '"Bees"\nThey make honey.',
        "April": "April is a month.",
        "Barn Owl": "# Barn owl\nIt hunts.",
        "北京": "北京是首都",
    }
    records = [{"text": text, "Title": title} for title, text in (titled | unchanged).items()]
    csv.writer(tsv := io.StringIO(), delimiter="\t").writerows([records[0], *(each.values() for each in records)])
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), out := io.BytesIO())
    data = {"a.json": json.dumps(records), "a.tsv": tsv.getvalue(), "a.parquet": out.getvalue()}
    documents = read(name, data.get(name) or "\n".join(map(json.dumps, records)))
    assert documents == [*(f'"{title}"\n{text}' for title, text in titled.items()), *unchanged.values()]


@pytest.mark.parametrize("block", [7, 8, 9, 2**20])
def test_an_array_may_hold_what_python_writes(read, monkeypatch, block):
    monkeypatch.setattr(json_rows, "_BLOCK", block)
    record = {"text": '"a": NaN,\tI', "title": float("nan"), "scores": [float("inf"), -float("inf"), -1]}
    for indent in (None, 1):
        assert read("a.json", json.dumps([record] * 2, indent=indent).replace("\\t", "\t")) == [record["text"]] * 2
    for word in ("N", "Nan", "-", "Inf"):
        with pytest.raises(UserError, match="not valid JSON"):
            read("a.json", f'[{{"text": "a", "score": {word}}}]')


def test_a_title_may_be_a_number_or_nan(read):
    assert read("a.jsonl", '{"text": "a", "title": 1984}\n{"text": "b", "title": NaN}') == ['"1984"\na', "b"]


@pytest.mark.parametrize("name", ["run[1]", "run?", "run*"])
def test_a_path_that_exists_is_no_pattern(tmp_path, monkeypatch, name):
    for file in (f"{name}/{name}.jsonl", f"{name}/run1.jsonl", "run1/run1.jsonl"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(json.dumps({"text": file}))
    both = sorted([f"{name}/{name}.jsonl", f"{name}/run1.jsonl"])
    monkeypatch.chdir(tmp_path / name)
    for source in ("*.jsonl", tmp_path / name, tmp_path / name / "*.jsonl", tmp_path / name / "**/*.jsonl"):
        with open_corpus(source) as found:
            assert list(found) == both
    with open_corpus(f"{name}.jsonl") as found:
        assert list(found) == [f"{name}/{name}.jsonl"]


@pytest.mark.parametrize("repeated", [False, True])
def test_batches_of_parquet_are_bounded_in_bytes(tmp_path, monkeypatch, repeated):
    monkeypatch.setattr(tables, "_BATCH_BYTES", 100_000)
    texts = ["short"] * 200 + [f"{0 if repeated else i} " + "x" * 40_000 for i in range(200)]
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "a.parquet", row_group_size=200)
    tracemalloc.start()
    with open_corpus(tmp_path / "a.parquet") as found:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert list(found) == texts and peak < 2_000_000


def test_a_line_past_the_limit_is_never_held(read, monkeypatch):
    monkeypatch.setattr(streams, "_PIECE_CHARS", 10_000)
    monkeypatch.setattr(streams, "MAX_RECORD_CHARS", 10_000_000)
    data = gzip.compress(b'{"text": "' + b"x" * 11_000_000, 1)
    tracemalloc.start()
    with pytest.raises(UserError, match=r"a\.gz, line 1: a line may have 10,000,000"):
        read("a.gz", data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3_000_000


def test_every_format_has_a_limit(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_DOCUMENT_CHARS", 10)
    monkeypatch.setattr(json_rows, "MAX_RECORD_CHARS", 10)
    for name, data in {"a.csv": table(), "a.json": TEXTS["array.json"], "a.parquet": parquet()}.items():
        with pytest.raises(UserError, match=f"{name}, .* may have"):
            read(name, data)


@pytest.mark.parametrize(
    "error", [MemoryError(), pyarrow.ArrowMemoryError("realloc of size 9 failed"), OSError("thrift: std::bad_alloc")]
)
def test_a_lack_of_memory_is_not_called_damage(read, monkeypatch, error):
    def fail(batch):
        raise error

    monkeypatch.setattr(tables, "_plain", fail)
    with (
        reading(skip_bad_records=True),
        pytest.raises(UserError, match=r"too little memory to read .*a\.parquet.*16,777,216"),
    ):
        read("a.parquet", parquet())
