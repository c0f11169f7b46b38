"""Paths, selectors and metadata."""

import pytest

from rayop.kube.kinds import Kind, condition, controller, dig, owner_reference

PODS = Kind("v1", "Pod", "pods")


def test_paths_follow_the_group_and_the_scope():
    assert PODS.path() == "/api/v1/pods"
    assert Kind("ray.io/v1", "RayJob", "rayjobs").path("a", "j") == "/apis/ray.io/v1/namespaces/a/rayjobs/j"
    assert Kind("v1", "Node", "nodes", namespaced=False).path("a", "n") == "/api/v1/nodes/n"


@pytest.mark.parametrize(("name", "sent"), [("..", "%2E%2E"), ("../b/x", "..%2Fb%2Fx"), ("x?y#z", "x%3Fy%23z")])
def test_a_name_cannot_leave_its_collection(name, sent):
    assert PODS.path("a", name) == f"/api/v1/namespaces/a/pods/{sent}"


@pytest.mark.parametrize(
    ("labels", "fields", "selected"),
    [
        ("", "", True),
        ("a,!b,a=1,a!=2,b!=1", "", True),
        ("b", "", False),
        ("!a", "", False),
        ("a=2", "", False),
        ("a!=1", "", False),
        ("b=", "", False),
        ("", "status.phase=Running,spec.nodeName=", True),
        ("", "status.phase!=Running", False),
        ("a", "status.phase=Failed", False),
    ],
)
def test_selectors_pick_as_the_server_does(labels, fields, selected):
    pod = {"metadata": {"labels": {"a": "1"}}, "status": {"phase": "Running"}}
    assert Kind("v1", "Pod", "pods", labels=labels, fields=fields).selects(pod) is selected


def test_dig_gives_the_default_for_what_is_missing_and_keeps_false_values():
    obj = {"a": {"zero": 0, "null": None, "text": "x"}}
    assert [dig(obj, path, "default") for path in ("a.null", "a.text.b", "b.c")] == ["default"] * 3
    assert dig(obj, "a.zero", "default") == 0


def test_only_a_controlling_reference_is_the_controller():
    reference = owner_reference({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "uid": "u"}})
    assert controller({"metadata": {"ownerReferences": [{"uid": "other"}, reference]}})["uid"] == "u"
    assert controller({"metadata": {"ownerReferences": [{"uid": "other"}]}}) == {}


def test_a_condition_counts_only_with_the_status_asked_for():
    obj = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    assert not condition(obj, "Ready")
    assert condition(obj, "Ready", "False") == condition(obj, "Ready", None) != {}
