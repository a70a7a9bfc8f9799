"""Moves the supervisor to a small VM, so that this machine may close."""

from __future__ import annotations

import dataclasses
import json
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from .gcloud import CallFailed, Gcloud, Outage, say
from .options import HOUR, MINUTE, Options
from .slices import SCRIPTS, Clock
from .workers import ACCOUNT, SSH_FLAGS, private_files, routing

BOOT_SECONDS = 5 * MINUTE
AFTER_DEADLINE = HOUR  # Google then deletes the VM, if it has not done so itself.
ORDERS = "supervisor.json"


class SupervisorVm:
    def __init__(self, options: Options, gcloud: Gcloud) -> None:
        self._options, self._gcloud, self.name = options, gcloud, f"{options.name}-supervisor"
        self._zone = f"--zone={options.zone}"

    def start(self, owner: str, checkout: Mapping[str, bytes], keys: Mapping[str, str], clock: Clock) -> None:
        """A VM that cannot be given its orders is deleted again."""
        options, login = self._options, f"{ACCOUNT}@{self.name}"
        flags = [self._zone, "--machine-type=e2-small", "--image-family=debian-12", "--image-project=debian-cloud"]
        flags += [f"--service-account={options.detach}", "--scopes=cloud-platform"]
        flags += [f"--labels=created-by=jaxplay,owner={owner}", "--instance-termination-action=DELETE"]
        flags += [f"--max-run-duration={options.deadline + AFTER_DEADLINE - time.time():.0f}s"]
        for theirs, ours in (("--network", "--network"), ("--subnetwork", "--subnet")):
            flags += [f"{ours}={value}"] if (value := options.create_value(theirs)) else []
        flags += ["--no-address"] * ("--internal-ips" in options.create_flag)
        say(f"Creating the VM {self.name}.")
        self._gcloud.run("compute", "instances", "create", self.name, *flags, seconds=10 * MINUTE)

        # It shares the slice's network, and gets the files that the flags name.
        there = dataclasses.replace(options, project=self._gcloud.project, internal_ip=True, tunnel_through_iap=False)
        named = dict(each.split("=", 1) for each in options.create_value("--metadata-from-file").split(",") if each)
        files = {f"metadata.{key}": Path(path).expanduser().read_bytes() for key, path in named.items()}
        renamed = "--metadata-from-file=" + ",".join(f"{key}=../metadata.{key}" for key in named)
        there.create_flag = options.create_flag + [renamed] * bool(named)
        orders = {"options": dataclasses.asdict(there), "owner": owner, "keys": dict(keys)}
        files |= {**checkout, ORDERS: json.dumps(orders).encode()}
        files["supervisor_vm.sh"] = (SCRIPTS / "launcher/supervisor_vm.sh").read_bytes()
        ssh = ["compute", "ssh", login, self._zone, *routing(options), *(f"--ssh-flag={flag}" for flag in SSH_FLAGS)]
        try:
            self._wait_for(ssh, clock)
            with tempfile.TemporaryDirectory() as folder:
                paths = private_files(folder, files)
                self._gcloud.run("compute", "scp", *paths, f"{login}:.jaxplay/", self._zone, *routing(options))
            self._gcloud.run(*ssh, "--command=bash .jaxplay/supervisor_vm.sh")
        except BaseException:
            self.delete()
            raise
        log = f"gcloud compute ssh {login} {self._zone} --command='tail .jaxplay/supervisor.log'"
        say(f"{self.name} supervises the job, and this machine may close. For its log: {log}")

    def _wait_for(self, ssh: list[str], clock: Clock) -> None:
        last = clock.now() + BOOT_SECONDS
        while True:
            try:
                self._gcloud.run(*ssh, "--command=install -d -m 700 .jaxplay")
                return
            except CallFailed:
                if clock.now() > last:
                    raise
            clock.pause(10)

    def delete(self) -> None:
        say(f"Deleting the VM {self.name}.")
        self._gcloud.run("compute", "instances", "delete", self.name, self._zone, seconds=10 * MINUTE)

    def is_owned_by(self, owner: str) -> bool:
        """False too if there is none, or if the user may not see it."""
        try:
            labels = self._gcloud.json("compute", "instances", "describe", self.name, self._zone).get("labels", {})
        except Outage:
            raise
        except CallFailed:
            return False
        return (labels.get("created-by"), labels.get("owner")) == ("jaxplay", owner)
