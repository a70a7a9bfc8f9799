"""Where a run's metrics go besides `metrics.jsonl`: TensorBoard and, if it is asked for, Weights & Biases."""

import hashlib
import importlib.util
import json
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from jaxplay.errors import PassingError, UserError
from jaxplay.workdir import Workdir


class TensorBoard:
    """Writes in the caller's thread: the library's own thread dies on a full disk, and its queue then blocks."""

    def __init__(self, workdir: Workdir, first_step: int) -> None:
        self._workdir, self._uploaded = workdir, dict[Path, int]()
        self._staging = tempfile.TemporaryDirectory() if workdir.in_bucket or not workdir.writes else None
        self.folder = Path(self._staging.name if self._staging else workdir.path / "tensorboard")
        self.folder.mkdir(exist_ok=True)
        self._file = RecordWriter(str(self.folder / f"events.out.tfevents.{time.time():.6f}.jaxplay"))
        self._write(file_version="brain.Event:2")
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))  # Hides the later steps of old.

    def log(self, row: Mapping[str, float]) -> None:
        for name, value in row.items():
            if name != "step":
                self._write(step=row["step"], summary=scalar(name, value))

    def publish(self) -> None:
        """Uploads what is new in each file."""
        self._file.flush()
        for path in filter(Path.is_file, self.folder.rglob("*")) if self._staging else ():
            with path.open("rb") as file:
                file.seek(done := self._uploaded.get(path, 0))
                send = self._workdir.append if path in self._uploaded else self._workdir.write
                send(f"tensorboard/{path.relative_to(self.folder)}", new := file.read())
            self._uploaded[path] = done + len(new)

    def close(self) -> None:
        self._file.close()
        if self._staging:
            self._staging.cleanup()

    def _write(self, **fields: Any) -> None:
        self._file.write(Event(wall_time=time.time(), **fields).SerializeToString())


def require_wandb() -> None:
    if not importlib.util.find_spec("wandb"):
        raise UserError("log.wandb needs its extra: pip install 'jaxplay[wandb]'")


class WeightsAndBiases:
    """One run for one workdir, however often it resumes. Steps may then repeat, so they are not the run's own."""

    def __init__(self, workdir: Workdir, project: str) -> None:
        import wandb

        entity, _, project = project.rpartition("/")
        try:
            self._run = wandb.init(
                entity=entity or None,
                project=project,
                id=hashlib.blake2b(str(workdir.path).encode(), digest_size=8).hexdigest(),
                name=workdir.path.name,
                resume="allow",
                settings=wandb.Settings(x_disable_meta=True),  # It holds the command line, and so any URL's password.
                config=json.loads(workdir.config.read_text()),
                dir=tempfile.gettempdir() if workdir.in_bucket else str(workdir.path),
            )
        except wandb.Error as error:
            raise PassingError(f"Weights & Biases did not start: {error}") from error
        self._run.define_metric("*", step_metric="step")

    def log(self, row: Mapping[str, float]) -> None:
        self._run.log(dict(row))

    def close(self) -> None:
        self._run.finish()
