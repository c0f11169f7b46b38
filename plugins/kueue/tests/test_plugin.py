"""The plugin with Kueue played by hand. The base job is a head of 1 CPU/2Gi and two workers of 1 CPU/1Gi."""

import pytest

import rayop_kueue
from rayop import Resources, condition
from rayop.kube.kinds import owner_reference
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_kueue.api import FLAVOR, LOCAL_QUEUE, PRIORITY_CLASS, WORKLOAD
from support.kueue import admit, say

K = "kueue.x-k8s.io/"
QUEUED = {K + "queue-name": "q"}
SHORT = "insufficient unused quota for cpu in flavor any, 2 more needed"


@pytest.fixture
def k8s():
    harness = Harness(rayop_kueue)
    harness.add(manifest(LOCAL_QUEUE, "q"))
    return harness


def charged(k8s):
    entries = k8s.one(WORKLOAD)["spec"]["podSets"]
    sizes = (Resources(e["template"]["spec"]["containers"][0]["resources"]["requests"]) * e["count"] for e in entries)
    return sum(sizes, Resources())


def states(k8s):
    return {
        entry["type"]: (entry["status"], entry.get("reason")) for entry in k8s.one(WORKLOAD)["status"]["conditions"]
    }


# A Workload of our own


def test_a_job_with_no_queue_is_not_kueues(k8s):
    k8s.add(ray_job())
    assert (k8s.state(), k8s.all(WORKLOAD)) == ("Running", [])


def test_the_default_queue_is_a_setting():
    k8s = Harness(rayop_kueue, settings={"defaultQueue": "batch"})
    k8s.add(ray_job())
    assert k8s.one(WORKLOAD)["spec"]["queueName"] == "batch"
    assert k8s.message() == "Kueue LocalQueue batch does not exist"


def test_a_job_waits_in_kueues_words_with_a_workload_that_covers_its_submitter(k8s):
    k8s.add(ray_job(labels=QUEUED))
    meta = k8s.one(WORKLOAD)["metadata"]
    assert meta["labels"][K + "job-uid"] == k8s.one("RayJob")["metadata"]["uid"]
    assert "finalizers" not in meta
    assert charged(k8s) == Resources({"cpu": "3500m", "memory": "4296Mi"})
    say(k8s, k8s.one(WORKLOAD), "QuotaReserved", "False", "Pending", SHORT)
    assert SHORT in k8s.message()
    assert not k8s.all("RayCluster")
    admit(k8s)
    assert (k8s.state(), k8s.message()) == ("Running", "")


def test_reserved_quota_is_not_admission_and_the_pending_check_is_named(k8s):
    k8s.add(ray_job(labels=QUEUED))
    checks = [{"name": "provision", "state": "Pending", "message": "no nodes yet"}]
    say(k8s, k8s.one(WORKLOAD), "QuotaReserved", admission={"clusterQueue": "all"}, admissionChecks=checks)
    assert "provision is Pending: no nodes yet" in k8s.message()
    assert not k8s.pods()


def test_children_have_controller_references_and_the_submitter_no_queue_label(k8s):
    k8s.add(ray_job(labels=QUEUED))
    admit(k8s)
    children = [k8s.one("RayCluster"), k8s.one("Job"), *k8s.pods()]
    assert [child["metadata"]["ownerReferences"][0]["controller"] for child in children] == [True] * 6
    assert not any(K + "queue-name" in child["metadata"]["labels"] for child in children[1:])


def test_pods_go_to_the_nodes_of_their_flavor_with_the_updates_of_admission_checks(k8s):
    toleration = {"key": "spot", "operator": "Exists"}
    k8s.add(manifest(FLAVOR, "spot", spec={"nodeLabels": {"pool": "spot"}, "tolerations": [toleration]}))
    k8s.add(ray_job(labels=QUEUED))
    update = {"name": "workers", "nodeSelector": {"booking": "7"}, "annotations": {"booked": "yes"}}
    admit(
        k8s,
        flavors={"cpu": "spot", "memory": "spot"},
        checks=[{"name": "c", "state": "Ready", "podSetUpdates": [update]}],
    )
    spot, booked = {"pool": "spot"}, {"pool": "spot", "booking": "7"}
    assert [pod["spec"]["nodeSelector"] for pod in k8s.pods()] == [spot, booked, booked, spot]
    assert [pod["spec"]["tolerations"] for pod in k8s.pods()] == [[toleration]] * 4
    assert k8s.pods("workers")[0]["metadata"]["annotations"]["booked"] == "yes"


def test_a_flavor_that_cannot_be_seen_holds_the_job(k8s):
    k8s.add(ray_job(labels=QUEUED))
    admit(k8s, flavors={"cpu": "hidden"})
    assert "ResourceFlavor hidden" in k8s.message()
    assert not k8s.pods()


def test_a_topology_assignment_gates_the_pods_for_kueue_to_pin(k8s):
    workers = group(template=template(annotations={K + "podset-required-topology": "rack"}))
    k8s.add(ray_job(labels=QUEUED, groups=[workers]))
    requests = [entry.get("topologyRequest") for entry in k8s.one(WORKLOAD)["spec"]["podSets"]]
    assert requests == [None, {"required": "rack", "podIndexLabel": "ray.io/worker-group-replica-index"}, None]
    admit(k8s, topologyAssignment={"levels": ["rack"]})
    head, worker, _ = k8s.pods()
    assert worker["spec"]["schedulingGates"] == [{"name": K + "topology"}]
    assert worker["metadata"]["labels"][K + "podset"] == "workers"
    assert worker["metadata"]["annotations"][K + "workload"] == k8s.one(WORKLOAD)["metadata"]["name"]
    assert K + "podset-unconstrained-topology" not in worker["metadata"]["annotations"]
    assert head["metadata"]["annotations"][K + "podset-unconstrained-topology"] == "true"
    k8s.refuse(worker, "gated", "SchedulingGated")
    assert f"gate {K}topology" in k8s.message()


def test_the_priority_is_looked_up_and_a_missing_class_holds_the_job(k8s):
    k8s.add(ray_job(labels={**QUEUED, K + "priority-class": "high"}))
    assert k8s.message() == "WorkloadPriorityClass high does not exist"
    k8s.add(manifest(PRIORITY_CLASS, "high", value=1000))
    spec = k8s.one(WORKLOAD)["spec"]
    assert spec["priority"] == 1000
    assert spec["priorityClassRef"] == {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}


def test_pods_ready_is_written_once_the_gang_is_up(k8s):
    k8s.starts_pods = False
    k8s.add(ray_job(labels=QUEUED))
    admit(k8s)
    assert not condition(k8s.one(WORKLOAD), "PodsReady")
    k8s.starts_pods = True
    k8s.settle()
    assert states(k8s)["PodsReady"] == ("True", "Started")


def test_pods_ready_is_false_while_a_pod_of_the_gang_is_missing(k8s):
    k8s.add(ray_job(labels=QUEUED))
    admit(k8s)
    k8s.starts_pods = False
    k8s.delete(k8s.pods("workers")[0])
    assert states(k8s)["PodsReady"] == ("False", "WaitForRecovery")
    k8s.starts_pods = True
    k8s.advance(60)
    assert states(k8s)["PodsReady"] == ("True", "Recovered")


def test_a_workload_that_rayop_0_1_made_with_one_summed_container_still_covers_its_pods(k8s):
    head = template()
    head["spec"]["containers"].append({"name": "log", "image": "log", "resources": {"requests": {"cpu": "1"}}})
    k8s.add(ray_cluster(labels=QUEUED, head=head, groups=[]))
    admit(k8s)
    size = {"cpu": "2", "memory": "1Gi"}
    summed = {"spec": {"containers": [{"name": "pod", "resources": {"requests": size, "limits": size}}]}}
    k8s.patch(k8s.one(WORKLOAD), {"spec": {"podSets": [{"name": "headgroup", "count": 1, "template": summed}]}})
    stored = k8s.one(WORKLOAD)["spec"]
    k8s.delete(k8s.pods()[0])
    k8s.advance(60)
    assert (len(k8s.pods()), k8s.message("cluster"), k8s.one(WORKLOAD)["spec"]) == (1, "", stored)


@pytest.mark.parametrize(("status", "reason"), [("SUCCEEDED", "Succeeded"), ("FAILED", "Failed")])
def test_the_workload_finishes_only_when_a_cluster_kept_for_its_ttl_is_gone(k8s, status, reason):
    k8s.add(ray_job(labels=QUEUED, ttlSecondsAfterFinished=60))
    admit(k8s)
    k8s.finish(status)
    assert "Finished" not in states(k8s)
    k8s.advance(60)
    assert states(k8s)["Finished"] == ("True", reason)


@pytest.mark.parametrize(("why", "requeued"), [("Preempted", "True"), ("PodsReadyTimeout", "False")])
def test_an_evicted_job_gives_up_its_quota_when_its_pods_are_gone_and_has_not_failed(k8s, why, requeued):
    k8s.add(ray_job(labels=QUEUED))
    admit(k8s)
    k8s.removes_pods = False
    say(k8s, k8s.one(WORKLOAD), "Evicted", reason=why)
    assert k8s.state() == "Suspending"
    assert "admission" in k8s.one(WORKLOAD)["status"]
    k8s.removes_pods = True
    k8s.settle()
    assert "admission" not in k8s.one(WORKLOAD)["status"]
    assert states(k8s) == {
        "Evicted": ("True", why),
        "QuotaReserved": ("False", "Pending"),
        "Admitted": ("False", "NoReservation"),
        "PodsReady": ("False", "WaitForStart"),
        "Requeued": (requeued, why),
    }
    assert not k8s.pods()
    admit(k8s)
    job = k8s.one("RayJob")
    assert (k8s.state(), job["status"]["failed"], job["spec"].get("suspend")) == ("Running", 0, None)


def test_a_deactivated_workload_is_kept_and_named(k8s):
    k8s.add(ray_job(labels=QUEUED))
    admit(k8s)
    k8s.patch(k8s.one(WORKLOAD), {"spec": {"active": False}})
    say(k8s, k8s.one(WORKLOAD), "Evicted", reason="Deactivated")
    assert "spec.active" in k8s.message()


def test_a_scale_up_beyond_the_admitted_workload_is_held_with_the_reason(k8s):
    k8s.add(cluster := ray_cluster(labels=QUEUED))
    admit(k8s)
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(replicas=4)]}})
    assert len(k8s.pods("workers")) == 2
    assert "workers wants 4 pods" in k8s.message("cluster")
    assert charged(k8s) == Resources({"cpu": "3", "memory": "4Gi"})


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"shutdownAfterJobFinishes": False}, "shutdownAfterJobFinishes"),
        ({"rayClusterSpec": ray_cluster(enableInTreeAutoscaling=True)["spec"]}, "enableInTreeAutoscaling"),
        ({"groups": [group(f"g{number}", 1) for number in range(17)]}, "18 pod sets"),
    ],
)
def test_a_job_that_kueue_cannot_account_for_is_refused(k8s, job, words):
    k8s.add(ray_job(labels=QUEUED, **job))
    assert (k8s.state(), k8s.all(WORKLOAD)) == ("Failed", [])
    assert words in k8s.message()


def test_a_job_on_a_shared_cluster_queues_its_submitter_alone(k8s):
    k8s.add(ray_cluster(), ray_job(labels=QUEUED, clusterSelector={"ray.io/cluster": "cluster"}))
    assert charged(k8s) == Resources({"cpu": "500m", "memory": "200Mi"})
    assert not k8s.all("Job")
    admit(k8s)
    assert k8s.state() == "Running"


def test_the_redis_cleanup_job_is_queued_in_its_own_right(k8s):
    head = template(labels={K + "podset": "head"}, annotations={K + "workload": "w"})
    k8s.add(cluster := ray_cluster(labels=QUEUED, head=head, gcsFaultToleranceOptions={"redisAddress": "redis:6379"}))
    admit(k8s)
    k8s.delete(cluster)
    job = k8s.one("Job")
    meta, pod = job["metadata"], job["spec"]["template"]["metadata"]
    assert meta["ownerReferences"][0]["controller"] is False
    keys = [key for place in (meta, pod) for key in (*place["labels"], *place["annotations"]) if key.startswith(K)]
    assert keys == [K + "queue-name"]


# Following Kueue's built-in integration


def kueues_own(k8s, **job):
    k8s.add(ray_job(labels=QUEUED, suspend=True, **job))
    counts = {"head": 1, "workers": 4, "submitter": 1}
    entries = [{"name": name, "count": count, "template": template(memory="2Gi")} for name, count in counts.items()]
    workload = manifest(WORKLOAD, "rayjob-job-1a2b3", spec={"queueName": "q", "podSets": entries})
    workload["metadata"]["ownerReferences"] = [owner_reference(k8s.one("RayJob"))]
    k8s.add(workload)


def test_it_copies_kueues_reason_and_writes_nothing_to_kueues_own_workload(k8s):
    kueues_own(k8s)
    say(k8s, k8s.one(WORKLOAD), "QuotaReserved", "False", "Pending", SHORT)
    assert k8s.state() == "Suspended"
    assert SHORT in k8s.message()
    admit(k8s)
    admitted = k8s.one(WORKLOAD)
    k8s.patch(k8s.one("RayJob"), {"spec": {"suspend": None}})
    k8s.finish()
    assert k8s.state() == "Complete"
    assert k8s.all(WORKLOAD) == [admitted]


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"clusterSelector": {"ray.io/cluster": "c"}, "shutdownAfterJobFinishes": True}, "clusterSelector"),
        ({"groups": [group("submitter")]}, "`submitter`"),
        ({"groups": [group(f"g{number}") for number in range(17)]}, "18 pod sets"),
        ({"labels": {**QUEUED, K + "priority-class": "nope"}}, "WorkloadPriorityClass nope"),
    ],
)
def test_a_job_that_kueue_suspends_and_never_queues_says_why(k8s, job, words):
    k8s.add(ray_job(**{"labels": QUEUED, "suspend": True, **job}))
    assert "Kueue makes no Workload" in k8s.message()
    assert words in k8s.message()


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (
            {"annotations": {"rayop.io/start-at-min-replicas": "true"}, "groups": [group(minReplicas=1)]},
            "cannot start at minReplicas",
        ),
        (
            {
                "groups": [
                    group(numOfHosts=2, template=template(annotations={K + "podset-slice-required-topology": "a"}))
                ]
            },
            "sets no ranks",
        ),
    ],
)
def test_what_the_built_in_integration_cannot_do_gets_a_warning(k8s, job, words):
    kueues_own(k8s, **job)
    admit(k8s)
    k8s.patch(k8s.one("RayJob"), {"spec": {"suspend": None}})
    assert words in k8s.events("BatchSchedulerWarning")[0]


def test_an_elastic_job_that_kueue_leaves_running_with_no_quota_is_stopped_until_it_has_some(k8s):
    kueues_own(k8s, annotations={K + "elastic-job": "true"})
    admit(k8s)
    k8s.patch(k8s.one("RayJob"), {"spec": {"suspend": None}})
    first = k8s.one(WORKLOAD)
    pending = manifest(WORKLOAD, "rayjob-job-larger", spec=first["spec"])
    pending["metadata"]["ownerReferences"] = first["metadata"]["ownerReferences"]
    k8s.add(pending)
    assert k8s.state() == "Running"
    k8s.patch(first, {"status": {"conditions": [{"type": "Finished", "status": "True"}]}})
    assert not k8s.pods()
    assert "waiting in Kueue queue q" in k8s.message()
    k8s.delete(first)
    admit(k8s)
    assert (k8s.state(), k8s.one("RayJob")["status"]["failed"]) == ("Running", 0)


def test_a_suspended_submitter_is_left_so_and_the_setting_that_cures_it_is_named():
    def manage_jobs_without_queue_name(k8s):
        for job in k8s.all("Job"):
            k8s.patch(job, {"spec": {"suspend": True}})

    k8s = Harness(rayop_kueue, scheduler=manage_jobs_without_queue_name)
    k8s.add(ray_job())
    assert "externalFrameworks" in k8s.message()
    assert not k8s.pods("submittergroup")


# With a placement plugin


def test_volcano_has_a_gang_only_while_kueue_admits_the_job():
    volcano = pytest.importorskip("rayop_volcano")
    k8s = Harness(rayop_kueue, volcano)
    k8s.add(manifest(FLAVOR, "spot", spec={"nodeLabels": {"pool": "spot"}}), ray_job(labels=QUEUED))
    assert not k8s.all(volcano.POD_GROUP)
    admit(k8s, flavors={"cpu": "spot"})
    assert k8s.one(volcano.POD_GROUP)["spec"]["minMember"] == 3
    placed = [(pod["spec"]["schedulerName"], pod["spec"]["nodeSelector"]) for pod in k8s.pods()]
    assert placed == [("volcano", {"pool": "spot"})] * 4
    say(k8s, k8s.one(WORKLOAD), "Evicted", reason="Preempted")
    assert not k8s.all(volcano.POD_GROUP)


def test_volcanos_minimum_never_exceeds_what_kueue_admitted():
    volcano = pytest.importorskip("rayop_volcano")
    k8s = Harness(rayop_kueue, volcano)
    k8s.add(cluster := ray_cluster(labels=QUEUED))
    admit(k8s)
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(replicas=4)]}})
    assert k8s.one(volcano.POD_GROUP)["spec"]["minMember"] == 3
