"""What a user may keep secret is copied to no status, event or child's annotation."""

import json

import pytest

from rayop.testing import Harness, ray_job, template


def with_ray(**container):
    pod = template()
    pod["spec"]["containers"][0] |= container
    return ray_job(head=pod)


def with_cluster(**fields):
    job = ray_job()
    job["spec"]["rayClusterSpec"] |= fields
    return job


@pytest.mark.parametrize(
    ("job", "field"),
    [
        (with_cluster(gcsFaultToleranceOptions={"redisPassword": "7357sesame"}), "redisPassword"),
        (with_cluster(headGroupSpec={"rayStartParams": ["--redis-password=7357sesame"]}), "rayStartParams"),
        (with_ray(env={"KEY": "7357sesame"}), "env"),
        (with_ray(env=["KEY=7357sesame"]), "env[0]"),
        (with_ray(env=[{"name": "PIN", "value": 73570000}]), "env[0].value"),
        (ray_job(runtimeEnvYAML={"env_vars": {"KEY": "7357sesame"}}), "runtimeEnvYAML"),
        (ray_job(runtimeEnvYAML="env_vars:\n  KEY: *7357sesame"), "env_vars.KEY"),
    ],
)
def test_a_refusal_names_the_field_and_not_what_it_holds(job, field):
    k8s = Harness()
    k8s.add(job)
    assert field in k8s.message()
    assert "7357" not in json.dumps([k8s.message(), k8s.events()])


@pytest.mark.parametrize("key", ["kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original"])
def test_a_tools_copy_of_the_manifest_reaches_no_child(key):
    job, k8s = ray_job(annotations={key: "sesame"}), Harness()
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["enableIngress"] = True
    k8s.add(job)
    assert k8s.one("Ingress")
    assert "sesame" not in json.dumps(k8s.created)
