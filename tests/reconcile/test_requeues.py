"""A workload gets a pass for each change that could alter its decision, and not for the others."""

import pytest

import rayop_volcano
from rayop.kube.kinds import Key
from rayop.offline import address, merge
from rayop.testing import Harness, manifest, ray_job
from rayop_volcano import POD_GROUP, QUEUE

JOB = Key("RayJob", "default", "job")


def requeued_by(k8s, obj, changes):
    k8s._server.put(merge(k8s._server.objects[address(obj)], changes))
    return k8s._cluster.take_requeued()


@pytest.fixture
def waiting():
    k8s = Harness(rayop_volcano, strict=False)  # a strict one also asks for details, which read more
    k8s.starts_pods = False
    queue = manifest(QUEUE, "default", spec={"capability": {"cpu": "10"}}, status={"state": "Open"})
    k8s.add(queue, ray_job())
    return k8s


def test_a_job_that_waits_for_admission_is_not_requeued_by_its_queues_allocation(waiting):
    assert requeued_by(waiting, waiting.one(QUEUE), {"status": {"allocated": {"cpu": "9"}}}) == []


@pytest.mark.parametrize("change", [{"status": {"state": "Closed"}}, {"spec": {"capability": {"cpu": "1"}}}])
def test_it_is_requeued_by_its_queues_state_and_capability(waiting, change):
    assert requeued_by(waiting, waiting.one(QUEUE), change) == [JOB]


def test_an_admitted_job_that_lacks_nodes_is_requeued_by_its_queues_allocation(waiting):
    waiting.patch(waiting.one(POD_GROUP), {"status": {"phase": "Inqueue"}})
    assert requeued_by(waiting, waiting.one(QUEUE), {"status": {"allocated": {"cpu": "9"}}}) == [JOB]
    waiting.settle()
    assert "has no room for the gang" in waiting.message()
