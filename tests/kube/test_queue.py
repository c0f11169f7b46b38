"""The work queue loses no wake-up, runs a key once at a time, and shares turns between namespaces."""

import asyncio
from collections import Counter

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.kube.queue import PATIENT_EVERY, Key, WorkQueue
from rayop.operator.cache import REST, Cache

A, B = Key("RayJob", "a", "j"), Key("RayJob", "b", "j")
KEYS = st.builds(Key, st.just("RayJob"), st.sampled_from("abc"), st.sampled_from("xyz"))


def offered(queue):
    """What `take` gives without waiting."""
    taking = queue.take()
    try:
        taking.send(None)
    except StopIteration as taken:
        return taken.value
    taking.close()
    return None


@seed(1)
@settings(deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(["add", "patient", "take", "done"]), KEYS), min_size=20, max_size=80))
def test_every_added_key_gets_one_later_turn_within_the_limits(steps):
    async def check():
        queue, owed, active = WorkQueue(per_namespace=2, total=3), set(), []
        for step, key in steps + [("done", A), ("take", A)] * 15:
            if step in ("add", "patient"):
                queue.add(key, patient=step == "patient")
                owed.add(key)
            elif step == "done" and active:
                queue.done(active.pop(0))
            elif step == "take":
                busy = Counter(each.namespace for each in active)
                free = {each for each in owed if each not in active and busy[each.namespace] < 2 and len(active) < 3}
                taken = offered(queue)
                assert taken in (free or {None})
                owed.discard(taken)
                active += [taken] if taken else []
            assert (len(queue), queue.active) == (len(owed), len(active))
        assert not owed

    asyncio.run(check())


def turns(queue, count):
    for _ in range(count):
        queue.done(key := offered(queue))
        yield key


def test_a_crowded_namespace_does_not_keep_another_waiting():
    queue = WorkQueue(1, 1)
    for n in range(100):
        queue.add(A._replace(name=str(n)))
    queue.add(B)
    assert B in list(turns(queue, 2))


def test_a_patient_key_lets_others_go_first_but_is_not_starved():
    queue = WorkQueue(1, 1)
    queue.add(A, patient=True)
    for n in range(100):
        queue.add(A._replace(name=str(n)))
    assert list(turns(queue, PATIENT_EVERY)).index(A) == PATIENT_EVERY - 1


def crowd(queue, size):
    """Each has read one object that all share, and one of its own."""
    cache = Cache(client=None, queue=queue, namespaces=())
    for name in map(str, range(size)):
        read = Reader(cache.store)
        read.get(kinds.PRIORITY_CLASS, "", "shared")
        read.get(kinds.JOB, "a", name)
        cache.subscribe(A._replace(name=name), read.topics)
    return cache


def test_a_change_that_wakes_a_crowd_holds_up_no_workload_with_news_of_its_own():
    async def check():
        cache = crowd(queue := WorkQueue(1, 1), 100)
        cache.saw(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}})
        for name in ("70", "30"):
            cache.saw(kinds.JOB, {"metadata": {"namespace": "a", "name": name}})
        served = [int(key.name) for key in turns(queue, 100)]
        assert served[:2] == [70, 30]
        assert sorted(served) == list(range(100))

    asyncio.run(check())


def test_a_crowd_rests_between_changes_and_misses_none():
    async def check():
        cache = crowd(queue := WorkQueue(1, 1), 20)
        cache.saw(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}, "value": 1})
        assert len(set(turns(queue, 20))) == 20
        cache.saw(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}, "value": 2})
        assert len(queue) == 0
        await asyncio.wait_for(queue.take(), 30)
        assert len(queue) == 19

    asyncio.run(check())


def test_one_update_wakes_a_crowd_once():
    async def check():
        cache = crowd(queue := WorkQueue(1, 1), 20)
        cache.store.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}, "value": 1})
        cache.saw(kinds.PRIORITY_CLASS, {"metadata": {"name": "shared"}, "value": 2})
        assert len(set(turns(queue, 20))) == 20
        await asyncio.sleep(2 * 20 * REST)  # timers fire in order, so the rest is over by then
        assert len(queue) == 0

    asyncio.run(check())


def test_a_shared_cluster_does_not_rest_with_the_jobs_that_run_on_it():
    async def check():
        cache, shared = Cache(None, queue := WorkQueue(1, 1), ()), Key("RayCluster", "a", "c")
        read = Reader(cache.store)
        read.pod_indexes(kinds.POD, "a", "c")
        for key in (shared, *(A._replace(name=str(n)) for n in range(20))):
            cache.subscribe(key, read.topics)
        for name, woken in (("p", 21), ("q", 1)):
            cache.saw(kinds.POD, {"metadata": {"namespace": "a", "name": name, "labels": {"ray.io/cluster": "c"}}})
            assert len(queue) == woken
            assert [*turns(queue, woken)][:1] == [shared]

    asyncio.run(check())


def test_a_timer_wakes_a_waiting_taker_unless_it_was_cancelled():
    async def check():
        queue = WorkQueue(1, 2)
        queue.add_after(A, 0.001)
        queue.add_after(A, None)
        queue.add_after(B, 3600)
        queue.add_after(B, 0.02)
        assert await asyncio.wait_for(queue.take(), 30) == B
        assert len(queue) == 0

    asyncio.run(check())
