"""Cuts a command off from the network. libtpu, gcloud, gcsfs and jax.distributed would look for Google's hosts."""

import functools
import os
import subprocess
import sys

import pytest

SETTINGS = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "TPU_LOG_DIR": "disabled",
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    "HF_HUB_OFFLINE": "1",
}
# SIOCSIFFLAGS with IFF_UP and IFF_RUNNING, since `ip` may not be installed.
_LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
os.execvp(sys.argv[1], sys.argv[1:])
"""


@functools.cache
def _prefix():
    for unshare in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        prefix = [*unshare, sys.executable, "-c", _LOOPBACK_UP]
        try:
            subprocess.run([*prefix, "true"], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            continue
        return prefix
    return None


def offline_command(words):
    """The command in a network namespace of its own, which has loopback and nothing else."""
    return [*(_prefix() or pytest.skip("This needs a network namespace (unshare --net).")), *map(str, words)]


def offline_environment(home):
    """With an empty home, so that no credentials are found."""
    kept = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY") and not k.startswith("GOOGLE_")}
    return kept | SETTINGS | {"HOME": str(home), "CLOUDSDK_CONFIG": f"{home}/gcloud"}
