"""This machine's side of worker/. gcloud repeats a command when its connection drops, so each is safe to repeat."""

from __future__ import annotations

import io
import os
import re
import shlex
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .command import Command
from .gcloud import CallFailed, Failure, Gcloud, Outage, say
from .options import MINUTE, Options
from .slices import SCRIPTS

ACCOUNT = "jaxplay"  # Whatever the local user is called, so that a job can be seen from another machine.
JOB_SCRIPT = ".jaxplay/checkout/tpu_scripts/worker/job.sh"
SET_UP_SECONDS = 20 * MINUTE
USUAL_KEYS = ("HF_TOKEN", "JAXPLAY_API_KEY", "WANDB_API_KEY")
SSH_FLAGS = ("-oConnectTimeout=20", "-oServerAliveInterval=30")


class Report(NamedTuple):
    host: str
    state: str
    job: str
    exit: str

    def __str__(self) -> str:
        return f"{self.host}: {self.state}" + f" (exit status {self.exit})" * (self.exit != "-")


def pack_checkout() -> dict[str, bytes]:
    """What sets a worker up, by file name: the working tree as it is now, without what git ignores."""
    root, archive = SCRIPTS.parent, io.BytesIO()
    listing = subprocess.run(["git", "-C", root, "ls-files", "-zco", "--exclude-standard"], capture_output=True).stdout
    if "tpu_scripts/worker/install.sh" not in (names := os.fsdecode(listing).split("\0")):
        raise Failure(f"{root} is not a git checkout. Clone jaxplay, so that git can say which files to send.")
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name in dict.fromkeys(name for name in names if name and (root / name).exists()):
            tar.add(root / name, f"./{name}")
    return {"checkout.tar.gz": archive.getvalue(), "install.sh": (SCRIPTS / "worker/install.sh").read_bytes()}


def private_files(folder: str, files: Mapping[str, bytes]) -> list[str]:
    for name, data in files.items():
        with open(os.open(Path(folder, name), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(data)
    return [str(Path(folder, name)) for name in files]


class Workers:
    def __init__(self, options: Options, gcloud: Gcloud) -> None:
        self._options, self._gcloud, self._login = options, gcloud, f"{ACCOUNT}@{options.name}"
        self._group = [*["alpha"] * options.tunnel_through_iap, "compute", "tpus", "tpu-vm"]
        self._flags = [f"--zone={options.zone}", f"--worker={options.worker}", *routing(options)]

    def set_up(self, checkout: Mapping[str, bytes]) -> None:
        say(f"Setting up the workers of {self._options.name}.")
        self._ssh("install -d -m 700 .jaxplay")
        self._upload(checkout)
        self._ssh("bash .jaxplay/install.sh", SET_UP_SECONDS, shown=True)

    def start(self, job: str, command: Command, keys: Mapping[str, str]) -> None:
        """The keys travel as files, so that no command line holds them."""
        say(f"Starting on {self._options.name}: jaxplay {command}")
        if keys:
            self._upload({f"key.{name}": os.fsencode(key) for name, key in keys.items()})
        otherwise = "echo This worker is not set up. Run setup.sh. >&2; exit 1"
        self._ssh(f"export JAXPLAY_LOGS={shlex.quote(command.logs)}; {_job(otherwise, 'start', job, *command.words)}")

    def reports(self) -> tuple[list[Report], str]:
        """And, unless every worker has answered, gcloud's complaint."""
        try:
            text, complaint = self._ssh(_job("echo report $HOSTNAME not-set-up - -", "status")), ""
        except Outage:
            raise
        except CallFailed as error:
            text, complaint = error.output, "\n".join(str(error).splitlines()[-5:]) or "ssh failed."
        reports = [Report(*fields) for fields in re.findall(r"^report (\S+) (\S+) (\S+) (\S+)\s*$", text, re.MULTILINE)]
        return sorted(reports, key=lambda report: (len(report.host), report.host)), complaint

    def stop(self) -> None:
        self._ssh(_job("true", "stop"), 5 * MINUTE)

    def show_logs(self) -> None:
        lines, follow = str(self._options.lines), self._options.follow
        line = _job("echo This worker is not set up.", "logs", lines, *["follow"] * follow)
        self._ssh(line, None if follow else 3 * MINUTE, shown=True)

    def _ssh(self, line: str, seconds: float | None = 3 * MINUTE, shown: bool = False) -> str:
        flags = [*self._flags, *(f"--ssh-flag={flag}" for flag in SSH_FLAGS), f"--command={line}"]
        return self._gcloud.run(*self._group, "ssh", self._login, *flags, seconds=seconds, shown=shown)

    def _upload(self, files: Mapping[str, bytes]) -> None:
        if not self._gcloud.dry_run:
            _offer_key()
        with tempfile.TemporaryDirectory() as folder:
            flags = [*self._flags, *(f"--scp-flag={flag}" for flag in SSH_FLAGS)]
            paths = private_files(folder, files)
            self._gcloud.run(*self._group, "scp", *paths, f"{self._login}:.jaxplay/", *flags, seconds=SET_UP_SECONDS)


def routing(options: Options) -> list[str]:
    return ["--internal-ip"] * options.internal_ip + ["--tunnel-through-iap"] * options.tunnel_through_iap


def _job(otherwise: str, *words: str) -> str:
    """`otherwise` is for a worker that is not set up."""
    return f"if test -f {JOB_SCRIPT}; then bash {JOB_SCRIPT} {shlex.join(words)}; else {otherwise}; fi"


def _offer_key() -> None:
    """gcloud copies to several workers only if a running ssh agent holds its key."""
    key = Path.home() / ".ssh/google_compute_engine"
    if key.exists() and not (held := subprocess.run(["ssh-add", "-l"], capture_output=True)).returncode:
        fingerprint = subprocess.run(["ssh-keygen", "-lf", key], capture_output=True).stdout.split()[1:2]
        if fingerprint and fingerprint[0] not in held.stdout:
            subprocess.run(["ssh-add", key], timeout=5 * MINUTE)
