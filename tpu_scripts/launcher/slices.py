"""The queued-resource request behind a slice. The request and its one node have the same name."""

from __future__ import annotations

import base64
import getpass
import json
import os
import re
import secrets
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .command import checksum
from .gcloud import CallFailed, Denied, Failure, Gcloud, LoggedOut, NotFound, say
from .options import MINUTE, Options

SCRIPTS = Path(__file__).resolve().parents[1]
LAST_REQUEST = 15 * MINUTE  # Before the deadline. A slice that came later would only boot and go.
DELETION_SECONDS = 30 * MINUTE
READY, IN_REPAIR, MISSING = "READY", "under maintenance", "missing"

_REPAIRS = ("CREATING", "STARTING", "RESTARTING", "REIMAGING", "REPAIRING")
_LASTING_CODES = (3, 5, 7)  # INVALID_ARGUMENT, NOT_FOUND and PERMISSION_DENIED.
_REQUESTS = ("compute", "tpus", "queued-resources")


class Clock:
    """By the wall, since a deadline passes while a laptop sleeps."""

    def now(self) -> float:
        return time.time()

    def pause(self, most: float = float("inf")) -> None:
        time.sleep(min(most, float(os.environ.get("JAXPLAY_POLL_SECONDS", MINUTE))))


@dataclass
class Request:
    state: str
    token: str = "-"  # Tells it from other requests of its name.
    deadline: float = 0.0  # 0 if version 0.1.0 made it.
    shape: str = ""
    by_user: bool = False  # Whether someone asked for this state, as opposed to Google.
    reason: str = ""
    is_lasting: bool = False  # Its failure.
    idle_minutes: str = ""

    @property
    def is_leaving(self) -> bool:
        return self.state in ("SUSPENDING", "DELETING")

    @property
    def is_dead(self) -> bool:
        return self.state in ("SUSPENDED", "FAILED")

    @property
    def is_alive(self) -> bool:
        return not (self.is_dead or self.is_leaving)

    def __str__(self) -> str:
        return self.state + f" ({self.reason})" * bool(self.reason)


def shown_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))


class Slice:
    def __init__(self, options: Options, gcloud: Gcloud, clock: Clock, owner: str = "") -> None:
        self.name, self.deadline = options.name, options.deadline
        self._options, self._gcloud, self._clock, self._owner = options, gcloud, clock, owner
        self._place = options.name, f"--zone={options.zone}"
        self._guard = (SCRIPTS / "worker/guard.py").read_bytes()  # As it is now: a run may take days.

    @cached_property
    def owner(self) -> str:
        """gcloud's account, which is the same on all of the user's machines, as a label.

        People may share a service account, so there the login name is added. A label has few characters, hence the sum.
        """
        if self._owner:
            return self._owner
        if not (account := self._gcloud.setting("account")) or account.endswith(".gserviceaccount.com"):
            account = "-".join(filter(None, (os.environ.get("USER") or getpass.getuser(), account)))
        return f"{re.sub('[^a-z0-9_-]', '_', account.lower())[:50]}-{checksum(account)}"

    def look(self, assumed: str = "ACTIVE", anyones: bool = False) -> Request | None:
        """Refuses a slice that is not the user's. A dry run finds the `assumed` state, and none for ""."""
        try:
            found = self._gcloud.json(*_REQUESTS, "describe", *self._place)
        except NotFound:
            return None
        if self._gcloud.dry_run:
            return Request(assumed) if assumed else None
        state, node = found.get("state", {}), found.get("tpu", {}).get("nodeSpec", [{}])[0].get("node", {})
        labels, error = node.get("labels", {}), state.get("failedData", {}).get("error", {})
        self._require_ours(labels, anyones)
        return Request(
            state.get("state", "CREATING"),
            labels.get("request", "-"),
            float(labels.get("deadline", 0)),
            f"{labels.get('capacity', '')} {node.get('acceleratorType', '')}",
            state.get("stateInitiator") == "USER",
            error.get("message", ""),
            error.get("code") in _LASTING_CODES,
            labels.get("idle-minutes", ""),
        )

    def _require_ours(self, labels: dict[str, str], anyones: bool) -> None:
        it, owner = f"{self.name} in {self._options.zone}", labels.get("owner")
        if labels.get("created-by") != "jaxplay":
            raise Failure(f"{it} lacks the label created-by=jaxplay, so these scripts did not create it and leave it.")
        if owner and not anyones and owner != self.owner:
            raise Failure(f"{it} belongs to {owner}, and you are {self.owner}, so it is left. Choose another name.")
        if not (owner or anyones or self._options.ownerless):
            raise Failure(f"{it} has no owner label, so it may be a colleague's. If it is yours, add --ownerless.")

    def require_active(self, anyones: bool = False) -> Request:
        if not (request := self.look(anyones=anyones)):
            raise Failure(f"There is no slice {self.name} in {self._options.zone}. create.sh makes one.")
        if request.state != "ACTIVE":
            raise Failure(f"{self.name} is {request}, not ACTIVE. create.sh waits for it, or replaces it.")
        return request

    def require_shape(self, request: Request) -> None:
        if request.shape != (wanted := f"{self._options.capacity} {self._options.type}"):
            raise Failure(f"{self.name} exists as {request.shape}, not {wanted}. Choose another name, or delete it.")

    def adopt(self, request: Request | None) -> None:
        """Takes on the deadline of a request that is there, which its workers hold it to, and prints the deadline."""
        lives = bool(request and request.is_alive)
        if request and request.deadline and (lives or request.deadline > self._clock.now() + LAST_REQUEST):
            self.deadline = request.deadline
        if request and lives and request.idle_minutes not in ("", str(self._options.idle_minutes)):
            say(f"Warning: {self.name} keeps the --idle-minutes={request.idle_minutes} that it was made with.")
        if request and lives and not request.deadline:
            say(f"{self.name} was made without a deadline, and does not delete itself. A replacement will.")
        else:
            say(f"The deadline is {shown_time(self.deadline)}. {self.name} deletes itself by then, whatever it runs.")

    def node(self) -> str:
        """A request can still be ACTIVE when its node is gone. A healthy node may name no health."""
        try:
            node = self._gcloud.json("compute", "tpus", "tpu-vm", "describe", *self._place)
        except NotFound:
            return MISSING
        state = node.get("state", "UNKNOWN")
        return (
            IN_REPAIR if state in _REPAIRS or (state, node.get("health")) == (READY, "UNHEALTHY_MAINTENANCE") else state
        )

    def create(self, logs: str = "") -> str:
        """Returns the request's token."""
        options, token, has_alpha = self._options, secrets.token_hex(6), self._gcloud.has_alpha()
        flags = [f"--{options.capacity}"] if options.capacity in ("spot", "reserved") else []
        if options.capacity == "spot" and has_alpha:  # With --spot alone, gcloud 528's alpha names the standard model.
            flags.append("--provisioning-model=spot")
        if options.capacity == "flex-start":  # Its time runs from the grant, and so never ends before the deadline.
            if not has_alpha:
                raise Failure("flex-start needs gcloud's alpha component: gcloud components install alpha")
            flags = ["--provisioning-model=flex-start", f"--max-run-duration={self.deadline - self._clock.now():.0f}s"]
        labels = f"owner={self.owner},capacity={options.capacity},deadline={int(self.deadline)},request={token}"
        labels += f",idle-minutes={options.idle_minutes}"
        valid_until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.deadline - LAST_REQUEST))
        files = [each for each in options.create_value("--metadata-from-file").split(",") if each]
        own_script = next((each.partition("=")[2] for each in files if each.startswith("startup-script=")), "")
        files = [each for each in files if not each.startswith("startup-script=")]
        say(f"Requesting {self.name}: {options.capacity} {options.type} in {options.zone}.")
        with tempfile.NamedTemporaryFile("w") as script:
            print(self._startup_script(token, logs, own_script), file=script, flush=True)
            # The last of two equal flags wins, so --create-flag can replace the runtime version but nothing after it.
            words = [*["alpha"] * has_alpha, *_REQUESTS, "create", self.name, f"--runtime-version={options.runtime}"]
            words += [*options.create_flag, self._place[1], f"--node-id={self.name}", *flags]
            words += [f"--accelerator-type={options.type}", f"--labels=created-by=jaxplay,{labels}"]
            words += ["--metadata-from-file=" + ",".join([*files, f"startup-script={script.name}"])]
            words += [] if options.create_value("--valid-until-duration") else [f"--valid-until-time={valid_until}"]
            try:
                self._gcloud.run(*words, *["--autocheckpoint-enabled"] * has_alpha)
            except CallFailed as error:  # Notice of maintenance is in preview, and not offered everywhere.
                if not (has_alpha and "autocheckpoint" in str(error).lower()):
                    raise
                self._gcloud.run(*words)
        return token

    def _startup_script(self, token: str, logs: str, own_script: str) -> str:
        """It runs as root on each worker, at every boot."""
        options = self._options
        orders = {
            "request": f"projects/{self._gcloud.project}/locations/{options.zone}/queuedResources/{self.name}",
            "token": token,
            "deadline": self.deadline,
            "idle_seconds": options.idle_minutes * MINUTE,
            "logs": logs,
        }
        files = {"guard.py": self._guard, "orders.json": json.dumps(orders).encode()}
        files |= {"own-startup-script": Path(own_script).expanduser().read_bytes()} if own_script else {}
        lines = [
            "#!/bin/bash",
            'mkdir -p "${JAXPLAY_GUARD_HOME:=/var/lib/jaxplay}" && cd "$JAXPLAY_GUARD_HOME" || exit',
        ]
        lines += [f"echo {base64.b64encode(data).decode()} | base64 -d >{name}" for name, data in files.items()]
        lines += ['systemd-run --unit=jaxplay-guard -p Restart=always -p RestartSec=10 python3 "$PWD/guard.py" watch']
        return "\n".join(lines + ["chmod +x own-startup-script && exec ./own-startup-script"] * bool(own_script))

    def delete(self, request: Request) -> None:
        """`request` was just looked at, and its labels are the licence. It returns before the slice is gone."""
        say(f"Deleting {self.name}, which is {request.state}.")
        self._gcloud.run(*_REQUESTS, "delete", *self._place, "--force", "--async")

    def remove(self) -> None:
        """Until it is gone: Google may refuse to delete a slice that is being provisioned."""
        last, cause = self._clock.now() + DELETION_SECONDS, "It is still there."
        while self._clock.now() < last:
            try:
                if not (request := self.look()):
                    return
                if not request.is_leaving:
                    self.delete(request)
                if self._gcloud.dry_run:
                    return
            except CallFailed as error:
                say(cause := str(error))
                if isinstance(error, (LoggedOut, Denied)):
                    break
            self._clock.pause(10)
        raise Failure(f"Could not delete {self.name}, and it may still be billed. Run delete.sh. {cause}")
