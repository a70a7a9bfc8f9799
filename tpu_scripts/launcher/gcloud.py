"""Runs gcloud, with a limit on every call, and tells its failures apart."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from typing import IO, Any

CALL_SECONDS = 180


class Failure(Exception):
    """Ends a script with its message."""


class CallFailed(Failure):
    output = ""  # What the call had printed.


class NotFound(CallFailed):
    pass


class Denied(CallFailed):
    """Google will give the same answer until somebody changes something."""


class Outage(CallFailed):
    """Google gave no answer, which says nothing about the slice."""


class LoggedOut(Outage):
    pass


_KINDS = {
    LoggedOut: r"gcloud auth login|[Rr]eauthenticat|invalid_grant|UNAUTHENTICATED",
    Denied: r"PERMISSION_DENIED|INVALID_ARGUMENT|does not have permission|unrecognized arguments",
    NotFound: r"NOT_FOUND|not found|matched no objects",  # After Denied: a refusal may say "not found or unauthorized".
    Outage: r"UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED|HT+P?\w*Error.*\b(5\d\d|429)\b|gcloud crashed|network|refreshing",
}


def say(text: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)


class Gcloud:
    def __init__(self, project: str, dry_run: bool) -> None:
        self.project, self.dry_run = project, dry_run

    def run(self, *words: str, seconds: float | None = CALL_SECONDS, shown: bool = False) -> str:
        """Returns the standard output, unless that is `shown`. A dry run only prints the command."""
        command = ["gcloud", *words, *[f"--project={self.project}"] * bool(self.project), "--quiet"]
        if self.dry_run:
            print(shlex.join(command), flush=True)
            return ""
        # Files and not pipes, which a stray ssh would hold open past the limit.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            try:
                stdout, nothing = None if shown else out, subprocess.DEVNULL
                if not subprocess.run(command, stdin=nothing, stdout=stdout, stderr=errors, timeout=seconds).returncode:
                    return _text(out)
                failure = _failure(_text(errors))
            except subprocess.TimeoutExpired:
                failure = (CallFailed if {"ssh", "scp"} & {*words} else Outage)(f"gcloud took over {seconds} seconds.")
            failure.output = _text(out)
            raise failure

    def json(self, *words: str) -> Any:
        try:
            return json.loads(self.run(*words, "--format=json") or "{}")
        except ValueError as error:
            raise Outage(f"gcloud printed no JSON: {error}") from error

    def setting(self, name: str) -> str:
        return "" if self.dry_run else self.run("config", "get-value", name).strip()

    def has_alpha(self) -> bool:
        return self.dry_run or "alpha" in self.json("version")


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _failure(errors: str) -> CallFailed:
    """Only gcloud's own message counts. What comes before it may be a worker's."""
    own = re.search(r"^ERROR: \(?gcloud[. ].*", errors, re.MULTILINE | re.DOTALL)
    kind = next((kind for kind, signs in _KINDS.items() if own and re.search(signs, own[0])), CallFailed)
    return kind("\n".join(errors.strip().splitlines()[-20:]))
