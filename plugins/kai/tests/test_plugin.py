"""What the plugin asks of KAI. The base job is a head and two workers."""

import pytest

import rayop_kai
from rayop import Kind
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_kai import POD_GROUP, QUEUE

K = "kai.scheduler/"


@pytest.fixture
def k8s():
    return Harness(rayop_kai)


def spec(k8s):
    return k8s.one(POD_GROUP)["spec"]


def minimums(k8s):
    return {subgroup["name"]: subgroup["minMember"] for subgroup in spec(k8s)["subGroups"]}


def test_every_pod_has_a_subgroup_the_submitter_too_and_the_grouper_keeps_out(k8s):
    k8s.add(ray_job(labels={K + "queue": "research"}))
    assert (spec(k8s)["queue"], spec(k8s)["minMember"]) == ("research", 3)
    assert minimums(k8s) == {"headgroup": 1, "workers": 2}
    joined = [pod["metadata"]["labels"][K + "subgroup-name"] for pod in k8s.pods()]
    assert joined == ["headgroup", "workers", "workers", "headgroup"]
    for pod in k8s.pods():
        assert pod["spec"]["schedulerName"] == "kai-scheduler"
        assert pod["metadata"]["labels"][K + "queue"] == "research"
        assert pod["metadata"]["annotations"]["pod-group-name"] == "ray-job-pg"
        assert pod["metadata"]["annotations"][K + "skip-podgrouper"] == "true"


def test_minimums_are_those_of_the_pods_that_are_really_made(k8s):
    groups = [
        group("under", 1, minReplicas=3),
        group("over", 4, minReplicas=1),
        group("resting", suspend=True),
        group("slices", 1, numOfHosts=2),
    ]
    k8s.add(ray_cluster(groups=groups))
    assert minimums(k8s) == {"headgroup": 1, "under": 3, "over": 4, "slices": 2}


def test_a_scale_up_from_zero_does_not_put_the_gang_under_its_minimum(k8s):
    k8s.add(ray_cluster(groups=[group(replicas=5, minReplicas=0)], enableInTreeAutoscaling=True))
    assert minimums(k8s) == {"headgroup": 1, "workers": 0}


def test_an_empty_group_has_a_subgroup_from_its_first_pod_on(k8s):
    k8s.add(cluster := ray_cluster(groups=[group(replicas=0)], enableInTreeAutoscaling=True))
    assert minimums(k8s) == {"headgroup": 1}
    for replicas in (2, 0):
        k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(replicas=replicas, minReplicas=0)]}})
        assert minimums(k8s) == {"headgroup": 1, "workers": 0}


def test_a_cluster_that_outlives_its_job_without_workers_is_not_left_under_its_minimum(k8s):
    rules = [{"policy": "DeleteWorkers", "condition": {"jobStatus": "SUCCEEDED"}}]
    k8s.add(ray_job(shutdownAfterJobFinishes=False, deletionStrategy={"deletionRules": rules}))
    k8s.finish()
    assert minimums(k8s) == {"headgroup": 1, "workers": 0}


def test_a_group_name_becomes_a_lower_case_dns_label(k8s):
    k8s.add(ray_cluster(groups=[group("gpuWorkers", 1)]))
    name = k8s.pods("gpuWorkers")[0]["metadata"]["labels"][K + "subgroup-name"]
    assert name.startswith("gpuworkers-")
    assert minimums(k8s)[name] == 1


def test_a_running_job_stays_in_its_queue_and_its_retry_joins_the_new_one(k8s):
    k8s.add(job := ray_job(backoffLimit=1))
    k8s.patch(job, {"metadata": {"labels": {K + "queue": "new"}}})
    assert spec(k8s)["queue"] == "default-queue"
    k8s.finish("FAILED")
    assert spec(k8s)["queue"] == "new"
    assert "queue default-queue, 3 pods" in k8s.events("BatchSchedulerCleanedUp")[0]


def test_priority_preemption_and_node_pool_are_passed_on(k8s):
    kind = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
    labels = {"ray.io/priority-class-name": "build", K + "preemptibility": "preemptible", K + "node-pool": "a100"}
    annotations = {K + "preemption-delay": "1m30s", K + "staleness-grace-period": "5m"}
    k8s.add(manifest(kind, "build", value=100), ray_job(labels=labels, annotations=annotations))
    fields = ("priorityClassName", "preemptibility", "preemptionDelay", "stalenessGracePeriod")
    assert [spec(k8s)[field] for field in fields] == ["build", "preemptible", "1m30s", "5m"]
    assert {obj["metadata"]["labels"][K + "node-pool"] for obj in (k8s.one(POD_GROUP), *k8s.pods())} == {"a100"}


def test_the_defaults_are_kais_and_a_pod_template_may_name_the_queue(k8s):
    k8s.add(ray_cluster(head=template(labels={K + "queue": "from-pod"})))
    assert (spec(k8s)["priorityClassName"], spec(k8s)["queue"]) == ("train", "from-pod")


def test_topology_comes_from_the_workload_and_from_each_template(k8s):
    workers = group(template=template(annotations={K + "topology-required-placement": "rack"}))
    k8s.add(
        ray_cluster(groups=[workers], annotations={K + "topology": "dc", K + "topology-preferred-placement": "zone"})
    )
    assert spec(k8s)["topologyConstraint"] == {"topology": "dc", "preferredTopologyLevel": "zone"}
    constraints = [subgroup.get("topologyConstraint") for subgroup in spec(k8s)["subGroups"]]
    assert constraints == [None, {"topology": "dc", "requiredTopologyLevel": "rack"}]


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"labels": {K + "preemptibility": "never"}}, "'never'"),
        ({"annotations": {K + "preemption-delay": "soon"}}, "'soon'"),
        ({"annotations": {K + "topology-required-placement": "rack"}}, "needs the annotation kai.scheduler/topology"),
    ],
)
def test_a_value_that_kai_would_refuse_holds_the_job_and_is_named(k8s, metadata, words):
    k8s.add(ray_job(**metadata))
    assert words in k8s.message()
    assert not k8s.pods()


@pytest.mark.parametrize("skip", [None, "true"], ids=["started by KubeRay", "KAI before 0.15"])
def test_pods_that_kais_grouper_has_grouped_stay_in_its_group(k8s, skip):
    k8s.starts_pods = False
    k8s.add(ray_job())
    theirs = {"pod-group-name": "pg-job-uid", K + "skip-podgrouper": skip}
    for pod in k8s.pods():
        k8s.patch(pod, {"metadata": {"annotations": theirs}})
    k8s.starts_pods = True
    k8s.delete(k8s.pods("workers")[0])
    assert not k8s.all(POD_GROUP)
    assert K + "skip-podgrouper" not in k8s.pods("workers")[-1]["metadata"]["annotations"]
    submitter = k8s.pods("submittergroup")[0]["metadata"]
    assert submitter["annotations"]["pod-group-name"] == "pg-job-uid"
    assert submitter["labels"][K + "subgroup-name"] == "headgroup"


def test_the_wait_names_a_missing_queue_and_then_kais_most_specific_reason(k8s):
    k8s.starts_pods = False
    k8s.add(ray_job())
    assert k8s.message() == "KAI queue default-queue does not exist"
    k8s.add(manifest(QUEUE, "default-queue"))
    reasons = [{"reason": "PodSchedulingErrors", "message": "vague"}, {"reason": "OverLimit", "message": "CPU\nlimit"}]
    k8s.patch(k8s.one(POD_GROUP), {"status": {"schedulingConditions": [{"status": "True", "reasons": reasons}]}})
    assert k8s.message() == "waiting in KAI queue default-queue: OverLimit: CPU limit"
