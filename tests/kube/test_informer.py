"""An informer backs off from watches that end with nothing, and never from those that deliver."""

import asyncio
import contextlib
from types import SimpleNamespace

import orjson
import pytest

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.kube import informer
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind
from rayop.kube.queue import WorkQueue
from rayop.operator.watching.informed_cache import InformedCache

WATCHES = 20


class ShortWatches:
    """An API server with no pods, that ends each watch at once."""

    def __init__(self, delivers):
        self.delivers, self.watches = delivers, 0

    def served(self, kind):
        return kind

    async def pages(self, kind, namespace, managed_fields):
        yield await self.call()

    async def call(self, *_, **__):
        return {"metadata": {"resourceVersion": "1"}, "items": []}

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


class Failing(ShortWatches):
    """It answers every list with one status, and a second passes each time."""

    def __init__(self, status, lists):
        self.status, self.lists, self.now, self.credentials = status, lists, 0, SimpleNamespace()

    def served(self, kind):
        return kind

    async def pages(self, kind, namespace, managed_fields):
        if self.now == self.lists:
            raise EOFError
        self.now += 1
        raise ApiError(self.status, "conversion webhook failed")
        yield


@pytest.mark.parametrize(
    ("status", "lists", "given_up"), [(500, 9, True), (429, 9, True), (400, 9, True), (500, 2, False), (0, 9, False)]
)
def test_a_kind_whose_lists_keep_failing_is_unavailable_and_the_operator_goes_on(monkeypatch, status, lists, given_up):
    server, queue = Failing(status, lists), Kind("example.com/v1", "Queue", "queues", namespaced=False)
    monkeypatch.setattr(informer, "time", SimpleNamespace(monotonic=lambda: server.now))
    monkeypatch.setattr(informer.random, "uniform", lambda *_: 0)
    cache = InformedCache(server, WorkQueue(1, 1), [])
    watch = informer.Informer(server, queue, "", cache)
    with pytest.raises(EOFError):
        asyncio.run(watch.run())
    assert watch.synced.is_set() == given_up
    assert ("conversion webhook failed" in Reader(cache.store).unavailable(queue, "")) == given_up
    assert watch.last_contact == (lists if status else 0)
    assert not cache.why_undecidable()


class SilentWatch(ShortWatches):
    """Its first watch reports nothing, and never ends."""

    async def events(self):
        self.watches = WATCHES
        self.opened()
        await asyncio.Event().wait()
        yield


@pytest.mark.parametrize(("silence", "writes"), [(0.01, False), (3600, True)])
def test_a_silent_watch_is_started_again_and_sooner_after_our_own_write(monkeypatch, silence, writes):
    monkeypatch.setattr(informer, "SILENCE_SECONDS", silence)
    monkeypatch.setattr(informer, "OWN_WRITE_SECONDS", 0.01)
    server = SilentWatch(delivers=False)
    watcher = informer.Informer(server, kinds.POD, "", SimpleNamespace(on_listed=lambda *_: None))
    server.opened = watcher.expect_event if writes else lambda: None
    with pytest.raises(EOFError):  # from the second watch
        asyncio.run(asyncio.wait_for(watcher.run(), 30))


class Scripted(ShortWatches):
    """It has one Service, and each list gives the next pair of versions: the list's and the Service's.

    Four watches a second fail, each with the next error, and the later ones open."""

    def __init__(self, errors, versions):
        super().__init__(delivers=False)
        self.errors, self.versions, self.now, self.lists = list(errors), versions, 0, 0

    async def call(self, *_, **__):
        of_list, of_service = self.versions[min(self.lists, len(self.versions) - 1)]
        self.lists += 1
        service = {"metadata": {"namespace": "a", "name": "s", "uid": "u", "resourceVersion": str(of_service)}}
        return {"metadata": {"resourceVersion": str(of_list)}, "items": [service]}

    def open(self, method, path, query):
        if not self.errors:
            return super().open(method, path, query)
        self.now += 0.25
        raise self.errors.pop(0)


def run_through(server, monkeypatch):
    monkeypatch.setattr(informer, "time", SimpleNamespace(monotonic=lambda: server.now))
    monkeypatch.setattr(informer.random, "uniform", lambda *_: 0)
    cache = InformedCache(server, WorkQueue(1, 1), [])
    watch = cache.watches[kinds.SERVICE, ""] = informer.Informer(server, kinds.SERVICE, "", cache)
    with contextlib.suppress(EOFError):
        asyncio.run(watch.run())


@pytest.mark.parametrize(("status", "tries", "lists"), [(429, 200, 1), (429, 280, 2), (0, 2, 1), (0, 5, 2)])
def test_a_throttled_watch_or_a_broken_one_costs_a_list_only_if_that_lasts(monkeypatch, status, tries, lists):
    run_through(server := Scripted([ApiError(status, "no")] * tries, [(100, 90)]), monkeypatch)
    assert server.lists == lists


@pytest.mark.parametrize(
    ("errors", "restored"),
    [
        ([ApiError(0, "refused")] * 5, (50, 40)),
        ([ApiError(503, "no backend")] * 5, (120, 40)),
        ([ApiError(410, "too old")], (10**9, 40)),
        ([TimeoutError()], (50, 40)),
    ],
    ids=["behind us", "has caught up", "told to jump ahead", "only silence"],
)
def test_a_restored_etcd_is_found_out_and_one_that_moved_on_is_not_taken_for_it(monkeypatch, errors, restored):
    run_through(Scripted(errors, [(100, 90), (120, 90)]), monkeypatch)
    with pytest.raises(informer.Rewound, match="went back"):
        run_through(Scripted(errors, [(100, 90), restored]), monkeypatch)
