"""The interface that search episodes use, and the client for Search-R1's server."""

import abc
import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from jaxplay.data.corpus import encodable, titled
from jaxplay.endpoints import Refused, Server
from jaxplay.retrieval.passages import Passage

BATCH = 64  # Queries in one call.
CALLS_AT_ONCE = 4
QUERY_CHARS = 2000  # More than the 256 tokens that an encoder reads.

_Request = tuple[str, int, asyncio.Future[list[Passage]]]


class Retriever(abc.ABC):
    """Gathers the queries of many coroutines into batches."""

    def __init__(self) -> None:
        self._waiting: list[_Request] = []
        self._workers: list[asyncio.Task[None]] = []

    @abc.abstractmethod
    async def search_all(self, queries: Sequence[str], k: int) -> list[list[Passage]]:
        """Up to `k` passages for each query, the best first."""

    async def search(self, query: str, k: int) -> list[Passage]:
        """Raises EndpointError if a server fails."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((encodable(query[:QUERY_CHARS]), k, future))
        self._workers = [worker for worker in self._workers if not worker.done()]
        if len(self._workers) * BATCH < min(len(self._waiting), CALLS_AT_ONCE * BATCH):
            self._workers.append(asyncio.create_task(self._work()))
        return await future

    async def _work(self) -> None:
        while batch := self._take():
            queries = list(dict.fromkeys(query for query, _, _ in batch))  # A group's members often ask the same.
            try:
                found = dict(zip(queries, await self.search_all(queries, max(k for _, k, _ in batch)), strict=True))
            except Exception as error:
                # A server that stayed down through every retry would only do the same to the rest, batch by batch.
                if not isinstance(error, Refused):
                    batch, self._waiting = batch + self._waiting, []
                for future in (future for _, _, future in batch if not future.done()):
                    future.set_exception(error)
                continue
            for query, k, future in batch:
                if not future.done():
                    future.set_result(found[query][:k])

    def _take(self) -> list[_Request]:
        live = [request for request in self._waiting if not request[2].done()]
        batch, self._waiting = live[:BATCH], live[BATCH:]
        return batch


class ServerRetriever(Retriever):
    def __init__(self, server: Server) -> None:
        super().__init__()
        server.headers()  # A missing key should not wait for the first search.
        self._server = server

    async def search_all(self, queries: Sequence[str], k: int) -> list[list[Passage]]:
        answer = await self._server.post("/retrieve", {"queries": list(queries), "topk": k, "return_scores": True})
        try:
            lists = [[hit.get("document", hit) for hit in hits] for hits in answer["result"]]
            if len(lists) != len(queries):
                raise ValueError(f"{len(lists)} results for {len(queries)} queries")
            return [[passage for hit in hits if (passage := _passage(hit))] for hits in lists]
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise Refused(f"{self._server.shown_url} did not answer as Search-R1's does: {error!r:.200}") from error


def _passage(hit: Mapping[str, Any]) -> Passage | None:
    """`contents` has the title, which `text` lacks."""
    text = hit["contents"] if "contents" in hit else hit["text"]
    return Passage.parse(hit.get("id", ""), encodable(titled(text, hit.get("title")))) if text.strip() else None
