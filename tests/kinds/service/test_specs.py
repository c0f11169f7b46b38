"""Which specs are refused, which edits need a new cluster, and the formats that a service stores."""

import pytest

from rayop.config.settings import Config
from rayop.kinds.service.clusters.fingerprint import fingerprint, in_place_digests
from rayop.kinds.service.clusters.record import ClusterRecord, stored_record
from rayop.kinds.service.serve.config import read_serve_config
from rayop.kinds.service.validation import read_service, timeout_seconds
from rayop.offline import merge
from simulation.shop import apps, config, elastic, group, incremental, ray_service, template


def stepping(**options):
    strategy = merge(incremental(), {"clusterUpgradeOptions": options})
    return ray_service(rayClusterConfig=elastic(), upgradeStrategy=strategy)


def with_cluster(**changes):
    return ray_service(rayClusterConfig=merge(config(), changes))


@pytest.mark.parametrize(
    ("service", "field"),
    [
        (merge(ray_service(), {"metadata": {"name": "s" * 48}}), "metadata.name"),
        (ray_service(annotations={"ray.io/initializing-timeout": "0"}), "ray.io/initializing-timeout"),
        (ray_service(annotations={"rayop.io/upgrade-timeout": "soon"}), "rayop.io/upgrade-timeout"),
        (ray_service(annotations={"rayop.io/gateway": "a/b/c"}), "rayop.io/gateway"),
        (ray_service(upgradeStrategy={"type": "Sideways"}), "spec.upgradeStrategy.type"),
        (ray_service(serveService={"spec": {"type": "ExternalName"}}), "spec.serveService.spec.type"),
        (ray_service(serveConfig="applications: []"), "spec.serveConfig"),
        (with_cluster(headGroupSpec={"headService": {"metadata": {"name": "x"}}}), "headService.metadata.name"),
        (with_cluster(rayVersion="2.55.0", authOptions={"enableK8sTokenAuth": True}), "enableK8sTokenAuth"),
        (with_cluster(upgradeStrategy={"type": "Recreate"}), "spec.rayClusterConfig.upgradeStrategy"),
        (with_cluster(workerGroupSpecs=[group(minReplicas=9)]), "workerGroupSpecs[0].minReplicas"),
        (ray_service(upgradeStrategy=incremental()), "enableInTreeAutoscaling"),
        (merge(stepping(), {"spec": {"upgradeStrategy": {"clusterUpgradeOptions": None}}}), "clusterUpgradeOptions"),
        (stepping(maxSurgePercent=101), "maxSurgePercent"),
        (stepping(stepSizePercent=0), "stepSizePercent"),
        (stepping(stepSizePercent=51), "stepSizePercent"),
        (stepping(intervalSeconds=0), "intervalSeconds"),
        (stepping(gatewayClassName=""), "gatewayClassName"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_problem_names_its_field(service, field):
    (problem,) = read_service(service, Config())[1]
    assert str(problem).partition(": ")[0].endswith(field)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5m", 90),
        ("500ms", 0.5),
        ("0s", None),
        ("-5s", None),
        ("5 m", None),
    ],
)
def test_a_time_out_is_whole_seconds_or_a_go_duration(text, seconds):
    assert timeout_seconds(text) == seconds


def worker(container=None, **pod):
    made = template(**pod)
    made["spec"]["containers"][0] |= container or {}
    return config(groups=[group(template=made)])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (worker({"resources": {"limits": {"cpu": "0.5"}}}), worker({"resources": {"limits": {"cpu": "500m"}}})),
        (
            worker(volumes=[{"name": "v", "emptyDir": {"sizeLimit": "1.5Gi"}}]),
            worker(volumes=[{"name": "v", "emptyDir": {"sizeLimit": "1536Mi"}}]),
        ),
        (worker(hostNetwork=False, volumes=[]), worker()),
        (worker({"ports": [{"containerPort": 80}]}), worker({"ports": [{"containerPort": 80, "protocol": "TCP"}]})),
        (worker({"livenessProbe": {"initialDelaySeconds": 0}}), worker({"livenessProbe": {}})),
        (config(), config(groups=[group(numOfHosts=1, priority=0, scaleStrategy={}, rayStartParams={})])),
        (config(), merge(config(), {"headGroupSpec": {"template": {"metadata": {}}}, "suspend": False})),
        (config(), config(groups=[group(replicas=5, minReplicas=1, maxReplicas=9)])),
        (config(), worker(tolerations=[{"operator": "Exists"}], schedulingGates=[{"name": "g"}])),
    ],
)
def test_gos_spelling_and_the_fields_that_apply_in_place_need_no_new_cluster(before, after):
    assert fingerprint(before, {}) == fingerprint(after, {})


@pytest.mark.parametrize(
    "after",
    [
        config(rayVersion="2.54.0"),
        config(authOptions={}),
        config(groups=[group(name="renamed")]),
        config(groups=[group(rayStartParams={"block": ""})]),
        worker(automountServiceAccountToken=False),
        worker(nodeSelector={"spot": ""}),
        worker({"securityContext": {"runAsUser": 0}}),
        worker({"env": [{"name": "A"}]}),
    ],
)
def test_any_other_edit_needs_one(after):
    assert fingerprint(config(), {}) != fingerprint(after, {})


def test_the_digests_are_a_stored_format():
    assert fingerprint(config(), {}) == ("404df1b5", "da4e5e69")
    assert in_place_digests(config()) == {
        "headgroup": {},
        "workers": {"replicas": "d4735e3a", "minReplicas": "5feceb66", "maxReplicas": "2c624232"},
    }
    assert read_serve_config(apps()).start_options == "44136fa355"  # of no options: SHA-256 of `{}`


def test_the_record_is_a_stored_format_that_keeps_what_a_later_version_adds():
    text = (
        '{"v":1,"claim":"2027-01-01T00:00:00Z","fingerprint":["a","b"],"startOptions":"c","controllerOptions":"f",'
        '"applied":{"w":{"replicas":"d"}},"labels":["l"],"annotations":["n"],"serve":"{}",'
        '"serveAccepted":"0a","serveCopied":"0b","noProxy":true,"served":true,'
        '"retiredAt":1800000000.5,"gaveUp":"e","later":1}'
    )
    cluster = {"metadata": {"annotations": {"rayop.io/service": text}}}
    record = stored_record(cluster, claim="")
    assert record.dump() == text and set(ClusterRecord.model_fields) == record.model_fields_set - {"later"}
    assert stored_record(cluster, claim="2027-01-02T00:00:00Z") is None
    assert stored_record({"metadata": {"annotations": {"rayop.io/service": "{"}}}, claim="") is None
