"""The plugin under the operator's own decisions, with no cluster."""

import json

import rayop_koordinator
from rayop.testing import Conformance, Harness, group, ray_job
from rayop_koordinator import GROUPS, MEMBER, POD_GROUP, QUOTA


class TestConformance(Conformance):
    plugin = rayop_koordinator


def test_the_head_and_the_workers_are_gangs_that_start_together():
    k8s = Harness(rayop_koordinator)
    k8s.add(ray_job(groups=[group("cpu", 2), group("spare", 0)]))
    gangs = k8s.all(POD_GROUP)
    assert [gang["spec"]["minMember"] for gang in gangs] == [1, 2]
    head, cpu = (gang["metadata"]["name"] for gang in gangs)
    assert [pod["metadata"]["labels"].get(MEMBER) for pod in k8s.pods()] == [head, cpu, cpu, None]
    for gang in gangs:
        assert json.loads(gang["metadata"]["annotations"][GROUPS]) == [f"default/{head}", f"default/{cpu}"]


def test_every_pod_is_charged_to_the_jobs_quota():
    k8s = Harness(rayop_koordinator)
    k8s.add(ray_job(labels={QUOTA: "team-a"}))
    charged = [(pod["spec"]["schedulerName"], pod["metadata"]["labels"][QUOTA]) for pod in k8s.pods()]
    assert charged == [("koord-scheduler", "team-a")] * 4


def test_a_retry_has_gangs_of_new_names():
    k8s = Harness(rayop_koordinator)
    k8s.add(ray_job(backoffLimit=1))
    k8s.finish("FAILED")
    assert len({obj["metadata"]["name"] for obj in k8s.created if obj["kind"] == "PodGroup"}) == 4


def test_a_short_quota_is_told_before_the_complaints_of_siblings():
    k8s = Harness(rayop_koordinator)
    k8s.starts_pods = False
    k8s.add(ray_job())
    k8s.refuse(k8s.pods("headgroup")[0], "the gang was rejected")
    k8s.refuse(k8s.pods("workers")[0], "Insufficient quotas, quotaName: team-a")
    assert k8s.message() == "workers waits for quota: Insufficient quotas, quotaName: team-a"
