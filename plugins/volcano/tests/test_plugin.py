"""What the plugin asks of Volcano. The base job is a head of 1 CPU/2Gi and two workers of 1 CPU/1Gi."""

import pytest

import rayop_volcano
from rayop import Kind, Resources
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_volcano.api import POD_GROUP, QUEUE

QUEUE_LABEL, PRIORITY = "volcano.sh/queue-name", "ray.io/priority-class-name"
MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier-allowed"
HIGH = manifest(Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False), "high", value=9)


@pytest.fixture
def k8s():
    return Harness(rayop_volcano)


def spec(k8s):
    return k8s.one(POD_GROUP)["spec"]


def size(k8s):
    return spec(k8s)["minMember"], Resources(spec(k8s)["minResources"])


def pods_of(members, cpu, memory, **more):
    return members, Resources({"cpu": cpu, "memory": memory, **more})


def test_a_job_owns_one_podgroup_that_is_made_before_any_pod(k8s):
    k8s.add(ray_job())
    gang = k8s.one(POD_GROUP, "ray-job-pg")
    assert [owner["uid"] for owner in gang["metadata"]["ownerReferences"]] == [k8s.one("RayJob")["metadata"]["uid"]]
    made = [obj["kind"] for obj in k8s.created]
    assert made.count("PodGroup") == 1
    assert made.index("PodGroup") < made.index("Pod")


def test_a_standalone_cluster_has_its_own_podgroup(k8s):
    k8s.add(ray_cluster())
    assert k8s.one(POD_GROUP, "ray-cluster-pg")["metadata"]["ownerReferences"][0]["kind"] == "RayCluster"
    assert size(k8s) == pods_of(3, "3", "4Gi")


@pytest.mark.parametrize(
    ("mode", "cpu", "memory"),
    [("K8sJobMode", "3500m", "4296Mi"), ("SidecarMode", "3500m", "4296Mi"), ("HTTPMode", "3", "4Gi")],
)
def test_a_submitter_adds_resources_and_is_no_member(k8s, mode, cpu, memory):
    k8s.add(ray_job(mode=mode))
    assert size(k8s) == pods_of(3, cpu, memory)


def test_every_pod_goes_through_volcano_under_its_role(k8s):
    k8s.add(ray_job(labels={QUEUE_LABEL: "research"}))
    assert spec(k8s)["queue"] == "research"
    roles = [pod["metadata"]["annotations"]["volcano.sh/task-spec"] for pod in k8s.pods()]
    assert roles == ["headgroup", "workers", "workers", "submittergroup"]
    for pod in k8s.pods():
        assert pod["spec"]["schedulerName"] == "volcano"
        assert pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == "ray-job-pg"
        assert pod["metadata"]["labels"][QUEUE_LABEL] == "research"


def test_it_is_a_gang_whatever_the_gang_label_says(k8s):
    k8s.add(ray_cluster(labels={"ray.io/gang-scheduling-enabled": "false"}))
    assert spec(k8s)["minMember"] == 3


def test_each_role_has_a_minimum_and_gpus_and_the_autoscaler_count(k8s):
    groups = [group("cpu", 3, minReplicas=1), group("gpu", 1, template=template(gpus=2)), group("spare", 0)]
    k8s.add(ray_cluster(groups=groups, enableInTreeAutoscaling=True))
    assert spec(k8s)["minTaskMember"] == {"headgroup": 1, "cpu": 1, "gpu": 1}
    assert size(k8s) == pods_of(3, "3500m", "4608Mi", **{"nvidia.com/gpu": 2})


def test_the_gang_follows_edits_to_its_minimum_and_not_an_autoscalers_scale_up(k8s):
    k8s.add(cluster := ray_cluster(enableInTreeAutoscaling=True))
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(replicas=5, minReplicas=2)]}})
    assert (spec(k8s)["minMember"], len(k8s.pods())) == (3, 6)
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(replicas=5, minReplicas=4)]}})
    assert spec(k8s)["minTaskMember"] == {"headgroup": 1, "workers": 4}


def test_a_suspended_group_leaves_the_gang(k8s):
    k8s.add(cluster := ray_cluster())
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(suspend=True)]}})
    assert spec(k8s)["minTaskMember"] == {"headgroup": 1}


def test_the_priority_class_goes_on_the_gang_and_on_pods_that_have_none_of_their_own(k8s):
    k8s.add(HIGH, ray_job(labels={PRIORITY: "high"}, head=template(priorityClassName="own")))
    assert spec(k8s)["priorityClassName"] == "high"
    assert [pod["spec"]["priorityClassName"] for pod in k8s.pods()] == ["own", "high", "high", "high"]


def test_a_priority_class_that_does_not_exist_is_reported_and_left_off(k8s):
    k8s.add(ray_job(labels={PRIORITY: "hihg"}))
    assert k8s.state() == "Running"
    assert not any("priorityClassName" in obj["spec"] for obj in (k8s.one(POD_GROUP), *k8s.pods()))
    assert "hihg" in k8s.events("PriorityClassNotFound")[0]


@pytest.mark.parametrize(
    ("labels", "topology"),
    [
        ({MODE: "soft", TIER: "2"}, {"mode": "soft", "highestTierAllowed": 2}),
        ({TIER: "1"}, {"mode": "hard", "highestTierAllowed": 1}),
        ({}, None),
    ],
)
def test_network_topology_comes_from_the_labels(k8s, labels, topology):
    k8s.add(ray_cluster(labels=labels))
    assert spec(k8s).get("networkTopology") == topology


def test_hard_topology_without_a_tier_is_reported(k8s):
    k8s.add(ray_cluster(labels={MODE: "hard"}))
    assert TIER in k8s.events("BatchSchedulerWarning")[0]


def test_a_tier_that_is_no_number_holds_the_job_until_it_is_put_right(k8s):
    k8s.add(job := ray_job(labels={TIER: "rack"}))
    assert "'rack'" in k8s.message()
    assert not k8s.pods()
    k8s.patch(job, {"metadata": {"labels": {TIER: "1"}}})
    assert k8s.state() == "Running"


def test_the_release_event_keeps_the_queue_the_size_and_the_wait(k8s):
    k8s.starts_pods = False
    k8s.add(ray_job(labels={QUEUE_LABEL: "research"}))
    k8s.advance(42)
    k8s.starts_pods = True
    k8s.settle()
    k8s.advance(500)
    k8s.finish()
    assert not k8s.all(POD_GROUP)
    [event] = k8s.events("BatchSchedulerCleanedUp")
    assert all(words in event for words in ("queue research", "3 pods", "3500m", "4296Mi", "waited 42")), event


def test_the_gang_shrinks_to_a_cluster_that_outlives_its_job(k8s):
    k8s.add(ray_job(ttlSecondsAfterFinished=60))
    k8s.finish()
    assert size(k8s) == pods_of(3, "3", "4Gi")
    k8s.advance(60)
    assert not k8s.all(POD_GROUP)


def test_a_running_job_stays_in_its_queue_and_joins_the_new_one_when_resumed(k8s):
    k8s.add(job := ray_job(labels={QUEUE_LABEL: "old"}))
    first = k8s.one(POD_GROUP)["metadata"]["uid"]
    k8s.patch(job, {"metadata": {"labels": {QUEUE_LABEL: "new"}}})
    assert spec(k8s)["queue"] == "old"
    k8s.patch(job, {"spec": {"suspend": True}})
    k8s.patch(job, {"spec": {"suspend": False}})
    assert spec(k8s)["queue"] == "new"
    assert k8s.one(POD_GROUP)["metadata"]["uid"] != first


def test_a_job_on_a_shared_cluster_has_a_gang_of_its_submitter_alone(k8s):
    k8s.add(ray_cluster(), ray_job(clusterSelector={"ray.io/cluster": "cluster"}))
    gang = k8s.one(POD_GROUP, "ray-job-pg")["spec"]
    assert (gang["minMember"], gang["minResources"]) == (1, {"cpu": "500m", "memory": "200Mi"})
    k8s.finish()
    assert k8s.state() == "Complete"
    assert [obj["metadata"]["name"] for obj in k8s.all(POD_GROUP)] == ["ray-cluster-pg"]


def test_settings_give_the_default_queue_and_the_schedulers_name():
    k8s = Harness(rayop_volcano, settings={"defaultQueue": "batch", "schedulerName": "vc"})
    k8s.add(ray_cluster())
    assert spec(k8s)["queue"] == "batch"
    assert {pod["spec"]["schedulerName"] for pod in k8s.pods()} == {"vc"}


def waiting(k8s, **queue):
    k8s.starts_pods = False
    k8s.add(*([manifest(QUEUE, "q", **queue)] if queue else []), ray_job(labels={QUEUE_LABEL: "q"}))


@pytest.mark.parametrize(
    ("queue", "words"),
    [
        ({}, "queue q does not exist"),
        ({"status": {"state": "Closed"}}, "queue q is Closed"),
        ({"spec": {"capability": {"cpu": "3"}}}, "cpu 3500m of 3"),
    ],
)
def test_a_queue_that_can_never_admit_it_is_named(k8s, queue, words):
    waiting(k8s, **queue)
    assert words in k8s.message()


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_gang_larger_than_its_queue_has_no_pods_until_it_fits(k8s, workload):
    k8s.starts_pods = False
    k8s.add(
        queue := manifest(QUEUE, "q", spec={"capability": {"cpu": "2"}}), obj := workload(labels={QUEUE_LABEL: "q"})
    )
    assert not k8s.pods()
    assert "whole quota" in k8s.message(obj["metadata"]["name"])
    k8s.patch(queue, {"spec": {"capability": {"cpu": "4"}}})
    assert len(k8s.pods()) == 3
    k8s.patch(queue, {"spec": {"capability": {"cpu": "2"}}})
    assert not k8s.pods()
    assert "whole quota" in k8s.message(obj["metadata"]["name"])


def test_a_running_gang_outlives_a_queue_that_shrinks(k8s):
    k8s.add(queue := manifest(QUEUE, "q", spec={}), ray_job(labels={QUEUE_LABEL: "q"}))
    k8s.patch(queue, {"spec": {"capability": {"cpu": "1"}}})
    assert (k8s.state(), len(k8s.pods())) == ("Running", 4)


def test_a_capability_of_zero_cpus_is_no_limit(k8s):
    waiting(k8s, spec={"capability": {"cpu": "0"}})
    assert len(k8s.pods()) == 3


def test_the_wait_quotes_the_most_specific_event_and_clears_when_it_ends(k8s):
    waiting(k8s, spec={})
    about = {"kind": "PodGroup", "uid": k8s.one(POD_GROUP)["metadata"]["uid"]}
    for second, text in enumerate(["queue resource quota insufficient: insufficient cpu", "pod group is not ready"]):
        fields = {"reason": "Unschedulable", "message": text, "lastTimestamp": f"2027-01-01T00:00:0{second}Z"}
        k8s.add(manifest(Kind.events(""), f"e{second}", involvedObject=about, **fields))
    assert k8s.message().endswith("insufficient cpu")
    k8s.starts_pods = True
    k8s.settle()
    assert k8s.message() == ""


def test_an_admitted_gang_that_does_not_fit_names_the_group(k8s):
    waiting(k8s, spec={})
    k8s.patch(k8s.one(POD_GROUP), {"status": {"phase": "Inqueue"}})
    k8s.refuse(k8s.pods("headgroup")[0], "can possibly be assigned", reason="Schedulable")
    k8s.refuse(k8s.pods("workers")[0], "1 Insufficient nvidia.com/gpu")
    assert "workers does not fit: 1 Insufficient nvidia.com/gpu" in k8s.message()
