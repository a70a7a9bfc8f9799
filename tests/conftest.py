import os

import jax
import pytest

# Subprocesses that tests start inherit this, and so get one CPU device; this process simulates eight.
os.environ["JAX_PLATFORMS"] = "cpu"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A random two-layer checkpoint with a sentencepiece tokenizer."""
    from tests.tiny import write_checkpoint

    return write_checkpoint(tmp_path_factory.mktemp("tiny"))
