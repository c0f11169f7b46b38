"""`rayop plan` refuses the pods that the API server refuses, and none that it takes."""

import pytest

from rayop.config.documents import Document
from rayop.config.settings import Config
from rayop.diagnose.plan.report import PlanReport
from support import ApiError, group, ray_cluster, ray_job
from support.offline import ray_template


def pod(ray=None, **spec):
    return {"spec": ray_template(**ray or {})["spec"] | spec}


def mounting(*mounts):
    volumes = [{"name": name, "emptyDir": {}} for name in "ab"]
    return pod({"volumeMounts": [{"name": "a", "mountPath": "/data"} | mount for mount in mounts]}, volumes=volumes)


def ports(*given, **spec):
    return pod({"ports": [{"containerPort": 9000} | port for port in given]}, **spec)


def tolerating(**toleration):
    return pod(tolerations=[toleration])


FIELD = {"fieldRef": {"fieldPath": "metadata.name"}}
CASES = [
    (mounting({}, {"name": "b"}), "mounted at /data"),
    (mounting({"name": "c"}), "volume 'c'"),
    (mounting({"subPath": "x/../y"}), "subPath"),
    (mounting({"subPath": "..x"}, {"mountPath": "/again"}, {"name": "shared-mem", "mountPath": "/shm"}), None),
    (pod(volumes=[{"name": "a"}, {"name": "a"}]), "two volumes"),
    (pod(volumes=[{"name": "a_b"}]), "cannot name a volume"),
    (pod(volumes=[{"name": "a", "emptyDir": {}, "secret": {"secretName": "s"}}]), "both emptyDir and secret"),
    (pod({"name": "wait-gcs-ready"}), "two containers"),
    (pod({"name": "Ray"}), "cannot name a container"),
    (pod({"imagePullPolicy": "always"}), "imagePullPolicy"),
    (pod(restartPolicy="never"), "restartPolicy"),
    (pod({"env": [{"name": "A", "value": "a", "valueFrom": FIELD}]}), "both value and valueFrom"),
    (pod({"env": [{"name": "A", "value": "", "valueFrom": FIELD}, {"name": "A"}]}), None),
    (pod({"livenessProbe": {"periodSeconds": 5}}), "exactly one"),
    (pod({"resources": {"limits": {"nvidia.com/gpu": "0.5"}}}), "whole number"),
    (pod({"securityContext": {"privileged": True, "allowPrivilegeEscalation": False}}), "privileged"),
    (pod(nodeSelector={"gpu": "A100 80GB"}), "nodeSelector"),
    (pod() | {"metadata": {"labels": {"owner": "a@b"}}}, "owner"),
    (ports({"name": "dashboard-agent-listen"}), "cannot name a port"),
    (ports({"name": "a"}, {"name": "a", "containerPort": 9001}), "two ports"),
    (ports({"containerPort": 70000}), "70000"),
    (ports({"protocol": "tcp"}), "protocol"),
    (ports({"name": "a"}, {"name": "b"}), None),
    (ports({}, {}, hostNetwork=True), "declared twice"),
    (ports({}, {"protocol": "UDP"}, hostNetwork=True), None),
    (ports({"hostPort": 1}, hostNetwork=True), "must equal"),
    (tolerating(key="k", operator="Exists", value="v"), "Exists"),
    (tolerating(effect="NoSchedule"), "no key"),
    (tolerating(key="k", value=True), "in quotes"),
    (tolerating(key="k", effect="NoSchedule", tolerationSeconds=5), "NoExecute"),
    (tolerating(operator="Exists"), None),
]


def plan(obj):
    return PlanReport([Document(obj, "in.yaml")], Config())


def with_workers(template):
    return plan(ray_cluster(groups=[group(replicas=1, template=template)]))


@pytest.mark.parametrize(("template", "words"), CASES)
def test_the_error_names_the_group_and_the_mistake(template, words):
    errors = [str(finding) for finding in with_workers(template).findings if finding.level == "error"]
    assert bool(errors) == bool(words)
    assert all(words in error and "workers" in error for error in errors)


def test_a_submitter_that_always_restarts_is_refused():
    assert not plan(ray_job(submitterPodTemplate=pod(restartPolicy="Always"))).would_run


@pytest.mark.plane(operator=False)
def test_the_api_server_agrees(ns):
    for template, words in CASES:
        *_, worker = (obj for obj in with_workers(template).outcomes[0].objects if obj["kind"] == "Pod")
        worker["metadata"] = {"name": "p", "labels": worker["metadata"]["labels"]}
        try:
            ns.cluster.request("POST", f"/api/v1/namespaces/{ns.name}/pods?dryRun=All", worker)
        except ApiError as error:
            assert words and error.status in (400, 422), error
        else:
            assert not words, template
