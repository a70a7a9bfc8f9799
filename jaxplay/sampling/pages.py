"""The KV pool's bookkeeping: ref-counted pages and the prefix cache over them. Plain host Python."""

import secrets
from array import array
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import cast

import numpy as np

SCRATCH_PAGE = 0  # Padding and finished rows write here. It is never handed out.
PROMPT_STRIDE = 16  # Prompts that part ways inside a page still share it up to a multiple of this.
MAX_EVICTED = 2**18  # Keys remembered after eviction, only to count what is computed twice.
_SALT = secrets.randbits(128)  # So that no text can be made to collide with another.


@dataclass
class Prefix:
    """The longest cached start of some tokens: whole pages to share, then part of one page to copy."""

    pages: list[int]
    key: int  # Of the last whole page.
    partial_page: int | None
    length: int


class PagePool:
    """A page is known by a hash of every token up to its end, so equal keys mean equal keys and values.

    A page that nobody holds stays in the cache until it is the oldest free one and a new page is needed. Pages are
    only ever appended to, so a page may also be listed under the keys of its first few tokens.
    """

    def __init__(self, num_pages: int, page_size: int) -> None:
        self.page_size = page_size
        self._holders = [0] * (num_pages + 1)
        self._free = OrderedDict.fromkeys(range(1, num_pages + 1))  # The first is the next to be reused.
        self._cache: dict[int, int] = {}
        self._keys: dict[int, list[int]] = {}
        self._evicted: set[int] = set()
        self.recomputed = 0  # Tokens prefilled again: what a perfect cache of any size would have saved.

    @property
    def free(self) -> int:
        return len(self._free)

    def match(self, tokens: Sequence[int]) -> Prefix:
        keys, size = _prefix_keys(tokens, 0, 0), self.page_size
        found = [*map(self._cache.get, keys[size - 1 :: size].tolist()), None]
        pages = cast(list[int], found[: found.index(None)])
        length = len(pages) * size
        key, rest = int(keys[length - 1]) if pages else 0, keys[length : length + size - 1].tolist()
        for count in range(len(rest), 0, -1):
            if rest[count - 1] in self._cache:
                return Prefix(pages, key, self._cache[rest[count - 1]], length + count)
        return Prefix(pages, key, None, length)

    def publish(self, tokens: list[int], pages: list[int], start: int, parent: int, prefilled: int = 0) -> int:
        """Lists `pages` as holding `tokens`, which follow `start` tokens whose key is `parent`.

        The last `prefilled` tokens are being prefilled just now. Returns the key of the last whole page.
        """
        keys, size = _prefix_keys(tokens, start, parent), self.page_size
        stride = PROMPT_STRIDE if prefilled and size % PROMPT_STRIDE == 0 else size
        ends = [*range(stride, len(tokens), stride), len(tokens)]
        for end, key in zip(ends, [*keys[stride - 1 : -1 : stride].tolist(), keys.item(-1)], strict=True):
            if prefilled and (key in self._cache or key in self._evicted):
                self.recomputed += min((end - 1) % stride + 1, max(0, end - len(tokens) + prefilled))
            if key not in self._cache:
                self._cache[key] = page = pages[(end - 1) // size]
                self._keys.setdefault(page, []).append(key)
            if end % size == 0:
                parent = key
        return parent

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
            if len(self._evicted) < MAX_EVICTED:
                self._evicted.add(key)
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


def _prefix_keys(tokens: Sequence[int], start: int, parent: int) -> np.ndarray:
    """The key of the prefix that ends at each token: a running sum of tokens times random 64-bit factors.

    A sum takes one NumPy pass, where a chain of hashes would take a Python call for each page.
    """
    end = start + len(tokens)
    terms = _factors(end.bit_length())[start:end] * (np.frombuffer(array("I", tokens), np.uint32) + 1)
    terms[:1] += np.uint64(parent)
    return terms.cumsum()


@cache
def _factors(bits: int) -> np.ndarray:
    """One for each position. A longer list starts with the shorter."""
    return np.random.PCG64(_SALT).random_raw(2**bits)
