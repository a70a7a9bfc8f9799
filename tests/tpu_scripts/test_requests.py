import pytest

from tests.tpu_scripts.laptop import TRAIN, TYPE


def test_create_waits_in_the_queue_and_can_be_repeated(laptop):
    laptop.cloud.write("states", "WAITING_FOR_RESOURCES\nPROVISIONING\nACTIVE")
    text = laptop.run("create", *TYPE)
    assert text.index("WAITING_FOR_RESOURCES") < text.index("PROVISIONING") < text.index("ACTIVE")
    laptop.run("create", *TYPE)
    assert "exists as spot v6e-32, not spot v6e-8" in laptop.run("create", "--type=v6e-8", status=1)
    assert "not reserved v6e-32" in laptop.run("create", *TYPE, "--capacity=reserved", status=1)
    assert laptop.cloud.lines("events") == ["create"]


def test_create_reports_a_failure_and_replaces_dead_requests(laptop):
    laptop.cloud.write("states", "FAILED")
    assert "no capacity" in laptop.run("create", *TYPE, status=1)
    assert "pod is FAILED (no capacity), not ACTIVE" in laptop.run("setup", status=1)
    laptop.run("create", *TYPE)
    laptop.cloud.write("states", "SUSPENDING\nSUSPENDED")
    laptop.run("create", *TYPE)
    assert laptop.cloud.lines("events") == ["create", "delete", "create", "delete", "create"]


def test_delete_tells_a_missing_slice_from_a_failed_look_up(laptop):
    laptop.run("create", *TYPE)
    laptop.cloud.write("offline")
    assert "PERMISSION_DENIED" in laptop.run("delete", status=1)
    laptop.cloud.remove("offline")
    laptop.run("delete")
    assert "There is no slice pod" in laptop.run("delete")
    assert laptop.cloud.lines("events") == ["create", "delete"]


@pytest.mark.parametrize("state", ["ACTIVE", "SUSPENDED"])
def test_a_slice_without_the_label_is_left_alone(laptop, state):
    laptop.cloud.create({"tpu": {"nodeSpec": [{"node": {"acceleratorType": "v6e-32"}}]}})
    laptop.cloud.set_state(state)
    for words in [("delete",), ("create", *TYPE), ("supervise", *TYPE, *TRAIN), ("stop",)]:
        assert "did not create it" in laptop.run(*words, status=1)
    assert laptop.cloud.lines("events") == ["create"]


def test_a_bucket_in_another_region_is_refused_before_anything_is_created(laptop):
    for words, message in [
        (["--workdir=gs://far/run"], "gs://far is in europe-west4 but the slice is in us-east5"),
        (["--workdir", "gs://near/run", "--config.data.corpus=gs://multi/c.jsonl"], "gs://multi is in us but"),
        (["--workdir", "gs://prefix/run"], "gs://prefix is in us-east50"),
        (["--workdir", "gs://missing/run"], "Could not find where gs://missing is"),
    ]:
        assert message in laptop.run("launch", "--", "train", "demo", *words, status=1)
    assert "--allow-remote-bucket" in laptop.run("supervise", *TYPE, "--", "doctor", "--workdir=gs://far", status=1)
    assert laptop.cloud.lines("events") == []


CHANGING = [("delete",), ("create", *TYPE), ("supervise", *TYPE, *TRAIN), ("stop",), ("setup",), ("launch", *TRAIN)]


def test_a_colleagues_slice_is_left_alone(laptop):
    laptop.run("create", *TYPE)
    laptop.cloud.set_state("SUSPENDED")
    laptop.cloud.write("account", "ann.example@com")  # It differs only in what a label cannot hold.
    for script, *words in CHANGING:
        assert "belongs to ann_example_com-" in laptop.run(script, "--ownerless", *words, status=1)
    assert "SUSPENDED" in laptop.run("status")
    assert laptop.cloud.lines("events") == ["create"]


def test_a_slice_that_names_no_owner_needs_the_users_word(laptop):
    node = {"acceleratorType": "v6e-32", "labels": {"created-by": "jaxplay", "capacity": "spot"}}
    laptop.cloud.create({"tpu": {"nodeSpec": [{"node": node}]}})
    assert "add --ownerless" in laptop.run("delete", status=1)
    laptop.run("delete", "--ownerless")
    assert laptop.cloud.lines("events") == ["create", "delete"]


def test_without_the_alpha_component_a_slice_gets_no_notice_of_maintenance(laptop):
    laptop.cloud.write("no-alpha")
    assert "components install alpha" in laptop.run("create", *TYPE, "--capacity=flex-start", status=1)
    laptop.run("create", *TYPE)
    (line,) = (line for line in laptop.cloud.lines("command_lines") if " create " in line)
    assert line.startswith("gcloud compute") and "autocheckpoint" not in line


def test_permissions_that_cannot_be_read_get_a_warning_and_missing_ones_a_refusal(laptop):
    laptop.cloud.write("revoked", "roles/compute.instanceAdmin.v1")
    text = laptop.run("supervise", *TYPE, "--detach=boss@p.iam.gserviceaccount.com", *TRAIN, status=1)
    assert "boss@p.iam.gserviceaccount.com lacks compute.instances.delete" in text
    laptop.cloud.write("revoked", "roles/iam.serviceAccountUser")
    assert "actAs" in laptop.run("supervise", *TYPE, "--detach=boss@p.iam.gserviceaccount.com", *TRAIN, status=1)
    other = "--create-flag=--service-account=other@p.iam.gserviceaccount.com"
    assert "other@p.iam.gserviceaccount.com lacks tpu.nodes.delete" in laptop.run("create", *TYPE, other, status=1)
    assert laptop.cloud.lines("events") == []
    laptop.run("create", *TYPE, other, "--skip-check=permissions")
    laptop.run("delete")
    laptop.cloud.write("secret-policy")
    assert "not known that the slice can delete itself" in laptop.run("create", *TYPE, other)
