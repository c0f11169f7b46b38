"""The work queue loses no wake-up, runs a key once at a time, and shares turns between namespaces."""

import asyncio
from collections import Counter

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rayop.kube.queue import BACKGROUND_EVERY, PATIENT_EVERY, QUICK_SECONDS, Key, WorkQueue
from rayop.offline.runtime import ManualRuntime

A, B = Key("RayJob", "a", "j"), Key("RayJob", "b", "j")
STEPS = ["add", "patient", "background", "take", "done"]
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
@given(st.lists(st.tuples(st.sampled_from(STEPS), KEYS), min_size=20, max_size=80))
def test_every_added_key_gets_one_later_turn_within_the_limits(steps):
    async def check():
        queue, owed, active = WorkQueue(per_namespace=2, total=3), set(), []
        for step, key in steps + [("done", A), ("take", A)] * 15:
            if step in ("add", "patient"):
                queue.add(key, patient=step == "patient")
                owed.add(key)
            elif step == "background":
                queue.add_to_background(key)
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


def test_a_namespace_uses_a_quarter_of_its_limit_and_the_rest_only_as_work_turns_out_slow():
    async def check():
        clock = ManualRuntime(0, seed=0)
        queue = WorkQueue(20, 80, clock)
        for n in range(100):
            queue.add(A._replace(name=str(n)))

        async def take_all():
            while True:
                await queue.take()

        taker, counts = asyncio.create_task(take_all()), []
        for _ in range(5):
            await asyncio.sleep(0)
            counts.append(queue.active)
            clock.advance(QUICK_SECONDS)
        taker.cancel()
        assert counts == [5, 10, 15, 20, 20]

    asyncio.run(check())


@pytest.mark.parametrize(("round_trip", "at_once"), [(0.005, 4), (0.08, 8), (0.2, 16)])
def test_the_further_away_the_server_is_the_more_quick_work_runs_at_once(round_trip, at_once):
    async def check():
        queue = WorkQueue(16, 64, ManualRuntime(0, seed=0))
        queue.round_trip = lambda: round_trip
        for n in range(100):
            queue.add(A._replace(name=str(n)))
        while offered(queue):
            pass
        assert queue.active == at_once

    asyncio.run(check())


def test_a_patient_key_lets_others_go_first_but_is_not_starved():
    queue = WorkQueue(1, 1)
    queue.add(A, patient=True)
    for n in range(100):
        queue.add(A._replace(name=str(n)))
    assert list(turns(queue, PATIENT_EVERY)).index(A) == PATIENT_EVERY - 1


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


def test_a_key_in_the_background_lets_even_patient_ones_go_first_but_is_not_starved():
    queue = WorkQueue(1, 1)
    queue.add_to_background(A)
    for n in range(100):
        queue.add(A._replace(name=str(n)), patient=True)
    assert list(turns(queue, BACKGROUND_EVERY)).index(A) == BACKGROUND_EVERY - 1


@pytest.mark.parametrize("add", [WorkQueue.add, WorkQueue.add_to_background])
@pytest.mark.parametrize("changes_during_its_turn", [True, False])
def test_a_resting_key_gets_one_turn_after_its_rest_and_holds_no_other_up(add, changes_during_its_turn):
    async def check():
        clock = ManualRuntime(0, seed=0)
        queue = WorkQueue(1, 1, clock)
        queue.add(A)
        queue.rest(offered(queue), 1)
        if changes_during_its_turn:
            add(queue, A)
        queue.done(A)
        add(queue, A)
        queue.add(B)
        assert (list(turns(queue, 1)), offered(queue)) == ([B], None)
        clock.advance(1)
        assert (list(turns(queue, 1)), offered(queue)) == ([A], None)

    asyncio.run(check())


def test_a_rest_that_ends_during_the_turn_gives_no_second_turn_at_once():
    async def check():
        clock = ManualRuntime(0, seed=0)
        queue = WorkQueue(2, 2, clock)
        queue.add(A)
        queue.rest(offered(queue), 1)
        queue.add(A)
        clock.advance(1)
        assert offered(queue) is None
        queue.done(A)
        assert offered(queue) == A

    asyncio.run(check())
