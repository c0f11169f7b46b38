"""What our own Workload asks of Kueue. Expected values are those of Kueue's built-in integration."""

import json

import pytest

import rayop_kueue
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_kueue.api import LOCAL_QUEUE, POD_PRIORITY_CLASS, PRIORITY_CLASS, WORKLOAD

K = "kueue.x-k8s.io/"
QUEUED = {K + "queue-name": "q"}
SLICES = {K + "podset-slice-required-topology": "rack"}
REPLICA, HOST = "ray.io/worker-group-replica-index", "ray.io/replica-host-index"


@pytest.fixture
def k8s():
    harness = Harness(rayop_kueue)
    harness.add(manifest(LOCAL_QUEUE, "q"))
    return harness


def spec(k8s):
    return k8s.one(WORKLOAD)["spec"]


def wide(annotations, **fields):
    return [group(replicas=3, numOfHosts=2, template=template(annotations=annotations), **fields)]


def test_containers_stay_apart_with_their_images_and_without_their_secrets(k8s):
    head = template("2")
    secret = [{"name": "PASSWORD", "value": "hunter2"}]
    head["spec"]["containers"].append(
        {"name": "log", "image": "fluent", "env": secret, "resources": {"limits": {"cpu": 1.5}}}
    )
    head["spec"]["initContainers"] = [
        {"name": "proxy", "image": "envoy", "restartPolicy": "Always", "args": ["hunter2"]}
    ]
    k8s.add(ray_cluster(labels=QUEUED, head=head))
    pod = spec(k8s)["podSets"][0]["template"]["spec"]
    sizes = [(each["name"], each["image"], each["resources"]["requests"]["cpu"]) for each in pod["containers"]]
    assert sizes == [("ray", "rayproject/ray:2.53.0", "2"), ("log", "fluent", "1500m")]
    assert pod["initContainers"] == [{"name": "proxy", "image": "envoy", "restartPolicy": "Always", "resources": {}}]
    assert "hunter2" not in json.dumps(k8s.one(WORKLOAD))


@pytest.mark.parametrize(
    ("labels", "pods", "value", "name"),
    [({K + "priority-class": "urgent"}, "batch", 900, "urgent"), ({}, "batch", 50, "batch"), ({}, None, 5, "usual")],
)
def test_priority_comes_from_the_label_then_from_the_pods_then_from_the_default_class(k8s, labels, pods, value, name):
    k8s.add(
        manifest(PRIORITY_CLASS, "urgent", value=900),
        manifest(POD_PRIORITY_CLASS, "batch", value=50),
        manifest(POD_PRIORITY_CLASS, "usual", value=5, globalDefault=True),
        ray_job(labels=QUEUED | labels, groups=[group(template=template(priorityClassName=pods))]),
    )
    kind = PRIORITY_CLASS if labels else POD_PRIORITY_CLASS
    assert spec(k8s)["priority"] == value
    assert spec(k8s)["priorityClassRef"] == {"group": kind.group, "kind": kind.name, "name": name}


def test_a_missing_class_of_the_pods_holds_the_job(k8s):
    k8s.add(ray_job(labels=QUEUED, head=template(priorityClassName="batch")))
    assert (k8s.message(), k8s.all(WORKLOAD)) == ("PriorityClass batch does not exist", [])


def test_the_time_limit_and_provisioning_parameters_are_passed_on(k8s):
    provisioning = "provreq.kueue.x-k8s.io/maxRunDurationSeconds"
    k8s.add(ray_job(labels={**QUEUED, K + "max-exec-time-seconds": "600"}, annotations={provisioning: "60", "a": "b"}))
    annotations = k8s.one(WORKLOAD)["metadata"]["annotations"]
    assert (spec(k8s)["maximumExecutionTimeSeconds"], annotations[provisioning]) == (600, "60")
    assert "a" not in annotations


@pytest.mark.parametrize("seconds", ["0", "1h", "2147483648"])
def test_a_bad_time_limit_is_refused_by_name(k8s, seconds):
    k8s.add(ray_job(labels={**QUEUED, K + "max-exec-time-seconds": seconds}))
    assert k8s.state() == "Failed"
    assert f"max-exec-time-seconds must be a whole number from 1 to 2147483647, not '{seconds}'" in k8s.message()


def test_an_edit_while_it_waits_keeps_its_place_and_its_deactivation(k8s):
    k8s.add(cluster := ray_cluster(labels=QUEUED))
    k8s.patch(first := k8s.one(WORKLOAD), {"spec": {"active": False}})
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(replicas=5)]}})
    assert k8s.one(WORKLOAD)["metadata"]["uid"] == first["metadata"]["uid"]
    assert (spec(k8s)["podSets"][1]["count"], spec(k8s)["active"]) == (5, False)


@pytest.mark.parametrize(("queue", "label"), [("default", "batch"), ("other", None)])
def test_the_default_queue_becomes_a_label_where_kueue_would_queue_each_pod_again(queue, label):
    k8s = Harness(rayop_kueue, settings={"defaultQueue": "batch"})
    k8s.add(manifest(LOCAL_QUEUE, queue), ray_job())
    assert k8s.one("RayJob")["metadata"].get("labels", {}).get(K + "queue-name") == label
    assert spec(k8s)["queueName"] == "batch"


def test_a_slice_is_one_replica_unless_it_has_a_size_and_pods_are_ranked(k8s):
    k8s.add(ray_cluster(labels=QUEUED, groups=wide({**SLICES, K + "podset-preferred-topology": "block"})))
    assert spec(k8s)["podSets"][1]["topologyRequest"] == {
        "preferred": "block",
        "podSetSliceRequiredTopology": "rack",
        "podSetSliceSize": 2,
        "podIndexLabel": HOST,
        "subGroupIndexLabel": REPLICA,
        "subGroupCount": 3,
    }
    assert not k8s.events("BatchSchedulerWarning")


def test_a_group_name_ties_the_head_to_its_workers(k8s):
    tied = template(annotations={K + "podset-required-topology": "rack", K + "podset-group-name": "ray"})
    k8s.add(ray_cluster(labels=QUEUED, head=tied, groups=[group(template=tied)]))
    assert [entry["topologyRequest"]["podSetGroupName"] for entry in spec(k8s)["podSets"]] == ["ray", "ray"]


@pytest.mark.parametrize(
    ("annotations", "words"),
    [
        ({**SLICES, K + "podset-slice-size": "two"}, "divides the 6 pods, not 'two'"),
        ({**SLICES, K + "podset-slice-size": "4"}, "divides the 6 pods, not '4'"),
        ({K + "podset-slice-size": "2"}, "podset-slice-size needs"),
        ({K + "podset-required-topology": "a", K + "podset-preferred-topology": "b"}, "exclude each other"),
        ({K + "podset-unconstrained-topology": "yes"}, "true or false, not 'yes'"),
        ({K + "podset-slice-required-topology-constraints": "rack"}, "is not JSON"),
        ({K + "podset-group-name": "ray"}, "podset-group-name needs"),
    ],
)
def test_a_bad_topology_is_refused_by_name(k8s, annotations, words):
    k8s.add(ray_job(labels=QUEUED, groups=wide(annotations)))
    assert k8s.state() == "Failed"
    assert "in the template of workers" in k8s.message()
    assert words in k8s.message()


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ({"groups": wide({**SLICES, K + "podset-slice-size": "3"})}, "podset-slice-size is 3 and numOfHosts is 2"),
        ({"annotations": SLICES}, "has no effect on a RayCluster"),
        (
            {"groups": wide(SLICES, minReplicas=1), "annotations": {"rayop.io/start-at-min-replicas": "true"}},
            "queues for all of `replicas`",
        ),
    ],
)
def test_a_topology_that_will_not_do_what_it_seems_to_gets_a_warning(k8s, cluster, words):
    k8s.add(ray_cluster(labels=QUEUED, **cluster))
    assert words in k8s.events("BatchSchedulerWarning")[0]


def test_pods_without_indexes_have_no_ranks_and_get_a_warning():
    k8s = Harness(rayop_kueue, config={"featureGates": {"RayMultiHostIndexing": False}})
    k8s.add(ray_cluster(labels=QUEUED, groups=wide(SLICES)))
    assert "podIndexLabel" not in spec(k8s)["podSets"][1]["topologyRequest"]
    assert "RayMultiHostIndexing" in k8s.events("BatchSchedulerWarning")[0]
