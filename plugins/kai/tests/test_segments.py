"""Subgroups for replicas and segments."""

import pytest

import rayop_kai
from rayop.testing import Harness, group, manifest, ray_cluster, template
from rayop_kai import POD_GROUP, SUBGROUP, TOPOLOGY

SIZE, REQUIRED = "kai.scheduler/segment-size", "kai.scheduler/segment-topology-required-placement"
IN_A_RACK = {"topologyConstraint": {"topology": "dc", "requiredTopologyLevel": "rack"}}


@pytest.fixture
def k8s():
    return Harness(rayop_kai)


def racked(size=None, **fields):
    annotations = {REQUIRED: "rack", **({SIZE: size} if size else {})}
    return ray_cluster(
        groups=[group("w", template=template(annotations=annotations), **fields)], annotations={TOPOLOGY: "dc"}
    )


def subgroups(k8s):
    return {
        each["name"]: {k: v for k, v in each.items() if k != "name"} for each in k8s.one(POD_GROUP)["spec"]["subGroups"]
    }


def scale(k8s, replicas, going=()):
    cluster = k8s.one("RayCluster")
    changes = {"replicas": replicas, "scaleStrategy": {"workersToDelete": [pod["metadata"]["name"] for pod in going]}}
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [cluster["spec"]["workerGroupSpecs"][0] | changes]}})


def test_a_segment_is_one_replica_unless_its_size_is_given(k8s):
    k8s.add(racked(numOfHosts=3))
    replica = {"parent": "w", "minMember": 3, **IN_A_RACK}
    assert subgroups(k8s) == {
        "headgroup": {"minMember": 1},
        "w": {"minSubGroup": 2},
        "w-replica-0": replica,
        "w-replica-1": replica,
    }
    assert sorted(pod["metadata"]["labels"][SUBGROUP] for pod in k8s.pods("w")) == 3 * ["w-replica-0"] + 3 * [
        "w-replica-1"
    ]


def test_a_larger_segment_holds_several_replicas_and_the_last_may_be_short(k8s):
    k8s.add(racked("2", replicas=3))
    found = subgroups(k8s)
    assert found["w"] == {"minSubGroup": 2}
    assert [found[f"w-segment-{n}"] for n in (0, 1)] == [{"parent": "w", "minSubGroup": n, **IN_A_RACK} for n in (2, 1)]
    assert [found[f"w-replica-{n}"]["parent"] for n in range(3)] == ["w-segment-0", "w-segment-0", "w-segment-1"]


def minimums(k8s):
    return [subgroup["minMember"] for name, subgroup in subgroups(k8s).items() if "replica" in name]


def test_only_a_replica_that_is_sure_to_exist_has_a_minimum_since_kai_would_evict_the_gang_for_it(k8s):
    cluster = racked(replicas=3, minReplicas=1, numOfHosts=2)
    cluster["spec"]["enableInTreeAutoscaling"] = True
    k8s.starts_pods = False
    k8s.add(cluster)
    assert minimums(k8s) == [2, 0, 0]
    k8s.starts_pods = True
    scale(k8s, 1, going=k8s.pods("w")[:4])
    assert {pod["metadata"]["labels"][SUBGROUP] for pod in k8s.pods("w")} == {"w-replica-2"}
    assert minimums(k8s) == [0, 0, 0]


def test_spare_replicas_get_a_warning_and_fall_back_when_their_pods_are_over_the_limit(k8s):
    groups, annotations = [group("w", 1, numOfHosts=2), group("other", 0)], {"rayop.io/fall-back-after-seconds": "0"}
    queue = manifest(rayop_kai.QUEUE, "default-queue")
    k8s.add(queue, ray_cluster(groups=groups, enableInTreeAutoscaling=True, annotations=annotations))
    assert subgroups(k8s)["w"] == {"minMember": 2}
    assert "may be in part" in k8s.events("BatchSchedulerWarning")[0]
    k8s.starts_pods = False
    k8s.patch(k8s.one("RayCluster"), {"spec": {"workerGroupSpecs": [groups[0] | {"replicas": 2}, groups[1]]}})
    k8s.refuse(k8s.pods("w")[-1], "OverLimit: default-queue quota has reached the allowable limit of CPU cores.")
    assert k8s.one("RayCluster")["spec"]["workerGroupSpecs"][0]["maxReplicas"] == 1


@pytest.mark.parametrize("size", ["3", "0", "two"])
def test_a_size_that_would_split_a_replica_is_refused_by_name(k8s, size):
    k8s.add(racked(size, numOfHosts=2))
    assert f"{SIZE} of group w must be a multiple of its numOfHosts, 2, not '{size}'" in k8s.message("cluster")
    assert not k8s.pods()


def test_a_segments_level_needs_a_topology(k8s):
    k8s.add(ray_cluster(groups=[group(template=template(annotations={REQUIRED: "rack"}))]))
    assert f"needs the annotation {TOPOLOGY}" in k8s.message("cluster")


def test_without_replica_labels_segments_are_dropped_with_a_warning():
    k8s = Harness(rayop_kai, config={"featureGates": {"RayMultiHostIndexing": False}})
    k8s.add(racked(numOfHosts=2))
    assert subgroups(k8s)["w"] == {"minMember": 4}
    assert "RayMultiHostIndexing" in k8s.events("BatchSchedulerWarning")[0]
