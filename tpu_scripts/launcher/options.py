"""One parser, so that a flag means the same in every script."""

from __future__ import annotations

import argparse
import re
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .command import Command

MINUTE, HOUR, DAY = 60, 3600, 86400
USUAL_DAYS, FLEX_START_DAYS = 8, 7
SHORTEST_LIFE = 20 * MINUTE

# gcloud sends any type to the server, and a wrong runtime version boots a slice that JAX cannot use.
_FLAT, _CUBES = (1, 4, 8, 16, 32, 64, 128, 256), (8, 16, 32, 64)
_GENERATIONS = {  # The runtime version, the sizes, and the largest multiple of 128.
    "v4": ("tpu-ubuntu2204-base", _CUBES, 8192),
    "v5litepod": ("v2-alpha-tpuv5-lite", _FLAT, 0),
    "v5p": ("v2-alpha-tpuv5", _CUBES, 12288),
    "v6e": ("v2-alpha-tpuv6e", _FLAT, 0),
}


@dataclass
class Options:
    name: str
    zone: str
    project: str = ""
    dry_run: bool = False
    type: str = ""
    capacity: str = "spot"
    create_flag: list[str] = field(default_factory=list)
    deadline: float = 0.0  # In seconds since 1970.
    idle_minutes: int = 25
    skip_check: list[str] = field(default_factory=list)
    allow_remote_bucket: bool = False
    max_crashes: int = 3
    keep: bool = False
    hook: str = ""
    detach: str = ""
    internal_ip: bool = False
    tunnel_through_iap: bool = False
    worker: str = "all"
    lines: int = 40
    follow: bool = False
    ownerless: bool = False
    words: list[str] = field(default_factory=list)  # After `--`.

    @property
    def runtime(self) -> str:
        return _GENERATIONS[self.type.partition("-")[0]][0]

    def create_value(self, flag: str) -> str:
        """Of the last such `--create-flag`."""
        return next((each.partition("=")[2] for each in self.create_flag[::-1] if each.startswith(f"{flag}=")), "")


def _matching(pattern: str, wanted: str, kind: Callable[[str], Any] = str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")
        return kind(text)

    return parse


def _slice_type(text: str) -> str:
    generation, size = (name := text.replace("v5e-", "v5litepod-")).split("-")
    _, sizes, largest = _GENERATIONS[generation]
    if int(size) not in sizes and (int(size) % 128 or int(size) > largest):
        listed = ", ".join(map(str, sizes)) + f" and multiples of 128 up to {largest}" * bool(largest)
        raise argparse.ArgumentTypeError(f"There is no {text}. The sizes of {text.split('-')[0]} are {listed}.")
    return name


def _deadline(text: str) -> float:
    try:
        span = re.fullmatch(r"(\d+(?:\.\d+)?)([mhd])", text)
        moment = (
            time.time() + float(span[1]) * {"m": MINUTE, "h": HOUR, "d": DAY}[span[2]]
            if span
            else datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
        )
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be like 90m, 36h, 8d or 2030-01-31T18:00, not {text!r}") from None
    if not SHORTEST_LIFE - 1 <= moment - time.time() <= 365 * DAY:
        raise argparse.ArgumentTypeError(f"must be from {SHORTEST_LIFE // MINUTE} minutes to a year from now")
    return moment


def _value(metavar: str, kind: Callable[[str], Any], text: str, **rest: Any) -> dict[str, Any]:
    return {"metavar": metavar, "type": kind, "help": text, **rest}


def _switch(text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": text}


_NUMBER = _matching(r"\d+", "a number", int)
_TYPE = _matching(r"(v4|v5e|v5litepod|v5p|v6e)-[1-9]\d{0,5}", "v4-N, v5e-N, v5p-N or v6e-N", _slice_type)
_ZONE = _matching(r"[a-z]+-[a-z]+\d+-[a-z0-9]+", "a zone such as us-east5-b")
_NAME = _matching(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", "up to 63 lower-case letters, digits and inner hyphens")
_CAPACITY = _matching("spot|reserved|on-demand|flex-start", "spot, reserved, on-demand or flex-start")
_GCLOUD_FLAG = _matching("(?s)--.+", "one flag such as --network=NET")
_ACCOUNT = _matching(r"\S+@\S+\.gserviceaccount\.com", "a service account's address")
_CHECK = _matching("job|permissions", "job or permissions")
_FLAGS = {
    "zone": _value("ZONE", _ZONE, "The slice's zone, such as us-east5-b.", required=True),
    "project": _value("PROJECT", str, "Default: gcloud's current project."),
    "type": _value("TYPE", _TYPE, "v4-N, v5e-N, v5p-N or v6e-N.", required=True),
    "capacity": _value("KIND", _CAPACITY, "spot (default), reserved, on-demand or flex-start."),
    "create-flag": _value("FLAG", _GCLOUD_FLAG, "For gcloud's create, such as --network=NET.", action="append"),
    "deadline": _value("WHEN", _deadline, "When the slice deletes itself: 36h, or a date and time. Default: 8d."),
    "idle-minutes": _value("N", _NUMBER, "With no job, before it deletes itself; 0 is never. Default: 25."),
    "skip-check": _value("WHAT", _CHECK, "Leaves out the check of the job, or of the permissions.", action="append"),
    "allow-remote-bucket": _switch("Do not check that buckets are in the slice's region."),
    "max-crashes": _value("N", _matching(r"[1-9]\d*", "a positive number", int), "With no progress. Default: 3."),
    "keep": _switch("Keep the slice at the end, until its deadline."),
    "hook": _value("COMMAND", str, "A shell command to run when the job ends or stalls."),
    "detach": _value("ACCOUNT", _ACCOUNT, "Supervise from a small VM, under this service account."),
    "internal-ip": _switch("Reach the workers by their internal addresses."),
    "tunnel-through-iap": _switch("Reach the workers through IAP. It needs gcloud's alpha component."),
    "worker": _value("N", _matching(r"\d+|all", "a number or all"), "One worker, counted from 0. Default: all."),
    "lines": _value("N", _NUMBER, "Lines from each worker. Default: 40."),
    "follow": _switch("Keep printing new lines."),
    "ownerless": _switch("Take a slice whose labels name no owner as yours."),
    "dry-run": _switch("Print the gcloud commands and run none."),
}


def parse(script: str, summary: str, flags: Sequence[str], arguments: Sequence[str]) -> Options:
    """`flags` are the script's own, with `--` if it takes a jaxplay command line."""
    usage = f"%(prog)s NAME --zone ZONE{' --type TYPE' * ('type' in flags)} [FLAGS]"
    parser = argparse.ArgumentParser(
        f"{script}.sh",
        usage + " -- JAXPLAY_ARGUMENTS" * ("--" in flags),
        summary,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("name", metavar="NAME", type=_NAME, help="The slice's name.")
    for flag in (flag for flag in _FLAGS if flag in (*flags, "zone", "project", "dry-run")):
        parser.add_argument(f"--{flag}", **_FLAGS[flag])
    rest, own = iter(arguments), []
    for word in rest:
        if word == "--":
            break
        own.append(f"{word}={next(rest, '')}" if word == "--create-flag" else word)  # Its value looks like a flag.
    options = Options(**vars(parser.parse_args(own)), words=list(rest))
    try:
        _complete(options, "--" in flags)
    except ValueError as error:
        parser.error(str(error))
    if not (options.dry_run or shutil.which("gcloud")):
        parser.exit(1, f"{script}.sh: gcloud is not on PATH. Install the Google Cloud CLI.\n")
    return options


def _complete(options: Options, takes_command: bool) -> None:
    if takes_command:
        Command(options.words)
    elif options.words:
        raise ValueError("This script takes nothing after --.")
    if options.internal_ip and options.tunnel_through_iap:
        raise ValueError("Give --internal-ip or --tunnel-through-iap, not both.")
    if "startup-script" in options.create_value("--metadata"):
        raise ValueError("Give a startup script with --metadata-from-file, and it runs after the slice's own.")
    if options.detach and len(options.name) > 52:
        raise ValueError("With --detach, the name may have 52 characters.")
    days = FLEX_START_DAYS if options.capacity == "flex-start" else USUAL_DAYS
    if options.capacity == "flex-start" and options.deadline > time.time() + days * DAY:
        raise ValueError(f"A flex-start slice runs for at most {days} days, so --deadline must be within that.")
    options.idle_minutes *= not options.keep
    options.deadline = options.deadline or time.time() + days * DAY
