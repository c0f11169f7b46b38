"""A RayCluster's pods, children and status over time, on the real control plane."""

import pytest

from support import dig, group, never, template, until
from support.reading import condition, event, moment, says, uids

pytestmark = pytest.mark.plane
REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}


def holds(ns, name, status="True"):
    return until(f"{name} is {status}", lambda: condition(ns.get("RayCluster", "c"), name, status))


def groups_of(pods):
    return sorted(pod["metadata"]["labels"]["ray.io/group"] for pod in pods)


def test_the_status_tells_what_is_wanted_and_what_runs(ns):
    ns.ray_cluster(groups=[group(replicas=9, minReplicas=1, maxReplicas=2, template=template(gpus=1))])
    status, [head] = ns.ready(), ns.pods("head")

    counts = [status[f"{which}WorkerReplicas"] for which in ("desired", "min", "max", "available", "ready")]
    assert counts == [2, 1, 2, 2, 2]
    assert [status[f"desired{what}"] for what in ("CPU", "Memory", "GPU", "TPU")] == ["3", "4Gi", "2", "0"]
    address, name = head["status"]["podIP"], head["metadata"]["name"]
    assert status["head"] == {"podName": name, "podIP": address, "serviceName": "c-head-svc", "serviceIP": address}
    assert (status["endpoints"]["dashboard"], status["observedGeneration"]) == ("8265", 1)
    assert {c["type"]: (c["status"], c["reason"]) for c in status["conditions"]} == {
        "HeadPodReady": ("True", "HeadPodRunningAndReady"),
        "RayClusterProvisioned": ("True", "AllPodRunningAndReadyFirstTime"),
        "RayClusterSuspending": ("False", "RayClusterSuspending"),
        "RayClusterSuspended": ("False", "RayClusterSuspended"),
    }
    assert event(ns, "CreatedHeadPod", "c")["reportingComponent"] == "raycluster-controller"


def test_a_cluster_is_not_ready_without_its_head_and_says_why(ns):
    ns.ray_cluster()
    ns.ready()
    ns.hold()
    old = ns.pods("head")

    ns.fail(old[0])
    until("it is not ready", lambda: "state" not in ns.status("c", "RayCluster"))
    [new] = until("there is a new head", lambda: [pod for pod in ns.pods("head") if not uids([pod]) & uids(old)])
    ns.waiting(new, "ImagePullBackOff", "no such image")
    says(ns, "no such image", "c")

    ns.release()
    ns.ready()
    assert not condition(ns.get("RayCluster", "c"), "Waiting")


def test_workers_that_a_quota_refuses_leave_the_cluster_unprovisioned(ns):
    ns.create({"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "2"}}})
    until("the quota counts", lambda: ns.read("ResourceQuota", "q").get("status", {}).get("hard"))
    ns.ray_cluster()

    assert holds(ns, "ReplicaFailure")["reason"] == "FailedCreateWorkerPod"
    says(ns, "exceeded quota", "c")
    holds(ns, "RayClusterProvisioned", "False")

    ns.delete("ResourceQuota", "q")
    ns.ready()


def test_a_suspension_finishes_once_begun_and_removing_the_field_resumes(ns):
    ns.ray_cluster()
    ns.ready()
    old = ns.pods()

    with ns.lingering(old[:1]):
        ns.edit("RayCluster", "c", suspend=True)
        holds(ns, "RayClusterSuspending")
        assert ns.status("c", "RayCluster")["state"] == "ready"  # else Kueue would hand its quota on
        ns.edit("RayCluster", "c", suspend=None)
        never("it resumes early", lambda: uids(ns.pods()) - uids(old), 1)

    until("all pods are new", lambda: len(uids(ns.running()) - uids(old)) == 3)
    ns.ready()
    assert "suspended" in ns.status("c", "RayCluster")["stateTransitionTimes"]


def test_the_autoscaler_picks_the_workers_to_go_and_only_its_own(ns):
    stranger = ns.create({"kind": "Pod", "metadata": {"name": "database"}, **template()})
    ns.ray_cluster(groups=[group(replicas=3, minReplicas=0)], enableInTreeAutoscaling=True)
    ns.ready(pods=4)
    idle, head = ns.pods("worker")[0]["metadata"]["name"], ns.pods("head")[0]["metadata"]["name"]

    named = {"workersToDelete": [idle, head, "database"]}
    ns.edit("RayCluster", "c", workerGroupSpecs=[group(replicas=1, minReplicas=0, scaleStrategy=named)])

    until("the named worker is gone", lambda: not ns.get("Pod", idle))
    never("another pod goes", lambda: len(ns.running()) < 3, 1)
    assert uids([ns.read("Pod", "database")]) == uids([stranger])


def test_one_dead_host_replaces_its_whole_replica_and_no_other(ns):
    ns.ray_cluster(groups=[group(replicas=2, numOfHosts=2)])
    ns.ready(pods=5)
    before, victim = ns.pods("worker"), ns.pods("worker")[0]
    label = "ray.io/worker-group-replica-name"
    others = [pod for pod in before if pod["metadata"]["labels"][label] != victim["metadata"]["labels"][label]]

    ns.fail(victim)

    until("two pods are new", lambda: len(uids(ns.running("worker")) - uids(before)) == 2)
    assert uids(ns.pods("worker")) & uids(before) == uids(others)
    assert ns.get("Service", "c-headless")["spec"]["clusterIP"] == "None"


@pytest.mark.slow
def test_workers_that_keep_dying_are_remade_after_a_pause(ns):
    ns.ray_cluster(groups=[group(replicas=1)])
    dead = set()
    for _ in range(4):
        [worker] = until("a worker runs", lambda: [pod for pod in ns.running("worker") if not uids([pod]) & dead])
        dead.update(uids([worker]))
        ns.fail(worker, 137)

    assert "OOMKilled" in says(ns, "keep dying", "c")
    assert len(ns.pods("worker", ever=True)) == 4


def test_two_groups_of_one_name_are_refused_and_a_removed_groups_pods_go(ns):
    ns.ray_cluster(groups=[group("a", 1), group("b", 1)])
    ns.ready()

    ns.edit("RayCluster", "c", workerGroupSpecs=[group("a", 1), group("a", 3), group("new", 1)])
    says(ns, "2 groups are named 'a'", "c")
    until("the valid group is served", lambda: groups_of(ns.running("worker")) == ["a", "b", "new"])

    ns.edit("RayCluster", "c", workerGroupSpecs=[group("a", 1)])
    ns.ready(pods=2)
    until("the refusal is gone", lambda: not condition(ns.get("RayCluster", "c"), "InvalidSpec"))
    assert groups_of(ns.pods("worker", ever=True)) == ["a", "b", "new"]


def test_an_alpha_field_is_refused_by_name_and_the_cluster_can_still_be_suspended(ns):
    ns.ray_cluster()
    ns.ready()
    ns.edit("RayCluster", "c", tlsOptions={"enabled": True})
    says(ns, "spec.tlsOptions", "c")
    assert len(ns.running()) == 3

    ns.edit("RayCluster", "c", suspend=True)

    holds(ns, "RayClusterSuspended")
    assert not ns.list("Pod")


def test_recreate_restarts_all_pods_only_for_an_edit_that_reaches_one(ns):
    ns.ray_cluster(upgradeStrategy={"type": "Recreate"})
    ns.ready()
    ns.edit("RayCluster", "c", suspend=False, headServiceAnnotations={"a": "b"}, workerGroupSpecs=[group(replicas=3)])
    ns.ready(pods=4)
    old = ns.pods()
    assert len(ns.pods(ever=True)) == 4

    tolerant = template(tolerations=[{"operator": "Exists"}])
    ns.edit("RayCluster", "c", workerGroupSpecs=[group(replicas=3, template=tolerant)])

    until("all pods are new", lambda: len(uids(ns.running()) - uids(old)) == 4)
    assert max(moment(ns, "Pod", "DELETED", old)) < min(moment(ns, "Pod", "ADDED", ns.pods()))


def test_services_and_the_ingress_follow_edits(ns):
    ns.ray_cluster(head={"enableIngress": True}, headServiceAnnotations={"old": "1"})
    ns.ready()
    until("it has an Ingress", lambda: ns.all("Ingress"))

    head = {"serviceType": "NodePort", "enableIngress": False}
    ns.edit("RayCluster", "c", headGroupSpec=head, headServiceAnnotations={"old": None, "new": "1"})

    until("the Service is a NodePort", lambda: dig(ns.get("Service", "c-head-svc"), "spec.type") == "NodePort")
    assert {"old", "new"} & ns.get("Service", "c-head-svc")["metadata"]["annotations"].keys() == {"new"}
    until("the Ingress is gone", lambda: not ns.all("Ingress"))
    assert len(ns.pods(ever=True)) == 3


def test_a_strangers_service_of_the_heads_name_is_kept_and_holds_the_cluster(ns):
    theirs = ns.create({"kind": "Service", "metadata": {"name": "c-head-svc"}, "spec": {"ports": [{"port": 1}]}})
    ns.ray_cluster()
    says(ns, "c-head-svc", "c")
    assert (ns.read("Service", "c-head-svc"), ns.pods(ever=True)) == (theirs, [])

    ns.edit("RayCluster", "c", headGroupSpec={"headService": {"metadata": {"name": "another"}}})

    assert ns.ready()["head"]["serviceName"] == "another"


def test_the_autoscaler_may_scale_its_own_cluster_and_touch_nothing_else(cluster, ns):
    def allowed(*words):
        done = cluster.run("kubectl", f"--as=system:serviceaccount:{ns.name}:c", "-n", ns.name, *words)
        assert not done.returncode or "Forbidden" in done.stderr, done.stderr
        return not done.returncode

    ns.ray_cluster("other", groups=[])
    ns.ray_cluster(enableInTreeAutoscaling=True)
    ns.ready()
    scale = ("--type=json", '-p=[{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 3}]')
    head = ns.pods("head", of="c")[0]

    assert head["spec"]["serviceAccountName"] == "c"
    assert allowed("get", "pods", "-l", "ray.io/cluster=c")
    assert allowed("patch", "raycluster", "c", *scale)
    assert not allowed("patch", "raycluster", "other", *scale)
    assert not allowed("label", "pod", head["metadata"]["name"], "a=b")
    ns.ready(pods=4)


def test_redis_is_cleaned_after_the_head_is_gone_and_then_the_cluster_goes(ns):
    ns.ray_cluster(**REDIS)
    ns.ready()
    heads = ns.pods("head")

    ns.delete("RayCluster", "c")

    until("it is gone", lambda: not ns.all("RayCluster"))
    [job] = ns.ever("Job")
    assert job["metadata"]["name"] == "c-redis-cleanup"
    assert moment(ns, "Pod", "DELETED", heads) < moment(ns, "Job", "ADDED", [job])


def test_turning_fault_tolerance_off_does_not_strand_the_finalizer(ns):
    ns.ray_cluster(**REDIS)
    ns.ready()
    ns.edit("RayCluster", "c", gcsFaultToleranceOptions=None)
    ns.delete("RayCluster", "c")
    until("it is gone", lambda: not ns.all("RayCluster"))


@pytest.mark.slow
def test_no_finalizer_holds_up_the_deletion_of_a_namespace(ns):
    ns.ray_cluster(**REDIS)
    ns.job("j", "serve")
    ns.ready()
    ns.in_ray()

    ns.delete("Namespace", ns.name)

    until("both are gone", lambda: not ns.all("RayCluster") and not ns.all("RayJob"))
