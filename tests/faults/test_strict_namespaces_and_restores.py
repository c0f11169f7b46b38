"""Restores, idle termination and minimum sizes, on the real API server, garbage collector and Job controller."""

import time

import pytest

from rayop.api.names import RECORD
from support import dig, never, until
from support.plane.api import ApiError

pytestmark = [pytest.mark.plane, pytest.mark.slow]
REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"


def lose_and_restore(ns):
    """As Velero does: in its order, with no owners or status, and with its label."""
    saved = [(kind, obj) for kind in ("Pod", "Service", "RayCluster", "RayJob") for obj in ns.all(kind)]
    ns.delete("RayJob", "j")
    until("all is lost", lambda: not any(ns.all(kind) for kind, _ in saved))
    time.sleep(1)  # a restored cluster is known by being younger than the saved one's pods, in whole seconds
    for kind, obj in saved:
        meta = {key: value for key, value in obj["metadata"].items() if key in ("name", "annotations", "finalizers")}
        labels = dig(obj, "metadata.labels", {}) | {"velero.io/restore-name": "monday"}
        ns.create({"kind": kind, "metadata": meta | {"labels": labels}, "spec": obj["spec"]})


def test_a_restored_job_runs_once_more_only_if_it_had_not_finished(ns):
    ns.job("j", "serve", mode="HTTPMode")
    first = ns.in_ray()
    lose_and_restore(ns)
    second = ns.in_ray()
    assert [cluster["metadata"]["name"] for cluster in ns.all("RayCluster")] == [second.cluster] != [first.cluster]
    until("the restored pods are gone", lambda: len(ns.pods()) == 3)
    ns.finish(second)
    ended = ns.reaches("Complete")
    until("the cluster is gone", lambda: not ns.all("RayCluster") and not ns.pods())
    until("its record has the result", lambda: '"result"' in ns.get("RayJob", "j")["metadata"]["annotations"][RECORD])
    ns.delete("RayJob", "j")
    until("the job is gone", lambda: not ns.all("RayJob"))
    saved = ns.ever("RayJob")[-1]
    meta = {"name": "j", "annotations": saved["metadata"]["annotations"], "labels": {"velero.io/restore-name": "later"}}
    ns.create({"kind": "RayJob", "metadata": meta, "spec": saved["spec"]})
    assert ns.reaches("Complete")["endTime"] == ended["endTime"]
    never("it runs again", lambda: ns.all("RayCluster"))


def test_the_writes_of_rays_autoscaler_suspend_and_delete_an_idle_cluster(ns):
    options = {"idleTerminationOptions": {"timeoutSeconds": 600}, "autoscalerOptions": {"version": "v2"}}
    options["autoscalerOptions"]["image"] = "rayproject/ray:2.61.0"
    ns.ray_cluster(enableInTreeAutoscaling=True, **options)
    ns.ready()
    assert ns.edit("RayCluster", "c", idleSuspend=True)["spec"]["idleSuspend"]
    until("it is suspended", lambda: ns.status("c", "RayCluster").get("state") == "suspended" and not ns.pods())
    ns.edit("RayCluster", "c", idleSuspend=False)
    ns.ready()
    ns.patch("RayCluster", "c", {"metadata": {"finalizers": ["ray.io/idle-termination-cleanup-finalizer"]}})
    ns.delete("RayCluster", "c")
    until("it is gone", lambda: not ns.all("RayCluster"))


def runs_and_is_cleaned(ns):
    ns.ray_cluster(**REDIS)
    ns.ready()
    ns.delete("RayCluster", "c")
    until("it is gone", lambda: not ns.all("RayCluster"))
    assert any(dig(job, "status.succeeded") for job in ns.ever("Job"))


def test_a_limit_ranges_minimum_refuses_nothing(ns):
    limits = [{"type": "Container", "min": {"cpu": "500m", "memory": "512Mi"}}]
    ns.create({"kind": "LimitRange", "metadata": {"name": "floor"}, "spec": {"limits": limits}})
    runs_and_is_cleaned(ns)
    assert not [event for event in ns.events() if event["reason"].startswith(("FailedToCreate", "FailedCreate"))]


def test_a_policy_against_small_containers_in_pods_is_met_after_its_refusal(cluster, ns):
    large = "all(c, !quantity(c.resources.requests.cpu).isLessThan(quantity('500m')))"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}
    policy = {
        "matchConstraints": {"namespaceSelector": selector, "resourceRules": [rule]},
        "validations": [
            {"expression": f"object.spec.containers.{large}"},
            {"expression": f"!has(object.spec.initContainers) || object.spec.initContainers.{large}"},
        ],
    }
    binding = {"policyName": ns.name, "validationActions": ["Deny"]}
    cluster.request("POST", f"{POLICIES}ies", {"metadata": {"name": ns.name}, "spec": policy})
    cluster.request("POST", f"{POLICIES}ybindings", {"metadata": {"name": ns.name}, "spec": binding})
    until("the policy is in force", lambda: refuses_a_small_pod(cluster, ns))
    runs_and_is_cleaned(ns)
    assert [job["metadata"]["name"] for job in ns.ever("Job")] == ["c-redis-cleanup", "c-redis-cleanup-2"]


def refuses_a_small_pod(cluster, ns):
    container = {"name": "small", "image": "small", "resources": {"requests": {"cpu": "1m"}}}
    pod = {"metadata": {"name": "small"}, "spec": {"containers": [container]}}
    try:
        cluster.request("POST", f"/api/v1/namespaces/{ns.name}/pods?dryRun=All", pod)
    except ApiError as error:
        return "ValidatingAdmissionPolicy" in str(error)
    return False
