"""The cache requeues the workloads that read what changed, and throttles a change that many of them read."""

import asyncio

from kube.test_queue import turns
from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.operator.watching.cache import Cache
from rayop.operator.watching.subscriptions import THROTTLE_SECONDS_PER_READER

A = Key("RayJob", "a", "j")


def cache_with_readers(queue, size):
    """Each workload has read one object that all share, and one of its own."""
    cache = Cache(transport=None, queue=queue)
    for name in map(str, range(size)):
        read = Reader(cache.store)
        read.get(kinds.PRIORITY_CLASS, "", "shared")
        read.get(kinds.JOB, "a", name)
        cache.subscribe(A._replace(name=name), read.topics)
    return cache


def test_a_change_that_many_read_holds_up_no_workload_with_news_of_its_own():
    async def check():
        cache = cache_with_readers(queue := WorkQueue(1, 1), 100)
        cache.on_update(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}})
        for name in ("70", "30"):
            cache.on_update(kinds.JOB, {"metadata": {"namespace": "a", "name": name}})
        served = [int(key.name) for key in turns(queue, 100)]
        assert served[:2] == [70, 30]
        assert sorted(served) == list(range(100))

    asyncio.run(check())


def test_many_readers_are_throttled_and_miss_no_change():
    async def check():
        cache = cache_with_readers(queue := WorkQueue(1, 1), 20)
        cache.on_update(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}, "value": 1})
        assert len(set(turns(queue, 20))) == 20
        cache.on_update(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}, "value": 2})
        assert len(queue) == 0
        await asyncio.wait_for(queue.take(), 30)
        assert len(queue) == 19

    asyncio.run(check())


def test_one_update_requeues_many_readers_once():
    async def check():
        cache = cache_with_readers(queue := WorkQueue(1, 1), 20)
        cache.store.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}, "value": 1})
        cache.on_update(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}, "value": 2})
        assert len(set(turns(queue, 20))) == 20
        await asyncio.sleep(2 * 20 * THROTTLE_SECONDS_PER_READER)  # timers fire in order, so the throttle has ended
        assert len(queue) == 0

    asyncio.run(check())


def test_a_shared_cluster_is_not_throttled_with_the_jobs_that_run_on_it():
    async def check():
        cache, shared = Cache(None, queue := WorkQueue(1, 1)), Key("RayCluster", "a", "c")
        read = Reader(cache.store)
        read.pod_indexes(kinds.POD, "a", "c")
        for key in (shared, *(A._replace(name=str(n)) for n in range(20))):
            cache.subscribe(key, read.topics)
        for name, woken in (("p", 21), ("q", 1)):
            cache.on_update(
                kinds.POD, {"metadata": {"namespace": "a", "name": name, "labels": {"ray.io/cluster": "c"}}}
            )
            assert len(queue) == woken
            assert [*turns(queue, woken)][:1] == [shared]

    asyncio.run(check())


def job(name, state):
    return {"metadata": {"namespace": "a", "name": name, "uid": name}, "status": {"jobDeploymentStatus": state}}


def cluster_of(name):
    owner = {"kind": "RayJob", "name": name, "uid": name, "controller": True}
    return {"metadata": {"namespace": "a", "name": f"{name}-c", "uid": f"{name}-c", "ownerReferences": [owner]}}


def test_after_a_start_finished_jobs_wait_for_new_ones_unless_they_have_a_cluster_or_are_being_deleted():
    cache = Cache(None, queue := WorkQueue(1, 1))
    cache.store.put(kinds.RAY_CLUSTER, cluster_of("90"))
    for n in range(100):
        cache.on_update(kinds.RAY_JOB, job(str(n), ("Complete", "Failed")[n % 2]))
    cache.on_update(kinds.RAY_CLUSTER, cluster_of("80"))
    deleted = job("70", "Complete")
    deleted["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
    cache.on_update(kinds.RAY_JOB, deleted)
    cache.on_update(kinds.RAY_JOB, job("new", ""))
    served = [key.name for key in turns(queue, 101)]
    assert served[:4] == ["90", "80", "70", "new"]
    assert len(set(served)) == 101
