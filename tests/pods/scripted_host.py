"""A scripted policy whose arrays span all hosts, as a checkpoint needs."""

import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jaxplay.devices.mesh import make_mesh
from tests.scripted import CountingStore, ScriptedPolicy
from tests.tiny import write_checkpoint

_scratch = tempfile.TemporaryDirectory()


def local_checkpoint():
    with mock.patch("jax.devices", jax.local_devices):
        return write_checkpoint(Path(_scratch.name))


class SpanningStore(CountingStore):
    @staticmethod
    def arrays(value):
        spread = NamedSharding(make_mesh(), PartitionSpec("fsdp"))
        return {"w": jax.device_put(np.full(4, value, np.float32), spread)}


HostPolicy = partial(ScriptedPolicy, store=SpanningStore)
