"""What the plugin asks of coscheduling. The base job is a head of 1 CPU/2Gi and two workers of 1 CPU/1Gi."""

import pytest

import rayop_scheduler_plugins
from rayop import Kind, Resources
from rayop.config.settings import Config
from rayop.plugin.registry import activate
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job
from rayop_scheduler_plugins import POD_GROUP

GANG, MEMBER = {"ray.io/gang-scheduling-enabled": "true"}, "scheduling.x-k8s.io/pod-group"


@pytest.fixture
def k8s():
    return Harness(rayop_scheduler_plugins)


def size(k8s):
    spec = k8s.one(POD_GROUP)["spec"]
    return spec["minMember"], Resources(spec["minResources"])


def test_a_jobs_head_and_workers_are_one_group_and_its_submitter_is_outside(k8s):
    k8s.add(ray_job(labels=GANG))
    assert size(k8s) == (3, Resources({"cpu": "3", "memory": "4Gi"}))
    name = k8s.one(POD_GROUP)["metadata"]["name"]
    assert [pod["metadata"]["labels"].get(MEMBER) for pod in k8s.pods()] == [name, name, name, None]
    assert {pod["spec"]["schedulerName"] for pod in k8s.pods()} == {"scheduler-plugins-scheduler"}


@pytest.mark.parametrize("labels", [{}, {"ray.io/gang-scheduling-enabled": "false"}])
def test_without_the_gang_label_there_is_no_group(k8s, labels):
    k8s.add(ray_cluster(labels=labels))
    assert not k8s.all(POD_GROUP)
    assert [MEMBER in pod["metadata"]["labels"] for pod in k8s.pods()] == [False] * 3


def test_the_group_is_resized_on_scaling(k8s):
    k8s.add(cluster := ray_cluster(labels=GANG, groups=[group(replicas=4, minReplicas=0)]))
    assert size(k8s) == (5, Resources({"cpu": "5", "memory": "6Gi"}))
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(replicas=2, minReplicas=0)]}})
    assert size(k8s) == (3, Resources({"cpu": "3", "memory": "4Gi"}))


def test_live_pods_keep_their_group_when_the_label_is_taken_off(k8s):
    k8s.add(cluster := ray_cluster(labels=GANG))
    k8s.patch(cluster, {"metadata": {"labels": None}})
    assert size(k8s)[0] == 3


def test_a_retry_gets_a_new_group(k8s):
    k8s.add(ray_job(labels=GANG, backoffLimit=1))
    first = k8s.one(POD_GROUP)["metadata"]["uid"]
    k8s.finish("FAILED")
    assert k8s.one(POD_GROUP)["metadata"]["uid"] != first


def test_the_schedulers_name_and_the_timeout_are_settings():
    k8s = Harness(rayop_scheduler_plugins, settings={"schedulerName": "second", "scheduleTimeoutSeconds": 30})
    k8s.add(ray_job(labels=GANG))
    assert {pod["spec"]["schedulerName"] for pod in k8s.pods()} == {"second"}
    assert k8s.one(POD_GROUP)["spec"]["scheduleTimeoutSeconds"] == 30


def test_kube_scheduler_is_another_name_for_it_settings_included():
    config = {"batchScheduler": "kube-scheduler", "plugins": {"kube-scheduler": {"schedulerName": "second"}}}
    plugins = activate(Config.model_validate(config))
    assert plugins.default == "scheduler-plugins"
    assert plugins[plugins.default].scheduler_name == "second"


def test_the_priority_class_goes_on_every_pod(k8s):
    kind = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
    k8s.add(manifest(kind, "high", value=9), ray_job(labels={"ray.io/priority-class-name": "high"}))
    assert [pod["spec"]["priorityClassName"] for pod in k8s.pods()] == ["high"] * 4


@pytest.mark.parametrize(
    "rejection",
    [
        "optimistic rejection in PostFilter",
        "rejection in Unreserve",
        "rejected due to timeout after waiting 1m0s at plugin Coscheduling",
        "podGroup default/cluster failed recently",
        "pre-filter pod head cannot proceed due to gated pods in the same PodGroup",
    ],
)
def test_the_wait_quotes_the_pod_that_does_not_fit_and_not_its_siblings(k8s, rejection):
    k8s.starts_pods = False
    k8s.add(ray_cluster(labels=GANG))
    head, first, second = k8s.pods()
    k8s.refuse(head, rejection)
    k8s.refuse(first, "0/1 nodes are available: 1 Insufficient cpu")
    k8s.refuse(second, "cannot find enough sibling pods")
    assert k8s.message("cluster") == "workers is unschedulable: 0/1 nodes are available: 1 Insufficient cpu"
