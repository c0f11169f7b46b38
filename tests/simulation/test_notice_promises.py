"""Notice and retries in place keep the promises, through any order of edits and faults."""

import pytest
from hypothesis import Phase

from rayop.kinds.job.states import stopping
from rayop.workload.life import Progress
from simulation.notice_machine import NoticeMachine
from simulation.search import search
from simulation.test_promises import EXAMPLES, SEED


@pytest.mark.timeout(0)
def test_the_promises_hold_through_notice_drains_and_retries_in_place():
    print(f"seed {SEED}")
    search(NoticeMachine, 25, EXAMPLES // 4, SEED, [Phase.generate, Phase.shrink])


def running():
    machine = NoticeMachine()
    machine.create(mode="K8sJobMode", retries=1, queued=False, in_place=True, head_start=25)
    return machine


def it_is_suspended():
    machine = running()
    machine.suspend_or_resume(True)
    machine.all_goes_well(6, stalled="stop_pods")
    machine.teardown()


def test_a_stop_without_notice_is_found(monkeypatch):
    it_is_suspended()
    monkeypatch.setattr(stopping, "give_notice", lambda job, gang: Progress())
    with pytest.raises(AssertionError, match="the head went before"):
        it_is_suspended()


def test_a_retry_in_place_names_the_submitter_that_a_dead_node_keeps():
    machine = running()
    machine.a_node_is_cut_off(pick=3)
    machine.the_job_ends("FAILED")
    machine.teardown()


def test_a_job_that_retries_in_place_keeps_room_for_a_submitter_after_its_own_was_deleted():
    machine = running()
    machine.someone_deletes(kind="Job")
    machine.teardown()
    assert machine.server.all("Job") == []
    assert machine.gangs("PodGroup")[0]["spec"]["minResources"]["cpu"].endswith("500m")
