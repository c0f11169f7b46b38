"""An informer backs off from watches that end with nothing, and never from those that deliver."""

import asyncio
import contextlib
from types import SimpleNamespace

import orjson
import pytest

from rayop.api import kinds
from rayop.kube import informer

WATCHES = 20


class ShortWatches:
    """An API server with no pods, that ends each watch at once."""

    def __init__(self, delivers):
        self.delivers, self.watches = delivers, 0

    async def pages(self, kind, namespace):
        yield {"metadata": {"resourceVersion": "1"}, "items": []}

    @contextlib.asynccontextmanager
    async def open(self, method, path, query):
        self.watches += 1
        if self.watches > WATCHES:
            raise EOFError
        yield SimpleNamespace(status=200, content=SimpleNamespace(iter_any=self.events))

    async def events(self):
        if self.delivers:
            pod = {"metadata": {"name": "p", "resourceVersion": str(1 + self.watches)}}
            yield orjson.dumps({"type": "MODIFIED", "object": pod}) + b"\n"


@pytest.mark.parametrize(("delivers", "backoffs"), [(True, 0), (False, WATCHES)])
def test_a_watch_that_keeps_ending_is_backed_off_from_only_if_it_delivers_nothing(monkeypatch, delivers, backoffs):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(informer.asyncio, "sleep", sleep)
    monkeypatch.setattr(informer, "time", SimpleNamespace(monotonic=lambda: 0))
    handler = SimpleNamespace(on_update=lambda *_: None, on_listed=lambda *_: None)
    with pytest.raises(EOFError):
        asyncio.run(informer.Informer(ShortWatches(delivers), kinds.POD, "", handler).run())
    assert len(pauses) == WATCHES
    assert sum(pause > 0 for pause in pauses) == backoffs
