"""What a workload's own settings must not reach: others' pods, another scheduler, and kubectl's pruning."""

import pytest

from rayop import Declaration, PodEdit, hookimpl
from rayop.testing import Harness, ray_cluster, ray_job, template

APPLY_SET = "applyset.kubernetes.io/part-of"


def test_an_autoscaler_that_resizes_pods_may_patch_just_those_of_its_cluster():
    def patchable():
        (rule,) = (rule for rule in harness.one("Role")["rules"] if "pods/resize" in rule["resources"])
        return rule["resourceNames"]

    def own():
        return sorted(pod["metadata"]["name"] for pod in harness.pods() if pod["metadata"]["name"].startswith("mine"))

    harness = Harness()
    harness.add(ray_cluster("mine", enableInTreeAutoscaling=True, annotations={"ray.io/ippr": "{}"}), ray_cluster())
    assert (patchable(), len(own())) == (own(), 3)
    harness.delete(next(pod for pod in harness.pods("workers") if pod["metadata"]["name"] in own()))
    assert (patchable(), len(own())) == (own(), 3)
    first = next(obj for obj in harness.created if obj["kind"] == "Role")
    assert [rule["resources"] for rule in first["rules"] if "patch" in rule["verbs"]] == [["rayclusters"]]


class Labeller:
    """A placement plugin that sets no scheduler."""

    def __init__(self, declared=""):
        self.declared = declared

    @hookimpl
    def declare(self):
        return Declaration(name="labeller", api=1, scheduler_name=self.declared)


class Router:
    @hookimpl
    def declare(self):
        return Declaration(name="router", api=1, role="edit")

    @hookimpl
    def add_metadata_to_pod(self):
        return PodEdit(scheduler_name="own")


@pytest.mark.parametrize(
    ("plugins", "config", "scheduler"),
    [
        ([Labeller()], {}, "default-scheduler"),
        ([Labeller("declared")], {}, "declared"),
        ([Router(), Labeller()], {}, "own"),
        ([Labeller()], {"alsoEnabled": ["default"]}, "own"),
    ],
)
def test_a_templates_scheduler_gives_way_even_to_a_plugin_that_sets_none(plugins, config, scheduler):
    harness = Harness(*plugins, config=config)
    harness.add(ray_cluster(head=template(schedulerName="own")))
    assert harness.pods("headgroup")[0]["spec"]["schedulerName"] == scheduler


def test_no_child_of_a_job_is_in_its_apply_set():
    harness = Harness()
    harness.add(ray_job(labels={APPLY_SET: "applyset-1", "team": "a"}))
    assert [obj["kind"] for obj in harness.created if APPLY_SET in obj["metadata"].get("labels", {})] == []
    harness.patch(harness.one("RayCluster"), {"metadata": {"labels": {APPLY_SET: "applyset-1"}}})  # as it once was
    labels = harness.one("RayCluster")["metadata"]["labels"]
    assert (APPLY_SET in labels, labels["team"]) == (False, "a")
