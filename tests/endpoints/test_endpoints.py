import asyncio
import email.utils
import time

import pytest

from jaxplay.endpoints import Endpoint, EndpointError
from jaxplay.errors import PassingError, UserError
from tests.endpoint import completion, serving

ASK = [{"role": "user", "content": "Hi"}]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("jaxplay.endpoints.FIRST_PAUSE", 0.0)


def test_passing_failures_are_retried_with_the_key_from_the_environment(monkeypatch):
    monkeypatch.setenv("TEST_KEY", "secret\n")
    answers = iter([(429, "slow down"), (503, ""), (200, "<html>"), completion("Hello", "length")])
    with serving(lambda _: next(answers)) as server:
        assert asyncio.run(Endpoint(server.url + "/", "TEST_KEY", model="m").complete(ASK, seed=1)) == ("Hello", True)
    assert server.requests == [{"messages": ASK, "model": "m", "seed": 1}] * 4
    assert set(server.keys) == {"Bearer secret"}


@pytest.mark.parametrize(
    ("answer", "error", "message", "calls"),
    [
        (lambda _: (500, "on fire"), EndpointError, "500: 'on fire'", 2),
        (lambda _: (400, "too long"), EndpointError, "too long", 1),
        (lambda _: (200, {"choices": []}), EndpointError, "no chat completion", 1),
        (lambda _: time.sleep(1) or completion(""), EndpointError, "TimeoutError", 2),
        (lambda _: (401, "who?"), UserError, "Check the endpoint's key_variable", 1),
    ],
)
def test_a_failure_names_its_cause_and_is_retried_only_if_it_may_pass(answer, error, message, calls):
    with serving(answer) as server, pytest.raises(error, match=message):
        asyncio.run(Endpoint(server.url, retries=1, timeout_seconds=0.5).complete(ASK))
    assert server.keys == [None] * calls


def test_settings_that_cannot_work_are_refused(monkeypatch):
    monkeypatch.delenv("TEST_KEY", raising=False)
    with pytest.raises(UserError, match="url must start with http"):
        Endpoint(model="m")
    with pytest.raises(UserError, match="is not set"):
        Endpoint("http://127.0.0.1", key_variable="TEST_KEY").headers()


def test_retry_after_is_obeyed_up_to_a_limit(monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    asked = ["45", email.utils.formatdate(time.time() + 90, usegmt=True), "86400", "soon", "nan"]
    answers = iter([*((429, "", ("Retry-After", each)) for each in asked), completion("Hello")])
    with serving(lambda _: next(answers)) as server:
        assert asyncio.run(Endpoint(server.url, retries=5).complete(ASK)) == ("Hello", False)
    assert [each for each in pauses if each] == [45, pytest.approx(90, abs=10), 120]


def test_a_server_that_keeps_failing_is_given_a_rest_and_then_another_try(monkeypatch):
    monkeypatch.setattr("jaxplay.endpoints.DOWN_SECONDS", 0)
    answers = iter([(503, ""), (503, ""), completion("Hello"), (404, "")])
    with serving(lambda _: next(answers)) as server:
        for _ in range(3):
            with pytest.raises(EndpointError, match="has failed every call"):
                asyncio.run(Endpoint(server.url).complete(ASK))
        assert len(server.requests) == 2
        monkeypatch.setattr("jaxplay.endpoints.REST_SECONDS", 0)
        assert asyncio.run(Endpoint(server.url).complete(ASK)) == ("Hello", False)
        with pytest.raises(PassingError, match="404"):
            asyncio.run(Endpoint(server.url).complete(ASK))
