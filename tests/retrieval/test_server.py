import asyncio
import time

import pytest

from jaxplay.endpoints import EndpointError, Server
from jaxplay.retrieval import Passage, ServerRetriever
from tests.endpoint import serving


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("jaxplay.endpoints.FIRST_PAUSE", 0.0)


def echo(request):
    hits = [[{"document": {"id": 7, "contents": f'"{query}"\nbody'}, "score": 1.0}] for query in request["queries"]]
    return 200, {"result": hits}


def search(retriever, queries):
    async def all_at_once():
        return await asyncio.gather(*(retriever.search(query, 3) for query in queries), return_exceptions=True)

    return asyncio.run(all_at_once())


def test_queries_go_in_batches_and_each_gets_its_own_result():
    queries = [f"q{i // 2}" for i in range(600)]
    with serving(echo, "/retrieve") as server:
        assert search(ServerRetriever(Server(server.url)), queries) == [[Passage("7", q, "body")] for q in queries]
    assert sorted(len(request["queries"]) for request in server.requests) == [12] + [32] * 9
    assert all(request["topk"] == 3 and request["return_scores"] for request in server.requests)


def test_a_passing_failure_is_retried():
    answers = iter([lambda _: (503, ""), echo])
    with serving(lambda request: next(answers)(request), "/retrieve") as server:
        assert search(ServerRetriever(Server(server.url.removesuffix("/retrieve"))), ["q"]) == [
            [Passage("7", "q", "body")]
        ]


@pytest.mark.parametrize(
    "broken",
    [
        lambda _: (500, ""),
        lambda request: time.sleep(1) or echo(request),
        lambda _: (200, {"result": []}),
        lambda _: (200, {"result": [[{"document": {"id": 1}}]] * 2}),
        lambda _: (200, ["result"]),
    ],
)
def test_a_lasting_failure_reaches_every_caller_and_the_next_search_tries_again(broken):
    answers = [broken]
    with serving(lambda request: answers[-1](request), "/retrieve") as server:
        retriever = ServerRetriever(Server(server.url, timeout_seconds=0.5, retries=0))
        assert [isinstance(result, EndpointError) for result in search(retriever, ["a", "b"])] == [True] * 2
        answers.append(echo)
        assert search(retriever, ["c"]) == [[Passage("7", "c", "body")]]
