"""Whole replicas, topology, a group's own PodGroup and refused growth. A pod is 1 CPU, and the autoscaler 0.5."""

import pytest

import rayop_volcano
from rayop import Kind
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_volcano.api import MODE_LABEL, POD_GROUP, PRIORITY_LABEL, QUEUE, QUEUE_LABEL, TIER_LABEL

PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
RACK = template(labels={MODE_LABEL: "hard", TIER_LABEL: "1"})
ONE_RACK = {"mode": "hard", "highestTierAllowed": 1}


@pytest.fixture
def k8s():
    return Harness(rayop_volcano)


def policies(k8s, name=""):
    """Each as its key, size, minimum and topology."""
    found = {}
    for policy in k8s.one(POD_GROUP, name)["spec"].get("subGroupPolicy", ()):
        assert policy["labelSelector"] == {"matchLabels": {"ray.io/group": policy["name"]}}
        fields = ("subGroupSize", "minSubGroups", "networkTopology")
        found[policy["name"]] = (*policy["matchLabelKeys"], *map(policy.get, fields))
    return found


def scale(k8s, replicas, name=""):
    cluster = k8s.one("RayCluster", name)
    first, *others = cluster["spec"]["workerGroupSpecs"]
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [first | {"replicas": replicas}, *others]}})


def test_a_fixed_gang_needs_no_policy(k8s):
    k8s.add(ray_cluster(groups=[group(numOfHosts=2)]))
    assert policies(k8s) == {}


def test_when_replicas_can_be_added_the_head_and_every_group_get_a_policy_that_scaling_leaves_alone(k8s):
    groups = [group("wide", 2, numOfHosts=4), group("narrow", 3), group("idle", 0)]
    k8s.add(ray_cluster(groups=groups, enableInTreeAutoscaling=True))
    assert policies(k8s) == {
        "headgroup": ("ray.io/group", 1, 1, None),
        "wide": ("ray.io/worker-group-replica-name", 4, 2, None),
        "narrow": ("ray.io/group", 3, 1, None),
        "idle": ("ray.io/group", 1, 0, None),
    }
    before = k8s.one(POD_GROUP)
    scale(k8s, 5)
    assert k8s.one(POD_GROUP) == before


def test_a_gang_that_starts_beside_spare_workers_gets_policies_so_that_they_cannot_crowd_it_out(k8s):
    k8s.add(ray_cluster(groups=[group(replicas=6, minReplicas=2)], enableInTreeAutoscaling=True))
    assert policies(k8s) == {"headgroup": ("ray.io/group", 1, 1, None), "workers": ("ray.io/group", 2, 1, None)}


def test_a_templates_topology_is_for_each_replica_or_with_one_host_for_the_group(k8s):
    k8s.add(ray_cluster(groups=[group("wide", 2, numOfHosts=4, template=RACK), group("narrow", 3, template=RACK)]))
    assert policies(k8s)["wide"] == ("ray.io/worker-group-replica-name", 4, 2, ONE_RACK)
    assert policies(k8s)["narrow"] == ("ray.io/group", 3, 1, ONE_RACK)
    assert not k8s.events("BatchSchedulerWarning")


def test_a_bad_topology_on_a_template_is_named_and_makes_no_pod(k8s):
    k8s.add(ray_job(groups=[group(template=template(labels={TIER_LABEL: "rack"}))]))
    assert f"on the template of workers, {MODE_LABEL} must be" in k8s.message()
    assert not k8s.pods()


def test_without_replica_labels_a_replicas_topology_is_dropped_with_a_warning():
    k8s = Harness(rayop_volcano, config={"featureGates": {"RayMultiHostIndexing": False}})
    k8s.add(ray_cluster(groups=[group(numOfHosts=2, template=RACK)]))
    assert policies(k8s) == {}
    assert "RayMultiHostIndexing" in k8s.events("BatchSchedulerWarning")[0]


def test_an_older_volcano_that_drops_the_policies_gets_a_warning_and_no_more_writes():
    def prune(k8s):
        for pod_group in k8s.all(POD_GROUP):
            k8s.patch(pod_group, {"spec": {"subGroupPolicy": None}})

    k8s = Harness(rayop_volcano, scheduler=prune)
    k8s.add(ray_job(groups=[group(numOfHosts=2, template=RACK)]))
    before = k8s.one(POD_GROUP)
    k8s.advance(600)
    assert (k8s.state(), k8s.one(POD_GROUP)) == ("Running", before)
    assert "needs 1.14" in k8s.events("BatchSchedulerWarning")[0]


def test_an_ending_gang_drops_its_policies(k8s):
    k8s.add(ray_job(groups=[group(template=RACK)]))
    k8s.removes_pods = False
    k8s.finish()
    assert policies(k8s) == {}


def test_a_group_of_its_own_priority_has_its_own_podgroup_which_reserves_nothing(k8s):
    spot = group("spot", 1, minReplicas=0, numOfHosts=2, template=template(labels={PRIORITY_LABEL: "low"}))
    classes = [manifest(PRIORITY_CLASS, name, value=value) for name, value in (("low", 1), ("high", 9))]
    k8s.add(
        *classes, ray_job(mode="HTTPMode", groups=[group(), spot], labels={PRIORITY_LABEL: "high", QUEUE_LABEL: "q"})
    )
    gang, own = (k8s.one(POD_GROUP, name)["spec"] for name in ("ray-job-pg", "ray-job-pg-spot"))
    assert (gang["minMember"], gang["minResources"]["cpu"], gang["priorityClassName"]) == (3, "3", "high")
    assert (own["minMember"], own.get("minResources"), own["priorityClassName"], own["queue"]) == (0, None, "low", "q")
    assert policies(k8s, "ray-job-pg-spot") == {"spot": ("ray.io/worker-group-replica-name", 2, 0, None)}
    for pod in k8s.pods("spot"):
        assert pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == "ray-job-pg-spot"
        assert (pod["spec"]["priorityClassName"], pod["metadata"]["labels"][PRIORITY_LABEL]) == ("low", "low")
    k8s.finish()
    assert not k8s.all(POD_GROUP)


def grown(k8s, queues, annotations=None, autoscaling=True):
    """A cluster that holds 3.5 CPUs, or 3, and wants another replica of 2. Its neighbour holds 1."""
    labels = {QUEUE_LABEL: "q"}
    groups = [group(replicas=1, maxReplicas=8, numOfHosts=2), group("other", 0)]
    cluster = ray_cluster(groups=groups, labels=labels, annotations=annotations, enableInTreeAutoscaling=autoscaling)
    k8s.add(*queues, cluster, ray_cluster("next-door", groups=[], labels=labels))
    for pod_group in k8s.all(POD_GROUP):
        k8s.patch(pod_group, {"status": {"phase": "Running"}})
    k8s.starts_pods = False
    scale(k8s, 2, "cluster")
    k8s.refuse(k8s.pods("workers")[-1], "0/1 nodes are unavailable")
    return k8s.message("cluster")


def queue(name="q", cpu=None, allocated="4500m", **spec):
    capability = {"capability": {"cpu": cpu}} if cpu else {}
    return manifest(QUEUE, name, spec=spec | capability, status={"allocated": {"cpu": allocated}})


def test_a_scale_up_that_quota_refuses_says_so_and_who_holds_the_rest(k8s):
    assert grown(k8s, [queue(cpu="6")]) == (
        "the quota of Volcano queue q has no room for another replica of workers, which asks for cpu 2: "
        "of cpu 6, this workload holds cpu 3500m and others hold cpu 1, among them ray-next-door-pg"
    )


def test_so_does_a_fixed_gang_that_was_enlarged(k8s):
    assert "no room for the rest of the gang" in grown(k8s, [queue(cpu="5", allocated="4")], autoscaling=False)


def test_a_parent_queues_quota_counts_but_not_the_roots(k8s):
    assert "quota of Volcano queue team has" in grown(k8s, [queue(parent="team"), queue("team", "6", parent="root")])
    k8s.add(queue("team", parent="root"), queue("root", "6"))
    assert "does not fit" in k8s.message("cluster")


@pytest.mark.parametrize(("cpu", "most"), [("6", 1), ("6500m", 8)], ids=["quota", "nodes"])
def test_only_a_wait_for_quota_makes_the_autoscaler_fall_back(k8s, cpu, most):
    grown(k8s, [queue(cpu=cpu)], {"rayop.io/fall-back-after-seconds": "5"})
    k8s.advance(5)
    assert k8s.one("RayCluster", "cluster")["spec"]["workerGroupSpecs"][0]["maxReplicas"] == most


def test_a_misfit_is_told_of_the_topology_that_volcano_never_names(k8s):
    k8s.starts_pods = False
    k8s.add(ray_cluster(groups=[group(numOfHosts=2, template=RACK)]), queue("default"))
    k8s.patch(k8s.one(POD_GROUP), {"status": {"phase": "Inqueue"}})
    k8s.refuse(k8s.pods("workers")[0], "0/3 nodes are unavailable")
    assert k8s.message("cluster").endswith("each replica of workers must fit under one HyperNode of tier 1 or lower")
