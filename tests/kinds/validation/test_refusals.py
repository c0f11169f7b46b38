"""Each refusal names its field."""

import pytest

from rayop.config.settings import Config
from rayop.kinds.cluster.validation.rules import read_cluster
from rayop.kinds.cron.validation import read_cron_job
from rayop.kinds.job.validation import read_job
from support import cluster_spec, group, ray_cluster, ray_job, template
from support.offline import ray_template

G, HEAD, FT = "workerGroupSpecs[0]", "headGroupSpec", "gcsFaultToleranceOptions"
AUTO = {"enableInTreeAutoscaling": True}
V2 = AUTO | {"autoscalerOptions": {"version": "v2"}}
SHARED = {"clusterSelector": {"ray.io/cluster": "c"}}
KEPT = {"shutdownAfterJobFinishes": False}
UNVERSIONED = ray_template(image="mine")


def workers(**fields):
    return {"groups": [group(**fields)]}


def head_env(name, value="1"):
    return {"head": {"template": ray_template(env=[{"name": name, "value": value}])}}


def rules(*pairs):
    made = [{"policy": policy, "condition": {"jobStatus": "FAILED", "ttlSeconds": ttl}} for policy, ttl in pairs]
    return KEPT | {"deletionStrategy": {"deletionRules": made}}


def refused(read, manifest):
    return {str(problem).partition(": ")[0].removeprefix("spec.") for problem in read(manifest, Config())[1]}


CLUSTERS = [
    ("metadata.name", {"name": "a" * 54}),
    ("metadata.name", {"name": "1st"}),
    (f"{HEAD}.template.spec.containers", {"head": {"template": {}}}),
    (f"{HEAD}.serviceType", {"head": {"serviceType": "ExternalName"}}),
    (f"{G}.minReplicas", workers(minReplicas=-1)),
    (f"{G}.minReplicas", workers(minReplicas=3, maxReplicas=2)),
    (f"{G}.numOfHosts", workers(numOfHosts=0)),
    (f"{G}.replicas", workers(replicas=10_000, numOfHosts=6)),
    (f"{G}.groupName", workers(name="headgroup")),
    (f"{G}.resources", workers(resources={"CPU": "1"}, rayStartParams={"num-gpus": "1"})),
    (f"{G}.rayStartParams.labels", workers(rayStartParams={"labels": "a=b"})),
    (f"{G}.labels", workers(labels={"a": "b c"})),
    (f"{G}.suspend", AUTO | workers(suspend=True)),
    (f"{G}.idleTimeoutSeconds", workers(idleTimeoutSeconds=5)),
    (f"{G}.idleTimeoutSeconds", V2 | workers(idleTimeoutSeconds=-1)),
    (f"{G}.priority", V2 | workers(priority=1)),
    (f"{G}.template.spec.restartPolicy", V2 | workers(template=template(restartPolicy="Always"))),
    (
        f"{G}.template.spec.containers[0].resources.requests.memory",
        {"head": {"template": template()}} | workers(template=ray_template(resources={"requests": {"memory": "1GB"}})),
    ),
    (f"{G}.replica", workers(replica=3)),
    ("enableInTreeAutoscaling", head_env("RAY_enable_autoscaler_v2")),
    ("autoscalerOptions.version", V2 | head_env("RAY_enable_autoscaler_v2")),
    ("autoscalerOptions.idleTimeoutSeconds", {"autoscalerOptions": {"idleTimeoutSeconds": -1}}),
    ("autoscalerOptions.env", {"autoscalerOptions": {"env": [{"name": "KUBERAY_GEN_AUTOSCALER_START_CMD"}]}}),
    (FT, {FT: {}, "annotations": {"ray.io/ft-enabled": "true"}}),
    (FT, {FT: {}} | head_env("REDIS_PASSWORD")),
    (FT, head_env("RAY_REDIS_ADDRESS")),
    (f"{FT}.redisUsername", head_env("REDIS_USERNAME")),
    (f"{FT}.backend", {FT: {"backend": "rocksdb"}}),
    (f"{FT}.storage", {FT: {"storage": {}}}),
    ("networkPolicy", {"networkPolicy": {}}),
    ("tlsOptions", {"tlsOptions": {"enabled": True}}),
    ("historyServerOptions", {"historyServerOptions": {}}),
    ("authOptions.mode", {"rayVersion": "", "authOptions": {"mode": "token"}, "head": {"template": UNVERSIONED}}),
    ("authOptions", {"rayVersion": "2.51.0", "authOptions": {"mode": "token"}, "head": {"template": UNVERSIONED}}),
    ("authOptions.enableK8sTokenAuth", {"authOptions": {"mode": "token", "enableK8sTokenAuth": True}}),
    ("upgradeStrategy", {"upgradeStrategy": {"type": "None"}, "labels": {"ray.io/originated-from-crd": "RayJob"}}),
]
JOBS = [
    ("metadata.name", {"name": "a" * 48}),
    ("submissionMode", {"mode": "HttpMode"}),
    ("runtimeEnvYAML", {"runtimeEnvYAML": "a: ["}),
    ("entrypointResources", {"entrypointResources": '{"a": "1"}'}),
    ("jobId", {"jobId": "a\nb"}),
    ("rayClusterSpec", {"rayClusterSpec": None}),
    (f"rayClusterSpec.{G}.numOfHosts", workers(numOfHosts=0)),
    ("rayClusterSpec.workerGroupSpecs", workers(name="submittergroup")),
    ("activeDeadlineSeconds", {"activeDeadlineSeconds": 0}),
    ("backoffLimit", {"backoffLimit": -1}),
    ("backoffLimit", {"backoffLimit": 1, "mode": "InteractiveMode"}),
    ("backoffLimit", SHARED | {"backoffLimit": 1}),
    ("suspend", SHARED | {"suspend": True}),
    ("submissionMode", SHARED | {"mode": "SidecarMode"}),
    ("clusterSelector", {"clusterSelector": {"app": "c"}}),
    ("suspend", KEPT | {"suspend": True}),
    ("ttlSecondsAfterFinished", KEPT | {"ttlSecondsAfterFinished": 5}),
    ("submitterConfig", {"mode": "SidecarMode", "submitterConfig": {}}),
    ("submitterPodTemplate.spec.containers", {"submitterPodTemplate": {}}),
    ("deletionStrategy", rules(("DeleteSelf", 0)) | {"shutdownAfterJobFinishes": True}),
    ("deletionStrategy", rules(("DeleteCluster", 0)) | SHARED),
    ("deletionStrategy", rules(("DeleteWorkers", 0)) | {"rayClusterSpec": cluster_spec(**AUTO)}),
    ("deletionStrategy", {"deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}}}),
    ("deletionStrategy.deletionRules", rules(("DeleteSelf", 0), ("DeleteSelf", 1))),
    ("deletionStrategy.deletionRules", rules(("DeleteWorkers", 9), ("DeleteCluster", 1))),
]


@pytest.mark.parametrize(("field", "fields"), CLUSTERS, ids=[field for field, _ in CLUSTERS])
def test_a_cluster_is_refused(field, fields):
    assert refused(read_cluster, ray_cluster(**fields)) == {field}


@pytest.mark.parametrize(("field", "fields"), JOBS, ids=[field for field, _ in JOBS])
def test_a_job_is_refused(field, fields):
    assert refused(read_job, ray_job(**fields)) == {field}


def test_a_cron_job_is_refused():
    spec = {"schedule": "soon", "jobTemplate": ray_job(backoffLimit=-1)["spec"]}
    found = refused(read_cron_job, {"metadata": {"name": "a" * 37}, "spec": spec})
    assert found == {"metadata.name", "schedule", "jobTemplate.backoffLimit"}


def test_what_kuberay_refuses_without_need_is_accepted():
    assert not refused(read_job, ray_job(suspend=True, **rules(("DeleteCluster", 0))))
    assert not refused(read_cluster, ray_cluster(**AUTO, **workers(idleTimeoutSeconds=5)))  # Ray itself picks v2
