import time

from rigfleet.onhost import layout, lease


def test_a_holder_that_stops_renewing_loses_the_host(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "RUNTIME", tmp_path)
    monkeypatch.setattr(lease, "LEASE", tmp_path / "lease.json")
    now = time.monotonic()

    def take(id, after_s):
        monkeypatch.setattr(lease.time, "monotonic", lambda: now + after_s)
        return lease.take(id, f"{id}@desk", "noon")

    assert take("one", 0) is None
    assert take("one", 30) is None
    assert take("two", 60) == {"who": "one@desk", "since": "noon"}
    assert take("two", 30 + lease.LIFETIME_S + 1) is None
    assert take("one", 80) == {"who": "two@desk", "since": "noon"}
