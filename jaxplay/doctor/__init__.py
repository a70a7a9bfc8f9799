"""Checks that a host, or every host of a pod, is fit to train on."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jaxplay import hosts, platforms
from jaxplay.checkpoint import Checkpoints, Position
from jaxplay.doctor.kernels import KERNELS
from jaxplay.doctor.smoke import smoke_test
from jaxplay.errors import UserError
from jaxplay.mesh import make_mesh
from jaxplay.planning import this_hardware
from jaxplay.sandbox import Sandbox, SandboxConfig
from jaxplay.workdir import Workdir

KERNEL_TOLERANCE = 0.03  # Of the largest value. A TPU multiplies in bfloat16.


class Finding(NamedTuple):
    check: str
    ok: bool
    detail: str


def examine(workdir: str | None, smoke: bool) -> Iterator[Finding]:
    """A check is good if it passes on every host."""
    checks: dict[str, Callable[[], str]] = {"devices": _devices, "host-local collectives": _local_collectives}
    if platforms.use_kernels():
        checks |= {name: partial(_kernel, error) for name, error in KERNELS.items()}
    checks["sandbox"] = _sandbox
    if workdir:
        checks["storage"] = partial(_storage, workdir)
    for name, check in checks.items():
        try:
            finding = Finding(name, True, check())
        except Exception as error:
            where = f"host {jax.process_index()}: " * (jax.process_count() > 1)
            finding = Finding(name, False, where + str(error).strip().partition("\n")[0][:600])
        yield min(hosts.gather(finding), key=lambda finding: finding.ok)
    if smoke:
        yield Finding("smoke test", *smoke_test())


def _devices() -> str:
    return f"{jax.device_count()} of {jax.devices()[0].device_kind}, on {jax.process_count()} host(s)"


def _local_collectives() -> str:
    """An engine that spans several chips needs them."""
    mesh, hardware = make_mesh(devices=jax.local_devices()), this_hardware()
    values = jax.device_put(np.arange(mesh.size * 128, dtype=np.int32), NamedSharding(mesh, PartitionSpec("fsdp")))
    try:
        total = int(jax.jit(jax.numpy.sum)(values))
    except jax.errors.JaxRuntimeError:
        if hardware.most_engine_devices == hardware.devices_per_host:
            raise
        return "refused on this slice, as expected, so each chip has an engine of its own"
    if total != sum(range(mesh.size * 128)):
        raise UserError("a sum over this host's devices came out wrong")
    return f"work, so mesh.sampler_tensor may be up to {mesh.size}"


def _kernel(measure: Callable[[], float]) -> str:
    if not (error := measure()) < KERNEL_TOLERANCE:
        raise UserError(f"differs from the XLA path by {error:.1e}")
    return f"within {error:.1e} of the XLA path"


def _sandbox() -> str:
    with Sandbox(SandboxConfig()) as sandbox:
        if fault := asyncio.run(sandbox.run("pass")).fault:
            raise UserError(f"an empty program failed with {fault}")
        return ", ".join(sandbox.layers)


def _storage(path: str) -> str:
    """With a real checkpoint, since those go through another client than plain files do."""
    workdir, name = Workdir(path, writes=hosts.leads()), f"doctor-{hosts.gather(secrets.token_hex(8))[0]}"
    try:
        with contextlib.suppress(OSError):  # Every host must reach the next line. It reports the failure.
            workdir.write(f"{name}/probe", name)
        hosts.meet()
        if not all(hosts.gather((workdir.path / name / "probe").exists())):
            raise UserError(f"{path} cannot be written, or not every host sees it")
        values = np.arange(128 * jax.device_count(), dtype=np.int32)
        array = jax.device_put(values, NamedSharding(make_mesh(), PartitionSpec("fsdp")))
        learner = SimpleNamespace(weights={"values": array}, optimizer_state={"values": array + 1}, updates=0)
        roles: Any = SimpleNamespace(learners={"probe": learner}, step=0, origin=0)
        with contextlib.closing(Checkpoints(workdir.path / name / "checkpoints", keep=1)) as checkpoints:
            checkpoints.save(roles, Position(0, None))
        with contextlib.closing(Checkpoints(workdir.path / name / "checkpoints")) as checkpoints:
            checkpoints.restore(0, roles, type(None))
        same = all(np.array_equal(s.data, values[s.index]) for s in learner.weights["values"].addressable_shards)
        if not all(hosts.gather(same)):
            raise UserError(f"a checkpoint in {path} came back changed")
    finally:
        workdir.remove(name)
    return f"every host can save and restore in {path}"
