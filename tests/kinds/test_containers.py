"""Pods as admission leaves them: with a mesh's proxy first, or with native sidecars."""

import pytest

import rayop_volcano
from rayop import Resources
from rayop.cache.pod import Pod
from rayop.kube.clock import timestamp
from rayop.testing import Harness, group, ray_cluster, ray_job, template
from rayop.testing.standins.kubelet import Exit, env, set_pod

PROXY = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "500m"}}}


def meshed(*plugins):
    def inject(obj):
        if obj["kind"] != "Pod":
            return obj
        return obj | {"spec": obj["spec"] | {"containers": [PROXY, *obj["spec"]["containers"]]}}

    harness = Harness(*plugins)
    harness._server.webhooks.append(inject)
    return harness


def restart(harness, pod, container):
    statuses = [each | {"restartCount": int(each["name"] == container)} for each in pod["status"]["containerStatuses"]]
    harness.patch(pod, {"status": {"containerStatuses": statuses}})


def gang_cpus(harness):
    return Resources(harness.one("PodGroup")["spec"]["minResources"]).as_json()["cpu"]


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode", "SidecarMode"])
@pytest.mark.parametrize(("container", "state"), [("proxy", "Running"), ("ray", "Failed")])
def test_only_rays_own_restart_fails_the_job(mode, container, state):
    harness = meshed()
    harness.add(ray_job(mode=mode))
    restart(harness, harness.pods("headgroup")[0], container)
    assert harness.state() == state


def test_a_new_worker_gets_the_heads_token():
    harness = meshed()
    harness.add(ray_cluster(authOptions={"mode": "token"}))
    harness.delete(harness.pods("workers")[0])
    tokens = [env(pod["spec"]["containers"][1]).get("RAY_AUTH_TOKEN") for pod in harness.pods()]
    assert tokens == [{"secretKeyRef": {"name": "cluster", "key": "auth_token"}}] * 3


def test_a_submitter_that_its_proxy_outlives_does_not_hold_the_gang():
    harness = meshed(rayop_volcano)
    harness.add(ray_job())
    set_pod(harness._server, harness.pods("submittergroup")[0], "Running", {"ray-job-submitter": Exit(0)})
    harness.finish()
    (kept,) = harness.pods()
    assert (harness.state(), kept["status"]["phase"], harness.all("PodGroup")) == ("Complete", "Failed", [])


def test_a_failed_submitter_that_its_proxy_outlives_is_tried_again():
    harness = meshed()
    harness.add(ray_job())
    (first,) = harness.pods("submittergroup")
    set_pod(harness._server, first, "Running", {"ray-job-submitter": Exit(1)})
    harness.advance(29)
    assert harness.pods("submittergroup")[0]["metadata"]["name"] == first["metadata"]["name"]
    harness.advance(1)
    (second,) = harness.pods("submittergroup")
    assert second["metadata"]["name"] != first["metadata"]["name"]


def exited(name, code, reason, at):
    return {"name": name, "state": {"terminated": {"exitCode": code, "reason": reason, "finishedAt": timestamp(at)}}}


def pod_with_native_sidecar(ray_status, *init_statuses):
    spec = {"containers": [{"name": "ray"}], "initContainers": [{"name": "mesh", "restartPolicy": "Always"}]}
    status = {"phase": "Failed", "containerStatuses": [ray_status], "initContainerStatuses": list(init_statuses)}
    return Pod.of({"metadata": {"name": "p"}, "spec": spec, "status": status})


def test_a_native_sidecar_that_the_kubelet_stopped_is_not_blamed():
    stopped = exited("mesh", 143, "Error", at=101)
    pod = pod_with_native_sidecar(exited("ray", 137, "OOMKilled", at=100), stopped)
    assert (pod.reason, pod.message) == ("OOMKilled", "container ray exited with code 137 (OOMKilled)")
    assert pod_with_native_sidecar(exited("ray", 0, "Completed", at=100), stopped).reason == ""

    waiting = {"name": "ray", "state": {"waiting": {"reason": "PodInitializing"}}}
    assert "fetch" in pod_with_native_sidecar(waiting, stopped, exited("fetch", 1, "Error", at=100)).message
    assert "mesh" in pod_with_native_sidecar(waiting, stopped).message


def test_the_gang_counts_injected_containers():
    harness = meshed(rayop_volcano)
    harness.add(ray_cluster())
    assert gang_cpus(harness) == "4500m"  # three pods of 1 CPU, and a proxy of 500m in each


def test_pods_of_an_earlier_larger_template_do_not_size_those_still_to_come():
    harness = Harness(rayop_volcano)
    harness.add(ray_cluster(groups=[group(template=template(cpu="4"))]))
    harness.starts_pods = False
    harness.patch(harness.one("RayCluster"), {"spec": {"workerGroupSpecs": [group(replicas=8)]}})
    assert gang_cpus(harness) == "9"


def test_the_metric_counts_workers_above_the_minimum():
    harness = Harness(rayop_volcano)
    spare = group(replicas=5, minReplicas=1, template=template(gpus=1))
    harness.add(ray_cluster(groups=[spare], enableInTreeAutoscaling=True))
    (plan,) = harness._cluster.plans.values()
    assert plan.summary.held.as_json()["nvidia.com/gpu"] == "5"
    assert harness.one("PodGroup")["spec"]["minResources"]["nvidia.com/gpu"] == "1"
