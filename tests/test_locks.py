import pytest

from jaxplay import locks


def test_a_heartbeat_keeps_others_out_only_while_it_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.3)
    with locks.heartbeat(tmp_path), pytest.raises(locks.Taken), locks.heartbeat(tmp_path):
        pass
    assert not any(tmp_path.iterdir())
    (tmp_path / locks.HEARTBEAT).write_text("of a trainer that was killed")
    with locks.heartbeat(tmp_path):
        assert "killed" not in (tmp_path / locks.HEARTBEAT).read_text()
