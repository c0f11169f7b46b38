"""Whoever may edit a workload may edit its record. That lifts no quota, and loses no attempt's number."""

import json
from types import SimpleNamespace

import pytest

from rayop import Decision, Declaration, Verdict, hookimpl
from rayop.reconcile.signer import Signer
from rayop.testing import Harness, group, ray_cluster, ray_job
from rayop.workload.signing import signer_with_new_key

RECORD = "rayop.io/attempt"


def cpus(budget):
    def on_submission(view):
        line = view.line
        others = sum(claim.held["cpu"].milli for claim in line.holders if claim.uid != line.mine.uid)
        wanted, held = line.mine.requests["cpu"].milli, line.mine.held.get("cpu")
        if (held and wanted <= held.milli) or others + wanted <= budget * 1000:
            return None
        return Decision(verdict=Verdict.HOLD, reason="over the budget")

    def declare():
        return Declaration(name="cpus", api=1, role="admission", shares_out=True)

    return SimpleNamespace(declare=hookimpl(declare), on_submission=hookimpl(on_submission))


def record(obj):
    return json.loads(obj["metadata"]["annotations"][RECORD])


def edited(obj, new, replicas=None):
    annotations = {key: text for key, text in obj["metadata"]["annotations"].items() if key != RECORD}
    if new is not None:
        annotations[RECORD] = json.dumps(new)
    obj = obj | {"metadata": obj["metadata"] | {"annotations": annotations}}
    if replicas:
        obj["spec"] = obj["spec"] | {"workerGroupSpecs": [group(replicas=replicas)]}
    return obj


FORGERIES = {
    "no plugins": lambda old: {key: value for key, value in old.items() if key not in ("admission", "grants")},
    "a larger grant": lambda old: old | {"grants": {"cpus": {"requests": {"cpu": "99", "memory": "99Gi"}}}},
    "unsigned": lambda old: {"v": 1, "of": old["of"]},
    "removed": lambda old: None,
}


@pytest.mark.parametrize("apply", [Harness.add, Harness.restart])
@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_a_forged_record_lifts_no_quota_of_a_cluster(forge, apply):
    k8s = Harness(cpus(4))
    k8s.add(ray_cluster())
    pods, cluster = k8s.pods(), k8s.one("RayCluster")
    apply(k8s, edited(cluster, forge(record(cluster)), replicas=20))
    assert k8s.pods() == pods
    assert "over the budget" in k8s.message("cluster")


@pytest.mark.parametrize("apply", [Harness.add, Harness.restart])
@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_nor_of_a_job_and_its_cluster(forge, apply):
    k8s = Harness(cpus(4))
    k8s.add(ray_job(mode="HTTPMode"))
    job, cluster = k8s.one("RayJob"), k8s.one("RayCluster")
    apply(k8s, edited(job, forge(record(job))), edited(cluster, forge(record(cluster)), replicas=20))
    assert (len(k8s.pods()), k8s.state()) == (3, "Running")


def test_a_waiting_job_cannot_grant_itself_a_share():
    k8s = Harness(cpus(2))
    k8s.add(ray_job(mode="HTTPMode"))
    job = k8s.one("RayJob")
    k8s.restart(edited(job, FORGERIES["a larger grant"](record(job))))
    assert not k8s.pods()


def test_an_earlier_signed_grant_cannot_be_put_back():
    k8s = Harness(cpus(6))
    k8s.add(ray_cluster("a", groups=[group(replicas=5)]))
    large = record(k8s.one("RayCluster"))
    k8s.patch(k8s.one("RayCluster"), {"spec": {"workerGroupSpecs": [group(replicas=2)]}})
    k8s.add(ray_cluster("b"))
    k8s.add(edited(k8s.one("RayCluster", "a"), large, replicas=5))
    assert len(k8s.pods()) == 6


def test_a_record_from_before_the_key_keeps_its_plugins():
    """The cluster started before the budget was set up, so the budget does not hold it."""
    old = Harness()
    old.add(ray_cluster())
    cluster = old.one("RayCluster")
    cluster = edited(cluster, {"v": 1, "of": cluster["metadata"]["uid"]})
    k8s = Harness(cpus(1))
    k8s._cluster.runtime.random_bytes(1)  # so that it draws other names and UIDs
    k8s._cluster.signer = signer_with_new_key(b"new", [cluster])
    k8s.restart(cluster, *old.all("Service"), *old.pods())
    k8s._cluster.signer = Signer(b"new")
    k8s.restart()
    k8s.patch(k8s.one("RayCluster"), {"spec": {"workerGroupSpecs": [group(replicas=3)]}})
    assert len(k8s.pods()) == 4
    assert "admission" not in record(k8s.one("RayCluster"))


def attempt(k8s):
    return record(k8s.one("RayJob"))["attempt"]


def suspend(k8s, value):
    k8s.patch(k8s.one("RayJob"), {"spec": {"suspend": value}})


@pytest.fixture
def in_third_attempt():
    k8s = Harness()
    k8s.add(ray_job(mode="HTTPMode"))
    for value in (True, False, True, False):
        suspend(k8s, value)
        k8s.advance(2)
    assert attempt(k8s) == 3
    return k8s


@pytest.mark.parametrize("apply", [Harness.add, Harness.restart])
def test_a_running_jobs_stripped_record_keeps_its_number(in_third_attempt, apply):
    k8s = in_third_attempt
    apply(k8s, edited(k8s.one("RayJob"), None))
    suspend(k8s, True)
    suspend(k8s, False)
    assert attempt(k8s) == 4


def test_a_suspended_jobs_stripped_record_is_put_back_whole(in_third_attempt):
    k8s = in_third_attempt
    suspend(k8s, True)
    before = record(k8s.one("RayJob"))
    k8s.add(edited(k8s.one("RayJob"), None))
    assert record(k8s.one("RayJob")) == before


def test_if_no_operator_saw_that_record_the_next_attempt_is_still_not_the_first(in_third_attempt):
    k8s = in_third_attempt
    suspend(k8s, True)
    k8s.restart(edited(k8s.one("RayJob"), None))
    suspend(k8s, False)
    assert attempt(k8s) == 2


def test_a_later_releases_field_survives_a_retry():
    k8s = Harness()
    k8s.add(ray_job(backoffLimit=1))
    job = k8s.one("RayJob")
    k8s.add(edited(job, record(job) | {"fromLater": 1}))
    k8s.finish("FAILED")
    assert (record(k8s.one("RayJob"))["attempt"], record(k8s.one("RayJob"))["fromLater"]) == (2, 1)
