"""Our own Workload grows and shrinks by slices. A worker asks for 1 CPU, and a head with its autoscaler for 1.5."""

import pytest

import rayop_kueue
from rayop import condition
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_kueue.api import LOCAL_QUEUE, WORKLOAD
from support.kueue import REPLACES, Kueue, holds_quota, say

K = "kueue.x-k8s.io/"
QUEUED, ELASTIC = {K + "queue-name": "q"}, {K + "elastic-job": "true"}
GPU = "nvidia.com/gpu"


def check_that_every_pod_is_paid_for(k8s):
    holders = list(filter(holds_quota, k8s.all(WORKLOAD)))
    paid = sum(entry["count"] for wl in holders for entry in wl["spec"]["podSets"])
    assert not holders or len(ungated(k8s, "")) <= paid


@pytest.fixture
def kueue():
    return Kueue()


@pytest.fixture
def k8s(kueue):
    def schedule(harness):
        kueue(harness)
        check_that_every_pod_is_paid_for(harness)

    harness = Harness(rayop_kueue, scheduler=schedule)
    harness.add(manifest(LOCAL_QUEUE, "q"))
    return harness


def autoscaled(*groups, labels=None, annotations=None):
    annotations = ELASTIC | (annotations or {})
    return ray_cluster(
        groups=groups, labels=QUEUED | (labels or {}), annotations=annotations, enableInTreeAutoscaling=True
    )


def scale(k8s, replicas, name="workers", going=()):
    """As Ray's autoscaler does."""
    cluster = k8s.one("RayCluster")
    change = {"replicas": replicas, "scaleStrategy": {"workersToDelete": [pod["metadata"]["name"] for pod in going]}}
    groups = [each | change if each["groupName"] == name else each for each in cluster["spec"]["workerGroupSpecs"]]
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": groups}})


def ungated(k8s, name="workers"):
    return [pod for pod in k8s.pods(name) if not pod["spec"].get("schedulingGates")]


def counts(k8s):
    """Of each Workload, oldest first."""
    return [[entry["count"] for entry in wl["spec"]["podSets"]] for wl in k8s.all(WORKLOAD)]


def test_a_scale_up_gets_the_whole_replicas_that_fit_and_the_rest_when_quota_grows(k8s, kueue):
    kueue.quota = {"cpu": "6500m"}
    k8s.add(autoscaled(group(replicas=1, numOfHosts=2), group("empty", 0)))
    first = {pod["metadata"]["uid"] for pod in k8s.pods()}
    scale(k8s, 4)
    assert (counts(k8s), len(ungated(k8s))) == ([[1, 4, 0], [1, 6, 0]], 4)
    assert "workers wants 8 pods" in k8s.message("cluster")
    assert "insufficient unused quota for cpu" in k8s.message("cluster")
    kueue.quota = {"cpu": "9500m"}
    k8s.settle()
    assert (counts(k8s), len(ungated(k8s)), k8s.message("cluster")) == ([[1, 8, 0]], 8, "")
    assert first <= {pod["metadata"]["uid"] for pod in k8s.pods()}


def test_the_search_for_what_fits_takes_far_fewer_answers_than_there_are_replicas(k8s, kueue):
    kueue.quota = {"cpu": "25500m"}
    k8s.add(autoscaled(group(replicas=40, minReplicas=0)))
    assert len(ungated(k8s)) == 24
    assert kueue.answers < 20


def test_a_group_that_is_refused_does_not_keep_another_from_growing(k8s, kueue):
    kueue.quota = {GPU: 1, "cpu": "6500m"}
    k8s.add(autoscaled(group("gpu", 3, minReplicas=1, template=template(gpus=1)), group("cpu", 8, minReplicas=0)))
    assert (len(ungated(k8s, "gpu")), len(ungated(k8s, "cpu"))) == (1, 4)
    kueue.quota = {GPU: 1, "cpu": "8500m"}
    k8s.advance(15)
    k8s.advance(15)
    assert (len(ungated(k8s, "gpu")), len(ungated(k8s, "cpu"))) == (1, 6)


def test_only_the_group_that_quota_refuses_is_capped_for_the_autoscaler(k8s, kueue):
    kueue.quota = {GPU: 1}
    groups = group("gpu", 3, minReplicas=1, template=template(gpus=1)), group("cpu", 2, minReplicas=0)
    k8s.add(autoscaled(*groups, annotations={"rayop.io/fall-back-after-seconds": "5"}))
    k8s.advance(5)
    assert [each["maxReplicas"] for each in k8s.one("RayCluster")["spec"]["workerGroupSpecs"]] == [1, 100]


def test_a_slice_for_which_kueue_preempts_is_not_made_smaller(k8s, kueue):
    k8s.add(autoscaled(group()))
    k8s.scheduler = None
    scale(k8s, 8)
    say(
        k8s, k8s.all(WORKLOAD)[1], "QuotaReserved", "False", "Pending", "short. Pending the preemption of 1 workload(s)"
    )
    assert counts(k8s) == [[1, 2], [1, 8]]


def test_quota_is_given_back_only_when_the_pods_are_gone(k8s):
    k8s.add(autoscaled(group(replicas=4, minReplicas=1)))
    k8s.removes_pods = False
    scale(k8s, 2, going=k8s.pods("workers")[2:])
    assert counts(k8s) == [[1, 4]]
    k8s.removes_pods = True
    k8s.settle()
    assert counts(k8s) == [[1, 2]]


def test_a_scale_up_that_is_taken_back_leaves_the_queue(k8s, kueue):
    kueue.quota = {"cpu": 4}
    k8s.add(autoscaled(group()))
    scale(k8s, 3)
    scale(k8s, 2, going=k8s.pods("workers")[2:])
    assert (counts(k8s), k8s.message("cluster")) == ([[1, 2]], "")


def test_pods_run_on_while_the_next_slice_waits_for_its_admission_checks(k8s, kueue):
    k8s.add(autoscaled(group()))
    kueue.checks_pass = False
    scale(k8s, 3)
    assert (len(ungated(k8s)), counts(k8s)) == (2, [[1, 2], [1, 3]])
    kueue.checks_pass = True
    k8s.settle()
    assert (len(ungated(k8s)), counts(k8s)) == (3, [[1, 3]])


def test_a_slice_that_took_the_quota_and_failed_its_check_is_an_eviction(k8s, kueue):
    k8s.add(autoscaled(group()))
    kueue.checks_pass = False
    scale(k8s, 3)
    kueue.quota = {"cpu": 0}
    say(k8s, k8s.all(WORKLOAD)[1], "Evicted", reason="AdmissionCheck", admission=None)
    assert (k8s.pods(), counts(k8s)) == ([], [[1, 2]])


def test_an_evicted_workload_withdraws_its_pending_slice_and_queues_again_at_its_minimum(k8s, kueue):
    kueue.quota = {"cpu": "4500m"}
    k8s.add(autoscaled(group(replicas=5, minReplicas=1)))
    admitted, _ = k8s.all(WORKLOAD)
    kueue.quota = {"cpu": 0}
    say(k8s, admitted, "Evicted", reason="Preempted")
    assert (k8s.pods(), counts(k8s)) == ([], [[1, 1]])
    assert k8s.one(WORKLOAD)["metadata"]["uid"] == admitted["metadata"]["uid"]
    assert REPLACES not in k8s.one(WORKLOAD)["metadata"]["annotations"]
    kueue.quota = {}
    k8s.settle()
    assert (len(ungated(k8s)), counts(k8s)) == (5, [[1, 5]])


def test_a_job_may_start_at_its_minimum_and_leaves_no_slice_in_the_queue_when_it_ends(k8s, kueue):
    kueue.quota = {"cpu": "4500m"}
    small = {"rayop.io/start-at-min-replicas": "true"}
    k8s.add(ray_job(labels=QUEUED, annotations=small, groups=[group(replicas=6, minReplicas=2)]))
    assert (k8s.state(), counts(k8s)) == ("Running", [[1, 3, 1], [1, 4, 1]])
    k8s.finish()
    assert condition(k8s.one(WORKLOAD), "Finished")["reason"] == "Succeeded"


def test_an_autoscaled_job_whose_replicas_do_not_all_fit_runs_on_those_that_do(k8s, kueue):
    kueue.quota = {"cpu": "4"}
    spec = autoscaled(group(replicas=6, minReplicas=1))["spec"]
    k8s.add(ray_job(labels=QUEUED, annotations=ELASTIC, rayClusterSpec=spec))
    assert (k8s.state(), len(ungated(k8s))) == ("Running", 2)
    assert k8s.all(WORKLOAD)[1]["metadata"]["annotations"]["rayop.io/refused"] == '{"workers": 2}'


def test_growing_does_not_reset_the_time_limit(k8s):
    k8s.add(autoscaled(group(), labels={K + "max-exec-time-seconds": "600"}))
    for replicas in (3, 4):
        k8s.advance(100)
        scale(k8s, replicas)
    assert k8s.one(WORKLOAD)["status"]["accumulatedPastExecutionTimeSeconds"] == 200


def test_a_workload_that_kueue_placed_in_a_topology_does_not_grow_and_says_so(k8s, kueue):
    kueue.assignment = {"topologyAssignment": {"levels": ["rack"]}}
    k8s.add(autoscaled(group()))
    scale(k8s, 3)
    assert counts(k8s) == [[1, 2]]
    assert "placed in a topology cannot grow" in k8s.message("cluster")


def test_a_group_added_to_a_running_cluster_gets_no_quota_and_says_so(k8s):
    k8s.add(cluster := autoscaled(group()))
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(), group("late")]}})
    assert (counts(k8s), ungated(k8s, "late")) == ([[1, 2]], [])
    assert "cannot add a group" in k8s.message("cluster")


def test_a_slice_that_kueue_never_answers_counts_as_refused(k8s):
    groups = group("gpu", 1, template=template(gpus=1)), group("cpu", 0)
    k8s.add(autoscaled(*groups, annotations={"rayop.io/fall-back-after-seconds": "5"}))
    k8s.scheduler = None
    scale(k8s, 3, "gpu")
    k8s.advance(9)
    assert counts(k8s)[1] == [1, 3, 0]
    k8s.advance(1)
    assert counts(k8s)[1] == [1, 2, 0]
    for seconds in (10, 5):
        k8s.advance(seconds)
    assert k8s.one("RayCluster")["spec"]["workerGroupSpecs"][0]["maxReplicas"] == 1


def test_under_a_topology_kueue_sees_no_pod_beyond_the_limit_until_that_takes_a_lost_ones_place(k8s, kueue):
    kueue.assignment = {"topologyAssignment": {"levels": ["rack"]}}
    k8s.add(autoscaled(group(template=template(annotations={K + "podset-required-topology": "rack"}))))
    scale(k8s, 5)
    k8s.delete(k8s.pods("workers")[0])

    def gates_of_those_labelled(labelled):
        pods = (pod for pod in k8s.pods("workers") if (K + "podset" in pod["metadata"]["labels"]) == labelled)
        return [[gate["name"] for gate in pod["spec"]["schedulingGates"]] for pod in pods]

    assert gates_of_those_labelled(True) == [[K + "topology"]] * 2
    assert [sorted(gates) for gates in gates_of_those_labelled(False)] == [
        [K + "topology", "rayop.io/beyond-limit"]
    ] * 3
