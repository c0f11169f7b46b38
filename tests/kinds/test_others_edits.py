"""Fields that rayop set are repaired, ever more slowly, and the rest are left to whoever set them."""

import pytest

import rayop_volcano
from rayop.api import kinds
from rayop.offline import merge
from rayop.reconcile.ensure import Desired, ensure
from rayop.testing import Harness, ray_cluster, ray_job, template

APP = "app.kubernetes.io/name"


def admit_with(harness, kind, changes):
    """A webhook or a default that acts on every write to the kind."""
    put = harness._server.put
    harness._server.put = lambda obj: put(merge(obj, changes) if obj["kind"] == kind else obj)


def writes_in_a_minute(harness):
    before = harness._cluster.transport.writes
    for _ in range(60):
        harness.advance(1)
    return harness._cluster.transport.writes - before


@pytest.mark.parametrize(
    ("labels", "added"),
    [
        ({}, {"priorityClassName": "batch"}),
        ({"volcano.sh/network-topology-mode": "soft"}, {"networkTopology": {"highestTierAllowed": 1}}),
    ],
    ids=["a webhook", "the default of Volcano 1.12 and 1.13"],
)
def test_a_field_that_we_leave_unset_is_left_to_admission(labels, added):
    harness = Harness(rayop_volcano)
    admit_with(harness, "PodGroup", {"spec": added})
    harness.add(ray_job(labels=labels))
    assert harness.state() == "Running"
    assert writes_in_a_minute(harness) == 0


def test_a_webhook_that_changes_a_field_of_ours_blocks_nothing_and_is_fought_slowly():
    harness = Harness(rayop_volcano)
    admit_with(harness, "PodGroup", {"spec": {"minMember": 1}})
    harness.add(ray_job())
    assert harness.state() == "Running"
    assert writes_in_a_minute(harness) == 5  # after pauses of 1, 2, 4, 8 and 16 s
    assert harness.events("RepairUndone")

    harness.patch(harness.one("RayJob"), {"metadata": {"annotations": {"team": "a"}}})
    assert harness.one("PodGroup")["metadata"]["annotations"]["team"] == "a", "a change of ours waits for no pause"


def test_an_edit_inside_a_list_is_repaired_and_a_field_beside_it_is_not():
    harness = Harness()
    harness.add(ray_cluster(enableInTreeAutoscaling=True))
    role, service = harness.one("Role"), harness.one("Service")
    harness.patch(role, {"rules": [role["rules"][0] | {"verbs": ["get"]}, *role["rules"][1:]]})
    harness.patch(service, {"spec": {"ports": service["spec"]["ports"][1:], "sessionAffinity": "ClientIP"}})
    assert harness.one("Role")["rules"] == role["rules"]
    assert harness.one("Service")["spec"] == service["spec"] | {"sessionAffinity": "ClientIP"}


def test_defaults_inside_a_lists_items_are_no_drift():
    harness = Harness()
    harness.add(ray_cluster())
    ports = [port | {"protocol": "TCP"} for port in harness.one("Service")["spec"]["ports"]]
    harness.patch(harness.one("Service"), {"spec": {"ports": ports}})
    assert harness.one("Service")["spec"]["ports"] == ports


def test_what_the_release_applied_is_neither_rewritten_nor_forgotten():
    wanted = {"metadata": {"name": "g"}, "spec": {"minMember": 3, "priorityClassName": None, "queue": "q"}}
    as_released = 'f9b044769d {"metadata":{"name":0},"spec":{"minMember":0,"queue":0}}'
    meta = {"name": "g", "uid": "u", "resourceVersion": "7", "annotations": {"rayop.io/applied": as_released}}
    existing = {"metadata": meta, "spec": {"minMember": 3, "queue": "q", "priorityClassName": "batch"}}
    owner = merge(ray_job(), {"metadata": {"uid": "o"}})
    assert ensure(Desired.of(kinds.SERVICE, wanted), existing, owner, replace=True) is None

    without_queue = Desired.of(kinds.SERVICE, merge(wanted, {"spec": {"queue": None}}))
    assert ensure(without_queue, existing, owner).body["spec"] == {"minMember": 3, "queue": None}


def test_the_services_select_the_head_that_runs():
    def selectors():
        return [service["spec"]["selector"].get(APP) for service in harness.all("Service")]

    harness = Harness()
    harness.add(ray_job(head=template(labels={APP: "old"})))
    edit = {"headGroupSpec": {"template": {"metadata": {"labels": {APP: "new"}}}}}
    harness.patch(harness.one("RayCluster"), {"spec": edit})
    assert selectors() == ["old", "old"]
    harness.patch(harness.pods("headgroup")[0], {"metadata": {"labels": {APP: None}}})
    assert (selectors(), harness.state()) == ([None, None], "Running")
