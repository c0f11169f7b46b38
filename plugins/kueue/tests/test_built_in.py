"""Under Kueue's built-in integration no more runs than Kueue's own Workload pays for. Kueue is played by hand."""

import pytest

import rayop_kueue
from rayop.api import kinds
from rayop.kube.kinds import owner_reference
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_kueue.api import LOCAL_QUEUE, WORKLOAD

K = "kueue.x-k8s.io/"
QUEUED = {K + "queue-name": "q"}
MARKED = template(memory="2Gi", labels={K + "podset": "head"})
ADMITTED = {
    "admission": {"clusterQueue": "all"},
    "conditions": [{"type": name, "status": "True"} for name in ("QuotaReserved", "Admitted")],
}


@pytest.fixture
def k8s():
    harness = Harness(rayop_kueue)
    harness.add(manifest(LOCAL_QUEUE, "q"))
    return harness


def kueues_workload(owner, status=ADMITTED):
    """Kueue charges `replicas` times `numOfHosts` of each template as it is written."""
    spec = owner["spec"].get("rayClusterSpec") or owner["spec"].get("rayClusterConfig") or owner["spec"]
    entries = [{"name": "head", "count": 1, "template": spec["headGroupSpec"]["template"]}]
    for each in spec["workerGroupSpecs"]:
        count = each.get("replicas", 0) * each.get("numOfHosts", 1)
        entries.append({"name": each["groupName"].lower(), "count": count, "template": each["template"]})
    if spec is not owner["spec"] and owner["spec"].get("submissionMode") == "K8sJobMode":
        entries.append({"name": "submitter", "count": 1, "template": template("500m", "200Mi")})
    workload = manifest(WORKLOAD, "kueues", spec={"queueName": "q", "podSets": entries}, status=status)
    workload["metadata"]["ownerReferences"] = [owner_reference(owner)]
    return workload


def start(k8s, obj, status=ADMITTED):
    k8s.add(obj | {"spec": obj["spec"] | {"suspend": True}})
    k8s.add(kueues_workload(k8s.one(obj["kind"]), status))
    k8s.patch(obj, {"spec": {"suspend": None}})


def edit_cluster(k8s, *groups):
    k8s.patch(k8s.one("RayCluster"), {"spec": {"workerGroupSpecs": list(groups)}})


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_label_on_a_template_is_no_admission(k8s, workload):
    k8s.add(workload(labels=QUEUED, head=MARKED))
    assert not k8s.pods()
    k8s.patch(k8s.one(WORKLOAD), {"status": ADMITTED})
    assert len(k8s.pods("workers")) == 2


def test_pods_that_such_a_label_let_in_stay_and_no_more_come(k8s):
    k8s.add(cluster := ray_cluster(head=MARKED))
    pods = k8s.pods()
    k8s.patch(cluster, {"metadata": {"labels": QUEUED}, "spec": {"workerGroupSpecs": [group(replicas=8)]}})
    k8s.restart()
    assert (len(pods), k8s.pods()) == (3, pods)


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_resuming_it_by_hand_is_no_admission(k8s, workload):
    start(k8s, workload("it", labels=QUEUED, head=MARKED), status={})
    assert (k8s.pods(), k8s.message("it")) == ([], "waiting in Kueue queue q: not admitted yet")


@pytest.mark.parametrize("replicas", [0, None, 7])
@pytest.mark.parametrize("hosts", [1, 2])
def test_a_job_that_kueue_charges_for_less_than_its_minimum_is_refused(k8s, replicas, hosts):
    start(k8s, ray_job(labels=QUEUED, groups=[group(replicas=replicas, minReplicas=8, numOfHosts=hosts)]))
    assert (k8s.state(), [obj for obj in k8s.created if obj["kind"] == "Pod"]) == ("Failed", [])
    assert f"workers wants {8 * hosts} pods" in k8s.message()
    assert f"Kueue admitted {(replicas or 0) * hosts}," in k8s.message()
    assert "raise replicas to minReplicas" in k8s.message()


def test_a_workload_of_our_own_asks_for_the_minimum_whatever_replicas_says(k8s):
    groups = [group(replicas=0, minReplicas=8, numOfHosts=2), group("off", suspend=True)]
    k8s.add(ray_cluster(labels=QUEUED, groups=groups))
    assert [entry["count"] for entry in k8s.one(WORKLOAD)["spec"]["podSets"]] == [1, 16]


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode", "HTTPMode"])
def test_what_kueue_pays_for_runs_with_all_that_the_operator_adds(k8s, mode):
    small = template("10m", "10Mi")  # less than the init container that waits for the head
    groups = [group("Wide", numOfHosts=2, template=small), group("off", suspend=True), group("none", 0)]
    start(k8s, ray_job(labels=QUEUED, mode=mode, groups=groups))
    assert (k8s.state(), k8s.message(), len(k8s.pods("Wide"))) == ("Running", "", 4)
    k8s.restart()
    k8s.delete(k8s.pods("Wide")[0])
    assert len(k8s.pods("Wide")) == 4


def with_container(name):
    pod = template()
    pod["spec"]["containers"].append({"name": name, "image": "x", "resources": {"requests": {"cpu": "8"}}})
    return pod


@pytest.mark.parametrize(
    "groups",
    [
        [group(replicas=8)],
        [group(replicas=2, minReplicas=8)],
        [group(), group("more")],
        [group(replicas=3, template=template(gpus=8))],
        [group(replicas=3, template=with_container("ray-job-submitter"))],
    ],
)
def test_an_edit_of_a_jobs_cluster_which_kueue_does_not_see_adds_no_pod(k8s, groups):
    start(k8s, ray_job(labels=QUEUED, mode="InteractiveMode"))
    pods = k8s.pods()
    edit_cluster(k8s, *groups)
    assert k8s.pods() == pods
    assert "Kueue admitted" in k8s.message("job") + k8s.message(k8s.one("RayCluster")["metadata"]["name"])


@pytest.mark.parametrize("larger", [template(cpu="8"), with_container("extra")])
def test_a_lost_pod_is_not_replaced_by_a_larger_one(k8s, larger):
    start(k8s, ray_job(labels=QUEUED))
    edit_cluster(k8s, group(template=larger))
    k8s.delete(k8s.pods("workers")[0])
    assert len(k8s.pods("workers")) == 1


def test_a_cluster_that_outlives_its_finished_workload_keeps_its_pods_and_gets_no_more(k8s):
    start(k8s, ray_job(labels=QUEUED, ttlSecondsAfterFinished=600))
    k8s.finish()
    k8s.patch(k8s.one(WORKLOAD), {"status": {"conditions": [{"type": "Finished", "status": "True"}]}})
    pods = k8s.pods()
    edit_cluster(k8s, group(replicas=8))
    assert k8s.pods() == pods


def test_a_scale_up_that_kueue_gates_gets_no_second_gate(k8s):
    gated = template(schedulingGates=[{"name": K + "elastic-job"}])
    elastic = {"annotations": {K + "elastic-job": "true"}, "enableInTreeAutoscaling": True}
    start(k8s, ray_cluster(labels=QUEUED, groups=[group(replicas=0, template=gated)], **elastic))
    edit_cluster(k8s, group(replicas=3, minReplicas=0, template=gated))
    assert [pod["spec"]["schedulingGates"] for pod in k8s.pods("workers")] == [[{"name": K + "elastic-job"}]] * 3


ELASTIC = {"annotations": {K + "elastic-job": "true"}, "enableInTreeAutoscaling": True}


@pytest.mark.parametrize(("fields", "replicas"), [(ELASTIC, 1), ({}, 4)])
def test_a_preempted_cluster_queues_again_without_what_the_autoscaler_had_added(k8s, fields, replicas):
    start(k8s, cluster := ray_cluster(labels=QUEUED, groups=[group(replicas=4, minReplicas=1)], **fields))
    k8s.patch(cluster, {"spec": {"suspend": True}})
    assert (k8s.pods(), k8s.one("RayCluster")["spec"]["workerGroupSpecs"][0]["replicas"]) == ([], replicas)


def test_the_autoscaler_is_turned_from_a_slice_that_kueue_never_answers(k8s):
    fields = ELASTIC | {"annotations": ELASTIC["annotations"] | {"rayop.io/fall-back-after-seconds": "5"}}
    start(k8s, ray_cluster(labels=QUEUED, groups=[group("gpu", 0), group("cpu", 0)], **fields))
    edit_cluster(k8s, group("gpu", 1, minReplicas=0), group("cpu", 0))
    unanswered = kueues_workload(k8s.one("RayCluster"), status={})
    unanswered["metadata"]["name"] = "next"
    k8s.add(unanswered)
    most = []
    for _ in range(3):
        k8s.advance(5)
        most.append(k8s.one("RayCluster")["spec"]["workerGroupSpecs"][0]["maxReplicas"])
    assert most == [100, 100, 0]


def test_a_workload_that_names_no_queue_joins_the_local_queue_named_default(k8s):
    k8s.add(ray_cluster("before"))
    k8s.add(manifest(LOCAL_QUEUE, "default"), ray_cluster("after"))
    assert (k8s.one(WORKLOAD)["spec"]["queueName"], len(k8s.pods()), k8s.state("before")) == ("default", 3, "ready")


# A RayService's clusters


def admitted_service(k8s):
    """Another operator's, so that its clusters are the test's to make."""
    spec = {"managedBy": K + "multikueue", "rayClusterConfig": ray_cluster()["spec"]}
    k8s.add(manifest(kinds.RAY_SERVICE, "shop", spec=spec))
    k8s.add(kueues_workload(k8s.one("RayService")))
    return k8s.one("RayService")


def cluster_of(service, name):
    cluster = ray_cluster(name, labels=QUEUED, head=MARKED)
    cluster["metadata"]["ownerReferences"] = [owner_reference(service)]
    return cluster


def test_a_services_admission_covers_one_cluster_and_passes_on_when_that_is_gone(k8s):
    service = admitted_service(k8s)
    k8s.add(old := cluster_of(service, "old"))
    k8s.advance(1)
    k8s.add(cluster_of(service, "new"))
    assert (k8s.state("old"), len(k8s.pods())) == ("ready", 3)
    k8s.patch(k8s.one(WORKLOAD, "raycluster-new"), {"status": ADMITTED})
    pods = k8s.pods()[3:]
    k8s.delete(old)
    assert (len(pods), k8s.pods(), k8s.one(WORKLOAD)["metadata"]["name"]) == (3, pods, "kueues")


def test_an_elastic_services_clusters_do_without_kueues_gate_and_stay_within_what_is_admitted(k8s):
    service, gated = admitted_service(k8s), template(schedulingGates=[{"name": K + "elastic-job"}, {"name": "theirs"}])
    for name in ("old", "new"):
        cluster = ray_cluster(name, labels=QUEUED, groups=[group(replicas=3, minReplicas=2, template=gated)], **ELASTIC)
        cluster["metadata"]["ownerReferences"] = [owner_reference(service)]
        k8s.add(cluster)
        k8s.advance(1)
    k8s.patch(k8s.one(WORKLOAD, "raycluster-new"), {"status": ADMITTED})
    gates = [[gate["name"] for gate in pod["spec"]["schedulingGates"]] for pod in k8s.pods("workers")]
    assert sorted(gates) == [["theirs"]] * 4 + [["theirs", "rayop.io/beyond-limit"]] * 2


def test_calling_an_admitted_job_its_service_admits_no_cluster(k8s):
    k8s.add(ray_job(labels=QUEUED, suspend=True))
    k8s.add(kueues_workload(k8s.one("RayJob")))
    k8s.add(cluster_of(k8s.one("RayJob") | {"kind": "RayService"}, "cluster"))
    assert not k8s.pods()
