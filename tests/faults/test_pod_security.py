"""Submitters in a namespace that enforces the Pod Security level `restricted`, with the real Job controller."""

import pytest

from faults.life import says, unharmed
from support import cluster_spec, ray_job, template

pytestmark = pytest.mark.plane(operator=False)


def test_the_default_submitter_is_admitted_and_a_refused_one_is_named_and_meets_its_deadline(cluster, ns):
    enforce = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    cluster.request("PATCH", f"/api/v1/namespaces/{ns.name}", enforce)
    operator = cluster.operator()
    head = template(securityContext={"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}})
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    head["spec"]["containers"][0]["securityContext"] = confined
    common = {"entrypoint": "sleep 0.2", "rayClusterSpec": cluster_spec(groups=[], head={"template": head})}
    ns.create(ray_job("default", **common))
    ns.create(ray_job("own", submitterPodTemplate=template(), **common))

    ns.reaches("Complete", "default")
    says(ns, "pod is refused", "violates PodSecurity", name="own")
    ns.edit("RayJob", "own", preRunningDeadlineSeconds=1)
    assert ns.reaches("Failed", "own")["reason"] == "PreRunningDeadlineExceeded"
    unharmed(operator)
