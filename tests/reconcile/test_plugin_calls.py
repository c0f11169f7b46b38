"""The order in which plugins are called, and what one's failure does to the rest of the pass."""

import pytest

from rayop import ChildEdit, Decision, Declaration, PodEdit, Verdict, hookimpl
from rayop.testing import Harness, ray_job


class Admission:
    verdict = Verdict.PROCEED

    @hookimpl
    def declare(self):
        return Declaration(name="gate", api=1, role="admission")

    @hookimpl
    def on_submission(self):
        return Decision(verdict=self.verdict, reason="no quota" if self.verdict is Verdict.HOLD else "")

    @hookimpl
    def add_metadata_to_pod(self):
        return PodEdit(labels={"admitted": "yes"})


class Placement:
    """Notes the `admitted` label of each template that it sees, and fails to edit what `fails_on` names."""

    def __init__(self, fails_on=""):
        self.fails_on = fails_on
        self.seen = set()

    @hookimpl
    def declare(self):
        return Declaration(name="placer", api=1)

    @hookimpl
    def on_submission(self, workload):
        self.seen |= {pod_set.template["metadata"]["labels"].get("admitted") for pod_set in workload.pod_sets}

    @hookimpl
    def add_metadata_to_pod(self, pod_set):
        if self.fails_on == f"{pod_set.role} pod":
            raise RuntimeError("out of order")
        return PodEdit(labels={"placed": "yes"})

    @hookimpl
    def add_metadata_to_child(self, child):
        if self.fails_on == f"{child.role} child":
            raise RuntimeError("out of order")
        return ChildEdit()


def test_placement_sees_the_edits_of_admission_and_pods_get_both():
    k8s = Harness(Admission(), placement := Placement())
    k8s.add(ray_job())
    assert placement.seen == {"yes"}
    labels = [pod["metadata"]["labels"] for pod in k8s.pods()]
    assert [(each["admitted"], each["placed"]) for each in labels] == [("yes", "yes")] * 4


def test_placement_is_not_asked_while_admission_holds():
    admission, placement = Admission(), Placement()
    admission.verdict = Verdict.HOLD
    k8s = Harness(admission, placement)
    k8s.add(ray_job())
    assert (placement.seen, k8s.pods(), k8s.message()) == (set(), [], "no quota")


@pytest.mark.parametrize(
    ("fails_on", "pods"),
    [("cluster child", 0), ("head pod", 0), ("worker pod", 1), ("submitter pod", 3), ("submitter child", 3)],
)
def test_a_failed_edit_holds_the_workload_and_says_so_until_the_plugin_recovers(fails_on, pods):
    k8s = Harness(placement := Placement(fails_on), strict=False)
    k8s.add(ray_job())
    assert len(k8s.pods()) == pods
    assert "plugin placer" in k8s.message() and "out of order" in k8s.message()
    placement.fails_on = ""
    k8s.advance(30)
    assert (k8s.state(), len(k8s.pods())) == ("Running", 4)
