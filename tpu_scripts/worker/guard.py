"""Runs on each worker, with no client attached: deletes the slice at its deadline or once it is idle, and saves logs.

`guard.py watch` is a service that the slice's startup script begins. `guard.py save-log` is for the end of a job.
It uses only the standard library of the image's own Python, since the slice may never be set up.
"""

from __future__ import annotations

import contextlib
import fcntl
import glob
import http.client
import json
import os
import signal
import socket
import sys
import time
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

POLL_SECONDS, PULSE_SECONDS, SAVE_SECONDS = 15, 120, 300
MARGIN_SECONDS = 300  # Before the deadline, so that a deletion can be tried again.
NOTE_TRIES = 8  # After which the slice goes without its note.
SAVED_BYTES, LARGEST_LOG, MOST_LOGS = 2**18, 2**26, 32
MISTAKEN = "2"  # jaxplay's exit status for an error that would come again.
HOMES = "/home/*"
RUNTIME_LOGS = "/tmp/tpu_logs"
ERRORS = (OSError, ValueError, KeyError, http.client.HTTPException)


@dataclass
class Orders:
    request: str  # Its name in the API.
    token: str
    deadline: float
    idle_seconds: float  # 0 is never.
    logs: str  # A folder in a bucket, or "". A job may name its own.


class Job(NamedTuple):
    id: str = ""
    is_running: bool = False
    exit: str = ""
    ended: float = 0.0
    was_stopped: bool = False
    logs: str = ""
    advanced: float = 0.0  # When its watchdog last saw progress, if it has one.
    patience: float = 0.0  # That watchdog's, in seconds.
    set_up: float = 0.0  # When a set-up last began or ended.


class Guard:
    def __init__(self, orders: Orders, worker: Worker) -> None:
        self._orders, self._worker = orders, worker
        self._saved = self._pulsed = 0.0
        self._note_tries, self._has_note = 0, False

    def look(self, now: float) -> None:
        job = self._worker.job()
        logs, verdict = job.logs or self._orders.logs, self._verdict(job, now)
        news = {"token": self._orders.token, "job": job.id, "exit": job.exit, "running": job.is_running, "time": now}
        if now - self._saved >= SAVE_SECONDS or (verdict and not self._note_tries):
            self._saved = now
            with contextlib.suppress(*ERRORS):
                self._worker.trim_logs()
            with contextlib.suppress(*ERRORS):
                self._worker.save_log(logs)
        if verdict:
            self._note_tries += 1
            self._has_note = self._has_note or self._tell(logs, "ended.json", {**news, **verdict})
            if self._has_note or self._note_tries >= NOTE_TRIES:
                self._worker.delete(self._orders.request)
        elif self._note_tries:  # The deletion failed, and a job has come since. The note no longer holds.
            self._note_tries, self._has_note = 0 if self._tell(logs, "ended.json", {}) else 1, False
        elif now - self._pulsed >= PULSE_SECONDS and self._tell(logs, "alive.json", news):
            self._pulsed = now

    def _tell(self, logs: str, name: str, news: dict[str, Any]) -> bool:
        with contextlib.suppress(*ERRORS):
            self._worker.upload(logs, name, json.dumps(news).encode())
            return True
        return False

    def _verdict(self, job: Job, now: float) -> dict[str, str]:
        """The run's state and why the slice goes, if it does."""
        has_hung = 0 < job.patience < now - job.advanced - MARGIN_SECONDS  # And its own watchdog has not ended it.
        busy = self._worker.last_busy(now, job.is_running)
        busy = job.advanced if job.advanced and (has_hung or not job.is_running) else max(busy, job.ended)
        idle, is_due = now - max(busy, job.set_up), now >= self._orders.deadline - MARGIN_SECONDS
        if not (is_due or 0 < self._orders.idle_seconds <= idle):
            return {}
        gone = "The slice deleted itself " + ("at its deadline" if is_due else f"after {idle / 60:.0f} idle minutes")
        if job.exit == "0":
            return {"state": "finished", "reason": f"{gone}. Its job had finished."}
        if job.was_stopped:
            return {"state": "stopped", "reason": f"{gone}. Its job had been stopped."}
        if job.exit == MISTAKEN:
            return {"state": "failed", "reason": f"{gone}. Its job had an error that another try would not mend."}
        return {"state": "failed" if is_due else "stalled", "reason": f"{gone}."}


class Worker:
    """This machine, and Google as its service account sees it."""

    def __init__(self, homes: str) -> None:
        self._homes = homes

    def _roots(self) -> list[Path]:
        """Under OS Login, the account's name is not known in advance."""
        return [Path(name) for name in glob.glob(f"{self._homes}/.jaxplay")]

    def job(self) -> Job:
        return max(map(_job, self._roots()), key=lambda job: (job.is_running, job.ended), default=Job())

    def last_busy(self, now: float, is_busy: bool) -> float:
        """Or the first boot. It is kept on the disk, so that a reboot does not start the wait anew."""
        mark = Path(__file__).with_name("busy")
        with contextlib.suppress(OSError):  # A full disk must not stop the deadline.
            if is_busy or not mark.exists():
                mark.touch()
            return now if is_busy else mark.stat().st_mtime
        return now

    def _logs(self) -> list[Path]:
        runtime = [path for path in Path(RUNTIME_LOGS).glob("*") if path.is_file() and not path.is_symlink()]
        return [*sorted(runtime, key=os.path.getmtime), *(root / "job.log" for root in self._roots())]

    def trim_logs(self) -> None:
        """The oldest go. A long one is cut in place, since its writer holds it open."""
        for path in self._logs()[:-MOST_LOGS]:
            path.unlink()
        for path in self._logs():
            with contextlib.suppress(OSError), open(os.open(path, os.O_RDWR | os.O_NOFOLLOW), "r+b") as file:
                if os.fstat(file.fileno()).st_blocks * 512 > LARGEST_LOG:
                    end = _end(path)
                    file.truncate(0)
                    file.write(end)

    def save_log(self, folder: str) -> None:
        """The ends of the TPU runtime's newest logs, and last of the job's."""
        if parts := [b"==> %s <==\n%s\n" % (bytes(path), _end(path)) for path in self._logs()[-4:] if path.exists()]:
            self.upload(folder, f"{os.environ.get('HOSTNAME') or socket.gethostname()}.log", b"".join(parts))

    def upload(self, folder: str, name: str, data: bytes) -> None:
        if folder:
            bucket, _, path = f"{folder}/{name}"[len("gs://") :].partition("/")
            query = urllib.parse.urlencode({"uploadType": "media", "name": path})
            _call("POST", "storage", f"upload/storage/v1/b/{bucket}/o?{query}", data)

    def delete(self, request: str) -> None:
        _call("DELETE", "tpu", f"v2/{request}?force=true")


def _job(root: Path) -> Job:
    def field(name: str) -> str:
        with contextlib.suppress(OSError):
            return (root / "job" / name).read_text(errors="replace").strip()
        return ""

    def changed(name: str) -> float:
        with contextlib.suppress(OSError):
            return (root / name).stat().st_mtime
        return 0.0

    is_running = False
    with contextlib.suppress(OSError), open(root / "job.lock") as lock:
        is_running = True
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        is_running = False
    job = Job(field("id"), is_running, field("exit"), changed("job/exit"), bool(changed("job/stopped")), field("logs"))
    patience = float(text) if (text := field("advanced")).isdecimal() else 0.0
    return job._replace(advanced=changed("job/advanced"), patience=patience, set_up=changed("install.lock"))


def _end(path: Path) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - SAVED_BYTES))
        return file.read(SAVED_BYTES).replace(b"\0", b"")


def _call(method: str, service: str, path: str, data: bytes | None = None) -> None:
    """The variables that move the servers are those of Google's own clients."""
    host = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
    url = f"http://{host}/computeMetadata/v1/instance/service-accounts/default/token"
    with urllib.request.urlopen(
        urllib.request.Request(url, headers={"Metadata-Flavor": "Google"}), timeout=10
    ) as reply:
        headers = {"Authorization": f"Bearer {json.load(reply)['access_token']}", "Content-Type": "text/plain"}
    server = os.environ.get(f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service.upper()}", f"https://{service}.googleapis.com")
    request = urllib.request.Request(urllib.parse.urljoin(server, f"/{path}"), data, headers, method=method)
    urllib.request.urlopen(request, timeout=20).close()


def watch() -> None:
    orders = Orders(**json.loads(Path(__file__).with_name("orders.json").read_bytes()))
    worker = Worker(os.environ.get("JAXPLAY_GUARD_HOMES", HOMES))
    guard = Guard(orders, worker)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        while True:
            try:
                guard.look(time.time())
            except ERRORS as error:
                print(f"Could not delete the slice: {error}", flush=True)
            time.sleep(POLL_SECONDS)
    finally:  # The machine is shutting down, as when it is preempted.
        worker.save_log(worker.job().logs or orders.logs)


def save_log() -> None:
    worker = Worker(glob.escape(str(Path.home())))
    try:
        worker.save_log(worker.job().logs)
    except ERRORS as error:
        sys.exit(f"The log could not be copied to the bucket: {error}")


if __name__ == "__main__":
    {"watch": watch, "save-log": save_log}[sys.argv[1]]()
