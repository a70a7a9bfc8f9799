"""The hosts of a pod: joining them, and passing values between them. With one host, all of it costs nothing."""

import contextlib
import hashlib
import os
import pickle
import time
from collections.abc import Iterator
from typing import Any, TypeVar

import jax
import msgspec
import numpy as np
from jax._src.distributed import global_state  # JAX has no public way to its key-value store. Orbax does the same.
from jax.experimental.multihost_utils import process_allgather

from jaxplay.errors import UserError

Value = TypeVar("Value")

CHUNK = 2**20  # Bytes from each host in one exchange. One size, so that it compiles once.

_meetings = 0  # So far.


def join() -> None:
    """Joins the hosts that the environment names. Only with `JAX_PLATFORMS=tpu` is the cloud asked who they are."""
    if not jax.distributed.is_initialized():
        jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM for itself.
        if address := os.environ.get("JAXPLAY_COORDINATOR"):
            try:
                count, own = int(os.environ["JAXPLAY_HOSTS"]), int(os.environ["JAXPLAY_HOST"])
            except (KeyError, ValueError):
                raise UserError(
                    "JAXPLAY_COORDINATOR needs two numbers beside it: JAXPLAY_HOSTS and JAXPLAY_HOST."
                ) from None
            if not 0 <= own < count:
                raise UserError(f"JAXPLAY_HOST must be from 0 to {count - 1}, but it is {own}.")
            jax.distributed.initialize(
                address, count, own, cluster_detection_method="deactivate", coordinator_bind_address=address
            )
        elif os.environ.get("JAX_PLATFORMS", "").startswith("tpu"):
            jax.distributed.initialize()
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise UserError("This slice has several hosts. Set JAX_PLATFORMS=tpu on each, so that they find each other.")


def leads() -> bool:
    """Whether this is the host that writes files. On a TPU it need not be worker 0."""
    return jax.process_index() == 0


def number() -> int:
    """Of this host among those that have joined. Unlike `jax.process_index`, it does not start the devices."""
    return global_state.process_id


def store() -> Any:
    """The key-value store that the hosts share."""
    return global_state.client


def meet() -> None:
    """Waits for every host, however long they take. Unlike a wait on the devices, a signal can end it."""
    global _meetings
    if jax.process_count() == 1:
        return
    meeting, pause, _meetings = _meetings, 0.001, _meetings + 1
    store().key_value_set(f"jaxplay/meeting/{meeting}/{jax.process_index()}", "")
    while len(store().key_value_dir_get(f"jaxplay/meeting/{meeting}/")) < jax.process_count():
        time.sleep(pause := min(2 * pause, 0.1))
    if leads() and meeting:
        for kind in ("meeting", "flag"):
            store().key_value_delete(f"jaxplay/{kind}/{meeting - 1}/")


def raise_flag(name: str) -> None:
    """It stays up until the next meeting."""
    if jax.process_count() > 1:
        store().key_value_set(f"jaxplay/flag/{_meetings}/{name}/{jax.process_index()}", "", allow_overwrite=True)


def flagged(name: str) -> set[int]:
    """The hosts that have raised it."""
    keys = store().key_value_dir_get(f"jaxplay/flag/{_meetings}/{name}/") if jax.process_count() > 1 else ()
    return {int(key.rpartition("/")[2]) for key, _ in keys}


def require_agreement(what: str, value: Any) -> None:
    """Hosts that went on from different values would run different programs, and hang."""
    if jax.process_count() > 1 and len(set(gather(hashlib.sha256(msgspec.json.encode(value)).digest()))) > 1:
        raise UserError(
            f"The hosts disagree about {what}. Start all with the same command. A method must change its state only "
            "outside run.map, draw only from run.rng, and not depend on the order of a set."
        )


@contextlib.contextmanager
def leader_first() -> Iterator[None]:
    """The other hosts enter when the leader has left, and so find the files that it wrote."""
    if not leads():
        meet()
    yield
    if leads():
        meet()


def gather(value: Value) -> list[Value]:
    """Every host's value, on every host. It travels between the devices, so no open port ever feeds `pickle`."""
    if jax.process_count() == 1:
        return [value]
    data = pickle.dumps(value)
    data = len(data).to_bytes(8, "little") + data
    meet()

    def exchange(start: int) -> np.ndarray:  # [hosts, CHUNK]
        return process_allgather(np.frombuffer(data[start : start + CHUNK].ljust(CHUNK), np.uint32)).view(np.uint8)

    first = exchange(0)
    longest = 8 + max(int.from_bytes(row[:8], "little") for row in first)
    rows = np.hstack([first, *map(exchange, range(CHUNK, longest, CHUNK))])
    return [value if host == jax.process_index() else pickle.loads(row[8:]) for host, row in enumerate(rows)]
