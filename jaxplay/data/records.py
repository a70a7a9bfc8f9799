"""Reads a whole file of questions, targets, tasks or cards: JSON Lines or Parquet, or a folder of such files."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from etils import epath

from jaxplay.data.corpus import any_case, encodable
from jaxplay.data.jsonl import scan
from jaxplay.data.sources import other_format
from jaxplay.errors import UserError

Value = TypeVar("Value")


class Record:
    """An object's fields, in any letter case. A ValueError gives the cause, and `read_records` adds the place."""

    def __init__(self, fields: Any) -> None:
        if not isinstance(fields, Mapping):
            raise ValueError(f"an object in braces is needed, not {fields!r:.60}")
        self._fields, self._keys = any_case(fields), list(fields)[:10]

    def get(self, *keys: str) -> Any:
        """The first that is there, or None. A key with dots leads into nested objects."""
        for key in keys:
            first, _, rest = key.partition(".")
            value = self._fields.get(first)
            if rest:
                value = Record(value).get(rest) if isinstance(value, Mapping) else None
            if value is not None:
                return value
        return None

    def text(self, *keys: str, default: str | None = None) -> str:
        """A number is read as text. Without a default, it must not be blank."""
        text = _text(keys[0], value) if (value := self.get(*keys)) is not None else ""
        return text or (self._missing(keys[0]) if default is None else default)

    def texts(self, *keys: str, required: bool = True) -> list[str]:
        """A list of texts, or a single one. Blank ones are dropped."""
        value = self.get(*keys)
        items = value if isinstance(value, list) else [] if value is None else [value]
        texts = [text for item in items if (text := _text(keys[0], item))]
        return [self._missing(keys[0])] if required and not texts else texts

    def _missing(self, key: str) -> str:
        raise ValueError(f"{key!r} is missing or empty (the record has {self._keys})")


def _text(key: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{key!r} must be text, not {value!r:.60}")
    return encodable(str(value)).strip()


def read_records(source: str, convert: Callable[[Record], Value], setting: str) -> list[Value]:
    """`setting` is the config key that names `source`, for messages."""
    path = epath.Path(source).expanduser()
    try:
        if not path.exists():
            raise UserError(f"{setting}: {path} does not exist.")
        files = [f for f in sorted(path.iterdir()) if _is_data(f)] if path.is_dir() else [path]
        values = [value for file in files for value in _read(file, lambda fields: convert(Record(fields)))]
    except OSError as error:
        raise UserError(f"{setting}: cannot read {source}: {error.strerror or error}.") from error
    if not values:
        raise UserError(f"{setting}: {path} holds no records.")
    return values


def _is_data(file: epath.Path) -> bool:
    return file.suffix.lower() in (".jsonl", ".parquet") and not file.name.startswith(".")


def _read(path: epath.Path, convert: Callable[[Any], Value]) -> Iterator[Value]:
    if (kind := other_format(path)) not in (None, "Parquet"):
        raise UserError(f"{path} is in {kind} format, which jaxplay does not read. Convert it to JSON Lines.")
    with path.open("rb") as file:
        if kind is None:
            yield from (value for _, _, value in scan(file, path, convert))
            return
        import pyarrow.parquet

        try:
            rows = pyarrow.parquet.ParquetFile(file).read().to_pylist()
        except pyarrow.ArrowException as error:
            raise UserError(f"{path} is damaged: {error}") from error
    for number, row in enumerate(rows, 1):
        try:
            yield convert(row)
        except ValueError as error:
            raise UserError(f"{path}, row {number}: {error}.") from error
