"""The scripts. A function's docstring is its script's help."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from functools import partial

from .checks import check_buckets, check_job, check_permissions, keys_for
from .command import Command
from .detached import SupervisorVm
from .gcloud import CallFailed, Failure, Gcloud, say
from .options import Options, parse
from .records import Records
from .slices import Clock, Slice, shown_time
from .supervisor import Supervisor, new_job
from .workers import Workers, pack_checkout

HOOK_SECONDS = 60


class Session:
    """What every script works with."""

    def __init__(self, options: Options, owner: str = "") -> None:
        self.options, self.name, self.clock = options, options.name, Clock()
        self.gcloud = Gcloud(options.project, options.dry_run)
        self.slice, self.workers = Slice(options, self.gcloud, self.clock, owner), Workers(options, self.gcloud)
        self.vm = SupervisorVm(options, self.gcloud)

    def fix_project(self) -> None:
        """gcloud's current one may change during a run of several days, and a slice must know its own."""
        self.gcloud.project = self.gcloud.project or self.gcloud.setting("project")
        if not (self.gcloud.project or self.options.dry_run):
            raise Failure("gcloud has no current project, so --project is required.")

    def supervisor(self, checkout: Mapping[str, bytes], keys: Mapping[str, str]) -> Supervisor:
        records, hook = Records(Command(self.options.words), self.gcloud), partial(call_hook, self.options)
        return Supervisor(self.options, self.slice, self.workers, records, self.clock, checkout, keys, hook)


def call_hook(options: Options, event: str, reason: str) -> None:
    """The news travels in variables, so the shell never reads it as code."""
    news = {"EVENT": event, "REASON": reason.replace("\0", ""), "SLICE": options.name}
    news["WORKDIR"] = Command(options.words).target
    environment = {**os.environ, **{f"JAXPLAY_{name}": value for name, value in news.items()}}
    try:
        if options.hook:
            nothing = subprocess.DEVNULL
            subprocess.run(options.hook, shell=True, env=environment, stdin=nothing, timeout=HOOK_SECONDS, check=True)
    except subprocess.SubprocessError as error:
        how = f"took over {HOOK_SECONDS} seconds" if isinstance(error, subprocess.TimeoutExpired) else "failed"
        say(f"Warning: the hook {how}.")


def create(session: Session) -> None:
    """Requests a slice and waits until it is ready. An earlier request of this name is waited for if it is alive, and
    replaced if it was preempted or has failed. Ctrl-C leaves the request in the queue.
    """
    slice, name, shown = session.slice, session.name, ""
    session.fix_project()
    if (request := slice.look(assumed="")) and request.is_alive:
        slice.require_shape(request)
        slice.adopt(request)
    else:
        check_permissions(session.options, session.gcloud)
        if request:
            slice.remove()
        slice.adopt(None)
        slice.create()
    while not ((request := slice.look()) and request.state == "ACTIVE"):
        if not (request and request.is_alive) or session.clock.now() > slice.deadline:
            raise Failure(f"{name} did not start: it is {request or 'gone'}. Run this again, or delete.sh to give up.")
        if request.state != shown:
            say(f"{name} is {(shown := request.state)}.")
        session.clock.pause()
    minutes = session.options.idle_minutes
    say(f"{name} is ACTIVE." + f" A new slice deletes itself after {minutes} minutes with no job." * bool(minutes))


def setup(session: Session) -> None:
    """Installs Python 3.12, libseccomp, the packages in requirements.txt and this checkout on every worker. The
    checkout includes uncommitted changes, but nothing that git ignores. Run it again to send new code.
    """
    checkout = pack_checkout()
    session.slice.require_active()
    try:
        session.workers.set_up(checkout)
    except CallFailed as error:
        raise Failure(f"{error}\nSetting up {session.name} failed.") from error


def launch(session: Session) -> None:
    """Checks `jaxplay JAXPLAY_ARGUMENTS`, starts it on every worker, and returns. The job goes on without this
    machine. The keys that it needs are sent to the workers.
    """
    options, name, command = session.options, session.name, Command(session.options.words)
    report = check_job(options, session.gcloud, pack_checkout()["checkout.tar.gz"])
    check_buckets(options, session.gcloud)
    session.slice.require_active()
    # Asking first keeps a job from starting on only some of the workers, where it would wait for the rest.
    reports, complaint = session.workers.reports()
    if complaint:
        raise Failure(f"{complaint}\nSome workers of {name} do not answer.")
    if "not-set-up" in (states := {each.state for each in reports}):
        raise Failure(f"{name} is not set up. Run setup.sh first.")
    if "running" in states:
        raise Failure(f"{name} is already running a job. stop.sh ends it.")
    try:
        session.workers.start(new_job(command), command, keys_for(report))
    except CallFailed as error:
        raise Failure(f"{error}\nThe job did not start on every worker. Run stop.sh, then try again.") from error


def status(session: Session) -> None:
    """Prints the state of the slice, and of the job on each worker."""
    if not (request := session.slice.look(anyones=True)):
        raise Failure(f"There is no slice {session.name} in {session.options.zone}.")
    if not session.options.dry_run:
        deadline = f", until {shown_time(request.deadline)}" * bool(request.deadline)
        print(f"{session.name}: {request}, {request.shape}{deadline}")
    if request.state == "ACTIVE":
        reports, complaint = session.workers.reports()
        print(*(f"{each}\n" for each in reports), sep="", end="", flush=True)
        if complaint:
            raise Failure(f"{complaint}\nSome workers of {session.name} do not answer.")


def logs(session: Session) -> None:
    """Prints the end of each worker's log, with the host's name before each line. JAX's process 0 may be on any."""
    session.slice.require_active(anyones=True)
    session.workers.show_logs()


def stop(session: Session) -> None:
    """Sends the job SIGTERM on every worker, and SIGKILL if it still runs a minute later. Its supervisor ends too. The
    slice is billed until it deletes itself for being idle, or until delete.sh.
    """
    session.slice.require_active()
    try:
        session.workers.stop()
    except CallFailed as error:
        raise Failure(f"{error}\nThe job may still be running on some workers of {session.name}.") from error


def delete(session: Session) -> None:
    """Deletes a slice, its request and its supervisor's VM, if you made them with these scripts. A supervisor elsewhere
    ends too. Buckets are not touched.
    """
    request = session.slice.look()
    if session.vm.is_owned_by(session.slice.owner):  # First, or between two requests it would make another.
        session.vm.delete()
    elif not request:
        return say(f"There is no slice {session.name} in {session.options.zone}.")
    session.slice.remove()


def supervise(session: Session) -> int:
    """Checks `jaxplay JAXPLAY_ARGUMENTS`, creates a slice, sets it up, runs the job and deletes the slice at the end.
    A preempted slice is replaced and a crashed job restarted. Ctrl-C leaves the job running; the same command picks it
    up again.
    """
    options, slice, checkout = session.options, session.slice, pack_checkout()
    report = check_job(options, session.gcloud, checkout["checkout.tar.gz"])
    keys, command = keys_for(report), Command(options.words)
    session.fix_project()
    check_buckets(options, session.gcloud)
    if not options.dry_run and session.vm.is_owned_by(slice.owner):
        raise Failure(f"{session.vm.name} supervises {session.name} already. delete.sh ends both.")
    if not (request := slice.look(assumed="")) and report.get("finished"):
        say("This run has finished already, so nothing is rented.")
        return 0
    check_permissions(options, session.gcloud)
    if options.detach:
        if request and request.is_alive:
            slice.require_shape(request)
        slice.adopt(request)
        options.deadline = slice.deadline
        if not request:  # From here, so that a mistake in it shows at once.
            slice.create(command.logs)
        try:
            session.vm.start(slice.owner, checkout, keys, session.clock)
        except CallFailed:
            if not request:
                slice.remove()
            raise
    elif options.dry_run:
        slice.adopt(None)
        slice.create(command.logs)
        session.workers.set_up(checkout)
        session.workers.start(new_job(command), command, keys)
        session.workers.reports()
        slice.remove()
    else:
        supervisor = session.supervisor(checkout, keys)
        try:
            supervisor.begin()
            return supervisor.run()
        except (KeyboardInterrupt, SystemExit):
            say(f"Leaving {session.name} as it is. The same command picks it up again, and delete.sh releases it.")
            raise
    return 0


_SLICE = ("type", "capacity", "create-flag", "deadline", "idle-minutes", "skip-check")
_SSH, _JOB = ("internal-ip", "tunnel-through-iap"), ("allow-remote-bucket", "skip-check", "--")
_FLAGS = {
    create: (*_SLICE, "ownerless"),
    setup: (*_SSH, "ownerless"),
    launch: (*_SSH, *_JOB, "ownerless"),
    status: _SSH,
    logs: (*_SSH, "worker", "lines", "follow"),
    stop: (*_SSH, "ownerless"),
    delete: ("ownerless",),
    supervise: (*_SLICE, *_SSH, *_JOB, "max-crashes", "keep", "hook", "detach", "ownerless"),
}


def main() -> None:
    name, *arguments = sys.argv[1:]
    script = next(each for each in _FLAGS if each.__name__ == name)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        sys.exit(script(Session(parse(name, script.__doc__ or "", _FLAGS[script], arguments))))
    except (Failure, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"{name}.sh: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
