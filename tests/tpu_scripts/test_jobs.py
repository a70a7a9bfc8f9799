import os
import re
import subprocess
from pathlib import Path

from tests.tpu_scripts.cloud import WORKERS
from tests.tpu_scripts.laptop import AWKWARD, TRAIN, TYPE


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_setup_sends_the_working_tree_and_installs_the_pinned_stack(pod):
    for name, text in {".gitignore": "secret\n", "secret": "", "-new file": "", "gone": ""}.items():
        (pod.checkout / name).write_text(text)
    pod.git("add", "gone")
    (pod.checkout / "gone").unlink()
    pod.run("create", *TYPE)
    assert "Run setup.sh first" in pod.run("launch", *TRAIN, status=1)
    pod.run("setup")
    for worker in WORKERS:
        sent = {path.name for path in (pod.cloud.home(worker) / ".jaxplay/checkout").iterdir()}
        assert sent == {".gitignore", "-new file", "tpu_scripts", "version"}
        installed = (pod.cloud.home(worker) / "installed").read_text()
        for step in ("install -y libseccomp2", "--python 3.12", "requirements.txt", "--no-deps --editable checkout"):
            assert step in installed

    pod.cloud.write("broken-install")
    assert "Setting up pod failed" in pod.run("setup", status=1)
    assert "w-0: not-set-up\nw-1: not-set-up" in pod.run("status")


def test_a_job_gets_its_arguments_as_text_and_outlives_the_launcher(ready):
    launcher = ready.start("launch", "--", "jaxplay", "doctor", "--workdir=gs://dual/run", *AWKWARD)
    ready.ends(launcher)
    ready.wait_for_starts(1)
    assert os.getsid(int((ready.cloud.home(0) / "child").read_text())) != launcher.pid
    for worker in WORKERS:
        assert ready.arguments(worker) == ["doctor", "--workdir=gs://dual/run", *AWKWARD]
        environment = (ready.cloud.home(worker) / "environment").read_text()
        assert "JAX_PLATFORMS=tpu\n" in environment
        assert "HF_TOKEN" not in environment
        assert "always >/sys/kernel/mm/transparent_hugepage" in (ready.cloud.home(worker) / "installed").read_text()
    assert re.fullmatch("pod: ACTIVE, spot v6e-32, until .* UTC\nw-0: running\nw-1: running\n", ready.run("status"))
    assert "already running a job" in ready.run("launch", *TRAIN, status=1)
    assert "a job is running" in ready.run("setup", status=1)
    assert ready.run("logs", "--worker=1", "--lines=1") == "w-1: training on w-1\n"

    following = ready.start("logs", "--follow")
    ready.end_job(0, 7)
    ready.wait_for(lambda: following.output().count("exit status") == 2)
    ready.wait_for(lambda: "w-0: finished (exit status 0)\nw-1: failed (exit status 7)" in ready.run("status"))
    assert re.fullmatch("gs://dual/run/logs .* exit status 7\n", (ready.cloud.home(1) / "saved").read_text())


def test_a_launch_that_gcloud_repeats_starts_one_job(ready):
    ready.run("launch", *TRAIN)
    ready.wait_for_starts(1)
    (line,) = (line for line in ready.cloud.lines("command_lines") if "@127.0.0.1 " in line and " start " in line)
    subprocess.run(line.split(" "), env=ready.environment, check=True)
    assert (ready.cloud.home(0) / ".jaxplay/job.log").read_text().count("jaxplay 'train'") == 1


def test_stop_asks_first_then_kills_and_leaves_no_child(ready):
    for jobs, status in [(1, 143), (2, 137)]:
        ready.run("launch", "--allow-remote-bucket", "--", "train", "demo", "--workdir=gs://far/run")
        ready.wait_for_starts(jobs)
        children = [int((ready.cloud.home(worker) / "child").read_text()) for worker in WORKERS]
        assert all(map(is_alive, children))
        ready.run("stop")
        assert ready.run("status").count(f"stopped (exit status {status})") == 2
        assert not any(map(is_alive, children))
        ready.cloud.write("stubborn")


def test_nothing_starts_while_a_worker_is_out_of_reach(ready):
    ready.cloud.write("unreachable-1")
    assert "do not answer" in ready.run("launch", *TRAIN, status=1)
    assert "w-0: idle" in ready.run("status", status=1)


def test_the_token_reaches_the_workers_and_no_command_line_or_log(ready):
    ready.environment["HF_TOKEN"] = token = "hf_made_up_for_this_test"
    ready.run("launch", "--dry-run", *TRAIN)
    ready.run("launch", *TRAIN, shell=("bash", "-x"))
    ready.wait_for_starts(1)
    files = [ready.cloud.home(worker) / ".jaxplay/key.HF_TOKEN" for worker in WORKERS]
    for worker, file in enumerate(files):
        assert f"HF_TOKEN_PATH={file}\n" in (ready.cloud.home(worker) / "environment").read_text()
        assert file.stat().st_mode & 0o077 == file.parent.stat().st_mode & 0o077 == 0
    everything = (path for path in ready.folder.rglob("*") if path.is_file())
    assert sorted(path for path in everything if token.encode() in path.read_bytes()) == files


def test_an_endpoints_key_reaches_each_job_and_no_log(ready):
    ready.environment["JAXPLAY_API_KEY"] = key = "made_up&for_this_test"
    url = "--config.eval.search=http://me:{JAXPLAY_API_KEY}@127.0.0.1"
    assert key not in ready.run("launch", *TRAIN, url, shell=("bash", "-x"))
    ready.wait_for_starts(1)
    assert key not in ready.run("logs") + str(ready.cloud.lines("command_lines"))
    for worker in WORKERS:
        assert ready.arguments(worker)[-1] == f"--config.eval.search=http://me:{key}@127.0.0.1"
        assert f"JAXPLAY_API_KEY={key}\n" in (ready.cloud.home(worker) / "environment").read_text()


def test_the_keys_that_the_check_names_are_sent_too(ready):
    ready.environment |= {"JUDGE_KEY": "a $b", "WANDB_API_KEY": "w", "OTHER_KEY": "private"}
    ready.cloud.write("check-report", '{"keys": ["JUDGE_KEY"]}')
    ready.run("launch", *TRAIN)
    ready.wait_for_starts(1)
    environment = (ready.cloud.home(1) / "environment").read_text().splitlines()
    assert sorted(line for line in environment if "_KEY=" in line) == ["JUDGE_KEY=a $b", "WANDB_API_KEY=w"]
