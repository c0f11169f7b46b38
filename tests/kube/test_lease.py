"""A leader outlives one renewal that hangs, but not a server that stays silent."""

import asyncio

import pytest

from rayop.kube import lease


class SkippingLoop(asyncio.SelectorEventLoop):
    """Where it would wait, its clock jumps."""

    now = 0.0

    def __init__(self):
        super().__init__()
        self._selector.select = self.skip

    def skip(self, seconds):
        self.now += seconds
        return []

    def time(self):
        return self.now

    monotonic = time


class Server:
    def __init__(self, hanging):
        self.hanging, self.writes, self.stored = hanging, 0, None

    async def get(self, *_):
        return self.stored

    async def call(self, method, path, body):
        self.writes += 1
        if self.writes in self.hanging:
            await asyncio.Event().wait()
        self.stored = body
        return body


@pytest.mark.parametrize(("hanging", "leads_for"), [({2, 5}, 60), (range(2, 100), lease.RENEW_DEADLINE_SECONDS)])
def test_a_renewal_that_hangs_is_tried_again_until_the_deadline(monkeypatch, hanging, leads_for):
    async def lead():
        monkeypatch.setattr(lease, "time", loop := asyncio.get_running_loop())
        held = lease.Lease(Server(hanging), "ns", "name")
        await held.acquire()
        await asyncio.wait([asyncio.create_task(held.hold())], timeout=60)
        return loop.time()

    with asyncio.Runner(loop_factory=SkippingLoop) as runner:
        assert runner.run(lead()) == leads_for
