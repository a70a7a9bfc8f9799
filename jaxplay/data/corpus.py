"""What every corpus offers, and where a record keeps its text."""

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self, overload

TEXT_KEYS = ("orig_doc", "text", "contents")  # SPADE's, the usual one, and Search-R1's.
TITLE_KEY = "title"
MAX_DOCUMENT_CHARS = 2**24  # Five times as long as War and Peace.

_MARKS = str.maketrans(dict.fromkeys('"\u201c\u201d\ufeff#*=_', " "))


class Corpus(Sequence[str]):
    """Whole documents by index, read when asked for. The order is fixed, so every host draws the same ones."""

    @abc.abstractmethod
    def _read(self, index: int) -> str:
        """`index` is in range and not negative."""

    @abc.abstractmethod
    def close(self) -> None:
        """Releases the open files."""

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        positions = range(len(self))[index]
        return [self._read(i) for i in positions] if isinstance(positions, range) else self._read(positions)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def document_text(record: Any) -> str:
    """The first of TEXT_KEYS that is filled in, under its title. A ValueError gives the cause but not the place."""
    if not isinstance(record, Mapping):
        raise ValueError('the record is not an object such as {"text": "..."}')
    fields = any_case(record)
    keys = [key for key in TEXT_KEYS if key in fields]
    if not keys:
        raise ValueError(f"the record has none of the keys {', '.join(TEXT_KEYS)} (it has {list(record)[:10]})")
    for key in keys:
        text = fields[key].decode() if isinstance(fields[key], bytes) else fields[key]
        if text is not None and not isinstance(text, str):
            raise ValueError(f"{key!r} must be a string, not {type(text).__name__}")
        if text and len(text) > MAX_DOCUMENT_CHARS:
            raise ValueError(f"a document may have {MAX_DOCUMENT_CHARS:,} characters. Split this one")
        if text and not text.isspace():
            return encodable(titled(str(text), fields.get(TITLE_KEY)))
    raise ValueError(f"{keys[0]!r} is empty")


def titled(text: str, title: Any) -> str:
    """In Search-R1's form, which search shows as a title. The title "Owl" does not open "Owls hunt"."""
    title = title.decode() if isinstance(title, bytes) else title
    if not isinstance(title, str | int | float) or title != title:  # pandas writes NaN for no title.
        return text
    title = " ".join(str(title).split())
    words, opening = (_words(each) for each in (title, text[: 2 * len(title) + 100]))
    after = opening[len(words) : len(words) + 1]
    if not title or (opening.startswith(words) and not (after.islower() or after.isdigit())):
        return text
    return f'"{title}"\n{text}'


def _words(text: str) -> str:
    """Without letter case, quotation marks, or the marks of a heading."""
    return " ".join(text.casefold().translate(_MARKS).split())


def any_case(record: Mapping[str, Any]) -> dict[str, Any]:
    return {_cached_key_of(key): value for key, value in record.items()} | dict(record)


def key_of(name: str) -> str:
    """ "Correct Answer" and "correct-answer" are both "correct_answer"."""
    return "_".join(name.replace("\ufeff", "").replace("-", " ").lower().split())


_cached_key_of = functools.lru_cache(256)(key_of)  # Every record of a file has the same keys.


def encodable(text: str) -> str:
    """Scraped text that was cut inside an emoji holds half a surrogate pair, which UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
