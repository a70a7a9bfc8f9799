"""The real gcloud, against the mock API and a stub ssh, in a network namespace that has only loopback."""

import subprocess

import pytest

from tests.tpu_scripts.laptop import AWKWARD, TRAIN, TYPE

pytestmark = pytest.mark.slow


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
    supervisor = real.start("supervise", "--type=v5e-64", "--max-crashes=1", *TRAIN, *AWKWARD)
    real.wait_for(lambda: "The job is running" in supervisor.output() or supervisor.poll() is not None)
    assert supervisor.poll() is None, supervisor.output()
    request = real.cloud.request()
    (spec,) = request["tpu"]["nodeSpec"]
    assert request["spot"] == {}
    assert spec["nodeId"] == "pod"
    assert (spec["node"]["acceleratorType"], spec["node"]["runtimeVersion"]) == ("v5litepod-64", "v2-alpha-tpuv5-lite")

    real.cloud.preempt()
    real.wait_for_starts(2)
    assert real.arguments(0) == real.arguments(1) == [*TRAIN[1:], *AWKWARD]
    everything = (path for path in real.folder.rglob("*") if path.is_file())
    holders = sorted(path for path in everything if token.encode() in path.read_bytes())
    assert holders == [real.cloud.home(worker) / ".jaxplay/hf_token" for worker in (0, 1)]

    real.end_job(0, 0)
    assert "The job has finished" in real.ends(supervisor)
    assert real.cloud.lines("events") == ["create", "delete"] * 2


def test_the_scripts_one_by_one(real):
    extra = ["--create-flag=--network=net", "--create-flag=--labels=a=b", "--create-flag", "--runtime-version=newer"]
    real.run("create", *TYPE, "--capacity=reserved", *extra)
    request = real.cloud.request()
    node = request["tpu"]["nodeSpec"][0]["node"]
    assert "spot" not in request
    assert request["reservationName"] == "projects/p/locations/us-east5-b/reservations/-"
    assert (node["networkConfig"]["network"], node["runtimeVersion"]) == ("net", "newer")

    real.run("setup")
    assert "gs://far is in europe-west4 but" in real.run("launch", "--", "doctor", "--workdir=gs://far", status=1)
    real.run("launch", "--", "doctor", "--workdir=gs://dual/run")
    real.wait_for_starts(1)
    assert "w-1: training on w-1" in real.run("logs", "--worker=1")
    real.run("stop")
    assert "w-0: stopped (exit status 143)\nw-1: stopped (exit status 143)" in real.run("status")

    real.cloud.write("states", "FAILED")
    assert "pod: FAILED, reserved v6e-32 (no capacity)" in real.run("status")
    real.environment["CLOUDSDK_CORE_ACCOUNT"] = "bob@example.com"
    assert "you are bob_example_com-" in real.run("delete", status=1)
    del real.environment["CLOUDSDK_CORE_ACCOUNT"]
    real.run("delete")
    assert real.cloud.lines("events") == ["create", "delete"]


def test_a_slice_without_the_label_is_not_deleted(real):
    real.cloud.create({"tpu": {"nodeSpec": [{"node": {"acceleratorType": "v6e-32"}}]}})
    assert "did not create it" in real.run("delete", status=1)
    assert real.cloud.lines("events") == ["create"]
