"""The Helm chart: it agrees with `rayop manifests`, acts on its own values, and refuses unknown ones."""

import json
import runpy
import shutil
import subprocess
from importlib.metadata import version

import pytest
import yaml

from deploy.printed import REPOSITORY, load, manifests, one, rights
from rayop.config.settings import Config
from rayop.deploy.manifests import kept_crds

CHART = REPOSITORY / "deploy/chart"
FORTY = {"name": "RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", "value": "40"}


def helm_template(values):
    if not shutil.which("helm"):
        pytest.skip("helm is not on PATH")
    argv = ["helm", "template", "rayop", CHART, "--namespace=ops", "--values=-"]
    return subprocess.run(argv, input=json.dumps(values), text=True, capture_output=True)


def chart(values):
    done = helm_template(values)
    assert done.returncode == 0, done.stderr
    return load(done.stdout)


def meaning(found):
    """By kind, namespace and name, without what may differ in form alone."""
    for obj in found:
        if obj["kind"] == "ConfigMap":
            obj["data"] = Config.model_validate(yaml.safe_load(obj["data"]["config.yaml"]))
        elif obj["kind"] == "Deployment":
            assert obj["spec"]["template"]["metadata"]["annotations"].pop("rayop.io/config")
        elif "rules" in obj:
            obj["rules"] = rights([obj])
    return {(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]): obj for obj in found}


def test_the_generated_files_are_current():
    files = runpy.run_path(str(REPOSITORY / "deploy/generate.py"))["files"]()
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert not stale, "run `python deploy/generate.py`"
    assert set(CHART.glob("files/crds/*")) <= files.keys()
    about = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert about["version"] == about["appVersion"] == version("rayop")


@pytest.mark.parametrize(
    ("values", "settings", "install"),
    [
        ({}, {}, {}),
        *(
            ({"batchScheduler": {"name": name}}, {"batchScheduler": name}, {})
            for name in ("volcano", "yunikorn", "scheduler-plugins", "kai-scheduler")
        ),
        ({"batchScheduler": {"enabled": True}}, {"batchScheduler": "volcano"}, {}),
        (
            {"admission": "kueue", "alsoEnabled": ["volcano"], "watchNamespace": ["a", "123"], "replicas": 2},
            {"admission": "kueue", "alsoEnabled": ["volcano"], "watchNamespace": ["a", "123"]},
            {"replicas": 2},
        ),
        ({"logging": {"stdoutEncoder": "", "fileEncoder": ""}}, {}, {}),
        ({"watchNamespace": "a, b"}, {"watchNamespace": ["a", "b"]}, {}),
        ({"logging": {"baseDir": "/var/log"}, "configuration": {"probesInjection": False}}, {}, {}),
        ({"admission": ["default", "kueue"]}, {"admission": "default,kueue"}, {}),
        ({"singleNamespaceInstall": True}, {"watchNamespace": "ops"}, {"cluster_role": False}),
        (
            {
                "image": {"repository": "example.com/rayop", "tag": "1"},
                "useKubernetesProxy": True,
                "leaderElectionEnabled": False,
                "featureGates": [{"name": "RayCronJob", "enabled": False}],
                "reconcileConcurrency": 3,
                "kubeClient": {"qps": 100.0, "burst": 0},
                "logging": {"stdoutEncoder": "console", "baseDir": "/var/log/rayop/", "fileName": "log"},
                "plugins": {"volcano": {}},
            },
            {
                "useKubernetesProxy": True,
                "enableLeaderElection": False,
                "featureGates": "RayCronJob=false",
                "reconcileConcurrency": 3,
                "qps": 100,
                "burst": 0,
                "logStdoutEncoder": "console",
                "logFile": "/var/log/rayop/log",
                "plugins": {"volcano": {}},
            },
            {"image": "example.com/rayop:1"},
        ),
        (
            {"configuration": {"enabled": True, "leaderElectionNamespace": "ray", "defaultContainerEnvs": [FORTY]}},
            {"leaderElectionNamespace": "ray", "defaultContainerEnvs": [FORTY]},
            {},
        ),
    ],
)
def test_the_chart_makes_what_rayop_manifests_prints(values, settings, install):
    made = meaning(chart(values))
    del made["Service", "ops", "rayop-metrics"]
    usual = {"namespace": "ops", "image": f"rayop:{version('rayop')}"}
    assert made == meaning([*kept_crds(), *manifests({"enableMetrics": True, **settings}, **usual | install)])


def test_the_crds_can_be_left_out():
    assert "CustomResourceDefinition" not in [obj["kind"] for obj in chart({"crds": {"install": False}})]


def test_the_pods_values_reach_the_pod():
    of_pod = {
        "imagePullSecrets": [{"name": "pull"}],
        "nodeSelector": {"pool": "system"},
        "affinity": {"podAntiAffinity": {}},
        "tolerations": [{"operator": "Exists"}],
        "topologySpreadConstraints": [{"maxSkew": 1}],
        "priorityClassName": "high",
    }
    more = {"env": [FORTY], "resources": {"limits": {"cpu": "2"}}, "labels": {"a": "1"}, "annotations": {"b": "x: y"}}
    pod = one(chart(of_pod | more), "Deployment")["spec"]["template"]
    assert of_pod.items() <= pod["spec"].items()
    assert (pod["metadata"]["labels"]["a"], pod["metadata"]["annotations"]["b"]) == ("1", "x: y")
    (container,) = pod["spec"]["containers"]
    assert (container["env"], container["resources"]["limits"]["cpu"]) == ([FORTY], "2")


def test_a_third_partys_rules_go_to_the_roles_that_they_suit():
    def rule(resource):
        return [{"apiGroups": ["acme.io"], "resources": [resource], "verbs": ["list"]}]

    values = {"batchScheduler": {"name": "acme"}, "watchNamespace": ["a"]}
    extra = {"extraRules": rule("gangs"), "extraClusterRules": rule("racks")}
    added = rights(chart(values | extra)) - rights(chart(values))
    assert added == {("a", "gangs.acme.io", "list"), ("", "racks.acme.io", "list")}


def test_rbac_can_be_left_to_someone_else():
    assert not rights(chart({"rbacEnable": False}))
    granted = rights(chart({"singleNamespaceInstall": True, "crNamespacedRbacEnable": False}))
    assert {name for _, name, _ in granted} == {"leases.coordination.k8s.io"}


def test_the_service_monitor_leads_to_the_pods_metrics_port():
    found = chart({"metrics": {"serviceMonitor": {"enabled": True, "namespace": "monitoring"}}})
    monitor, service = one(found, "ServiceMonitor"), one(found, "Service")
    assert (monitor["metadata"]["namespace"], monitor["spec"]["namespaceSelector"]) == (
        "monitoring",
        {"matchNames": ["ops"]},
    )
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    pod = one(found, "Deployment")["spec"]["template"]["spec"]
    assert {"name": service["spec"]["ports"][0]["targetPort"], "containerPort": 8080} in pod["containers"][0]["ports"]


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ({"batchScheduler": {"name": "volcano", "enabled": True}}, "both set"),
        ({"nameOveride": "kuberay-operator"}, "nameOveride"),
        ({"image": {"repository": "example.com/kuberay/operator"}}, "set image.repository and image.tag"),
        ({"strategy": "RollingUpdate", "leaderElectionEnabled": False}, "RollingUpdate needs leaderElectionEnabled"),
        ({"metrics": {"port": 80}}, "port"),
        ({"featureGates": [{"name": "RayCronJobs", "enabled": True}]}, "featureGates"),
        ({"configuration": {"enabled": True, "watchNamespace": ["a"]}}, "watchNamespace"),
        ({"env": [{"name": "RAYOP_BATCH_SCHEDULER", "value": "volcano"}]}, "would not follow RAYOP_BATCH_SCHEDULER"),
        ({"replicas": 2, "leaderElectionEnabled": False}, "needs leaderElectionEnabled"),
    ],
)
def test_a_value_that_would_not_be_acted_on_is_refused(values, says):
    done = helm_template(values)
    assert done.returncode and says in done.stderr, done.stderr
