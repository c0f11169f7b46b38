"""However many dashboards send large replies, the operator holds few of them at once."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

from rayop.cache.pod import NO_AUTH
from rayop.config.settings import Config
from rayop.kinds.service.serve.polls import ServeRequest
from rayop.kube.runtime import REAL
from rayop.operator.polling.http_dashboard import HttpDashboard
from rayop.operator.polling.pollers.serve import ServePoller
from rayop.reconcile.polls import DashboardAddress

MIB = 2**20
REQUEST = ServeRequest(subject="head", dashboard=DashboardAddress("ns", "svc", 8265, NO_AUTH), config="")


class Slow:
    """A dashboard behind the API server's proxy, which keeps its last byte back until `ends` is set."""

    def __init__(self, mebibytes, ends, turns):
        self.mebibytes, self.ends, self.read = mebibytes, ends, 0
        config = Config.model_validate({"useKubernetesProxy": True})
        self.task = asyncio.create_task(ServePoller(HttpDashboard(None, self, config, turns), REAL).poll(REQUEST))

    async def _chunks(self):
        yield json.dumps({"applications": {}}).encode()
        for _ in range(self.mebibytes):
            self.read += 1
            yield b" " * MIB
        await self.ends.wait()
        yield b""

    @contextlib.asynccontextmanager
    async def open(self, *_):
        yield SimpleNamespace(status=200, content=SimpleNamespace(readany=self._chunks().__anext__))


def test_they_take_turns_and_a_small_reply_waits_for_none():
    async def play():
        turns, ends, at_once = asyncio.Semaphore(2), asyncio.Event(), asyncio.Event()
        at_once.set()
        large = [Slow(14, ends, turns) for _ in range(6)]
        assert not (await Slow(0, at_once, turns).task).error
        assert [each.read for each in large] == [14, 14, 1, 1, 1, 1]

        large[0].task.cancel()
        large[1].task.cancel()
        ends.set()
        assert [(await each.task).error for each in large[2:]] == [""] * 4
        assert "larger than 16 MiB" in (await Slow(17, ends, turns).task).error
        assert not turns.locked()

    asyncio.run(play())
