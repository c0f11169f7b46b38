"""`historyServerOptions`: the collector beside each Ray container."""

import pytest

from rayop.kube.kinds import condition
from support import cluster_spec, group, ray_cluster, ray_job
from support.offline import Offline, env, ray_template

GATE = {"featureGates": "RayClusterHistoryServer=true"}
S3 = {"STORAGE_BACKEND": "s3", "S3_REGION": "north"}


def history(variables=S3, **options):
    entries = [{"name": name, "value": value} for name, value in variables.items()]
    return {"historyServerOptions": {"collectorOptions": {"image": "collector", "env": entries, **options}}}


def collector(offline, role):
    return offline.pod(role)["spec"]["containers"][-1]


def test_every_pod_gets_a_last_container_that_knows_its_place_and_rays_token():
    spec = cluster_spec(head={"rayStartParams": {"dashboard-port": "9000"}}, rayVersion="2.61.0", **history())
    offline = Offline(ray_job(rayClusterSpec=spec, mode="SidecarMode"), **GATE)
    name = offline.one("RayCluster")["metadata"]["name"]
    shared = S3 | {
        "POD_IP": {"fieldRef": {"fieldPath": "status.podIP"}},
        "RAY_CLUSTER_NAME": name,
        "RAY_CLUSTER_NAMESPACE": "ns",
        "EVENTS_PORT": "8084",
        "FQ_RAY_IP": f"{name}-head-svc.ns.svc.cluster.local",
        "OWNER_KIND": "RayJob",
        "OWNER_NAME": "j",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": {"secretKeyRef": {"name": name, "key": "auth_token"}},
    }
    head = {"RAY_ROLE": "Head", "RAY_DASHBOARD_ADDRESS": "http://localhost:9000"}
    for role, own in (("head", head), ("worker", {"RAY_ROLE": "Worker"})):
        made, ray = collector(offline, role), offline.ray(role)
        assert (made["name"], made["image"], env(made)) == ("ray-history-collector", "collector", shared | own)
        assert made["volumeMounts"] == [{"name": "ray-logs", "mountPath": "/tmp/ray"}]
        assert made["volumeMounts"][0] in ray["volumeMounts"]
        assert env(ray)["RAY_DASHBOARD_AGGREGATOR_AGENT_EVENTS_EXPORT_ADDR"] == "http://localhost:8084/v1/events"


def test_it_shares_the_users_log_volume_and_rays_restrictions_but_not_its_privileges():
    logs = {"name": "mine", "mountPath": "/tmp/ray", "subPath": "ray"}
    context = {"runAsUser": 7, "capabilities": {"drop": ["ALL"], "add": ["IPC_LOCK"]}, "privileged": True}
    own_env = [{"name": "RAY_enable_ray_event", "value": "false"}]
    template = ray_template(volumeMounts=[logs], securityContext=context, env=own_env)
    offline = Offline(ray_cluster(groups=[group(template=template)], **history()), **GATE)
    made = collector(offline, "worker")
    assert made["volumeMounts"] == [logs]
    assert made["securityContext"] == {"runAsUser": 7, "capabilities": {"drop": ["ALL"]}}
    assert env(offline.ray("worker"))["RAY_enable_ray_event"] == "false"


def test_adding_it_restarts_a_recreate_cluster():
    offline = Offline(ray_cluster(upgradeStrategy={"type": "Recreate"}), **GATE)
    offline.edit(**history())
    offline.reap()
    assert collector(offline, "head")["name"] == "ray-history-collector"


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"historyServerOptions": {}}, "collectorOptions: it is required"),
        (history(image=""), "image: it is required"),
        (history({}), "it needs STORAGE_BACKEND"),
        (history({"STORAGE_BACKEND": "gcs"}), "GCS needs GCS_BUCKET"),
        (history({"STORAGE_BACKEND": "aliyunoss", "OSS_BUCKET": "a"}), "needs OSS_ENDPOINT, OSS_REGION"),
        (history({"STORAGE_BACKEND": "azureblob"}), "AZURE_STORAGE_ACCOUNT_URL or AZURE_STORAGE_CONNECTION_STRING"),
        (history(S3 | {"RAY_ROLE": "Head"}), "the operator sets RAY_ROLE"),
        (history() | {"head": {"template": ray_template(name="ray-history-collector")}}, "a template has already"),
    ],
)
def test_a_collector_that_could_not_work_is_refused(spec, says):
    offline = Offline(ray_cluster(**spec), **GATE)
    assert says in condition(offline.obj, "InvalidSpec")["message"] and not offline.pods()
