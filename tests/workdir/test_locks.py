import os
import threading

import pytest

from jaxplay.workdir import locks


def test_a_heartbeat_keeps_others_out_only_while_it_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.3)
    with locks.heartbeat(tmp_path), pytest.raises(locks.Taken), locks.heartbeat(tmp_path):
        pass
    assert not any(tmp_path.iterdir())
    (tmp_path / locks.HEARTBEAT).write_text("of a trainer that was killed")
    with locks.heartbeat(tmp_path):
        assert "killed" not in (tmp_path / locks.HEARTBEAT).read_text()


def test_a_holder_that_was_taken_for_dead_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(os, "kill", lambda pid, number: stopped.set())
    stopped = threading.Event()
    with locks.heartbeat(tmp_path):
        for _ in range(200):
            (tmp_path / locks.HEARTBEAT).write_text("another's")
            if stopped.wait(0.1):
                break
    assert stopped.is_set() and (tmp_path / locks.HEARTBEAT).read_text() == "another's"
