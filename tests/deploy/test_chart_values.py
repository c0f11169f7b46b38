"""The chart takes values as people write them for KubeRay's, and rolls the operator only under one Lease."""

import json
import shutil
import subprocess

import pytest

from deploy.printed import REPOSITORY, load, manifests, one, rights
from rayop.config.settings import Config

pytestmark = pytest.mark.skipif(not shutil.which("helm"), reason="helm is not on PATH")
CHART = REPOSITORY / "deploy/chart"


def install(values):
    """The objects and the notes."""
    argv = ["helm", "install", "ops", CHART, "--dry-run=client", "--output=json", "--values=-"]
    values = {"crds": {"install": False}} | values
    done = subprocess.run([*argv, "--kubeconfig=/dev/null"], input=json.dumps(values), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    release = json.loads(done.stdout)
    return load(release["manifest"]), release["info"]["notes"]


def container(values):
    return one(install(values)[0], "Deployment")["spec"]["template"]["spec"]["containers"][0]


def test_other_names_still_lead_from_each_object_to_the_next():
    names = {"fullnameOverride": "ray", "nameOverride": "app", "componentOverride": "part"}
    found, _ = install(names | {"metrics": {"serviceMonitor": {"enabled": True, "selector": {"release": "prom"}}}})
    deployment, service, monitor = (one(found, kind) for kind in ("Deployment", "Service", "ServiceMonitor"))
    pod = deployment["spec"]["template"]
    assert {obj["metadata"]["name"] for obj in (deployment, service, monitor, one(found, "ServiceAccount"))} == {"ray"}
    selector = {"app.kubernetes.io/name": "app", "app.kubernetes.io/instance": "ops"}
    assert deployment["spec"]["selector"]["matchLabels"] == service["spec"]["selector"] == selector
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"] == selector
    assert pod["metadata"]["labels"] == selector | {"app.kubernetes.io/component": "part"}
    assert pod["spec"]["volumes"][0]["configMap"]["name"] == one(found, "ConfigMap")["metadata"]["name"]
    assert monitor["metadata"]["labels"]["release"] == "prom"
    assert deployment["metadata"]["labels"] == {"app.kubernetes.io/name": "rayop"}  # how `rayop doctor` finds it


@pytest.mark.parametrize(
    ("account", "name", "made"),
    [
        ({"name": "cloud", "annotations": {"role": "ray"}}, "cloud", [{"role": "ray"}]),
        ({"create": False, "name": "cloud"}, "cloud", []),
        ({"create": False}, "default", []),
        (None, "rayop", [None]),
    ],
)
def test_the_pod_and_every_binding_have_the_account(account, name, made):
    found, _ = install({"serviceAccount": account, "watchNamespace": ["a"]})
    assert one(found, "Deployment")["spec"]["template"]["spec"]["serviceAccountName"] == name
    assert [subject["name"] for obj in found for subject in obj.get("subjects", ())] == [name] * 4
    assert [obj["metadata"].get("annotations") for obj in found if obj["kind"] == "ServiceAccount"] == made


def test_the_services_type_and_port_are_the_users():
    spec = one(install({"service": {"type": "NodePort", "port": 80}})[0], "Service")["spec"]
    assert (spec["type"], spec["ports"]) == ("NodePort", [{"name": "metrics", "port": 80, "targetPort": "metrics"}])


def test_the_probes_take_the_users_timings_and_keep_their_paths():
    timings = {"initialDelaySeconds": 10, "periodSeconds": 5, "failureThreshold": 5}
    made = container({"livenessProbe": timings, "readinessProbe": timings})
    for probe, path in (("livenessProbe", "/healthz"), ("readinessProbe", "/readyz")):
        assert made[probe] == {"httpGet": {"path": path, "port": "probes"}, "timeoutSeconds": 5, **timings}


@pytest.mark.parametrize(
    ("limits", "requests"),
    [
        ({"cpu": "50m", "memory": "256M"}, {"cpu": "50m", "memory": "256M"}),
        ({"cpu": 1, "memory": "0.5Gi"}, {"cpu": "100m", "memory": "256Mi"}),
    ],
)
def test_a_default_request_never_exceeds_the_users_limit(limits, requests):
    assert container({"resources": {"limits": limits}})["resources"] == {"limits": limits, "requests": requests}


@pytest.mark.parametrize(
    ("gate", "resource"),
    [
        ("RayClusterNetworkPolicy", "networkpolicies.networking.k8s.io"),
        ("GCSFaultToleranceEmbeddedStorage", "persistentvolumeclaims"),
    ],
)
def test_a_gate_brings_its_rights(gate, resource):
    added = rights(install({"featureGates": [{"name": gate, "enabled": True}]})[0]) - rights(install({})[0])
    assert added == {("", resource, verb) for verb in ("get", "list", "watch", "create", "patch", "delete")}
    assert added == rights(manifests({"featureGates": {gate: True}})) - rights(manifests())


def test_both_installers_tell_network_policies_where_the_operator_is():
    gate = {"name": "RayClusterNetworkPolicy", "enabled": True}
    charted, _ = install({"featureGates": [gate], "nameOverride": "app"})
    for found in (charted, manifests({"featureGates": {gate["name"]: True}})):
        config = Config.model_validate(load(one(found, "ConfigMap")["data"]["config.yaml"])[0])
        deployment = one(found, "Deployment")
        assert config.operator_namespace == deployment["metadata"]["namespace"]
        assert config.operator_labels == deployment["spec"]["template"]["metadata"]["labels"]


def test_the_container_runs_in_the_images_group_unless_the_user_names_one():
    pod = one(install({})[0], "Deployment")["spec"]["template"]["spec"]
    assert pod["containers"][0]["securityContext"]["runAsGroup"] == 65532
    assert "runAsGroup" not in pod["securityContext"]  # containerd would not start the pod
    assert container({"securityContext": {"runAsGroup": 0}})["securityContext"]["runAsGroup"] == 0
    assert "runAsGroup" not in container({"podSecurityContext": {"runAsUser": 7, "runAsGroup": 7}})["securityContext"]


def test_values_left_empty_are_as_good_as_absent():
    empty = dict.fromkeys(("env", "labels", "annotations", "nodeSelector", "service", "livenessProbe", "featureGates"))
    assert install(empty) == install({})


def test_the_notes_name_each_value_that_has_no_effect_and_no_other():
    assert "no effect" not in install({})[1]
    _, notes = install(
        {
            "operatorCommand": "/manager",
            "featureGates": [{"name": "KubernetesWAS", "enabled": True}, {"name": "RayClusterMTLS", "enabled": False}],
            "env": [{"name": "USE_INGRESS_ON_OPENSHIFT", "value": "true"}, {"name": "CLUSTER_DOMAIN", "value": "a"}],
            "configuration": {"defaultPodLabels": {"a": "b"}, "headSidecarContainers": []},
            "logging": {"fileName": "log"},
            "metrics": {"enabled": False},
            "service": {"port": 80},
            "resources": {"limits": {"cpu": "100m"}},
        }
    )
    assert [line[4:] for line in notes.splitlines() if line.startswith("  - ")] == [
        "operatorCommand: the command is always `rayop run`",
        "featureGates: KubernetesWAS=true",
        "env: USE_INGRESS_ON_OPENSHIFT",
        "configuration.defaultPodLabels: it needs configuration.enabled",
        "logging.fileName: a log file needs both baseDir and fileName",
        "service: there is no Service without metrics.enabled",
    ]
    assert "resources.limits.cpu is 100m" in notes


@pytest.mark.plane(operator=False)
def test_an_upgrade_rolls_only_while_the_lease_stays_the_same(cluster, ns):
    def upgrade(*values):
        flags = [f"--set={value}" for value in ("crds.install=false", "rbacEnable=false", "replicas=0", *values)]
        done = cluster.run("helm", "upgrade", "--install", "rayop", CHART, "--namespace", ns.name, *flags)
        assert done.returncode == 0, done.stderr
        return ns.read("Deployment", "rayop")["spec"]["strategy"]["type"], "before you roll back" in done.stdout

    assert upgrade() == ("Recreate", False)
    assert upgrade("image.tag=v2", "batchScheduler.name=volcano") == ("RollingUpdate", False)
    assert upgrade("watchNamespace={a}") == ("Recreate", True)
    assert upgrade("watchNamespace={a}", "image.tag=v3") == ("RollingUpdate", False)
    assert upgrade("leaderElectionEnabled=false") == ("Recreate", True)
    assert upgrade("leaderElectionEnabled=false", "image.tag=v4") == ("Recreate", False)

    cluster.kubectl("scale", "--namespace", ns.name, "deployment/rayop", "--replicas=1")
    rollback = ("helm", "rollback", "rayop", "1", "--namespace", ns.name)
    if cluster.run("helm", "version", "--short").stdout.startswith("v4"):
        assert "conflict" in cluster.run(*rollback).stderr
        rollback += ("--force-conflicts",)
    assert cluster.run(*rollback).returncode == 0
    assert ns.read("Deployment", "rayop")["spec"]["replicas"] == 0
