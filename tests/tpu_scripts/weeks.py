"""A run's week on a virtual clock: the real supervisor and the real guards, in a pretend cloud with bad luck.

`python -m tests.tpu_scripts.weeks 1000` prints what happened in so many.
"""

import contextlib
import heapq
import io
import itertools
import json
import random
import sys
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from tpu_scripts.launcher.gcloud import CallFailed, LoggedOut, Outage
from tpu_scripts.launcher.options import DAY, HOUR, MINUTE, Options
from tpu_scripts.launcher.slices import IN_REPAIR, READY, Request, Slice
from tpu_scripts.launcher.supervisor import Supervisor
from tpu_scripts.launcher.workers import Report
from tpu_scripts.worker import guard

START, STEP, SAVE, WATCHDOG = 1e9, 90, 45 * MINUTE, 15 * MINUTE
MEAN_GAPS = {  # Between two of each.
    "preemption": 16 * HOUR,
    "maintenance": 2 * DAY,
    "broken_node": 6 * DAY,
    "hang": 2 * DAY,
    "crash": 2 * DAY,
    "api_errors": DAY,
    "no_network": 3 * DAY,
    "no_ssh": 4 * DAY,
    "expired_login": 4 * DAY,
    "death": 2 * DAY,
}
STATES = {"0": "finished", "143": "interrupted", "": "lost"}


class Died(BaseException):
    pass


@dataclass(eq=False)
class Host:
    """A worker, as its guard sees it."""

    week: "Week"
    is_up: bool = False
    is_set_up: bool = False
    own: guard.Job = field(default_factory=guard.Job)
    busy: float = 0.0
    started: float = 0.0
    set_up: float = 0.0
    is_polled: bool = False

    def job(self):
        advanced = max(self.started, self.week.advanced) if self.own.is_running else self.own.advanced
        return self.own._replace(advanced=advanced, patience=WATCHDOG * bool(advanced), set_up=self.set_up)

    def last_busy(self, now, is_busy):
        self.busy = now if is_busy or not self.busy else self.busy
        return self.busy

    def trim_logs(self):
        pass

    def save_log(self, folder):
        pass

    def upload(self, folder, name, data):
        self.week.api(OSError, lambda: name == "ended.json" and setattr(self.week, "stored_note", json.loads(data)))

    def delete(self, request):
        self.week.api(OSError, self.week.release)


class Week(Slice):
    """It is the supervisor's slice, workers, records and clock. Without a seed, only scripted things happen."""

    def __init__(self, seed=None, work=DAY, **options):
        self.rng, self.is_random, self.time = random.Random(seed or 0), seed is not None, START
        self.options = Options("pod", "z", type="v6e-32", words=["train", "c", "--workdir=gs://b/r"], **options)
        self.name, self.deadline = "pod", self.options.deadline or START + 8 * DAY
        self._options, self._clock, self._gcloud = self.options, self, self.options  # Which is no dry run.
        self.events, self.order, self.counts, self.hooks = [], itertools.count(), Counter(), []
        self.request, self.hosts, self.node_state, self.stored_note = None, [], READY, {}
        self.work, self.done, self.furthest, self.faults_since = work, 0.0, 0.0, 0
        self.is_working, self.attempt, self.frozen, self.longest_frozen = False, 0, 0.0, 0.0
        self.until = dict.fromkeys(("api_errors", "no_network", "no_ssh", "expired_login", "death"), 0.0)
        self.idle = self.longest_idle = self.last_billed = self.billed_late = self.advanced = 0.0
        self.changed, self.failing_requests, self.is_supervised = START, 0, False
        self.at(self.deadline - START, self.note_deadline)
        for kind in MEAN_GAPS if self.is_random else ():
            self.recur(kind)

    def run(self):
        """Returns the supervisor's exit status, or None if it never came back."""
        status = None
        with contextlib.redirect_stdout(io.StringIO()) as self.said, contextlib.redirect_stderr(self.said):
            while status is None and self.time < self.deadline + HOUR:
                self.is_supervised = True
                try:
                    status = Supervisor(self.options, self, self, self, self, {}, {}, self.hook).run()
                except Died:
                    self.is_supervised = False
                    self.advance(self.until["death"])
            self.is_supervised = False
            self.advance(self.deadline + DAY)
        return status

    def note_deadline(self):
        """With every worker down, only a supervisor could delete the slice."""
        self.was_down = bool(self.request) and not any(host.is_up for host in self.hosts)

    def hook(self, event, reason):
        self.hooks.append((event, reason))

    # Time.

    def at(self, delay, action, *arguments):
        heapq.heappush(self.events, (self.time + delay, next(self.order), action, arguments))

    def on_this_slice(self, delay, action, *arguments):
        request = self.request
        self.at(delay, lambda: self.request is request and not request.is_leaving and action(*arguments))

    def in_this_attempt(self, delay, action, *arguments):
        attempt = self.attempt
        self.at(delay, lambda: self.attempt == attempt and action(*arguments))

    def advance(self, to):
        while self.events and self.events[0][0] <= to:
            moment, _, action, arguments = heapq.heappop(self.events)
            self._pass(moment)
            action(*arguments)
        self._pass(max(to, self.time))

    def _pass(self, to):
        """A slice is idle while any of its workers is up, and neither a job advances nor a set-up begins or ends."""
        span, self.time = to - self.time, to
        if self.is_working:
            self.done, self.idle, self.advanced = self.done + span, 0.0, to
            if self.done > self.furthest + STEP:
                self.furthest, self.faults_since = self.done, 0
        if any(host.is_up for host in self.hosts):
            self.idle, self.last_billed = self.idle + span * (not self.is_working), to
            self.billed_late += max(0.0, min(span, to - self.deadline))
            self.longest_idle = max(self.longest_idle, self.idle)
        is_frozen = self.is_active() and not any(host.is_up for host in self.hosts)  # Only a supervisor can end that.
        self.frozen = (self.frozen + span) * is_frozen
        self.longest_frozen = max(self.longest_frozen, self.frozen)

    def now(self):
        return self.time

    def pause(self, most=MINUTE):
        """Skips the polls of a quiet stretch, in which each would find what the last did."""
        is_quiet = self.is_working or (self.request and self.request.state == "WAITING_FOR_RESOURCES")
        skipped = 0.0
        if is_quiet and self.time > self.changed + 5 * MINUTE and self.time > max(self.until.values()):
            skipped = max(0.0, min(self.events[0][0], self.deadline) - self.time - 2 * MINUTE) // MINUTE * MINUTE
            skipped = skipped if self.is_working else min(skipped, 10 * MINUTE)
        self.advance(self.time + skipped)
        self.spend(MINUTE if skipped else min(most, MINUTE))

    def spend(self, seconds):
        self.advance(self.time + seconds)
        if self.time < self.until["death"]:
            raise Died

    def between(self, low, high):
        return self.rng.uniform(low, high) if self.is_random else low

    # Bad luck.

    def recur(self, kind):
        def happen():
            self.recur(kind)
            self.counts[kind] += getattr(self, kind)() is not False

        self.at(self.rng.expovariate(1 / MEAN_GAPS[kind]), happen)

    def lasting(self, kind, seconds):
        self.until[kind], self.changed = max(self.until[kind], self.time + seconds), self.time + seconds

    def api_errors(self):
        self.lasting("api_errors", self.between(5 * MINUTE, 90 * MINUTE))

    def no_network(self, seconds=0):
        self.lasting("no_network", seconds or self.between(MINUTE, 3 * HOUR))

    def no_ssh(self, seconds=0):
        """For less time than a new slice is waited for, unless scripted: without ssh, none can be set up."""
        self.lasting("no_ssh", seconds or self.between(MINUTE, 15 * MINUTE))

    def expired_login(self, seconds=0):
        self.lasting("expired_login", seconds or self.between(HOUR, 12 * HOUR))

    def death(self, seconds=0):
        self.lasting("death", seconds or self.rng.choices([MINUTE, HOUR, 12 * HOUR, 9 * DAY], [10, 5, 4, 1])[0])

    def is_active(self):
        return bool(self.request) and self.request.state == "ACTIVE" and self.node_state == READY

    def preemption(self):
        if not self.is_active():
            return False
        self.end_job(self.rng.choice(["143", "1"]), "1")
        self.on_this_slice(self.between(0, 30), self.go_down, "PREEMPTED", self.hosts)
        self.on_this_slice(self.between(30, 5 * MINUTE), setattr, self.request, "state", "SUSPENDED")

    def maintenance(self, seconds=0, has_notice=None, away=0):
        if not self.is_active():
            return False
        has_notice = self.rng.random() < 0.5 if has_notice is None else has_notice
        hosts = self.hosts[: away or self.rng.choice([1, 2])]
        self.end_job(*(["143"] * 2 if has_notice else ["" if host in hosts else "1" for host in self.hosts]))
        self.go_down(IN_REPAIR, hosts)
        self.on_this_slice(seconds or self.rng.choice([3 * MINUTE, 15 * MINUTE, HOUR, 9 * DAY]), self.boot)

    def broken_node(self, state=""):
        """READY is for one that froze."""
        state = state or self.rng.choice(["STOPPED", "UNKNOWN", "missing", READY])
        if not self.is_active():
            return False
        if state == READY and not self.may_fault():
            return False
        self.end_job("", "")
        self.go_down(state, self.hosts)

    def may_fault(self):
        """A healthy run does not fail a third time without getting any further."""
        self.faults_since += (may := self.is_working and self.faults_since < 2)
        return may

    def hang(self):
        if not self.may_fault():
            return False
        self.is_working, self.attempt, self.changed = False, self.attempt + 1, self.time
        if self.between(0, 1) < 0.8:  # Or else the watchdog is stuck too.
            self.in_this_attempt(WATCHDOG + 15, self.end_job, "3", "3")
        for host in self.hosts:
            self.at(0, self.poll_guard, host)

    def crash(self):
        return self.may_fault() and self.end_job("1", "1")

    def api(self, failure, action):
        """While there are errors, half of the calls fail, and half of those have had their effect."""
        luck = self.rng.random() if self.time < self.until["api_errors"] else 1
        result = action() if luck > 0.25 else None
        if luck <= 0.5:
            raise failure("UNAVAILABLE")
        return result

    def call(self, action, seconds=2.0):
        self.spend(seconds)
        if self.time < self.until["no_network"]:
            raise Outage("No network.")
        if self.time < self.until["expired_login"]:
            raise LoggedOut("Run gcloud auth login.")
        return self.api(Outage, action)

    # The cloud.

    def grant(self):
        if self.failing_requests or self.time > self.deadline - 15 * MINUTE or self.between(0.2, 1.2) > 1:
            self.request.state, self.failing_requests = "FAILED", max(0, self.failing_requests - 1)
        else:
            self.request.state = "PROVISIONING"
            self.on_this_slice(self.between(2 * MINUTE, 8 * MINUTE), self.boot)
        self.changed = self.time

    def boot(self):
        self.request.state, self.node_state, self.changed = "ACTIVE", READY, self.time
        for host in (host for host in self.hosts if not host.is_up):
            host.is_up, host.guard = True, guard.Guard(self.orders, host)
            self.at(0, self.poll_guard, host)
            self.on_this_slice(max(0, self.deadline - guard.MARGIN_SECONDS - self.time), self.poll_guard, host)

    def poll_guard(self, host, is_turn=False):
        """Likewise, the polls under a running job are skipped, but for the last."""
        if host.is_polled and not is_turn:
            return
        host.is_polled = False
        if host.is_up:
            with contextlib.suppress(OSError):
                host.guard.look(self.time)
            if host.is_up and (not self.is_working or host.guard._note_tries):
                host.is_polled = True
                self.at(guard.POLL_SECONDS, self.poll_guard, host, True)

    def go_down(self, state, hosts):
        if self.is_working:
            self.end_job("", "")
        self.node_state = state
        for host in hosts:
            host.is_up = False

    def end_job(self, *exits):
        self.is_working = False
        self.attempt, self.changed = self.attempt + 1, self.time
        self.done = self.done if self.done >= self.work - 1 else self.done // SAVE * SAVE
        for host, exit in zip(self.hosts, exits, strict=True):
            if host.own.is_running:
                host.busy, host.own = self.time, host.own._replace(is_running=False, exit=exit, ended=self.time)
                host.own = host.own._replace(advanced=max(host.started, self.advanced))
                self.at(0, self.poll_guard, host)

    def release(self):
        if self.request and self.request.state == "PROVISIONING":
            raise CallFailed("FAILED_PRECONDITION")
        if self.request and not self.request.is_leaving:
            self.counts["deleted at work"] += self.is_working and self.time < self.deadline - guard.MARGIN_SECONDS
            self.end_job("", "")
            self.go_down("missing", self.hosts)
            self.request.state, self.request.by_user = "SUSPENDING", True
            self.at(self.between(MINUTE, 5 * MINUTE), setattr, self, "request", None)

    # What the supervisor calls.

    def look(self):
        return self.call(lambda: self.request and Request(**vars(self.request)))

    def node(self):
        return self.call(lambda: self.node_state)

    def create(self, logs):
        def create():
            assert not self.request and self.time < self.deadline
            token, idle = str(next(self.order)), self.options.idle_minutes * MINUTE
            self.request = Request("WAITING_FOR_RESOURCES", token, self.deadline, "spot v6e-32")
            self.orders, self.hosts = guard.Orders("", token, self.deadline, idle, logs), [Host(self), Host(self)]
            self.idle, self.changed = 0.0, self.time
            self.counts["requests"] += 1
            self.on_this_slice(self.between(0, 1) ** 3 * 3 * HOUR, self.grant)
            return token

        return self.call(create)

    def delete(self, request):
        self.call(self.release)

    def on_hosts(self, action, seconds=5.0):
        def each():
            if self.time < self.until["no_ssh"]:
                raise CallFailed("ssh failed")
            for host in (host for host in self.hosts if host.is_up):
                action(host)
            if not all(host.is_up for host in self.hosts):
                raise CallFailed("ssh failed")

        self.call(each, seconds)

    def reports(self):
        def report(host):
            job = host.own
            state = "stopped" if job.was_stopped and job.exit != "0" else STATES.get(job.exit, "failed")
            state = "running" if job.is_running else state if job.id else "idle" if host.is_set_up else "not-set-up"
            found.append(Report("w", state, job.id or "-", job.exit or "-"))

        found = []
        try:
            self.on_hosts(report, 5 if all(host.is_up for host in self.hosts) else 100)
        except Outage:
            raise
        except CallFailed:
            return found, "ssh failed"
        return found, ""

    def set_up(self, checkout):
        def note(host, is_done=False):
            host.set_up, host.is_set_up, self.idle = self.time, host.is_set_up or is_done, 0.0

        self.on_hosts(note)
        self.on_hosts(partial(note, is_done=True), 30 if self.hosts[0].is_set_up else self.between(180, 20 * MINUTE))

    def start(self, job, command, keys):
        def start(host):
            host.own, host.started = guard.Job(job, is_running=True), self.time
            if all(each.own == host.own for each in self.hosts):
                self.attempt += 1
                self.is_working, self.changed = True, self.time
                self.counts["starts"] += 1
                self.in_this_attempt(max(MINUTE, self.work - self.done), self.end_job, "0", "0")
            else:  # Until the other joins, for as long as JAX waits.
                self.in_this_attempt(5 * MINUTE, self.end_job, "1", "1")

        self.on_hosts(start)

    def stop(self):
        self.on_hosts(lambda host: setattr(host, "own", host.own._replace(was_stopped=True)))
        self.end_job("143", "143")

    def show_logs(self):
        self.on_hosts(lambda host: None)

    def trainer(self):
        return self.call(lambda: {"step": int(self.furthest // STEP)})

    def pulse(self):
        def newest():
            own = next((host.own for host in self.hosts if host.is_up), None)
            return (
                {"token": self.orders.token, "job": own.id, "running": own.is_running, "time": self.time} if own else {}
            )

        return self.call(newest)

    def note(self):
        return self.call(lambda: self.stored_note)

    def leave_note(self, note):
        self.call(lambda: setattr(self, "stored_note", note))


def random_weeks(count):
    """Each with its outcome."""
    for seed in range(count):
        week = Week(seed, work=random.Random(f"work {seed}").uniform(1, 7.5) * DAY)
        status = week.run()
        if week.done >= week.work - 1:
            yield week, "finished"
        elif status is None:
            yield week, "unsupervised at the deadline"
        else:
            yield week, "reached the deadline" if "deadline" in week.hooks[-1][1] else f"given up: {week.hooks[-1][1]}"


if __name__ == "__main__":
    totals, longest, latest = Counter(), 0.0, 0.0
    for week, outcome in random_weeks(int(sys.argv[1])):
        totals.update(week.counts + Counter([outcome]))
        totals["frozen for over 30 minutes"] += week.longest_frozen > 30 * MINUTE
        totals["came back after the deadline"] += week.last_billed > week.deadline
        longest, latest = max(longest, week.longest_idle), max(latest, week.billed_late)
    print(dict(totals), f"longest idle: {longest / MINUTE:.1f} minutes; most billed after a deadline: {latest:.0f} s")
