"""The plugin under KAI's real scheduler, pod grouper and binder."""

import pytest

from support import dig, group, never, template, until

pytestmark = [pytest.mark.slow, pytest.mark.plane(real=["kai"], flags=["--batch-scheduler=kai-scheduler"])]
POD_GROUP, QUEUE = "PodGroup.scheduling.run.ai", "kai.scheduler/queue"


def placed(ns, of=None):
    return [pod for pod in ns.pods(of=of) if pod["spec"].get("nodeName")]


def says(ns, words, name="j"):
    return until(f"{name} says {words!r}", lambda: words in (text := ns.status(name).get("message", "")) and text)


def queue(ns, name, millicores=-1):
    free = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    resources = {"cpu": {**free, "quota": millicores, "limit": millicores}, "gpu": free, "memory": free}
    spec = {"parentQueue": "default-parent-queue", "resources": resources}
    ns.create({"kind": "Queue.scheduling.run.ai", "metadata": {"name": name}, "spec": spec})


def test_a_job_is_placed_whole_and_its_submitter_runs_in_the_gang(ns):
    ns.node(cpu="2")
    ns.job()
    assert "cpu" in says(ns, "waiting in KAI queue default-queue").lower()
    never("part of the gang is placed", lambda: placed(ns), seconds=2)
    ns.node(cpu="2")
    ns.reaches("Complete")
    [submitter] = ns.submitters(ever=True)
    assert submitter["spec"]["schedulerName"] == "kai-scheduler"
    assert submitter["spec"]["nodeName"].startswith(ns.name)
    until("the gang is gone", lambda: not ns.all(POD_GROUP))
    assert [made["metadata"]["name"] for made in ns.ever(POD_GROUP)] == ["ray-j-pg"]


def test_a_second_job_waits_for_the_queues_limit_and_starts_when_the_first_ends(ns):
    ns.node()
    queue(ns, "small", 4000)
    ns.labels = {QUEUE: "small"}
    ns.job("first", "serve")
    run = ns.in_ray("first")
    ns.job("second")
    says(ns, "OverLimit", "second")
    assert not placed(ns, "second")
    ns.finish(run)
    ns.reaches("Complete", "second")


def test_a_missing_queue_is_named_and_the_job_runs_once_it_exists(ns):
    ns.node()
    ns.job(mode="HTTPMode", labels={QUEUE: "late"})
    says(ns, "KAI queue late does not exist")
    queue(ns, "late")
    ns.reaches("Complete")


def test_groups_that_kais_own_grouper_misreads_are_placed(ns):
    ns.node()
    groups = [group("Under", 1, minReplicas=2), group("resting", 2, suspend=True), group("empty", 0)]
    ns.ray_cluster(groups=groups)
    ns.ready(pods=3)
    ns.patch("RayCluster", "c", [{"op": "replace", "path": "/spec/workerGroupSpecs/2/replicas", "value": 1}])
    ns.ready(pods=4)


def test_spare_cpu_workers_do_not_stand_in_for_a_worker_that_does_not_fit(ns):
    ns.node(cpu="8")
    groups = [group("cpu", 3, minReplicas=1), group("big", 1, template=template(cpu="16"))]
    ns.job(groups=groups, mode="HTTPMode")
    says(ns, "waiting in KAI queue")
    never("part of the gang is placed", lambda: placed(ns), seconds=2)


def test_a_retry_gets_a_new_podgroup_in_the_queue_that_is_named_by_then(ns):
    ns.node()
    queue(ns, "other")
    ns.job("j", "serve", mode="HTTPMode", backoffLimit=1)
    run = ns.in_ray()
    ns.patch("RayJob", "j", {"metadata": {"labels": {QUEUE: "other"}}})
    ns.finish(run, "FAILED")
    until("the retry is in Ray", lambda: len(ns.ray.runs) == 2)
    assert [dig(made, "spec.queue") for made in ns.ever(POD_GROUP)] == ["default-queue", "other"]
