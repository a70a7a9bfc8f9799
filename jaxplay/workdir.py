"""Where a run keeps its files."""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from etils import epath

from jaxplay.episodes import Episode, Group
from jaxplay.errors import UserError, require_readable
from jaxplay.locks import Taken, heartbeat, local_lock

FORMAT_VERSION = 1  # Of the layout, and of every file in it that has no version of its own.

# These say how a run is carried out, not what it learns, so a resumed run may change them.
FREE_ON_RESUME = (
    *("steps", "deterministic", "max_idle_rounds", "compilation_cache", "mesh.", "sandbox.", "checkpoint.", "eval."),
    *("log.", "sampler.", "grpo.row_tokens", "grpo.rows_per_device", "grpo.logit_chunk", "grpo.remat"),
    "outside.eval_judge.",
)

RESERVED = (
    *("checkpoints", "progress.json", "metrics.jsonl", "model", "episodes", "programs", "rejected", "demo"),
    *("warm_start", "search_index", "proposals", "task_pools", "skill_bank.jsonl", "verdicts", "batches"),
    *("plays", "evals", "warnings.jsonl", "format.json"),
)


class Workdir:
    def __init__(self, path: epath.PathLike, writes: bool = True) -> None:
        """Of several hosts, one `writes`. On the others, whatever would change a file does nothing."""
        self.in_bucket, self.writes = "://" in str(path), writes
        if self.in_bucket and not str(path).startswith("gs://"):
            raise UserError(f"{path} is neither a folder nor in Google Cloud Storage (gs://).")
        if self.in_bucket:  # Other hosts and TensorStore write there too, so a remembered listing goes stale.
            from fsspec.config import conf

            conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
        self.path = epath.Path(path) if self.in_bucket else epath.Path(path).expanduser().resolve()
        self.config = self.path / "config.json"
        self.checkpoints = self.path / "checkpoints"
        self.progress = self.path / "progress.json"
        self.metrics = self.path / "metrics.jsonl"
        self.model = self.path / "model"  # The model's config and tokenizer, so that a workdir loads on its own.
        self.origin = self.model / "origin.json"  # Where the starting weights are, which an adapter needs.

    @contextlib.contextmanager
    def claim(self, config: Mapping[str, Any], free: Sequence[str] = ()) -> Iterator[None]:
        """Takes the folder for one trainer and records `config`, unless that would mix runs or overwrite a file.

        `free` adds to FREE_ON_RESUME.
        """
        text = json.dumps(config, indent=2)
        if not self.writes:
            if not self.config.exists():
                raise UserError(f"Not every host sees the workdir {self.path}. Use gs:// or a shared file system.")
            yield
            return
        with contextlib.ExitStack() as stack:
            try:
                self.lock(stack, "trainer")
                if self.config.exists():
                    self.check_format()
                    self._check_same_run(json.loads(text), (*FREE_ON_RESUME, *free))
                elif taken := [name for name in RESERVED if (self.path / name).exists()]:
                    raise UserError(f"{self.path} holds no run, but has {', '.join(taken)}. Choose another workdir.")
                self.write(self.config.name, text)
                self.write("format.json", json.dumps({"format_version": FORMAT_VERSION}))
            except OSError as error:
                raise UserError(f"Cannot write to the workdir {self.path}: {error.strerror or error}.") from error
            yield

    def lock(self, stack: contextlib.ExitStack, holder: str) -> None:
        try:
            if self.writes:
                stack.enter_context(heartbeat(self.path) if self.in_bucket else local_lock(self.path))
        except Taken:
            raise UserError(f"Another {holder} is using {self.path}. Stop it, or choose another folder.") from None

    def _check_same_run(self, config: Mapping[str, Any], free: tuple[str, ...]) -> None:
        try:
            old, new = dict(flatten(json.loads(self.config.read_text()))), dict(flatten(config))
        except (ValueError, AttributeError):
            old = {}
        if "method" not in old:
            raise UserError(f"{self.config} is not the config of a jaxplay run. Choose another workdir.")
        if not self.metrics.exists() and not self.checkpoints.exists():
            return  # The earlier attempt never got started.
        changed = [k for k in new if k in old and old[k] != new[k] and not _free(k, old[k], new[k], free)]
        if changed:
            changes = "; ".join(f"{key} was {old[key]!r} and is now {new[key]!r}" for key in changed[:5])
            raise UserError(f"{self.path} holds a run with other settings: {changes}. Undo that, or use a new workdir.")

    def write(self, name: str, text: str | bytes) -> None:
        """Writes a file whole or not at all. An object in a bucket is like that already."""
        if not self.writes:
            return
        path, data = self.path / name, text.encode(errors="replace") if isinstance(text, str) else text
        if self.in_bucket:
            path.write_bytes(data)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f".{path.name}.partial")
            try:
                partial.write_bytes(data)
            except OSError as error:
                partial.unlink(missing_ok=True)
                raise OSError(error.errno, error.strerror, str(path)) from error  # A full disk names no file.
            partial.replace(path)

    def write_records(self, name: str, records: Iterable[Any]) -> None:
        """Dataclasses or JSON's types, one a line."""
        self.write(name, "".join(json.dumps(msgspec.to_builtins(each), ensure_ascii=False) + "\n" for each in records))

    def remove(self, folder: str) -> None:
        if self.writes and (self.path / folder).exists():
            (self.path / folder).rmtree()

    def record_model(self, name: str, fingerprint: str, config: bytes) -> None:
        """A starting model inside the workdir is named relative to it, so that the workdir can move."""
        if self.checkpoints.exists():
            self.check_model(name, fingerprint)
        name = str(Workdir(name).path) if epath.Path(name).is_dir() else name
        inside = name.removeprefix(f"{self.path}/")
        self.write(
            "model/origin.json", json.dumps({"name": inside, "in_workdir": inside != name, "fingerprint": fingerprint})
        )
        self.write("model/config.json", config)

    def check_model(self, name: str, fingerprint: str) -> None:
        """Adapters and the KL term mean nothing on another start."""
        if self.origin.exists() and json.loads(self.origin.read_text())["fingerprint"] != fingerprint:
            raise UserError(f"{name} no longer has the weights that the run in {self.path} started from. Restore them.")

    def read_records(self, name: str) -> list[dict[str, Any]]:
        """The whole ones, if the file is there. A last line without its newline was cut short."""
        records = []
        with contextlib.suppress(FileNotFoundError):
            for line in (self.path / name).read_bytes().split(b"\n")[:-1]:
                with contextlib.suppress(ValueError):
                    records.append(json.loads(line))
        return [record for record in records if isinstance(record, dict)]

    def read_metrics(self) -> list[dict[str, Any]]:
        return self.read_records(self.metrics.name)

    def check_format(self) -> None:
        """Before anything else in the workdir is read or written."""
        if (file := self.path / "format.json").exists():
            try:
                require_readable(self.path, json.loads(file.read_text())["format_version"], FORMAT_VERSION)
            except (json.JSONDecodeError, KeyError, TypeError) as error:
                raise UserError(f"{file} is damaged: {error}.") from error

    def write_episodes(self, step: int, groups: Sequence[Group], most: int) -> None:
        """Keeps up to `most` episodes of each role, spread evenly over the update, for people to read."""
        by_role: dict[str, list[Episode]] = defaultdict(list)
        for group in groups:
            by_role[group.role] += group.episodes
        lines = [
            {"role": role, "reward": e.reward, "end": e.end, "messages": e.messages}
            for role, episodes in by_role.items()
            for e in episodes[:: max(1, len(episodes) // max(1, most))][:most]
        ]
        if lines:
            self.write_records(f"episodes/step_{step:05d}.jsonl", lines)


def _free(key: str, old: Any, new: Any, free: tuple[str, ...]) -> bool:
    if key == "method":  # A user's file may move.
        return os.path.basename(old) == os.path.basename(new)
    if key.startswith("outside.") and not key.startswith(
        "outside.eval_judge."
    ):  # A server may move, but its role keeps its model.
        return bool(old and new) if key.endswith(".url") else not key.endswith((".model", ".checkpoint"))
    return key.startswith(free)


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested config under its dotted key."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
