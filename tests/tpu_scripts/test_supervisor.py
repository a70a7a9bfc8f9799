import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tpu_scripts.laptop import SCRIPTS, TRAIN, TYPE


def watching(pod, *flags):
    supervisor = pod.start("supervise", *TYPE, *flags, *TRAIN)
    pod.wait_for(lambda: "The job is running" in supervisor.output())
    pod.wait_for_starts(1)
    return supervisor


def test_failed_and_preempted_slices_are_replaced_with_the_same_code(pod):
    pod.cloud.write("states", "FAILED\nWAITING_FOR_RESOURCES\nACTIVE")
    supervisor = watching(pod, "--max-crashes=1")
    (pod.checkout / "version").write_text("edited since")
    pod.cloud.preempt()
    pod.wait_for_starts(2)
    assert pod.arguments(1) == list(TRAIN[1:])
    pod.cloud.write("node-lost")
    pod.wait_for_starts(3)
    pod.end_job(0, 0)
    text = pod.ends(supervisor)
    assert "FAILED (no capacity)" in text
    assert "w-1: training on w-1" in text
    assert pod.cloud.lines("events") == ["create", "delete"] * 4
    assert sorted(pod.cloud.lines("starts")) == ["w-0 first"] * 3 + ["w-1 first"] * 3


def test_a_job_that_dies_just_before_the_preemption_shows_is_no_crash(pod):
    pod.end_job(1, 1)
    pod.cloud.write("states", "ACTIVE\nACTIVE\nACTIVE\n" + "SUSPENDING\n" * 1000)
    supervisor = pod.start("supervise", *TYPE, "--max-crashes=1", *TRAIN)
    pod.wait_for(lambda: "SUSPENDING" in supervisor.output() or supervisor.poll() is not None)
    assert len(pod.cloud.lines("starts")) == 2
    assert "Crash" not in supervisor.output()
    assert pod.cloud.lines("events") == ["create"]


def test_repeated_crashes_of_one_worker_end_in_a_stop(pod):
    pod.cloud.write("exit-w-1", "1")
    text = pod.run("supervise", *TYPE, "--max-crashes=2", *TRAIN, status=1)
    assert "Crash 2 of 2" in text
    assert "w-1: failed (exit status 1)" in text
    assert "w-1: training on w-1" in text
    assert len(pod.cloud.lines("starts")) == 4
    assert pod.cloud.lines("events") == ["create", "delete"]


def test_a_failed_setup_is_a_crash_and_keep_keeps_the_slice(pod):
    pod.cloud.write("broken-install")
    assert "setting up failed" in pod.run("supervise", *TYPE, "--max-crashes=1", "--keep", *TRAIN, status=1)
    assert pod.cloud.lines("events") == ["create"]


def test_an_error_in_the_first_request_is_shown_at_once(laptop):
    laptop.cloud.write("no-quota")
    assert laptop.run("supervise", *TYPE, *TRAIN, status=1).count("Requesting") == 1


def test_a_lasting_error_is_not_retried_and_the_hook_and_the_bucket_hear_of_it(pod):
    pod.end_job(2, 2)
    hook = 'echo "$JAXPLAY_EVENT $JAXPLAY_SLICE $JAXPLAY_WORKDIR: $JAXPLAY_REASON" >>"$FAKE_CLOUD/hook"; false'
    assert "the hook failed" in pod.run("supervise", *TYPE, "--hook", hook, *TRAIN, status=1)
    note = json.loads(pod.cloud.stored("gs://near/run/logs/ended.json"))
    assert note["state"] == "failed" and "would not mend" in note["reason"]
    assert pod.cloud.lines("hook") == [f"failed pod gs://near/run: {note['reason']}"]
    assert len(pod.cloud.lines("starts")) == 2
    assert pod.cloud.lines("events") == ["create", "delete"]


def test_a_finished_run_rents_nothing(laptop):
    laptop.cloud.write("check-report", '{"finished": true}')
    assert "finished already" in laptop.run("supervise", *TYPE, *TRAIN)
    assert laptop.cloud.lines("events") == []


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
def test_a_mistake_in_the_job_stops_it_before_any_request(laptop, dry):
    """With the real check, in a copy of what the workers would get."""
    (laptop.folder / "bin/jaxplay").symlink_to(Path(sys.executable).with_name("jaxplay"))
    (laptop.checkout / ".gitignore").write_text("corpus.jsonl")
    (laptop.checkout / "corpus.jsonl").write_text('{"text": "It stays on the laptop."}')
    text = laptop.run("supervise", *TYPE, *dry, *TRAIN, "--config.data.corpus=corpus.jsonl", status=1)
    assert "corpus.jsonl does not exist" in text and "queued-resources" not in text
    assert laptop.cloud.lines("events") == []


def test_a_detached_supervisor_runs_the_job_from_its_vm_and_then_deletes_both(pod):
    pod.environment["JAXPLAY_API_KEY"] = "made-up"
    flags = (*TYPE, "--detach=boss@p.iam.gserviceaccount.com", "--deadline=2d", *TRAIN)
    deadline = re.search("deadline is (.*) UTC", pod.run("supervise", *flags))[1]
    assert "supervises pod already" in pod.run("supervise", *flags, status=1)
    assert pod.cloud.lines("events") == ["create"] and pod.cloud.lines("starts") == []

    home = pod.cloud.folder / "vm-home"
    assert "systemctl enable --now" in (home / "installed").read_text()
    unit = dict(re.findall(r"^(\w+)=(.*)", (home / ".jaxplay/jaxplay-supervisor.service").read_text(), re.MULTILINE))
    pod.cloud.write("account", "boss@p.iam.gserviceaccount.com")
    environment = pod.environment | {"JAXPLAY_API_KEY": ""}
    service = shlex.split(unit["ExecStart"])
    for attempt in ("is killed", "is started again"):
        process = subprocess.Popen(service, cwd=unit["WorkingDirectory"], env=environment, start_new_session=True)
        process.output = (home / ".jaxplay/supervisor.log").read_text
        pod.background.append(process)
        pod.wait_for_starts(1)
        if attempt == "is killed":
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    pod.wait_for(lambda: "already running" in process.output())
    assert "JAXPLAY_API_KEY=made-up\n" in (pod.cloud.home(0) / "environment").read_text()
    pod.cloud.remove("account")
    assert f"until {deadline} UTC" in pod.run("status")
    assert "already running a job" in pod.run("launch", *TRAIN, status=1)  # So the slice is the user's.
    pod.end_job(0, 0)
    pod.ends(process)
    assert pod.cloud.lines("events") == ["create", "delete"] and not pod.cloud.has("vm")
    assert "The job has finished" in pod.cloud.stored("gs://near/run/logs/supervisor.log")


def test_delete_ends_a_detached_supervisor_that_is_between_two_requests(laptop):
    laptop.run("supervise", *TYPE, "--detach=boss@p.iam.gserviceaccount.com", *TRAIN)
    laptop.cloud.delete(force=True)
    laptop.run("delete")
    assert not laptop.cloud.has("vm")


def test_a_job_survives_the_supervisor_and_a_bad_network(pod):
    first = watching(pod)
    os.killpg(first.pid, signal.SIGTERM)
    assert "picks it up again" in pod.ends(first, 143)
    assert "running another command" in pod.run("supervise", *TYPE, "--", "doctor", status=1)

    pod.cloud.write("unreachable-0")
    pod.cloud.write("unreachable-1")
    second = pod.start("supervise", *TYPE, "--max-crashes=1", *TRAIN)
    pod.wait_for(lambda: "Some workers do not answer" in second.output())
    pod.cloud.remove("unreachable-0")
    pod.cloud.write("offline")
    pod.wait_for(lambda: len(pod.cloud.lines("refusals")) > 3)
    pod.cloud.remove("offline")
    pod.cloud.remove("unreachable-1")
    pod.wait_for(lambda: "already running" in second.output())
    pod.end_job(0, 0)
    pod.ends(second)
    assert len(pod.cloud.lines("starts")) == 2
    assert pod.cloud.lines("events") == ["create", "delete"]


def test_stop_ends_the_supervisor_and_keeps_the_slice(pod):
    supervisor = watching(pod)
    pod.run("stop")
    assert "stopped with stop.sh" in pod.ends(supervisor)
    assert pod.cloud.lines("events") == ["create"]


def test_a_slice_deleted_by_hand_is_not_created_again(pod):
    supervisor = watching(pod)
    pod.run("delete")
    assert "Somebody deleted pod" in pod.ends(supervisor, 1)
    assert pod.cloud.lines("events") == ["create", "delete"]


def test_the_command_in_the_readme(pod):
    readme = (SCRIPTS.parent / "README.md").read_text().replace("\\\n", " ").replace("BUCKET", "near")
    words = shlex.split(re.search("^tpu_scripts/supervise.sh (.*)", readme, re.MULTILINE)[1])
    supervisor = pod.start("supervise", *words, target=())
    pod.wait_for_starts(1)
    assert pod.arguments(1) == words[words.index("--") + 1 :]
    pod.end_job(0, 0)
    pod.ends(supervisor)


def test_delete_ends_a_supervisor_that_waits_to_request_again(laptop):
    laptop.cloud.write("states", "FAILED\nFAILED")
    supervisor = laptop.start("supervise", *TYPE, *TRAIN)
    laptop.wait_for(lambda: len(laptop.cloud.lines("events")) == 3)
    laptop.wait_for(lambda: laptop.cloud.request()["state"]["state"] == "FAILED")
    laptop.run("delete")
    assert "Somebody deleted" in laptop.ends(supervisor, 1)
