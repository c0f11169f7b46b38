"""What is valid but will probably fail gets a Warning event, and runs all the same."""

import pytest

from rayop.testing import Harness, ray_cluster, ray_job
from support.offline import ray_template


def warnings(obj, reason):
    k8s = Harness()
    k8s.add(obj)
    assert k8s.pods()
    return k8s.events(reason)


NEW = "rayproject/ray:2.61.0-py311"
TOKEN_MODE = {"name": "RAY_AUTH_MODE", "value": "token"}


@pytest.mark.parametrize(
    ("spec", "ray", "words"),
    [
        ({"rayVersion": "", "authOptions": {"secretName": "s"}}, {"image": "my/app:3.0"}, "set rayVersion"),
        ({"rayVersion": ""}, {"image": f"mirror:5000/{NEW}", "envFrom": [{"secretRef": {"name": "s"}}]}, "envFrom"),
        ({"rayVersion": "2.61.0"}, {"envFrom": [{"secretRef": {"name": "s"}}]}, "envFrom"),
        ({}, {"env": [TOKEN_MODE, {"name": "RAY_AUTH_TOKEN_PATH", "value": "/t"}]}, "cannot be copied"),
        ({}, {"env": [TOKEN_MODE, {"name": "RAY_AUTH_TOKEN", "value": "t"}]}, None),
        ({"rayVersion": "2.61.0"}, {"image": NEW}, None),
        ({"rayVersion": "2.55.0"}, {"image": "my/app:3.0"}, None),
        ({"rayVersion": "2.55.0", "authOptions": {}}, {"image": NEW}, None),
        ({"rayVersion": "2.55.0"}, {"image": NEW, "env": [{"name": "RAY_AUTH_MODE", "value": "disabled"}]}, None),
    ],
)
@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_ray_that_will_lack_its_token(workload, spec, ray, words):
    obj = workload(head=ray_template(**ray))
    obj["spec"].get("rayClusterSpec", obj["spec"]).update(spec)
    assert [words in message for message in warnings(obj, "AuthMayFail")] == ([True] if words else [])


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_scheduler_label_where_no_scheduler_is_enabled(workload):
    [message] = warnings(workload(labels={"ray.io/scheduler-name": "volcano"}), "SchedulerLabelIgnored")
    assert "'volcano'" in message
    assert not warnings(workload(labels={"ray.io/scheduler-name": "default"}), "SchedulerLabelIgnored")


@pytest.mark.parametrize("value", ["1e-05", "4", "yes", "", "[a]"])
def test_a_variable_that_ray_would_refuse_stops_the_job_before_it_has_a_cluster(value):
    k8s = Harness()
    k8s.add(ray_job(runtimeEnvYAML=f"env_vars:\n  OK: '1'\n  RATE: {value}"))
    assert (k8s.state(), k8s.pods()) == ("ValidationFailed", [])
    assert "RATE" in k8s.message() and "OK" not in k8s.message()


def test_a_runtime_env_that_is_never_sent_may_hold_anything():
    k8s = Harness()
    k8s.add(ray_job(mode="InteractiveMode", runtimeEnvYAML="env_vars: {RATE: 1}"))
    assert k8s.state() == "Waiting"
