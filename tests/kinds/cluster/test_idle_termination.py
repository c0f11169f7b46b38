"""`idleTerminationOptions`. The tests write what Ray 2.61's autoscaler writes."""

import pytest

from rayop.testing import Harness, ray_cluster, ray_job, template

FINALIZER = "ray.io/idle-termination-cleanup-finalizer"


def notebook(policy=None, version="2.61.0", **fields):
    head = template()
    head["spec"]["containers"][0]["image"] = f"rayproject/ray:{version}"
    options = {"timeoutSeconds": 600} | ({"policy": policy} if policy else {})
    spec = {"rayVersion": version, "enableInTreeAutoscaling": True, "idleTerminationOptions": options}
    return ray_cluster(head=head, **spec | fields)


def running(cluster, config=None):
    harness = Harness(config=config)
    harness.add(cluster)
    return harness


def test_idle_suspend_frees_the_pods_until_it_is_unset():
    harness = running(notebook())
    harness.patch(harness.one("RayCluster"), {"spec": {"idleSuspend": True}})
    assert (harness.state("cluster"), harness.pods()) == ("suspended", [])
    assert harness.events("IdleSuspended")[0].endswith("""-p '{"spec":{"idleSuspend":false}}'""")
    harness.patch(harness.one("RayCluster"), {"spec": {"idleSuspend": False}})
    assert (harness.state("cluster"), len(harness.pods())) == ("ready", 3)


@pytest.mark.parametrize(("policy", "may"), [(None, []), ("Suspend", []), ("Delete", [["cluster"]])])
def test_the_autoscaler_may_delete_its_own_cluster_only_under_that_policy(policy, may):
    rules = running(notebook(policy)).one("Role")["rules"]
    assert [rule["resourceNames"] for rule in rules if "delete" in rule["verbs"]] == may


def test_a_cluster_that_the_autoscaler_deletes_goes():
    harness = running(notebook("Delete"))
    harness.patch(harness.one("RayCluster"), {"metadata": {"finalizers": [FINALIZER]}})
    assert harness.one("RayCluster")["metadata"]["finalizers"] == [FINALIZER]
    harness.delete(harness.one("RayCluster"))
    assert (harness.all("RayCluster"), harness.pods(), len(harness.events("DeletedIdleCluster"))) == ([], [], 1)


def test_the_options_beat_the_operators_default():
    harness = running(notebook(), {"suspendAfterIdleSeconds": 60})
    harness.advance(300)
    assert harness.state("cluster") == "ready"


def test_the_annotation_sets_the_same_field_as_ray_does():
    harness = running(notebook(annotations={"rayop.io/suspend-after-idle-seconds": "60"}))
    harness.advance(60)
    spec = harness.one("RayCluster")["spec"]
    assert (harness.state("cluster"), spec["idleSuspend"], "suspend" in spec) == ("suspended", True, False)


@pytest.mark.parametrize(
    "fields", [{"version": "2.60.0"}, {"enableInTreeAutoscaling": False}, {"autoscalerOptions": {"version": "v1"}}]
)
def test_options_that_nothing_would_act_on_are_refused(fields):
    harness = running(notebook(**fields))
    assert (harness.pods(), "needs autoscaler v2 of Ray 2.61" in " ".join(harness.events())) == ([], True)


def test_a_jobs_cluster_cannot_have_them():
    harness = running(ray_job(rayClusterSpec=notebook()["spec"]))
    assert (harness.state(), "only on a standalone RayCluster" in harness.message()) == ("ValidationFailed", True)
