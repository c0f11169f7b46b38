"""A misspelt field starts nothing, a field of a newer Kubernetes passes, and a misspelt annotation is named."""

import copy
import runpy
from pathlib import Path

import pytest

from rayop import condition
from rayop.api import kubernetes_fields
from rayop.testing import Harness, group, ray_cluster, ray_cron_job, ray_job, template

MOUNT = [{"name": "data", "mountPath": "/checkpoints"}]


def pod(container=None, **spec):
    made = template(**spec)
    made["spec"]["containers"][0] |= container or {}
    return made


def ray_service(head=None, annotations=None, **spec):
    cluster = ray_cluster("service", head=head, annotations=annotations)
    config = "applications: [{name: a, import_path: 'a:b'}]"
    return cluster | {
        "kind": "RayService",
        "spec": {"rayClusterConfig": cluster["spec"], "serveConfigV2": config, **spec},
    }


def started(obj):
    k8s = Harness()
    k8s.add(obj)
    return k8s


def said(k8s):
    return "\n".join(k8s.events())


@pytest.mark.parametrize("workload", [ray_cluster, ray_job, ray_service, ray_cron_job])
def test_a_misspelt_mount_starts_no_pod(workload):
    k8s = started(workload(head=pod({"volumeMount": MOUNT})))
    k8s.advance(3600)
    assert not k8s.pods()
    assert "containers[0].volumeMount: Kubernetes has no such field here; did you mean volumeMounts?" in said(k8s)


PRIVATE = {"spec": {"type": "LoadBalancer", "loadBalancerSourceRange": ["10.0.0.0/8"]}}


def with_head_service(service):
    cluster = ray_cluster()
    cluster["spec"]["headGroupSpec"]["headService"] = service
    return cluster


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (ray_cluster(groups=[group(template=pod(node_selector={"a": "b"}))]), "did you mean nodeSelector?"),
        (ray_cluster(head=pod({"env": [{"name": "A", "vaule": "b"}]})), "did you mean value?"),
        (ray_cluster(head=pod(automountServiceAcountToken=False)), "did you mean automountServiceAccountToken?"),
        (ray_cluster(head=pod(volumes=[{"name": "v", "persistantVolumeClaim": {"claimName": "c"}}])), "persistentV"),
        (ray_cluster(head=pod(volumeMounts=MOUNT)), "further in"),
        (ray_cluster(head=pod({"nodeSelector": {"a": "b"}})), "further out"),
        (ray_cluster(head=pod({"limits": {"cpu": 1}})), "belongs under resources"),
        (ray_cluster(autoscalerOptions={"securityContext": {"runAsuser": 1}}), "did you mean runAsUser?"),
        (with_head_service(PRIVATE), "did you mean loadBalancerSourceRanges?"),
        (with_head_service({"annotations": {"internal": "true"}}), "belongs under metadata"),
        (ray_service(serveService=PRIVATE), "did you mean loadBalancerSourceRanges?"),
        (ray_job(submitterPodTemplate=pod({"comand": ["x"]})), "did you mean command?"),
    ],
)
def test_a_misspelt_or_misplaced_field_is_refused_wherever_it_is(obj, words):
    k8s = started(obj)
    assert not k8s.pods()
    assert words in said(k8s)


def test_a_field_of_a_newer_kubernetes_reaches_the_pod_and_is_named():
    k8s = started(ray_cluster(head=pod({"volumeMountPolicy": "Lazy"})))
    assert k8s.pods("headgroup")[0]["spec"]["containers"][0]["volumeMountPolicy"] == "Lazy"
    assert "containers[0].volumeMountPolicy" in k8s.events("UnknownField")[0]


def test_hardly_any_field_that_kubernetes_has_would_have_been_taken_for_a_misspelling_when_it_was_new():
    mistaken = {
        frozenset((new, old))
        for fields in kubernetes_fields.FIELDS.values()
        for new in fields
        for old in fields
        if new != old and kubernetes_fields.is_misspelling(new, old)
    }
    assert mistaken == {frozenset(("clusterIP", "clusterIPs"))}


def misspell(obj, cluster_spec):
    for each in (cluster_spec["headGroupSpec"], *cluster_spec["workerGroupSpecs"]):
        each["template"] = pod({"volumeMount": MOUNT}, memory="2Gi" if "groupName" not in each else "1Gi")
    return obj


@pytest.mark.parametrize(
    ("obj", "field"),
    [
        (ray_cluster(upgradeStrategy={"type": "Recreate"}), None),
        (ray_job(), "rayClusterSpec"),
        (ray_service(), "rayClusterConfig"),
    ],
)
def test_a_workload_that_runs_with_one_keeps_its_pods_and_heals(obj, field):
    k8s = started(obj)
    before = {each["metadata"]["uid"] for each in k8s.pods()}
    stored = copy.deepcopy([k8s.one("RayCluster"), *([k8s.one(obj["kind"])] if field else [])])
    k8s.restart(*(misspell(each, each["spec"].get(field, each["spec"])) for each in stored))
    k8s.advance(3600)
    assert {each["metadata"]["uid"] for each in k8s.pods()} == before
    assert "volumeMount" in condition(k8s.one("RayCluster"), "InvalidSpec")["message"]
    k8s.delete(k8s.pods("workers")[0])
    assert len(k8s.pods("workers")) == 2
    if obj["kind"] == "RayJob":
        k8s.finish()
        assert k8s.state() == "Complete"


def test_the_list_of_fields_is_that_of_the_kubernetes_client():
    generator = runpy.run_path(str(Path(__file__).parents[3] / "deploy/kubernetes_fields.py"))
    assert generator["TARGET"].read_text() == generator["table"](), "run `python deploy/kubernetes_fields.py`"


@pytest.mark.parametrize("workload", [ray_cluster, ray_job, ray_service, ray_cron_job])
@pytest.mark.parametrize("key", ["rayop.io/fallback-after-seconds", "ray.io/fall-back-after-seconds"])
def test_a_misspelt_annotation_is_named_with_the_one_that_was_meant(workload, key):
    message = started(workload(annotations={key: "60"})).events("UnknownAnnotation")[0]
    assert key in message
    assert "did you mean rayop.io/fall-back-after-seconds?" in message


@pytest.mark.parametrize("workload", [ray_cluster, ray_job, ray_service, ray_cron_job])
def test_the_operators_own_annotations_and_other_peoples_are_not_named(workload):
    k8s = started(workload(annotations={"rayop.io/start-at-min-replicas": "true", "example.com/gateway": "a"}))
    k8s.advance(3600)
    assert k8s.pods()
    assert not k8s.events("UnknownAnnotation")
