"""What the plugin writes on pods for YuniKorn. The base job is a head of 1 CPU/2Gi and two workers of 1 CPU/1Gi."""

import json
import re

import pytest

import rayop_yunikorn
from rayop import Kind, Resources
from rayop.errors import UserError
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template

Y = "yunikorn.apache.org/"
GANG = {"ray.io/gang-scheduling-enabled": "true"}
POD = Kind("v1", "Pod", "pods")


@pytest.fixture
def k8s():
    return Harness(rayop_yunikorn)


def label(k8s, key):
    [value] = {pod["metadata"]["labels"].get(Y + key) for pod in k8s.pods()}
    return value


def annotation(k8s, key):
    [value] = {pod["metadata"]["annotations"].get(Y + key) for pod in k8s.pods()}
    return value


def task_groups(k8s):
    return {entry["name"]: entry for entry in json.loads(annotation(k8s, "task-groups"))}


def sizes(k8s):
    return {name: (entry["minMember"], Resources(entry["minResource"])) for name, entry in task_groups(k8s).items()}


def each(members, cpu, memory):
    return members, Resources({"cpu": cpu, "memory": memory})


@pytest.mark.parametrize(("app", "queue"), [("app-id", "queue"), ("application-id", "queue-name")])
def test_either_spelling_becomes_the_keys_that_yunikorn_reads(k8s, app, queue):
    k8s.add(ray_job(labels={Y + app: "mine", Y + queue: "root.research"}))
    assert (label(k8s, "app-id"), label(k8s, "queue")) == ("mine", "root.research")
    assert [pod["spec"]["schedulerName"] for pod in k8s.pods()] == ["yunikorn"] * 4


def test_it_needs_no_crd():
    declaration = rayop_yunikorn.declare()
    assert {kind.api_version for kind in (*declaration.owns, *declaration.reads)} == {"v1"}


@pytest.mark.parametrize("labels", [{}, {"ray.io/gang-scheduling-enabled": "false"}])
def test_without_the_gang_label_there_are_no_task_groups(k8s, labels):
    k8s.add(ray_job(labels=labels))
    assert annotation(k8s, "task-groups") is None


def test_a_submitter_job_has_a_task_group_of_its_own(k8s):
    k8s.add(ray_job(labels=GANG))
    head, workers, submitter = each(1, "1", "2Gi"), each(2, "1", "1Gi"), each(1, "500m", "200Mi")
    assert sizes(k8s) == {"headgroup": head, "workers": workers, "submittergroup": submitter}
    joined = [pod["metadata"]["annotations"][Y + "task-group-name"] for pod in k8s.pods()]
    assert joined == ["headgroup", "workers", "workers", "submittergroup"]


def test_a_sidecar_submitter_counts_with_the_head(k8s):
    k8s.add(ray_job(labels=GANG, mode="SidecarMode"))
    assert sizes(k8s) == {"headgroup": each(1, "1500m", "2248Mi"), "workers": each(2, "1", "1Gi")}


def test_without_autoscaling_a_group_has_its_replicas_and_a_suspended_one_is_left_out(k8s):
    k8s.add(ray_cluster(labels=GANG, groups=[group("a", 4, minReplicas=1), group("b", suspend=True), group("c", 0)]))
    assert {name: members for name, (members, _) in sizes(k8s).items()} == {"headgroup": 1, "a": 4}


def test_an_autoscaled_group_with_no_minimum_has_no_task_group(k8s):
    k8s.add(ray_cluster(labels=GANG, groups=[group("spare", 1, minReplicas=0)], enableInTreeAutoscaling=True))
    assert sizes(k8s) == {"headgroup": each(1, "1500m", "2560Mi")}
    assert Y + "task-group-name" not in k8s.pods("spare")[0]["metadata"]["annotations"]


def test_a_group_named_as_a_field_of_the_task_groups_joins_none_if_it_has_no_minimum(k8s):
    k8s.add(ray_cluster(labels=GANG, groups=[group("cpu", 1, minReplicas=0)], enableInTreeAutoscaling=True))
    assert Y + "task-group-name" not in k8s.pods("cpu")[0]["metadata"]["annotations"]


def test_group_names_are_made_fit_for_a_placeholders_name_and_stay_distinct(k8s):
    names = ["gpuWorkers", "a.b", "a-b", "a-very-long-group-name-1", "a-very-long-group-name-2"]
    k8s.add(ray_cluster(labels=GANG, groups=[group(name, 1) for name in names]))
    joined = [pod["metadata"]["annotations"][Y + "task-group-name"] for pod in k8s.pods()]
    assert sorted(joined) == sorted(task_groups(k8s))
    assert all(re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,18}[a-z0-9])?", name) for name in joined)


def test_a_placeholder_is_placed_as_its_pod_would_be_and_never_looks_like_a_ray_pod(k8s):
    placement = {
        "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
    }
    k8s.add(ray_cluster(labels=GANG, groups=[group(template=template(labels={"team": "a"}, **placement))]))
    workers = task_groups(k8s)["workers"]
    assert {key: workers[key] for key in placement} == placement
    assert workers["labels"]["team"] == "a"
    assert not [key for key in workers["labels"] if key.startswith("ray.io/")]


def test_the_users_id_serves_the_first_attempt_and_is_suffixed_after_that(k8s):
    k8s.add(ray_job(labels={Y + "app-id": "mine"}, backoffLimit=2))
    ids = [label(k8s, "app-id")]
    for _ in range(2):
        k8s.finish("FAILED")
        ids.append(label(k8s, "app-id"))
    assert ids[0] == "mine"
    assert len(set(ids)) == 3
    assert all(each.startswith("mine-") for each in ids[1:])


def test_workloads_with_no_id_never_share_one(k8s):
    k8s.add(ray_cluster("x"), ray_job("x"))
    ids = {pod["metadata"]["labels"][Y + "app-id"] for pod in k8s.pods()}
    assert len(ids) == 2


def test_new_pods_join_the_application_of_the_live_ones(k8s):
    k8s.add(cluster := ray_cluster(labels={Y + "app-id": "first"}))
    changes = {"metadata": {"labels": {Y + "app-id": "second"}}, "spec": {"workerGroupSpecs": [group(replicas=3)]}}
    k8s.patch(cluster, changes)
    assert (len(k8s.pods()), label(k8s, "app-id")) == (4, "first")


def test_gang_style_timeout_and_queue_are_settings():
    settings = {"gangStyle": "Soft", "placeholderTimeoutSeconds": 60, "defaultQueue": "root.batch"}
    k8s = Harness(rayop_yunikorn, settings=settings)
    k8s.add(ray_cluster(labels=GANG))
    assert annotation(k8s, "schedulingPolicyParameters") == "placeholderTimeoutInSeconds=60 gangSchedulingStyle=Soft"
    assert label(k8s, "queue") == "root.batch"
    with pytest.raises(UserError, match="gangStyle"):
        Harness(rayop_yunikorn, settings={"gangStyle": "firm"})


def test_the_workloads_own_policy_and_task_groups_win(k8s):
    own = {"schedulingPolicyParameters": "gangSchedulingStyle=Soft", "task-groups": '[{"name": "headgroup"}]'}
    k8s.add(ray_job(labels=GANG, annotations={Y + key: value for key, value in own.items()}))
    assert {key: annotation(k8s, key) for key in own} == own


def test_the_priority_class_goes_on_every_pod(k8s):
    kind = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
    k8s.add(manifest(kind, "high", value=9), ray_job(labels={"ray.io/priority-class-name": "high"}))
    assert [pod["spec"]["priorityClassName"] for pod in k8s.pods()] == ["high"] * 4


def test_a_job_on_a_shared_cluster_runs_with_no_gang(k8s):
    k8s.add(ray_cluster(), ray_job(labels=GANG, clusterSelector={"ray.io/cluster": "cluster"}))
    assert annotation(k8s, "task-groups") is None
    k8s.finish()
    assert k8s.state() == "Complete"


def give_up(k8s, reason):
    k8s.starts_pods = False
    k8s.add(ray_job(labels=GANG))
    first = label(k8s, "app-id")
    k8s.add(
        *({**pod, "status": {"phase": "Failed", "reason": reason, "message": "no such queue"}} for pod in k8s.pods())
    )
    return first


def test_a_rejected_application_is_reported_and_tried_again_only_after_minutes(k8s):
    first = give_up(k8s, "ApplicationRejected")
    k8s.advance(200)
    assert "ApplicationRejected: no such queue" in k8s.message()
    assert [obj["kind"] for obj in k8s.created].count("Pod") == 3
    k8s.advance(100)
    assert label(k8s, "app-id") != first


def test_a_gang_that_timed_out_starts_again_as_a_new_application_and_is_no_failure(k8s):
    first = give_up(k8s, "ResourceReservationTimeout")
    assert label(k8s, "app-id") != first
    assert k8s.one("RayJob")["status"]["failed"] == 0


def test_a_dropped_gang_is_reported(k8s):
    k8s.add(ray_job(labels=GANG))
    about = {"kind": "Pod", "uid": k8s.pods("headgroup")[0]["metadata"]["uid"]}
    said = {"type": "Warning", "reason": "GangScheduling", "action": "PlaceholderCreateFailed", "message": "quota"}
    k8s.add(manifest(Kind.events(""), "e", involvedObject=about, **said))
    assert k8s.events("BatchSchedulerWarning") == ["yunikorn: PlaceholderCreateFailed: quota"]


@pytest.mark.parametrize(
    ("reason", "words"), [("SchedulingSkipped", "quota in YuniKorn queue root.a"), ("Unschedulable", "does not fit")]
)
def test_the_wait_says_whose_placeholders_wait_and_how_large_they_are(k8s, reason, words):
    k8s.starts_pods = False
    k8s.add(ray_job(labels={**GANG, Y + "queue": "root.a"}))
    labels, annotations = task_groups(k8s)["workers"]["labels"], {Y + "task-group-name": "workers"}
    k8s.add(placeholder := manifest(POD, "tg", labels=labels, annotations=annotations, spec={"containers": [{}]}))
    k8s.refuse(placeholder, "request is waiting", reason)
    assert all(text in k8s.message() for text in ("workers", "1Gi", words)), k8s.message()


def test_two_clusters_of_one_service_are_two_applications():
    labels = {"ray.io/originated-from-crd": "RayService", Y + "app-id": "shop"}
    k8s = Harness(rayop_yunikorn)

    k8s.add(ray_cluster("old", labels=labels), ray_cluster("new", labels=labels))

    ids = {pod["metadata"]["labels"][Y + "app-id"] for pod in k8s.pods()}
    assert len(ids) == 2 and all(each.startswith("shop-") for each in ids)
