"""The guard's view of a real job's files. test_weeks.py has its decisions, and test_real_gcloud.py its calls."""

import time

import pytest

from tests.tpu_scripts.laptop import TRAIN
from tpu_scripts.worker import guard


@pytest.fixture
def worker(ready, monkeypatch, tmp_path):
    (tmp_path / "runtime").mkdir()
    monkeypatch.setattr(guard, "RUNTIME_LOGS", tmp_path / "runtime")
    monkeypatch.setattr(guard, "__file__", tmp_path / "guard.py")
    monkeypatch.setattr(guard, "_call", lambda *words: calls.append(words))
    calls, worker = [], guard.Worker(ready.cloud.home(0))
    worker.calls = calls
    return worker


def test_a_slice_goes_once_its_job_has_been_over_for_a_while_even_across_a_reboot(ready, worker):
    orders = guard.Orders("projects/p/x", "token", time.time() + 1e6, 1500, "")
    ready.run("launch", *TRAIN)
    guard.Guard(orders, worker).look(time.time() + 1e5)
    ready.end_job(0, 0)
    ready.wait_for(lambda: not worker.job().is_running)
    guard.Guard(orders, worker).look(time.time() + 1400)
    assert [method for method, *_ in worker.calls] == ["POST"] * 4  # The log and the pulse, twice.

    guard.Guard(orders, worker).look(time.time() + 1510)
    log, note, deletion = worker.calls[4:]
    assert "near/o?uploadType=media&name=run%2Flogs%2F" in log[2] and b"exit status 0" in log[3]
    assert b'"state": "finished"' in note[3] and deletion == ("DELETE", "tpu", "v2/projects/p/x?force=true")


def test_logs_are_bounded_in_place_and_a_link_is_not_followed(worker, monkeypatch, tmp_path):
    monkeypatch.setattr(guard, "LARGEST_LOG", 2**19)
    (tmp_path / "other").write_bytes(b"x" * 2**20)
    (tmp_path / "runtime/link").symlink_to(tmp_path / "other")
    with (tmp_path / "runtime/driver").open("ab", buffering=0) as log:
        log.write(b"x" * 2**20 + b"end")
        worker.trim_logs()
        log.write(b" and on")
    text = (tmp_path / "runtime/driver").read_bytes()
    assert len(text) == guard.SAVED_BYTES + 7 and text.endswith(b"end and on")
    assert (tmp_path / "other").stat().st_size == 2**20


def test_a_job_that_has_outlasted_its_own_watchdog_is_idle(ready, worker):
    own = guard.Guard(guard.Orders("x", "token", time.time() + 1e6, 1500, ""), worker)
    ready.run("launch", *TRAIN)
    for patience, deletes in [("0", False), ("7200", False), ("900", True)]:
        (ready.cloud.home(0) / ".jaxplay/job/advanced").write_text(patience)
        own.look(time.time() + 1510)
        assert (worker.calls[-1][0] == "DELETE") == deletes

    (ready.cloud.home(0) / ".jaxplay/job/advanced").write_text("0")  # The deletion failed, and work goes on.
    own.look(time.time() + 1520)
    assert "ended.json" in worker.calls[-1][2] and worker.calls[-1][3] == b"{}"
