"""The KV pool's bookkeeping: ref-counted pages and the prefix cache over them. Plain host Python."""

import hashlib
from array import array
from collections import OrderedDict
from dataclasses import dataclass, field

SCRATCH_PAGE = 0  # Padding and finished rows write here. It is never handed out.


@dataclass
class Prefix:
    """The longest cached start of some tokens: whole pages to share, then part of one page to copy."""

    pages: list[int] = field(default_factory=list)
    key: bytes = b""  # Of the last whole page.
    partial_page: int | None = None
    length: int = 0


class PagePool:
    """A page is known by a hash of every token up to its end, so equal keys mean equal keys and values.

    A page that nobody holds stays in the cache until it is the oldest free one and a new page is needed. Pages are
    only ever appended to, so a page may also be listed under the keys of its first few tokens.
    """

    def __init__(self, num_pages: int, page_size: int) -> None:
        self.page_size = page_size
        self._holders = [0] * (num_pages + 1)
        self._free = OrderedDict.fromkeys(range(1, num_pages + 1))  # The first is the next to be reused.
        self._cache: dict[bytes, int] = {}
        self._keys: dict[int, list[bytes]] = {}

    @property
    def free(self) -> int:
        return len(self._free)

    def match(self, tokens: list[int]) -> Prefix:
        data, step, prefix = array("i", tokens).tobytes(), 4 * self.page_size, Prefix()
        for start in range(0, len(data) - step + 1, step):
            key = _key(prefix.key, data[start : start + step])
            if key not in self._cache:
                break
            prefix.pages.append(self._cache[key])
            prefix.key = key
        prefix.length = len(prefix.pages) * self.page_size
        rest = data[4 * prefix.length :][: step - 4]
        for count in range(len(rest) // 4, 0, -1):
            if (page := self._cache.get(_key(prefix.key, rest[: 4 * count]))) is not None:
                prefix.partial_page, prefix.length = page, prefix.length + count
                break
        return prefix

    def publish(self, parent: bytes, tokens: list[int], page: int) -> bytes:
        """Lists `page` as holding `tokens` after the page with key `parent`, and returns its key."""
        key = _key(parent, array("i", tokens).tobytes())
        if key not in self._cache:
            self._cache[key] = page
            self._keys.setdefault(page, []).append(key)
        return key

    def unheld(self, pages: list[int]) -> int:
        """How many free pages it would take to share `pages`."""
        return sum(not self._holders[page] for page in pages)

    def share(self, pages: list[int]) -> None:
        for page in pages:
            self._holders[page] += 1
            self._free.pop(page, None)

    def allocate(self) -> int:
        page, _ = self._free.popitem(last=False)
        for key in self._keys.pop(page, ()):
            del self._cache[key]
        self._holders[page] = 1
        return page

    def release(self, pages: list[int]) -> None:
        """Frees from the end, so that a prefix outlives the pages that depend on it."""
        for page in reversed(pages):
            self._holders[page] -= 1
            if not self._holders[page]:
                self._free[page] = None
                if page not in self._keys:
                    self._free.move_to_end(page, last=False)


def _key(parent: bytes, data: bytes) -> bytes:
    return hashlib.blake2b(parent + b"/" + data, digest_size=16).digest()
