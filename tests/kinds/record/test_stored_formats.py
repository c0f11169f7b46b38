"""Formats that live in clusters across upgrades. A literal here may change only with a new version of its format."""

import hashlib
import json

import pytest

from rayop.kinds.cluster.render.fingerprint import fingerprints, stamp, stamped
from rayop.workload.record import Crashes, Record, stored_record
from support import cluster_spec, group, template
from support.offline import ray_template

STORED = (
    '{"v":1,"of":"uid","attempt":2,"key":"k","admission":"a","placement":"p","placed":5.0,"sent":true,"head":"h",'
    '"restarts":1,"session":"s","stopped":true,"crashes":{"g":{"count":3,"at":9.5,"pod":"u","why":"w"}}}'
)


def read(text, uid="uid"):
    return stored_record({"metadata": {"annotations": {"rayop.io/attempt": text}}}, uid)


def test_the_attempt_record_is_read_and_written_as_version_1():
    record = read(STORED)
    assert (record.attempt, record.sent, record.crashes) == (2, True, {"g": Crashes(count=3, at=9.5, pod="u", why="w")})
    assert record.dump() == STORED
    assert Record(of="uid").dump() == '{"v":1,"of":"uid"}'


def test_a_record_of_several_plugins_keeps_one_name_under_admission():
    text = '{"v":1,"of":"uid","edit":["e"],"earlierAdmission":["a","b"],"admission":"c","placement":"p"}'
    assert Record(of="uid").with_plugins(["e"], ["a", "b", "c"], "p").dump() == text
    assert (read(text).plugins, read(STORED).plugins) == (("e", "a", "b", "c", "p"), ("a", "p"))
    # The first release rewrites `admission` alone, and keeps the fields that it does not know.
    assert read(text.replace('"c"', '"a"')).admissions == ("b", "a")
    assert read(text.replace(',"admission":"c"', "")).admissions == ()


def test_the_history_is_stored_in_the_record():
    stored = (
        '{"v":1,"of":"uid","history":[{"attempt":1,"queued":10,"started":20,"ended":30,"failed":true,'
        '"reason":"AppFailed","message":"m","died":{"pod":"p","name":"ray","code":137,"reason":"OOMKilled"}}]}'
    )
    (ended,) = read(stored).history
    assert (ended.queued, ended.started, ended.ended, ended.died.code) == (10, 20, 30, 137)
    assert read(stored).dump() == stored


def test_a_later_versions_fields_survive_a_rewrite():
    rewritten = read('{"v":2,"of":"uid","later":[1]}').replace(sent=True).dump()
    assert json.loads(rewritten) == {"v": 2, "of": "uid", "sent": True, "later": [1]}


def test_a_copied_or_damaged_record_does_not_count():
    assert [read(STORED, "another"), read("{"), read('{"of":"uid","placed":NaN}')] == [None] * 3


def test_the_recreate_stamp_is_a_hash_of_what_the_user_wrote():
    pod = ray_template(resources={"limits": {"cpu": "0.5"}})
    spec = {"rayVersion": "2.53.0", "headGroupSpec": {"template": pod}, "workerGroupSpecs": [group("g", template=pod)]}
    written = '"template":{"spec":{"containers":[{"image":"ray","name":"ray","resources":{"limits":{"cpu":"500"}}}]}}}'
    head, workers = (
        hashlib.sha256((start + written).encode()).hexdigest()[:8]
        for start in ('{"rayVersion":"2.53.0",', '{"hosts":1,')
    )
    assert stamp(fingerprints(spec)) == {
        "ray.io/upgrade-strategy-recreate-hash": f"g={workers},headgroup={head}",
        "ray.io/kuberay-version": "rayop-1",
    }


def test_a_stamp_of_kuberays_is_not_compared_with_ours():
    assert stamped({"ray.io/upgrade-strategy-recreate-hash": "A=B", "ray.io/kuberay-version": "v1.7.0"}) == {}


@pytest.mark.parametrize(
    ("edit", "restarts"),
    [
        ({"groups": [group(replicas=7, scaleStrategy={"workersToDelete": ["a"]}, idleTimeoutSeconds=5)]}, False),
        ({"groups": [group(template=template("1000m", "1024Mi", schedulingGates=[{"name": "a"}]))]}, False),
        ({"groups": [group(numOfHosts=1, rayStartParams=None)], "suspend": False}, False),
        ({"head": {"serviceType": "NodePort"}, "autoscalerOptions": {"idleTimeoutSeconds": 5}}, False),
        ({"groups": [group(template=template(tolerations=[{"operator": "Exists"}]))]}, True),
        ({"groups": [group(rayStartParams={"num-cpus": "0"})]}, True),
        ({"autoscalerOptions": {"image": "other"}}, True),
        ({"authOptions": {"mode": "token"}}, True),
    ],
)
def test_only_an_edit_that_reaches_a_pod_changes_the_fingerprint(edit, restarts):
    before, after = (fingerprints(cluster_spec(enableInTreeAutoscaling=True, **fields)) for fields in ({}, edit))
    assert (before != after) is restarts


def test_the_record_of_a_broken_gang_that_falls_back():
    text = (
        '{"v":1,"of":"u","preemption":{"pod":"p","uid":"v","group":"g","at":10.0},"preemptedHead":"h",'
        '"belowMinimum":11.0,"fallBacks":{"g":{"since":12.0,"cap":0,"maxReplicas":8,"withdrawn":13.0}}}'
    )
    record = Record.model_validate_json(text)
    assert (record.preemption.at, record.preempted_head, record.below_minimum) == (10, "h", 11)
    assert (record.fall_backs["g"].cap, record.fall_backs["g"].max_replicas) == (0, 8)
    assert record.dump() == text
