"""What the operator lets go of while it runs."""

import asyncio
import gc
import weakref

import pytest

from rayop.operator import reconciler
from rayop.operator.polling.tasks import RepeatingTask
from rayop.testing import Harness, group, ray_cluster


@pytest.mark.parametrize(("pods_start", "seconds", "kept"), [(True, 6, "ac"), (True, 4, "abc"), (False, 11, "abc")])
def test_the_memo_of_the_quietest_running_workload_is_dropped(monkeypatch, pods_start, seconds, kept):
    monkeypatch.setattr(reconciler, "MAX_QUIET_MEMOS", 2)
    harness = Harness()
    harness.starts_pods = pods_start
    harness.add(*(ray_cluster(name) for name in "abc"))
    cluster = harness._cluster
    a, b, c = cluster.workloads()
    cluster.runtime.advance(seconds)
    states = cluster._reconciler._states
    cluster.reconcile(a)
    assert "".join(key.name for key in (a, b, c) if states[key].memo) == kept

    harness.add(ray_cluster("b", groups=[group(replicas=5)]))
    assert len(harness.pods("workers")) == 2 + 5 + 2


def test_a_cancelled_poll_is_freed_without_the_garbage_collector():
    class Poll:
        def __init__(self, tasks):
            self.sent = asyncio.Event()
            self.repetition = RepeatingTask(tasks, self.send)

        async def send(self):
            self.sent.set()

    async def cancelled():
        async with asyncio.TaskGroup() as tasks:
            poll = Poll(tasks)
            await poll.sent.wait()
            poll.repetition.cancel()
        return weakref.ref(poll)

    gc.disable()
    try:
        assert asyncio.run(cancelled())() is None
    finally:
        gc.enable()
