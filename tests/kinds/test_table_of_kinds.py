"""What is derived from the table of kinds follows a row that is added to it."""

import dataclasses

import pytest

from rayop.config.settings import Config
from rayop.deploy import rbac
from rayop.deploy.crds import crds
from rayop.kinds import KINDS, watched_kinds
from rayop.kube.kinds import Kind

PARENT = Kind("ray.io/v1", "RayWidget", "raywidgets")
CHILD = Kind("example.com/v1", "Route", "routes")


@pytest.fixture(autouse=True)
def new_row(monkeypatch):
    monkeypatch.setitem(KINDS, PARENT.name, dataclasses.replace(KINDS["RayCronJob"], kind=PARENT, children=(CHILD,)))


def verbs(config):
    return {need.resource: need.verbs for need in rbac.core_needs(config)}


def test_a_new_row_gets_its_crd_watches_and_rights():
    assert "raywidgets.ray.io" in [crd["metadata"]["name"] for crd in crds()]
    assert {PARENT, CHILD} <= set(watched_kinds(Config()))
    granted = verbs(Config())
    assert granted["raywidgets"] == ("get", "list", "watch")
    assert granted["raywidgets/status"] == ("patch",)
    assert granted["routes"] == ("get", "list", "watch", "create", "patch", "delete")


def test_a_row_whose_gate_is_off_gets_no_watch_and_no_right():
    config = Config.model_validate({"featureGates": {"RayCronJob": False}})
    assert not {PARENT, CHILD} & set(watched_kinds(config))
    assert not {"raywidgets", "raywidgets/status", "routes"} & verbs(config).keys()
    assert "create" not in verbs(config)["rayjobs"]
