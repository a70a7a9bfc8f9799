import pytest

from jaxplay.sandbox import Sandbox, SandboxConfig


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(SandboxConfig("warn", preload=("numpy",), call_cpu_seconds=0.5)) as sandbox:
        yield sandbox
