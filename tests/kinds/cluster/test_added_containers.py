"""The containers that the operator adds: the autoscaler, the wait for the GCS, and the Redis cleanup."""

import os
import subprocess

import pytest

import rayop_volcano
from rayop import Kind
from rayop.api import kinds
from rayop.kube.errors import ApiError
from rayop.kube.quantity import Quantity
from rayop.testing import Harness, group, manifest, ray_cluster, template

REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
V2 = {"enableInTreeAutoscaling": True, "autoscalerOptions": {"version": "v2"}}
SMALL = {"cpu": "200m", "memory": "256Mi"}


def containers(pod):
    return [*pod.get("initContainers", ()), *pod["containers"]]


def requests(pod, name):
    return next(each for each in containers(pod) if each["name"] == name)["resources"]["requests"]


def cleanup_pods(harness):
    harness.delete(harness.one("RayCluster"))
    return [obj["spec"]["template"]["spec"] for obj in harness.created if obj["kind"] == "Job"]


def refuse_small_containers(harness, monkeypatch, *refused_kinds):
    """Returns the list of what is refused."""
    create, refused = harness._server.create, []

    def admit(obj):
        if obj["kind"] in refused_kinds:
            pod = obj["spec"].get("template", obj)["spec"]
            if any(float(Quantity.parse(requests(pod, each["name"])["cpu"])) < 0.5 for each in containers(pod)):
                refused.append(obj)
                raise ApiError(422, "a container needs at least 500m of CPU", "Invalid")
        return create(obj)

    monkeypatch.setattr(harness._server, "create", admit)
    return refused


def test_they_are_raised_to_a_limit_ranges_minimum_and_no_further():
    harness = Harness()
    limits = [{"type": "Container", "min": {"cpu": "600m", "memory": "100Mi"}}]
    harness.add(manifest(kinds.LIMIT_RANGE, "floor", spec={"limits": limits}), ray_cluster(**REDIS, **V2))
    assert requests(harness.pods("headgroup")[0]["spec"], "autoscaler") == {"cpu": "600m", "memory": "512Mi"}
    assert requests(harness.pods("workers")[0]["spec"], "wait-gcs-ready") == {"cpu": "600m", "memory": "256Mi"}
    assert requests(cleanup_pods(harness)[0], "ray") == {"cpu": "600m", "memory": "256Mi"}


def test_after_a_refusal_they_are_as_large_as_ray_and_later_workers_are_not_refused(monkeypatch):
    harness = Harness()
    refused = refuse_small_containers(harness, monkeypatch, "Pod", "Job")
    harness.add(ray_cluster(groups=[group(replicas=20)], **REDIS))
    harness.advance(1)
    assert (len(harness.pods("workers")), len(refused)) == (20, 1)
    assert requests(harness.pods("workers")[-1]["spec"], "wait-gcs-ready") == {"cpu": "1", "memory": "1Gi"}
    assert cleanup_pods(harness) == []
    harness.advance(1)
    assert requests(harness.one("Job")["spec"]["template"]["spec"], "ray") == {"cpu": "1", "memory": "2Gi"}


def test_a_cleanup_job_whose_pod_is_refused_gets_a_larger_successor():
    harness = Harness()
    harness.add(ray_cluster(**REDIS))
    assert [requests(pod, "ray") for pod in cleanup_pods(harness)] == [SMALL]
    about = {"kind": "Job", "uid": harness.one("Job")["metadata"]["uid"]}
    harness.add(manifest(Kind("v1", "Event", "events"), "refusal", involvedObject=about, reason="FailedCreate"))
    second = harness.one("Job", "cluster-redis-cleanup-2")
    assert requests(second["spec"]["template"]["spec"], "ray") == {"cpu": "1", "memory": "2Gi"}
    harness.patch(second, {"status": {"succeeded": 1}})
    assert (harness.all("RayCluster"), harness.events("FailedToCleanRedis")) == ([], [])


def test_the_cleanup_keeps_only_the_init_containers_that_may_lead_to_redis_and_gives_them_no_device():
    def init(name, **fields):
        return template(cpu="8", gpus=8)["spec"]["containers"][0] | {"name": name, **fields}

    certs, models = ({"name": name, "mountPath": f"/{name}"} for name in ("certs", "models"))
    head = template(
        initContainers=[
            init("download", volumeMounts=[models]),
            init("certify", volumeMounts=[certs]),
            init("proxy", restartPolicy="Always"),
        ],
        volumes=[{"name": name, "emptyDir": {}} for name in ("certs", "models")],
        resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}],
        schedulerName="own",
    )
    env = [{"name": "RAY_REDIS_CA_CERT", "value": "/certs/ca.crt"}]
    head["spec"]["containers"][0] |= {"volumeMounts": [certs, models], "env": env}
    harness = Harness(rayop_volcano)
    harness.add(ray_cluster(head=head, **REDIS))
    (pod,) = cleanup_pods(harness)
    sizes = {each["name"]: each["resources"] for each in containers(pod)}
    assert sizes == {name: {"requests": SMALL, "limits": SMALL} for name in ("certify", "proxy", "ray")}
    assert not {"resourceClaims", "schedulerName"} & pod.keys()


def autoscaler(**spec):
    harness = Harness()
    harness.add(ray_cluster(**spec))
    return harness.pods("headgroup")[0]["spec"]["containers"][-1]


def test_a_v2_autoscaler_that_exits_is_started_again_and_a_signal_ends_it(tmp_path):
    (tmp_path / "ray").write_text(
        f"#!/bin/sh\necho started\n[ -e {tmp_path}/crashed ] && exec tail -f /dev/null\n"
        f"touch {tmp_path}/crashed\nexit 1\n"
    )
    (tmp_path / "sleep").write_text("#!/bin/sh\n")
    for name in ("ray", "sleep"):
        (tmp_path / name).chmod(0o755)
    container = autoscaler(**V2)
    script = container["args"][0].replace("$(RAY_CLUSTER_NAME)", "c").replace("$(RAY_CLUSTER_NAMESPACE)", "ns")
    env = {"PATH": f"{tmp_path}:{os.defpath}"}
    with subprocess.Popen([*container["command"], script], env=env, stdout=subprocess.PIPE, text=True) as shell:
        lines = [shell.stdout.readline(), shell.stdout.readline()]
        shell.terminate()
        rest, _ = shell.communicate(timeout=30)  # the pipe closes only once the autoscaler has ended too
    assert (lines, rest, shell.returncode) == (["started\n"] * 2, "", 0)


@pytest.mark.parametrize("options", [{"version": "v1"}, {"version": "v2", "command": ["my-shell"]}])
def test_an_autoscaler_that_the_kubelet_restarts_or_that_has_its_own_shell_gets_the_plain_command(options):
    (argument,) = autoscaler(enableInTreeAutoscaling=True, autoscalerOptions=options)["args"]
    assert argument.startswith("ray kuberay-autoscaler ")
