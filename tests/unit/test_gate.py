import threading

import pytest

from rigfleet.domain.settings import Rollout
from rigfleet.rollout.gate import Gate


def groups(names):
    return [(name,) for name in names]


@pytest.mark.parametrize(
    ("canary", "batch", "waves"),
    [
        (None, 2, ["a", "bc", "de", "f"]),
        ("d", "50%", ["d", "abc", "ef"]),
        ("unchanged", "1%", list("abcdef")),
        (None, "100%", ["a", "bcdef"]),
    ],
)
def test_the_canary_goes_alone_and_each_batch_together(canary, batch, waves):
    # A wave passes its barrier only if all of its hosts are switching at the same time.
    barriers = {wave: threading.Barrier(len(wave), timeout=5) for wave in waves}
    order = []

    def switch(group):
        wave = next(wave for wave in waves if group[0] in wave)
        order.append(wave)
        barriers[wave].wait()
        return True

    assert list(Gate(Rollout(canary, batch, 60)).admit(groups("abcdef"), switch)) == []
    assert order == [wave for wave in waves for _ in wave]


def test_a_failure_holds_back_later_batches_and_later_arrivals():
    gate, tried = Gate(Rollout(None, 2, 60)), []

    def switch(group):
        tried.append(group[0])
        return group != ("b",)

    held = [*gate.admit(groups("abcde"), switch), *gate.admit(groups("z"), switch)]
    assert sorted(tried) == ["a", "b", "c"]
    assert [group for group, _ in held] == groups("dez")
    assert "stopped when b failed" in held[0][1].problem


def test_a_group_with_the_canary_in_it_leads_as_one():
    order = []
    gate = Gate(Rollout("rank1", 1, 60))
    list(gate.admit([("solo",), ("rank0", "rank1")], lambda group: not order.append(group)))
    assert order == [("rank0", "rank1"), ("solo",)]
