"""The plugin under the real Kueue, with manageJobsWithoutQueueName on: following it, and with Workloads of its own."""

import pytest

from rig import dig, group, never, until
from rig.queues import KUEUE_WORKLOAD, VOLCANO_GROUP, kueue_queue
from rig.reading import bound, condition, says, states

pytestmark = [pytest.mark.slow, pytest.mark.plane(flags=["--admission=kueue"])]
external = pytest.mark.plane(real=["kueue:external", "volcano"])


def workload(ns, job):
    mine = (wl for wl in ns.all(KUEUE_WORKLOAD) if dig(wl, "metadata.ownerReferences.0.name") == job)
    return next(mine, None)


def version(obj):
    return int(obj["metadata"]["resourceVersion"])


class EitherWay:
    def test_quota_is_handed_on_and_the_submitter_is_not_held(self, ns):
        ns.labels = kueue_queue(ns, nodeLabels={"pool": "spot"})
        ns.job("first", "serve")
        running = ns.in_ray("first")
        until("Kueue knows that it is up", lambda: condition(workload(ns, "first"), "PodsReady"))
        assert {pod["spec"]["nodeSelector"]["pool"] for pod in ns.all("Pod")} == {"spot"}
        ns.job("second")
        says(ns, "insufficient unused quota for cpu", "second")
        assert not ns.pods(of="second", ever=True)

        ns.finish(running)

        ns.reaches("Complete", "second")
        assert [pod["status"]["phase"] for pod in ns.submitters(ever=True)] == ["Succeeded"] * 2
        for name in ("first", "second"):
            assert not any(job["spec"].get("suspend") for _, job in ns.history("Job", name))

    def test_a_preempted_job_keeps_its_quota_until_its_pods_are_gone_and_then_queues_again(self, ns):
        ns.labels = kueue_queue(ns)
        ns.create({"kind": "WorkloadPriorityClass", "metadata": {"name": ns.name}, "value": 1000})
        ns.job("low", "serve")
        ns.in_ray("low")

        with ns.lingering(ns.pods("worker")[:1]):
            ns.job("high", "serve", labels={"kueue.x-k8s.io/priority-class": ns.name})
            ns.reaches("Suspending", "low")
            never("the two overlap", lambda: ns.pods(of="high"))

        running = ns.in_ray("high")
        says(ns, "Kueue queue q", "low")
        ns.finish(running)
        ns.finish(ns.in_ray("low"))
        assert ns.reaches("Complete", "low")["failed"] == 0
        assert "Retrying" not in states(ns, "low")

    def test_a_missing_queue_is_named(self, ns):
        ns.job(labels={"kueue.x-k8s.io/queue-name": "q"})
        says(ns, "LocalQueue q does not exist")
        kueue_queue(ns)
        ns.reaches("Complete")


@pytest.mark.plane(real=["kueue:built-in"])
class TestBuiltIn(EitherWay):
    pass


@external
class TestOwnWorkload(EitherWay):
    def test_a_scale_up_beyond_the_admission_is_held_until_it_queues_again(self, ns):
        ns.ray_cluster(labels=kueue_queue(ns))
        ns.ready()

        ns.edit("RayCluster", "c", workerGroupSpecs=[group(replicas=3)])
        says(ns, "more than Kueue admitted", "c")
        assert len(ns.pods(ever=True)) == 3

        ns.edit("RayCluster", "c", suspend=True)
        until("it is suspended", lambda: ns.status("c", "RayCluster").get("state") == "suspended")
        ns.edit("RayCluster", "c", suspend=False)
        ns.ready(pods=4)


@external
@pytest.mark.plane(flags=["--admission=kueue", "--batch-scheduler=volcano"])
def test_kueue_says_when_and_volcano_says_where(ns):
    ns.node()
    ns.labels = kueue_queue(ns, nodeLabels={"pool": "spot"})
    ns.job("first", "serve")
    says(ns, "Volcano cannot place the gang", "first")
    ns.job("second")
    says(ns, "insufficient unused quota", "second")
    assert [found["metadata"]["name"] for found in ns.ever(VOLCANO_GROUP)] == ["ray-first-pg"]
    assert not bound(ns.pods())

    spot = ns.node(labels={"pool": "spot"})["metadata"]["name"]
    ns.finish(ns.in_ray("first"))

    ns.reaches("Complete", "second")
    assert {pod["spec"]["nodeName"] for pod in ns.ever("Pod")} == {spot}
    until("no gang is left", lambda: not ns.all(VOLCANO_GROUP))
