import json
import shutil
import socket
import sys

import pytest

from jaxplay.data import open_corpus, read_records, reading
from jaxplay.data.tfds import Dataset, TfdsCorpus
from jaxplay.errors import UserError

SPLITS = {"train": ["one", "two é", "three", "four"], "test": ["held out"]}


@pytest.fixture(scope="module", autouse=True)
def offline():
    """Fails the module if anything in it looks up or connects to a host."""
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("These tests have no network.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", refuse)
        patch.setattr(socket.socket, "connect", refuse)
        yield
    assert not attempts


@pytest.fixture(scope="module")
def prepared(offline, tmp_path_factory):
    pytest.importorskip("array_record", reason="TFDS installs it on Linux only")
    import tensorflow_datasets as tfds

    class Passages(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.10.0")
        code_path = None  # Looking for it needs importlib_resources, which TFDS does not declare.
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=key) for key in ("text", "label")]  # noqa: RUF012

        def _info(self):
            features = tfds.features.FeaturesDict({self.builder_config.name: tfds.features.Text()})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, manager):
            return {split: self._generate_examples(texts) for split, texts in SPLITS.items()}

        def _generate_examples(self, texts):
            return ((i, {self.builder_config.name: text}) for i, text in enumerate(texts))

    root = tmp_path_factory.mktemp("tfds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)  # A new builder asks Google's bucket.
        for config in ("text", "label"):
            builder = Passages(data_dir=root, config=config, file_format="array_record")
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    shutil.copytree(root / "passages/label/1.10.0", root / "passages/text/1.9.0")  # Older, and without text.
    return root


@pytest.fixture(autouse=True)
def data_dir(prepared, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(prepared))


@pytest.mark.parametrize(
    ("source", "split"),
    [
        ("tfds:passages", "train"),
        ("tfds:passages:test", "test"),
        ("tfds:passages/text:1.10.0:test", "test"),
        ("{root}/passages", "train"),
        ("{root}/passages/text/1.10.0", "train"),
    ],
)
def test_a_dataset_opens_by_name_or_folder_without_tensorflow(prepared, source, split):
    with open_corpus(source.format(root=prepared)) as corpus:
        assert sorted(corpus) == sorted(SPLITS[split])
    assert "tensorflow" not in sys.modules


def test_a_split_can_be_sliced():
    with open_corpus("tfds:passages:train[:50%]") as half, open_corpus("tfds:passages") as whole:
        assert list(half) == whole[:2]


def test_reading_never_asks_the_public_bucket(monkeypatch):
    import tensorflow_datasets as tfds

    asked = []
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "gcs_path", lambda *parts: asked.append(parts) or 1 / 0)
    with open_corpus("tfds:passages") as corpus, pytest.raises(UserError, match="never downloads"):
        open_corpus("tfds:c4")
    assert (len(corpus), asked) == (4, [])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tfds:", "not of the form"),
        ("tfds:passages:2.0.0", "TFDS_DATA_DIR"),
        ("tfds:passages:validation", "validation.*train"),
        ("tfds:passages/label", "none of the keys"),
    ],
)
def test_a_mistake_is_explained(source, message):
    with pytest.raises(UserError, match=message):
        open_corpus(source)


def test_tfrecord_files_point_to_the_format_that_works(prepared, tmp_path):
    folder = shutil.copytree(prepared / "passages/text/1.10.0", tmp_path / "1.10.0")
    info = json.loads((folder / "dataset_info.json").read_text())
    (folder / "dataset_info.json").write_text(json.dumps(info | {"fileFormat": "tfrecord"}))
    with pytest.raises(UserError, match="--file_format=array_record"):
        open_corpus(str(folder))


def test_records_are_read_from_a_dataset_too(prepared):
    texts = read_records(str(prepared / "passages/text"), lambda record: record.text("text"), "key", ["text"])
    assert sorted(texts) == sorted(SPLITS["train"])


def test_every_record_is_checked_at_the_start_and_bad_ones_may_be_skipped():
    dataset = Dataset.__new__(Dataset)
    dataset.folder, dataset._records = "d", [{"text": text} for text in (b"", b"a", b"", b"", b"b", b"c", b"")]
    with pytest.raises(UserError, match="d, record 0: 'text' is empty"):
        TfdsCorpus(dataset)
    with reading(skip_bad_records=True) as noted:
        assert list(TfdsCorpus(dataset)) == ["a", "b", "c"] and noted.skipped == {"d": 4}


def test_a_prepared_folder_is_no_pattern(prepared, tmp_path):
    folder = shutil.copytree(prepared / "passages/text/1.10.0", tmp_path / "run[1]*" / "1.10.0")
    with open_corpus(folder) as corpus:
        assert sorted(corpus) == sorted(SPLITS["train"])
