"""A prepared TensorFlow Datasets folder, read without TensorFlow.

Names are resolved here and not by `tfds.builder`, which may import a dataset's code or ask Google's bucket about it.
"""

import bisect
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from etils import epath

from jaxplay.data.corpus import Corpus, document_text
from jaxplay.data.scanning import converted
from jaxplay.data.streams import Row
from jaxplay.errors import UserError

_INFO = "dataset_info.json"
_VERSION = r"\d+\.\d+\.\d+"
_SOURCE = re.compile(rf"tfds:(?P<name>[\w./-]+)(?::(?P<version>{_VERSION}))?(?::(?P<split>.+))?")
_PREPARE = "jaxplay never downloads a dataset: prepare it with `tfds build NAME --file_format=array_record`"


class Dataset:
    """`folder` is one version of a dataset. Without `split`, it reads `train`, or else the only split there is."""

    def __init__(self, folder: epath.Path, split: str | None = None) -> None:
        import tensorflow_datasets as tfds  # Takes over a second.

        self.folder = folder
        try:
            builder = tfds.builder_from_directory(folder)
            splits = list(builder.info.splits)
            split = split or (splits[0] if len(splits) == 1 else "train")
            if builder.info.file_format not in tfds.core.FileFormat.with_random_access():
                raise ValueError(f"its files cannot be read by index without TensorFlow. {_PREPARE}")
            self._records = builder.as_data_source(split=split)
        except (ValueError, KeyError, AssertionError, OSError, ImportError) as error:
            raise UserError(f"Cannot read the TFDS dataset in {folder}: {error}") from error
        if not len(self):
            raise UserError(f"The split {split!r} of {folder} holds no records.")

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Any:
        try:
            return _plain(self._records[index])
        except (ValueError, RuntimeError, OSError) as error:
            raise UserError(f"{self.folder}, record {index}: {error}.") from error

    def rows(self) -> Iterator[Row]:
        return (Row(f"record {index}", self[index]) for index in range(len(self)))

    def close(self) -> None:
        if release := getattr(self._records.data_source, "__exit__", None):
            release(None, None, None)


def _plain(value: Any) -> Any:
    """TFDS gives bytes and arrays, where JSON has text and lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class TfdsCorpus(Corpus):
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._gaps, self._count = (
            dataset,
            list[int](),
            0,
        )  # For each skipped record, the good ones before.
        for row, _ in converted(str(dataset.folder), dataset.rows(), document_text):
            self._gaps += [self._count] * (int(row.place.split()[1]) - self._count - len(self._gaps))
            self._count += 1
        if not self._count:
            raise UserError(f"{dataset.folder} holds no documents.")

    def __len__(self) -> int:
        return self._count

    def close(self) -> None:
        self._dataset.close()

    def _read(self, index: int) -> str:
        return document_text(self._dataset[index + bisect.bisect_right(self._gaps, index)])


def find_dataset(source: str) -> Dataset | None:
    """A prepared folder, or `tfds:NAME[/CONFIG][:VERSION][:SPLIT]` under TFDS_DATA_DIR. None for any other source."""
    if not source.startswith("tfds:"):
        is_path = source.startswith("gs://") or "://" not in source
        folder = find_prepared(epath.Path(source).expanduser()) if is_path else None
        return Dataset(folder) if folder else None
    match = _SOURCE.fullmatch(source)
    if not match:
        raise UserError(f"{source!r} is not of the form tfds:NAME[/CONFIG][:VERSION][:SPLIT].")
    root = epath.Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    folder = find_prepared(root / match["name"], match["version"])
    if folder is None:
        raise UserError(f"{source} is not in {root}. {_PREPARE}, or set TFDS_DATA_DIR to where it is.")
    return Dataset(folder, match["split"])


def find_prepared(folder: epath.Path, version: str | None = None) -> epath.Path | None:
    """From the folder of a dataset, a config or a version, finds the default config's newest version."""
    if not folder.is_dir():
        return None
    if (folder / _INFO).exists() and (folder / "features.json").exists():  # A Hugging Face dataset has the first too.
        return folder
    names = [child.name for child in folder.iterdir() if re.fullmatch(_VERSION, child.name)]
    names = [name for name in names if version in (None, name) and (folder / name / _INFO).exists()]
    if names:
        return folder / max(names, key=lambda name: tuple(map(int, name.split("."))))
    metadata = folder / ".config" / "metadata.json"
    config = json.loads(metadata.read_text()).get("default_config_name") if metadata.exists() else None
    return find_prepared(folder / config, version) if config else None
