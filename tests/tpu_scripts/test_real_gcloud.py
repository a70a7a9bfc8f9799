"""The real gcloud, against the mock API and a stub ssh, in a network namespace that has only loopback."""

import json
import re
import shlex
import subprocess
import sys
import time
from datetime import datetime

import pytest

from tests.tpu_scripts.laptop import AWKWARD, TRAIN, TYPE

pytestmark = pytest.mark.slow

UNCHECKED = ("--skip-check=job", "--skip-check=permissions")


def valid_until(request):
    return datetime.fromisoformat(request["queueingPolicy"]["validUntilTime"]).timestamp()


def beside_the_mock(real, *words, **environment):
    done = subprocess.run([*real.prefix, *words], env=real.environment | environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def asked(real, code):
    """What the scripts' own classes make of the real gcloud's answers."""
    start = f"""
import sys; sys.path.insert(0, {str(real.checkout / "tpu_scripts")!r})
from pathlib import Path
from launcher.scripts import *
session, cloud = Session(Options("pod", "us-east5-b", words={list(TRAIN[1:])})), Path({str(real.cloud.folder)!r})
records = Records(Command(session.options.words), session.gcloud)
"""
    return beside_the_mock(real, sys.executable, "-B", "-c", start + code)[1]


@pytest.fixture
def busy_agent(real, tmp_path_factory):
    """An ssh agent that holds some other key, which makes gcloud refuse to copy to several workers."""
    folder = tmp_path_factory.mktemp("agent")
    real.environment["SSH_AUTH_SOCK"] = str(folder / "socket")
    with subprocess.Popen(["ssh-agent", "-D", "-a", folder / "socket"], stdout=subprocess.DEVNULL) as agent:
        try:
            real.wait_for((folder / "socket").exists)
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
            subprocess.run(["ssh-add", "-q", folder / "key"], env=real.environment, check=True)
            yield
        finally:
            agent.terminate()


@pytest.mark.usefixtures("busy_agent")
def test_the_supervisor_creates_launches_recreates_and_deletes(real):
    real.environment["HF_TOKEN"] = token = "hf_made_up_for_this_test"
    supervisor = real.start(
        "supervise", "--type=v5e-64", "--max-crashes=1", "--internal-ip", *UNCHECKED, *TRAIN, *AWKWARD
    )
    real.wait_for(lambda: "The job is running" in supervisor.output() or supervisor.poll() is not None)
    assert supervisor.poll() is None, supervisor.output()
    request = real.cloud.request()
    (spec,) = request["tpu"]["nodeSpec"]
    assert (request["spot"], request["provisioningModel"]) == ({}, "SPOT")
    assert spec["nodeId"] == "pod"
    assert (spec["node"]["acceleratorType"], spec["node"]["runtimeVersion"]) == ("v5litepod-64", "v2-alpha-tpuv5-lite")

    assert spec["node"]["autocheckpointEnabled"]
    deadline = int(spec["node"]["labels"]["deadline"])
    assert deadline == pytest.approx(time.time() + 8 * 86400, abs=300)
    assert valid_until(request) == deadline - 900

    real.cloud.preempt()
    real.wait_for_starts(2)
    assert valid_until(real.cloud.request()) == deadline - 900
    assert real.arguments(0) == real.arguments(1) == [*TRAIN[1:], *AWKWARD]
    everything = (path for path in real.folder.rglob("*") if path.is_file())
    holders = sorted(path for path in everything if token.encode() in path.read_bytes())
    assert holders == [real.cloud.home(worker) / ".jaxplay/key.HF_TOKEN" for worker in (0, 1)]

    real.end_job(0, 0)
    assert "The job has finished" in real.ends(supervisor)
    assert real.cloud.lines("events") == ["create", "delete"] * 2
    assert json.loads(real.cloud.stored("gs://near/run/logs/ended.json"))["state"] == "finished"


def test_the_scripts_one_by_one(real):
    extra = ["--create-flag=--network=net", "--create-flag=--labels=a=b", "--create-flag", "--runtime-version=newer"]
    real.run("create", *TYPE, "--capacity=reserved", "--skip-check=permissions", *extra)
    request = real.cloud.request()
    node = request["tpu"]["nodeSpec"][0]["node"]
    assert "spot" not in request
    assert request["guaranteed"] == {"reserved": True}
    assert (node["networkConfig"]["network"], node["runtimeVersion"]) == ("net", "newer")

    real.run("setup")
    assert "gs://far is in europe-west4 but" in real.run(
        "launch", "--skip-check=job", "--", "doctor", "--workdir=gs://far", status=1
    )
    real.run("launch", "--skip-check=job", "--", "doctor", "--workdir=gs://dual/run")
    real.wait_for_starts(1)
    assert "w-1: training on w-1" in real.run("logs", "--worker=1")
    real.run("stop")
    assert "w-0: stopped (exit status 143)\nw-1: stopped (exit status 143)" in real.run("status")

    real.cloud.write("states", "FAILED")
    assert "pod: FAILED (no capacity), reserved v6e-32" in real.run("status")
    real.environment["CLOUDSDK_CORE_ACCOUNT"] = "bob@example.com"
    assert "you are bob_example_com-" in real.run("delete", status=1)
    del real.environment["CLOUDSDK_CORE_ACCOUNT"]
    real.run("delete")
    assert real.cloud.lines("events") == ["create", "delete"]


def test_a_slice_without_the_label_is_not_deleted(real):
    real.cloud.create({"tpu": {"nodeSpec": [{"node": {"acceleratorType": "v6e-32"}}]}})
    assert "did not create it" in real.run("delete", status=1)
    assert real.cloud.lines("events") == ["create"]


def test_a_slice_that_was_never_set_up_deletes_itself_at_its_deadline_and_says_why(real):
    (own := real.folder / "own.sh").write_text('touch "$FAKE_CLOUD/own-script-ran"')
    real.shorten("worker/guard.py", MARGIN_SECONDS=3600, RUNTIME_LOGS=str(real.folder / "runtime"))
    (real.folder / "runtime").mkdir()
    (real.folder / "runtime/tpu_driver.INFO").write_text("from the runtime")
    real.cloud.write("states", "WAITING_FOR_RESOURCES\n" * 1000)
    flags = ["--capacity=flex-start", "--deadline=1h", f"--create-flag=--metadata-from-file=startup-script={own}"]
    supervisor = real.start("supervise", *TYPE, *UNCHECKED, *flags, *TRAIN)
    real.wait_for(lambda: "is WAITING" in supervisor.output() or supervisor.poll() is not None)
    supervisor.terminate()
    request = real.cloud.request()
    node = request["tpu"]["nodeSpec"][0]["node"]
    assert request["provisioningModel"] == "FLEX_START"
    assert 3500 < float(request["runDuration"]["maxRunDuration"][:-1]) <= 3600

    folders = {"JAXPLAY_GUARD_HOME": str(real.folder / "guard"), "JAXPLAY_GUARD_HOMES": str(real.folder / "nobody")}
    assert beside_the_mock(real, "bash", "-c", node["metadata"]["startup-script"], HOSTNAME="w-0", **folders)[0] == 0
    assert real.cloud.lines("events") == ["create", "delete"] and real.cloud.has("own-script-ran")
    assert "from the runtime" in real.cloud.stored("gs://near/run/logs/w-0.log")
    text = asked(real, "print(records.note(), records.trainer())")
    assert node["labels"]["request"] in text and "deleted itself at its deadline" in text and text.endswith("} {}\n")


def test_the_states_of_a_node_and_an_expired_login_are_told_apart(real):
    real.cloud.create({"tpu": {"nodeSpec": [{"node": {}}]}})
    code = """
for name, text in [("nothing", ""), ("maintenance", ""), ("node", "STOPPED"), ("node", "missing")]:
    (cloud / name).write_text(text)
    print(session.slice.node())
(cloud / "logged-out").touch()
session.slice.look()
"""
    text = asked(real, code)
    assert text.startswith("READY\nunder maintenance\nSTOPPED\nmissing\n") and "gcloud.LoggedOut: " in text


def test_delete_keeps_trying_while_the_slice_is_provisioned(real):
    node = {"labels": {"created-by": "jaxplay"}}
    real.cloud.create({"tpu": {"nodeSpec": [{"node": node}]}})
    real.cloud.write("states", "PROVISIONING\nPROVISIONING\nACTIVE")
    assert "FAILED_PRECONDITION" in real.run("delete", "--ownerless")
    assert real.cloud.lines("events") == ["create", "delete"]


def test_soft_delete_gets_a_warning_and_a_missing_permission_a_refusal(real):
    real.cloud.write("revoked", "roles/tpu.admin")
    text = real.run("supervise", *TYPE, "--skip-check=job", *TRAIN, "--workdir=gs://soft/run", status=1)
    assert "gs://soft keeps deleted checkpoints for 7 days" in text and "lacks tpu.nodes.delete" in text
    real.cloud.write("revoked", "roles/storage.objectAdmin")
    assert "lacks storage.objects.create" in real.run("supervise", *TYPE, "--skip-check=job", *TRAIN, status=1)
    assert real.cloud.lines("events") == []


def test_gcloud_takes_the_flags_for_iap_and_for_the_supervisors_vm(real):
    """The mock has neither, so each command gets as far as the API. gcloud exits with 2 at a flag that it lacks."""
    flags = ("--dry-run", "--tunnel-through-iap")
    text = real.run("supervise", *TYPE, *flags, "--detach=boss@p.iam.gserviceaccount.com", *TRAIN)
    text += real.run("setup", *flags)
    lines = re.findall("^gcloud (?:alpha compute tpus tpu-vm|compute (?:instances|ssh|scp)).*", text, re.MULTILINE)
    commands = {tuple(line.split()[: 6 if "alpha" in line else 3]): shlex.split(line) for line in lines}
    assert len(commands) == 5
    for words in commands.values():
        status, text = beside_the_mock(real, *words)
        assert status == 1 and re.search("mock|NOT_FOUND|not found", text), text
