"""A pretend Google Cloud with one slice of two workers. It lives in a folder, so that processes can share it."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path
from urllib.parse import quote

WORKERS = (0, 1)
BUCKETS = {
    "near": {"location": "US-EAST5", "projectNumber": "7"},
    "soft": {"location": "US-EAST5", "softDeletePolicy": {"retentionDurationSeconds": "604800"}},
    "far": {"location": "EUROPE-WEST4"},
    "prefix": {"location": "US-EAST50"},
    "multi": {"location": "US"},
    "dual": {"location": "US", "customPlacementConfig": {"dataLocations": ["US-EAST1", "US-EAST5"]}},
}
ROLES = {
    "roles/iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
    "roles/tpu.admin": ["tpu.nodes.create", "tpu.nodes.update", "tpu.nodes.delete"],
    "roles/compute.instanceAdmin.v1": ["compute.instances.delete"],
    "roles/storage.objectAdmin": [f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list")],
}
ACCOUNTS = ["serviceAccount:7-compute@developer.gserviceaccount.com", "serviceAccount:boss@p.iam.gserviceaccount.com"]


class ApiError(Exception):
    """Its arguments are the HTTP code and the status name."""


class Cloud:
    def __init__(self, folder):
        self.folder = Path(folder)

    def home(self, worker):
        return self.folder / "workers" / str(worker)

    def has(self, name):
        return (self.folder / name).exists()

    def write(self, name, text=""):
        draft = self.folder / f"draft-{os.urandom(4).hex()}"
        draft.write_text(text)
        draft.replace(self.folder / name)

    def remove(self, name):
        (self.folder / name).unlink()

    def append(self, name, line):
        with (self.folder / name).open("a") as file:
            file.write(line + "\n")

    def lines(self, name):
        return (self.folder / name).read_text().splitlines() if self.has(name) else []

    def request(self):
        if not self.has("request"):
            raise ApiError(404, "NOT_FOUND")
        return json.loads((self.folder / "request").read_text())

    def set_state(self, state, **details):
        self.write("request", json.dumps(self.request() | {"state": {"state": state, **details}}))

    def describe(self):
        """Each look moves the request on to the next state in the file `states`, if there is one."""
        if self.has("logged-out"):
            raise ApiError(401, "UNAUTHENTICATED")
        if self.has("offline"):
            self.append("refusals", "describe")
            raise ApiError(403, "PERMISSION_DENIED")
        if self.has("request") and (states := self.lines("states")):
            self.write("states", "\n".join(states[1:]))
            details = {"failedData": {"error": {"code": 8, "message": "no capacity"}}} if states[0] == "FAILED" else {}
            self.set_state(states[0], **details)
        return self.request()

    def node(self):
        self.request()
        if self.lines("node") == ["missing"]:
            raise ApiError(404, "NOT_FOUND")
        health = {"health": "UNHEALTHY_MAINTENANCE"} if self.has("maintenance") else {}
        return {"state": "PREEMPTED" if self.has("node-lost") else "".join(self.lines("node")) or "READY"} | health

    def policy(self, *roles):
        """Of the project or a bucket. The file `revoked` lists roles that nobody has."""
        if self.has("secret-policy"):
            raise ApiError(403, "PERMISSION_DENIED")
        return {
            "bindings": [{"role": role, "members": ACCOUNTS} for role in roles if role not in self.lines("revoked")]
        }

    def store(self, url, data):
        self.write("object-" + quote(url.removeprefix("gs://"), safe=""), data)

    def stored(self, url):
        if not self.has(name := "object-" + quote(url.removeprefix("gs://"), safe="")):
            raise ApiError(404, "NOT_FOUND")
        return (self.folder / name).read_text()

    def create(self, request):
        if self.has("no-quota"):
            raise ApiError(403, "PERMISSION_DENIED")
        if self.has("request"):
            raise ApiError(409, "ALREADY_EXISTS")
        for worker in WORKERS:
            self.home(worker).mkdir(parents=True)
        self.write("request", json.dumps(request | {"state": {"state": "ACTIVE"}}))
        self.append("events", "create")

    def delete(self, force):
        if self.request()["state"]["state"] == "PROVISIONING":
            raise ApiError(400, "FAILED_PRECONDITION")
        if self.request()["state"]["state"] == "ACTIVE" and not force:
            raise ApiError(400, "FAILED_PRECONDITION")
        self.remove("request")
        for name in ("node-lost", "node", "maintenance"):
            (self.folder / name).unlink(missing_ok=True)
        self.destroy_workers()
        self.append("events", "delete")

    def preempt(self):
        self.set_state("SUSPENDING", stateInitiator="SERVICE")
        self.destroy_workers()
        self.set_state("SUSPENDED", stateInitiator="SERVICE")

    def destroy_workers(self):
        if not self.has("workers"):
            return
        # Renamed first, since a command that is still running on a worker may write to its home.
        remains = (self.folder / "workers").rename(self.folder / f"remains-{os.urandom(4).hex()}")
        for job in remains.glob("*/.jaxplay/job"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
                if not (job / "exit").exists():
                    os.killpg(int((job / "pid").read_text()), signal.SIGKILL)
        shutil.rmtree(remains, ignore_errors=True)


def bucket(name):
    if name not in BUCKETS:
        raise ApiError(404, "NOT_FOUND")
    return {"name": name} | BUCKETS[name]
