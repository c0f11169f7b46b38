"""`rayop manifests`: which objects and rights it prints, and what it refuses."""

import os

import orjson
import pytest

from deploy.printed import load, manifests, one, rayop, rights, third_party
from rayop.config.settings import Config, load_config
from rayop.deploy.manifests import dump
from rayop.errors import UserError
from support import ray_job, until


def verbs(found, resource):
    return {verb for _, name, verb in rights(found) if name == resource}


def test_it_prints_everything_in_an_order_that_kubectl_can_apply():
    found = load(rayop("manifests", check=True).stdout)
    assert [obj["kind"] for obj in found] == [
        *("Namespace", "ResourceQuota", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"),
        *("ConfigMap", "Deployment"),
    ]


def test_the_crds_are_printed_apart_and_no_tool_prunes_them():
    found = load(rayop("manifests", "--crds", check=True).stdout)
    assert [obj["kind"] for obj in found] == ["CustomResourceDefinition"] * 4
    for crd in found:
        tools = {key.partition("/")[0] for key in crd["metadata"]["annotations"]}
        assert tools == {"helm.sh", "argocd.argoproj.io", "kustomize.toolkit.fluxcd.io"}
    assert all(len(orjson.dumps(obj)) < 256 * 1024 for obj in found)  # the limit of client-side apply


def test_nothing_is_a_wildcard_and_secrets_cannot_be_listed():
    found = manifests({"batchScheduler": "volcano", "alsoEnabled": "yunikorn,kai-scheduler", "admission": "kueue"})
    assert not [right for right in rights(found) if "*" in "".join(right)]
    assert verbs(found, "secrets") == {"get", "create", "delete"}
    elsewhere = {(name, verb) for namespace, name, verb in rights(found) if "leases" in name and not namespace}
    assert {(name.partition(":")[2], verb) for name, verb in elsewhere} == {
        ("", "create"),
        *(("rayop-namespace", verb) for verb in ("get", "update")),
        *(("ray-operator-leader", verb) for verb in ("list", "watch")),
    }


@pytest.mark.parametrize(
    ("without", "having", "resource", "granted"),
    [
        ({}, {"useKubernetesProxy": True}, "services/proxy", "get create update"),
        ({}, {"batchScheduler": "volcano"}, "queues.scheduling.volcano.sh", "list watch"),
        ({}, {"enableBatchScheduler": True}, "podgroups.scheduling.volcano.sh", "get list watch create patch delete"),
        ({}, {"admission": "kueue"}, "workloads/status.kueue.x-k8s.io", "patch"),
        ({"featureGates": "RayCronJob=false"}, {}, "raycronjobs.ray.io", "get list watch"),
        ({"enableLeaderElection": False}, {}, "leases.coordination.k8s.io", "get create update"),
    ],
)
def test_a_right_is_granted_only_with_the_setting_that_uses_it(without, having, resource, granted):
    assert not verbs(manifests(without), resource)
    assert verbs(manifests(having), resource) == set(granted.split())


def test_confined_it_writes_only_in_its_namespaces_and_the_cluster_role_only_reads():
    settings = {"watchNamespace": "a,b", "batchScheduler": "volcano"}
    granted = rights(manifests(settings))
    kinds = ("runtimeclasses.node.k8s.io", "priorityclasses.scheduling.k8s.io", "queues.scheduling.volcano.sh")
    kinds += ("leases.coordination.k8s.io:ray-operator-leader",)
    everywhere = {("", kind, verb) for kind in kinds for verb in ("list", "watch")}
    assert {right for right in granted if not right[0]} == everywhere
    assert {namespace for namespace, name, _ in granted if name == "pods"} == {"a", "b"}
    assert rights(manifests(settings, cluster_role=False)) == granted - everywhere


@pytest.mark.parametrize(
    ("settings", "install"),
    [({}, {"namespace": "default"}), ({"watchNamespace": "rayop-system"}, {}), ({}, {"create_namespace": False})],
)
def test_deleting_what_it_prints_takes_no_namespace_that_may_hold_work(settings, install):
    assert not {"Namespace", "ResourceQuota"} & {obj["kind"] for obj in manifests(settings, **install)}


@pytest.mark.plane(operator=False)
def test_the_namespace_that_it_prints_admits_no_workload_and_its_deletion_takes_none(cluster, ns, tmp_path):
    (printed := tmp_path / "rayop.yaml").write_text(rayop("manifests", "--replicas=0", check=True).stdout)
    (job := tmp_path / "job.yaml").write_text(dump([ray_job()]))
    cluster.kubectl("apply", "-f", printed)
    ns.job()

    def refusal():
        return cluster.run("kubectl", "create", "-n", "rayop-system", "--dry-run=server", "-f", job).stderr

    assert "run-ray-in-another-namespace" in until("the quota applies", refusal, every=0.2)
    cluster.kubectl("delete", "--wait=false", "-f", printed)
    assert "deletionTimestamp" not in ns.read("CustomResourceDefinition", "rayjobs.ray.io")["metadata"]
    assert "deletionTimestamp" not in ns.read("RayJob", "j")["metadata"]


def test_the_pod_reads_the_config_that_was_given_and_restarts_when_it_changes(tmp_path):
    labels = {"a": "y", "b": "1e3", "c": "0o7", "d": "null", "e": "1_000", "f": "on"}
    settings = {
        "defaultPodLabels": labels,
        "defaultPodAnnotations": {"note": "two\n---\nlines: é \n"},
        "headSidecarContainers": [{"name": "logs", "image": "fluent-bit:4"}],
        "probeAddr": ":9000",
    }
    found = load(dump(manifests(settings)))
    (tmp_path / "config.yaml").write_text(one(found, "ConfigMap")["data"]["config.yaml"])
    assert load_config(tmp_path / "config.yaml") == Config.model_validate(settings)
    pod, usual = (one(each, "Deployment")["spec"]["template"] for each in (found, manifests()))
    assert pod["metadata"]["annotations"] != usual["metadata"]["annotations"]
    assert {"name": "probes", "containerPort": 9000} in pod["spec"]["containers"][0]["ports"]


@pytest.mark.parametrize(
    ("settings", "install", "says"),
    [
        ({"watchNamespace": "Team A"}, {}, "'Team A' cannot name a namespace"),
        ({}, {"namespace": ""}, "'' cannot name a namespace"),
        ({}, {"image": ""}, "--image"),
        ({}, {"cluster_role": False}, "set watchNamespace"),
        ({"enableLeaderElection": False}, {"replicas": 2}, "2 replicas need enableLeaderElection"),
        ({"probeAddr": "nowhere"}, {}, "probeAddr: write 'nowhere' as host:port"),
        ({"logFile": "operator.log"}, {}, "root is read-only"),
    ],
)
def test_an_install_that_could_not_work_is_refused(settings, install, says):
    with pytest.raises(UserError, match=says):
        manifests(settings, **install)


def test_a_plugin_that_cannot_be_imported_is_an_error_and_nothing_is_printed(tmp_path):
    env = os.environ | third_party(tmp_path, "import missing_module")
    done = rayop("manifests", "--batch-scheduler=acme", env=env)
    assert (done.returncode, done.stdout) == (1, "")
    assert "plugin acme" in done.stderr and "missing_module" in done.stderr
