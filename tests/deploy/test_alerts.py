"""The alert rules and the Grafana board: what feeds them, and that Prometheus runs them."""

import json
import shutil
import subprocess
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

import rayop_kueue
import rayop_volcano
from deploy.printed import REPOSITORY, third_party
from deploy.test_chart import chart
from rayop import Declaration, hookimpl
from rayop.operator.monitoring.usage import LAG_SECONDS
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job
from rayop_kueue import api as kueue
from support import template, until
from support.plane.operator import _spawn
from support.queues import volcano_queue
from support.reading import says

FILES = REPOSITORY / "deploy/chart/files"
RULES = yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"][0]["rules"]
BOARD = json.loads((FILES / "dashboard.json").read_text())


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


def summary(harness):
    return next(iter(harness._cluster.plans.values())).summary


@pytest.mark.parametrize("make", [ray_job, ray_cluster])
@pytest.mark.parametrize(("queue", "workers", "hopeless"), [("small", 2, False), ("small", 9, True), ("typo", 2, True)])
def test_a_hopeless_wait_is_told_from_an_ordinary_one(make, queue, workers, hopeless):
    harness = Harness(rayop_volcano)
    harness.starts_pods = False
    harness.add(manifest(rayop_volcano.QUEUE, "small", spec={"capability": {"cpu": "4"}}))
    harness.add(make(groups=[group(replicas=workers)], labels={"volcano.sh/queue-name": queue}))
    assert (bool(summary(harness).waiting), summary(harness).hopeless) == (True, hopeless)


@pytest.mark.parametrize(
    ("said", "hopeless"),
    [
        ("insufficient unused quota for cpu in flavor a, 1 more needed", False),
        ("insufficient quota for cpu in flavor a, current podset request (9) > maximum capacity (4)", True),
        ("insufficient quota for cpu in flavor a, (9) > maximum capacity (4), insufficient unused quota in b", False),
        ("resource nvidia.com/gpu unavailable in ClusterQueue", True),
    ],
)
def test_kueue_says_which_waits_are_hopeless(said, hopeless):
    harness = Harness(rayop_kueue)
    harness.add(manifest(kueue.LOCAL_QUEUE, "q"), ray_job(labels={kueue.QUEUE_LABEL: "q"}))
    refused = {"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": said}
    harness.patch(harness.one(kueue.WORKLOAD), {"status": {"conditions": [refused]}})
    assert summary(harness).hopeless is hopeless


@pytest.mark.parametrize("workload", [ray_job(mode="Typo"), ray_cluster(labels={"ray.io/scheduler-name": "typo"})])
def test_an_invalid_spec_or_an_unknown_scheduler_is_hopeless(workload):
    harness = Harness(rayop_volcano, strict=False)
    harness.add(workload)
    assert summary(harness).hopeless


def test_a_gang_is_below_its_minimum_only_while_it_has_nodes_and_lacks_a_pod_that_it_needs():
    harness = Harness()
    harness.starts_pods = False
    harness.add(ray_cluster(groups=[group(replicas=3, minReplicas=2)], enableInTreeAutoscaling=True))
    seen = [summary(harness).below_minimum]
    harness.starts_pods = True
    harness.settle()
    harness.starts_pods = False
    for pod in harness.pods("workers")[:2]:
        harness.delete(pod)
        seen.append(summary(harness).below_minimum)
    assert seen == [False, False, True]


def test_a_failing_plugin_is_named_and_is_no_hopeless_wait():
    hooks = {"declare": lambda: Declaration(name="acme", api=1), "on_submission": lambda: 1 / 0}
    harness = Harness(SimpleNamespace(**{name: hookimpl(hook) for name, hook in hooks.items()}), strict=False)
    harness.add(ray_job())
    assert (summary(harness).failed_plugin, summary(harness).hopeless) == ("acme", False)


def test_the_chart_installs_them_only_when_asked():
    def monitoring(values):
        found = chart({"metrics": values})
        return [obj for obj in found if obj["kind"] == "PrometheusRule" or "rayop.json" in obj.get("data", {})]

    assert monitoring({}) == []
    asked = {"prometheusRule": {"enabled": True, "longWaitSeconds": 7200}, "grafanaDashboard": {"enabled": True}}
    board, rules = monitoring(asked)
    assert (json.loads(board["data"]["rayop.json"]), board["metadata"]["labels"]["grafana_dashboard"]) == (BOARD, "1")
    assert rules["spec"]["groups"][0]["rules"] == json.loads(json.dumps(RULES).replace("3600", "7200"))


@needs("promtool")
def test_promtool_accepts_the_rules_and_a_standby_is_no_leader(tmp_path):
    (rule,) = (rule for rule in RULES if rule["alert"] == "RayopHasNoLeader")
    firing = [{"exp_labels": rule["labels"], "exp_annotations": rule["annotations"]}]
    series = [
        {"series": 'rayop_leader{pod="a"}', "values": "1x10 stale"},
        {"series": 'rayop_leader{pod="b"}', "values": "0x30"},
    ]
    expected = [
        {"eval_time": at, "alertname": rule["alert"], "exp_alerts": alerts}
        for at, alerts in (("10m", []), ("14m", []), ("17m", firing))
    ]
    cases = {
        "rule_files": [str(FILES / "alerts.yaml")],
        "tests": [{"interval": "1m", "input_series": series, "alert_rule_test": expected}],
    }
    (tmp_path / "cases.yaml").write_text(json.dumps(cases))
    for argv in (["check", "rules", FILES / "alerts.yaml"], ["test", "rules", tmp_path / "cases.yaml"]):
        done = subprocess.run(["promtool", *argv], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@needs("prometheus")
@pytest.mark.slow
@pytest.mark.plane(operator=False, private=True)
def test_every_query_finds_data_in_a_live_operators_metrics(cluster, ns, tmp_path):
    operator = cluster.operator("--batch-scheduler=volcano", "--also-enabled=acme", env=third_party(tmp_path))
    scrape = {"job_name": "rayop", "scrape_interval": "1s", "static_configs": [{"targets": [operator.metrics_address]}]}
    (tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [scrape]}))
    flags = [f"--config.file={tmp_path}/prometheus.yaml", f"--storage.tsdb.path={tmp_path}/data"]
    cluster.sandbox.call(_spawn, "prometheus", ["prometheus", *flags, "--web.listen-address=127.0.0.1:9090"], {})

    def query(expression):
        try:
            status, text = cluster.fetch("http://127.0.0.1:9090/api/v1/query?" + urlencode({"query": expression}))
        except OSError:  # it has yet to listen
            return []
        assert status in (200, 503), text
        return json.loads(text)["data"]["result"] if status == 200 else []

    ns.labels = volcano_queue(ns)
    ns.ray_cluster("holder", groups=[group(template=template(gpus=1))])
    ns.ready("holder")
    ns.hold()
    ns.delete("Pod", ns.pods("worker")[0]["metadata"]["name"])
    for name, fields in {
        "ends": {},
        "waits": {},
        "never": {"groups": [group(replicas=9)]},
        "bad": {"labels": {"ray.io/scheduler-name": "acme"}},
    }.items():
        ns.job(name, **fields)
    says(ns, "Volcano", "ends")
    ns.delete("RayJob", "ends")
    time.sleep(3)

    # Each must find real series, so thresholds and stand-in zeros are taken out.
    panels = [target["expr"] for panel in BOARD["panels"] for target in panel["targets"]]
    expressions = [text.replace("$queue", ".*").removesuffix(" or vector(0)") for text in panels]
    expressions.append(BOARD["templating"]["list"][1]["query"].removeprefix("label_values(").removesuffix(", queue)"))
    *troubles, no_leader = (rule["expr"].replace("> 3600", "> 1") for rule in RULES)
    for expression in (*expressions, *troubles):
        until(f"{expression} has a result", lambda: query(expression), LAG_SECONDS + 40, every=0.5)  # noqa: B023
    assert query(no_leader) == []
    operator.kill()
    until("there is no leader", lambda: query(no_leader), 30, every=0.5)
