"""The promises hold through any order of edits and faults. `make simulate` runs far more examples, with a new seed."""

import itertools
import os

import pytest
from hypothesis import Phase

from rayop.api import kinds
from rayop.cache import pod as cached_pod
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.spec import State
from rayop.kinds.job.states import stopping
from rayop.kinds.job.status import Status
from rayop.kinds.job.submitter.jobs import SubmitterJobs
from rayop.kube.errors import ApiError
from rayop.offline import Fault, address
from rayop.operator.polling.pollers.job import JobPoller
from rayop.operator.watching.cache import Cache
from rayop.operator.writer import Writer
from rayop.plugin.view import View
from rayop.plugin.workload import Ending
from rayop.workload.admit import intents, plugin_calls
from simulation.machine import Machine, started
from simulation.search import search

EXAMPLES, SEED = int(os.environ.get("SIMULATION_EXAMPLES", 100)), int(os.environ.get("SIMULATION_SEED", 1))


@pytest.mark.timeout(0)
def test_the_promises_hold_after_every_step_and_it_settles():
    print(f"seed {SEED}")
    search(Machine, 30, EXAMPLES, SEED, [Phase.generate, Phase.shrink])


async def no_session(self, ask):
    return ""


def trust_any_head(patch):
    patch.setattr(Attempt, "same_head", True)
    patch.setattr(Status, "after_reply", lambda status, reply, now: status)
    patch.setattr(JobPoller, "_session_name", no_session)


def overlook_the_last_attempts_pods(patch):
    real = stopping.remains

    def hasty(job):
        job.pod_indexes = job.submitters.pod_indexes
        return real(job)

    patch.setattr(stopping, "remains", hasty)
    patch.setattr(Machine, "live_pods", lambda self: [])  # the missing gang would be found first


def release_at_once(patch):
    patch.setattr(Ending, "over", property(lambda self: not self.cluster_stays))


def never_release(patch):
    patch.setattr(Ending, "over", property(lambda self: False))


def take_a_strangers_name(patch):
    patch.setattr(View, "name_for", lambda self, kind, wanted: wanted)
    patch.setattr(intents, "controller", lambda obj: {"uid": Anything()})


def restart_finished_jobs(patch):
    real = Status.of

    def as_if_new(job):
        status = real(job)
        return status.in_state(State.NEW) if status.end_time else status

    patch.setattr(Status, "of", as_if_new)


def go_on_after_a_failed_stage(patch):
    async def every_stage(self, stages, state, outcome):
        for stage in stages:
            await self._write_stage(stage, state, outcome)

    patch.setattr(Writer, "_write_stages", every_stage)


def take_a_lost_reply_for_a_refusal(patch):
    patch.setattr(ApiError, "uncertain", False)


def wait_for_the_watch_to_show_a_write(patch):
    patch.setattr(Cache, "put_reply", lambda self, kind, obj: None)


def sleep_through_deletions(patch):
    patch.setattr(Cache, "_drop", lambda self, kind, name, version: self.store.drop(kind, name, version))


def find_the_submitters_pods_by_name(patch):
    def by_name(jobs):
        found = jobs._read.pod_indexes(kinds.SUBMITTER_POD, "ns", "x")
        return [pod for pod_index in found.values() for pod in pod_index]

    patch.setattr(SubmitterJobs, "pods", property(by_name))


def take_the_first_container_for_ray(patch):
    patch.setattr(cached_pod, "main_container", lambda spec: (spec.get("containers") or [{}])[0])


def size_the_gang_from_its_templates(patch):
    patch.setattr(plugin_calls, "with_admitted_sizes", lambda gang, may_grow: gang)


def wait_for_lost_pods_in_silence(patch):
    patch.setattr(cached_pod, "LOST_AFTER_SECONDS", 10**9)


class Anything:
    def __eq__(self, other):
        return True


def the_head_is_lost():
    machine = started(mode="HTTPMode", retries=1)
    machine.server.remove(machine.ray_pods()[0])  # not through `live_pods`, which one planted fault empties
    machine.harmed = True
    machine.all_goes_well(2, stalled="stop_pods")
    machine.operator_restarts()
    machine.all_goes_well(12, stalled="stop_pods")
    machine.teardown()


def it_is_suspended():
    machine = started(queued=True)
    machine.suspend_or_resume(True)
    for _ in range(3):  # until no timer is left, so that only the pods' end can wake it
        machine.all_goes_well(6, stalled="stop_pods")
        machine.time_passes(400)
    machine.all_goes_well(3, stalled="stop_pods")
    machine.teardown()


def it_succeeds_among_strangers():
    machine = started(strangers=True)
    machine.the_job_ends("SUCCEEDED")
    machine.all_goes_well(6)
    machine.teardown()


def it_succeeds_and_is_made_again():
    machine = started()
    machine.the_job_ends("SUCCEEDED")
    machine.all_goes_well(6)
    machine.it_is_made_again(stalled="collect_garbage")
    machine.all_goes_well(12, stalled="collect_garbage")
    machine.teardown()


def the_heads_proxy_restarts():
    machine = started(meshed=True)
    machine.a_proxy_restarts(pick=0)
    machine.all_goes_well(3)
    machine.teardown()


def a_workers_node_is_cut_off():
    machine = started()
    machine.a_node_is_cut_off(pick=1)
    machine.teardown()


@pytest.mark.parametrize(
    ("plant", "story", "finding"),
    [
        (trust_any_head, the_head_is_lost, "submitted twice"),
        (overlook_the_last_attempts_pods, the_head_is_lost, "attempts overlap"),
        (release_at_once, it_is_suspended, "a pod has no gang|a pod runs on no quota"),
        (never_release, it_succeeds_among_strangers, "quota is held with no pod"),
        (take_a_strangers_name, it_succeeds_among_strangers, "a stranger's object was touched"),
        (sleep_through_deletions, it_is_suspended, "it is stuck|quota is held with no pod|the account has"),
        (restart_finished_jobs, it_succeeds_among_strangers, "a terminal state changed"),
        (find_the_submitters_pods_by_name, it_succeeds_and_is_made_again, "a result that Ray never gave"),
        (take_the_first_container_for_ray, the_heads_proxy_restarts, "a healthy job failed"),
        (size_the_gang_from_its_templates, the_heads_proxy_restarts, "the gang is not what runs"),
        (wait_for_lost_pods_in_silence, a_workers_node_is_cut_off, "a lost worker was not replaced"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fault_planted_on_purpose_is_found(monkeypatch, plant, story, finding):
    """The steps are spelt out: Hypothesis draws constants from the source, so any edit moves a seeded search."""
    story()
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=finding):
        story()


def test_the_random_search_reports_what_it_finds(monkeypatch):
    take_a_strangers_name(monkeypatch)  # about half of all runs show it
    with pytest.raises(AssertionError, match="a stranger's object was touched"):
        search(Machine, 30, 400, 1, [Phase.generate])


def start_with_each_write_going_wrong():
    """The random search seldom strikes one particular write of a start, so this strikes each in turn."""
    for mode, fault, number in itertools.product(["K8sJobMode", None], Fault, range(12)):
        machine = started(mode=mode, head_start=0)
        machine.a_write_goes_wrong(fault, number, late={"Pod"})
        machine.all_goes_well(6, late={"Pod"})
        machine.teardown()


@pytest.mark.parametrize("finalizers", [[], ["example.com/slow"]])
@pytest.mark.parametrize("late", [set(), {"Pod"}])
def test_a_sidecar_that_starts_after_its_cluster_was_deleted_does_not_run_again(finalizers, late):
    machine = started(mode="SidecarMode", head_start=0)
    machine.all_goes_well(3, stalled="start_pods")
    [cluster] = machine.server.all("RayCluster")
    machine.server.patch(address(cluster), {"metadata": {"finalizers": finalizers}})
    machine.someone_deletes("RayCluster")
    machine.all_goes_well(1, stalled="collect_garbage", late=late)
    assert list(machine.ray.runs.values()) == [1]
    for pod in machine.ray_pods():
        machine.server.remove(pod)
    if finalizers:
        machine.server.patch(address(cluster), {"metadata": {"finalizers": None}})
    machine.all_goes_well(12)
    assert (machine.top["status"]["reason"], list(machine.ray.runs.values())) == ("AppFailed", [1])


def test_the_promises_hold_whichever_write_of_a_start_goes_wrong():
    start_with_each_write_going_wrong()


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (wait_for_the_watch_to_show_a_write, "a head was made twice"),
        (go_on_after_a_failed_stage, "a pod has no gang"),
        (take_a_lost_reply_for_a_refusal, "a head was made twice"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fault_planted_in_the_writer_is_found(monkeypatch, plant, finding):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=finding):
        start_with_each_write_going_wrong()
