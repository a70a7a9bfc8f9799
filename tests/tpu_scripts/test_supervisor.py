import os
import re
import shlex
import signal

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
    assert "FAILED: no capacity" in text
    assert "w-1: training on w-1" in text
    assert pod.cloud.lines("events") == ["create", "delete"] * 4
    assert sorted(pod.cloud.lines("starts")) == ["w-0 first"] * 3 + ["w-1 first"] * 3


def test_a_job_that_dies_just_before_the_preemption_shows_is_no_crash(pod):
    pod.end_job(143, 1)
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


def test_requests_that_cannot_succeed_end_in_a_stop(laptop):
    laptop.cloud.write("no-quota")
    assert laptop.run("supervise", *TYPE, *TRAIN, status=1).count("Requesting") == 1
    laptop.cloud.remove("no-quota")
    laptop.cloud.write("states", "FAILED\n" * 20)
    assert "10 requests in a row" in laptop.run("supervise", *TYPE, *TRAIN, status=1)
    assert laptop.cloud.lines("events") == ["create", "delete"] * 10


def test_a_job_survives_the_supervisor_and_a_bad_network(pod):
    first = watching(pod)
    os.killpg(first.pid, signal.SIGTERM)
    assert "picks it up again" in pod.ends(first, 143)
    assert "running another command" in pod.run("supervise", *TYPE, "--", "doctor", status=1)

    pod.cloud.write("unreachable-0")
    pod.cloud.write("unreachable-1")
    second = pod.start("supervise", *TYPE, "--max-crashes=1", *TRAIN)
    pod.wait_for(lambda: "No worker answers" in second.output())
    pod.cloud.remove("unreachable-0")
    pod.wait_for(lambda: "Some workers do not answer" in second.output())
    pod.cloud.write("offline")
    pod.wait_for(lambda: len(pod.cloud.lines("refusals")) > 3)
    pod.cloud.remove("offline")
    pod.cloud.remove("unreachable-1")
    pod.end_job(0, 0)
    assert "already running" in pod.ends(second)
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
