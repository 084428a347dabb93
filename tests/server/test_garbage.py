import gc
import sys
import weakref

import pytest

from chatloom.server.operations import garbage


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def collector():
    thresholds, collector = gc.get_threshold(), garbage.GarbageCollector()
    collector.take_over()
    yield collector
    gc.unfreeze()
    gc.set_threshold(*thresholds)


@pytest.mark.parametrize("becomes_idle", [True, False])
def test_old_garbage_is_collected_when_the_server_is_idle_or_else_after_a_delay(
    collector, monkeypatch, becomes_idle
):
    cycle = Cycle()
    is_alive = weakref.ref(cycle)
    gc.collect()  # it joins the oldest generation
    del cycle
    collector.collect_if_due(idle_seconds=600)
    assert is_alive()  # the heap has not grown

    large_run = [[] for _ in range(sys.getallocatedblocks() // 2)]
    collector.collect_if_due(idle_seconds=0)
    assert is_alive()
    if not becomes_idle:
        later = garbage.monotonic() + 600
        monkeypatch.setattr(garbage, "monotonic", lambda: later)
    collector.collect_if_due(idle_seconds=600 if becomes_idle else 0)
    assert not is_alive()
    del large_run
