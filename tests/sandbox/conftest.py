import asyncio
import contextlib
import textwrap

import pytest

from jaxplay.sandbox import Sandbox, SandboxConfig


@pytest.fixture(scope="session")
def sandbox():
    """Shared by the tests that need no settings of their own."""
    with Sandbox(SandboxConfig(on_missing_layer="warn", preload=(), memory_mib=256)) as pool:
        yield pool


@pytest.fixture
def make_sandbox():
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            Sandbox(SandboxConfig(**{"on_missing_layer": "warn", "preload": (), **settings}))
        )


@pytest.fixture
def needs(sandbox):
    def skip_without(*layers):
        if missing := set(layers) - set(sandbox.layers):
            pytest.skip(f"this machine lacks {sorted(missing)}")

    return skip_without


@pytest.fixture
def run(sandbox):
    return lambda code, pool=sandbox, **options: asyncio.run(pool.run(textwrap.dedent(code), **options))


@pytest.fixture
def play(sandbox):
    """Returns the reset and one step for each action."""

    async def episode(code, actions, pool, seed, options):
        async with pool.open(textwrap.dedent(code), **options) as env:
            return [await env.reset(seed)] + [await env.step(action) for action in actions]

    return lambda code, *actions, pool=sandbox, seed=0, **options: asyncio.run(
        episode(code, actions, pool, seed, options)
    )


@pytest.fixture
def puppet():
    """An environment that runs each action as Python, and returns `result` if the action sets it."""
    return """
import os, sys, time

class PuppetEnv:
    def reset(self, seed=None):
        return "ready", {}

    def step(self, action):
        scope = {**globals(), "self": self, "result": ("ok", 0, False, False, {})}
        exec(action, scope)
        return scope["result"]
"""
