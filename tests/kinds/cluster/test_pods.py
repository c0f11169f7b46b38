"""What the operator puts into pods: labels, variables, probes, volumes, the autoscaler, fault tolerance and auth."""

import base64

import pytest

from support import dig, group, ray_cluster, template
from support.offline import Offline, env, ray_template

HOST = "c-head-svc.ns.svc.cluster.local"
TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": {"secretKeyRef": {"name": "c", "key": "auth_token"}}}


def auth(container):
    return {name: value for name, value in env(container).items() if "AUTH" in name}


def mounts(container):
    return {mount["mountPath"]: mount["name"] for mount in container.get("volumeMounts", ())}


def test_labels_go_built_in_then_template_then_group_but_identity_is_fixed():
    given = {"metadata": {"name": "mine", "labels": {"a": "template", "b": "template", "ray.io/group": "other"}}}
    workers = group("GPU_1", template=template() | given, labels={"b": "group"})
    pod = Offline(ray_cluster(labels={"private": "x"}, groups=[workers])).pod("worker")
    assert pod["metadata"]["name"].startswith("c-gpu-1-worker-")
    assert pod["metadata"]["labels"] == {
        "a": "template",
        "b": "group",
        "app.kubernetes.io/created-by": "kuberay-operator",
        "app.kubernetes.io/name": "kuberay",
        "ray.io/cluster": "c",
        "ray.io/group": "GPU_1",
        "ray.io/identifier": "c-worker",
        "ray.io/is-ray-node": "yes",
        "ray.io/node-type": "worker",
        "ray.io/worker-group-replica-index": "0",
    }


def test_ray_is_told_where_the_head_is_unless_the_user_says_otherwise():
    own = ray_template(env=[{"name": "RAY_ADDRESS", "value": "mine"}], envFrom=[{"secretRef": {"name": "s"}}])
    cluster = Offline(ray_cluster(groups=[group(template=own)]))
    head, worker = env(cluster.ray("head")), env(cluster.ray("worker"))
    assert (head["RAY_ADDRESS"], head["RAY_PORT"]) == ("127.0.0.1:6379", "6379")
    assert head["RAY_CLOUD_INSTANCE_ID"] == {"fieldRef": {"fieldPath": "metadata.name"}}
    assert head["KUBERAY_GEN_RAY_START_CMD"].startswith("ray start --head")
    assert (worker["RAY_ADDRESS"], worker["FQ_RAY_IP"], worker["RAY_IP"]) == ("mine", HOST, "c-head-svc")
    [waiter] = cluster.pod("worker")["spec"]["initContainers"]
    assert (waiter["name"], waiter["envFrom"]) == ("wait-gcs-ready", [{"secretRef": {"name": "s"}}])
    assert f"ray health-check --address {HOST}:6379" in waiter["args"][0]


@pytest.mark.parametrize(
    ("version", "http"), [("2.53.0", True), ("3.0.0", True), ("2.52.1", False), ("nightly", False)]
)
def test_probes_follow_the_version_of_ray(version, http):
    head = Offline(ray_cluster(rayVersion=version)).ray("head")
    live, ready = head["livenessProbe"], head["readinessProbe"]
    assert [(p["initialDelaySeconds"], p["failureThreshold"]) for p in (live, ready)] == [(30, 120), (2, 10)]
    assert live.get("httpGet") == ({"path": "/api/healthz", "port": 52365} if http else None)
    assert ("8265/api/gcs_healthz" in str(live)) is not http


def test_the_users_probe_and_shared_memory_are_kept():
    probe, mount = {"tcpSocket": {"port": 1}}, {"name": "mine", "mountPath": "/dev/shm"}
    cluster = Offline(ray_cluster(groups=[group(template=ray_template(livenessProbe=probe, volumeMounts=[mount]))]))
    assert (cluster.ray("worker")["livenessProbe"], mounts(cluster.ray("worker"))) == (probe, {"/dev/shm": "mine"})
    in_memory = {"name": "shared-mem", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}}
    assert cluster.pod("head")["spec"]["volumes"] == [in_memory]


def test_the_operators_settings_reach_the_pods():
    cluster = Offline(
        ray_cluster(),
        probesInjection=False,
        initContainerInjection=False,
        loginShell=True,
        deterministicHeadPodName=True,
        clusterDomain="corp",
        workerSidecarContainers=[{"name": "logs"}],
        defaultContainerEnvs=[{"name": "A", "value": "b"}],
        defaultPodLabels={"team": "ml"},
    )
    pod, ray = cluster.pod("worker"), cluster.ray("worker")
    assert (cluster.pod("head")["metadata"]["name"], pod["metadata"]["labels"]["team"]) == ("c-head", "ml")
    assert (ray["command"][1], env(ray)["A"], env(ray)["FQ_RAY_IP"]) == ("-cl", "b", "c-head-svc.ns.svc.corp")
    assert pod["spec"]["containers"][1:] == [{"name": "logs"}]
    assert not {"initContainers", "livenessProbe", "readinessProbe"} & {*pod["spec"], *ray}


@pytest.mark.parametrize(
    ("version", "flag", "policy"), [(None, None, None), ("v1", "false", None), ("v2", "true", "Never")]
)
def test_the_autoscaler_runs_beside_the_head(version, flag, policy):
    options = {"env": [{"name": "A", "value": "b"}]} | ({"version": version} if version else {})
    cluster = Offline(ray_cluster(enableInTreeAutoscaling=True, autoscalerOptions=options))
    ray, sidecar = cluster.pod("head")["spec"]["containers"]
    assert (sidecar["name"], sidecar["image"], env(sidecar)["A"]) == ("autoscaler", ray["image"], "b")
    assert sidecar["resources"]["requests"] == {"cpu": "500m", "memory": "512Mi"}
    assert mounts(ray)["/tmp/ray"] == mounts(sidecar)["/tmp/ray"] == "ray-logs"
    assert "--no-monitor" in ray["args"][0]
    assert env(ray).get("RAY_enable_autoscaler_v2") == flag
    assert {pod["spec"].get("restartPolicy") for pod in cluster.all("Pod")} == {policy}


def test_fault_tolerance_tells_the_head_of_redis_and_keeps_the_password_out_of_its_command():
    source = {"secretKeyRef": {"name": "redis", "key": "password"}}
    options = {"redisAddress": "redis:6379", "redisPassword": {"valueFrom": source}}
    cluster = Offline(ray_cluster(gcsFaultToleranceOptions=options))
    head, meta = env(cluster.ray("head")), cluster.obj["metadata"]
    assert (head["RAY_REDIS_ADDRESS"], head["REDIS_PASSWORD"]) == ("redis:6379", source)
    assert head["RAY_external_storage_namespace"] == meta["uid"]
    assert "--redis-password=$REDIS_PASSWORD" in cluster.ray("head")["args"][0]
    assert env(cluster.ray("worker"))["RAY_gcs_rpc_server_reconnect_timeout_s"] == "600"
    assert meta["finalizers"] == ["ray.io/gcs-ft-redis-cleanup-finalizer"]


def test_a_redis_cleanup_that_never_ends_is_given_up_with_a_warning():
    annotations = {"ray.io/ft-enabled": "true", "ray.io/gcs-ft-deletion-timeout": "40"}
    cluster = Offline(ray_cluster(annotations=annotations))
    cluster.patch(cluster.obj, {"metadata": {"deletionTimestamp": cluster.obj["metadata"]["creationTimestamp"]}})
    cluster.reap()
    [job] = cluster.all("Job")
    assert (job["spec"]["backoffLimit"], dig(job, "spec.template.spec.restartPolicy")) == (0, "Never")
    cluster.advance(39)
    assert cluster.all("RayCluster")
    cluster.advance(1)
    assert not cluster.all("RayCluster")
    assert "FailedToCleanRedis" in cluster.reasons()


def test_one_generated_token_reaches_every_container_that_talks_to_ray():
    cluster = Offline(ray_cluster(authOptions={"mode": "token"}, enableInTreeAutoscaling=True))
    head, worker = cluster.pod("head")["spec"], cluster.pod("worker")["spec"]
    assert [auth(c) for c in (*head["containers"], *worker["containers"], *worker["initContainers"])] == [TOKEN] * 4
    assert len(base64.b64decode(base64.b64decode(cluster.one("Secret", "c")["data"]["auth_token"]))) == 32


MINE = {"template": ray_template(env=[{"name": "RAY_AUTH_MODE", "value": "disabled"}])}
IMPORTED = {"template": ray_template(envFrom=[{"secretRef": {"name": "s"}}])}
AS_THE_HEAD_IMPORTS = {name: {"secretKeyRef": {"name": "s", "key": name, "optional": True}} for name in TOKEN}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"rayVersion": "2.60.0"}, {}),
        ({"rayVersion": "2.60.0", "authOptions": {}}, TOKEN),
        ({}, TOKEN),
        ({"head": MINE}, {"RAY_AUTH_MODE": "disabled"}),
        ({"head": IMPORTED}, AS_THE_HEAD_IMPORTS),
        ({"authOptions": {"mode": "disabled"}}, {"RAY_AUTH_MODE": "disabled"}),
        (
            {"authOptions": {"secretName": "s"}},
            TOKEN | {"RAY_AUTH_TOKEN": {"secretKeyRef": {"name": "s", "key": "auth_token"}}},
        ),
        (
            {"authOptions": {"mode": "token", "enableK8sTokenAuth": True}},
            {"RAY_AUTH_MODE": "token", "RAY_ENABLE_K8S_TOKEN_AUTH": "true"},
        ),
    ],
)
def test_ray_2_61_gets_a_token_unless_the_user_has_chosen(spec, expected):
    cluster = Offline(ray_cluster(**{"rayVersion": "2.61.0"} | spec))
    assert auth(cluster.ray("worker")) == expected
    assert bool(cluster.all("Secret")) == (expected == TOKEN)


def test_a_cluster_with_pods_keeps_the_auth_of_its_head():
    cluster = Offline(ray_cluster(rayVersion="2.60.0"))
    cluster.edit(rayVersion="2.61.0", workerGroupSpecs=[group(replicas=3)])
    assert [auth(pod["spec"]["containers"][0]) for pod in cluster.nodes("worker")] == [{}] * 3
