"""The rocksdb backend: the head's volume, and the life of its claim."""

import pytest

from rayop.kube.kinds import condition
from support import ray_cluster
from support.offline import Offline, env, ray_template

FT, CLAIM = "gcsFaultToleranceOptions", "PersistentVolumeClaim"


def rocksdb(storage=None, options=None, **spec):
    options = {"backend": "rocksdb", **({"storage": storage} if storage else {}), **(options or {})}
    return Offline(ray_cluster(**{FT: options}, **spec), featureGates="GCSFaultToleranceEmbeddedStorage=true")


def delete_cluster(offline):
    offline.delete(offline.obj)
    offline.reap()


def test_the_head_keeps_its_state_on_the_claim_and_nothing_speaks_of_redis():
    offline = rocksdb({"subPath": "state"})
    head = env(offline.ray("head"))
    assert (head["RAY_gcs_storage"], head["RAY_gcs_storage_path"]) == ("rocksdb", "/data/gcs")
    assert not [name for name in head if "redis" in name.lower()]
    assert {"name": "gcs-storage", "mountPath": "/data/gcs", "subPath": "state"} in offline.ray("head")["volumeMounts"]
    volume = {"name": "gcs-storage", "persistentVolumeClaim": {"claimName": "c-gcs-pvc"}}
    assert volume in offline.pod("head")["spec"]["volumes"] and volume not in offline.pod("worker")["spec"]["volumes"]
    assert env(offline.ray("worker"))["RAY_gcs_rpc_server_reconnect_timeout_s"] == "600"
    assert not offline.obj["metadata"].get("finalizers")
    assert offline.one(CLAIM)["spec"] == {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    assert [obj["kind"] for obj in offline.created if obj["kind"] in (CLAIM, "Pod")][:2] == [CLAIM, "Pod"]
    delete_cluster(offline)
    assert not offline.all(CLAIM) and not [obj for obj in offline.created if obj["kind"] == "Job"]


def test_the_claim_is_made_as_asked_and_a_later_change_is_reported():
    offline = rocksdb({"size": "5Gi", "storageClassName": "", "accessModes": ["ReadWriteOncePod"]})
    spec = {"accessModes": ["ReadWriteOncePod"], "resources": {"requests": {"storage": "5Gi"}}, "storageClassName": ""}
    assert offline.one(CLAIM)["spec"] == spec and not offline.events("FailedToCreatePVC")
    offline.edit(**{FT: {"storage": {"size": "6Gi", "storageClassName": "fast"}}})
    assert offline.one(CLAIM)["spec"] == spec
    assert "the new size and storageClassName will not be applied" in offline.events("FailedToCreatePVC")[0]


@pytest.mark.parametrize("suspend", [False, True])
@pytest.mark.parametrize(
    ("first", "then", "claims"), [("Retain", "DeleteWithCluster", 0), ("DeleteWithCluster", "Retain", 1)]
)
def test_the_latest_deletion_policy_counts(first, then, claims, suspend):
    offline = rocksdb({"deletionPolicy": first})
    offline.edit(suspend=suspend)
    offline.reap()
    offline.edit(**{FT: {"storage": {"deletionPolicy": then}}})
    delete_cluster(offline)
    assert len(offline.all(CLAIM)) == claims


def test_the_next_cluster_of_the_name_starts_from_a_retained_claim():
    offline = rocksdb({"deletionPolicy": "Retain"})
    claim, spec = offline.one(CLAIM), offline.obj["spec"]
    delete_cluster(offline)
    offline.add(ray_cluster() | {"metadata": {"name": "c", "namespace": "ns"}, "spec": spec})
    assert offline.one(CLAIM) == claim and offline.nodes("head")


def test_the_users_claim_is_never_made_or_deleted():
    offline = rocksdb({"claimName": "mine"})
    assert not offline.all(CLAIM) and "no such claim" in offline.events("FailedToCreatePVC")[0]
    meta = {"name": "mine", "namespace": "ns", "labels": {"ray.io/cluster": "c"}}
    offline.add({"apiVersion": "v1", "kind": CLAIM, "metadata": meta, "spec": {}})
    assert {"claimName": "mine"} in [v.get("persistentVolumeClaim") for v in offline.pod("head")["spec"]["volumes"]]
    delete_cluster(offline)
    assert offline.one(CLAIM, "mine")


def test_no_head_starts_on_a_claim_that_is_being_deleted():
    offline = rocksdb(suspend=True)
    meta = {"name": "c-gcs-pvc", "namespace": "ns", "finalizers": ["kubernetes.io/pvc-protection"]}
    offline.add(claim := {"apiVersion": "v1", "kind": CLAIM, "metadata": meta, "spec": {}})
    offline.delete(claim)
    offline.edit(suspend=False)
    assert not offline.pods() and "the deleted PersistentVolumeClaim c-gcs-pvc" in offline.message("c")


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"options": {"redisAddress": "redis:6379"}}, "redisAddress: the backend rocksdb uses no Redis"),
        ({"options": {"externalStorageNamespace": "a"}}, "externalStorageNamespace"),
        ({"options": {"backend": "redis"}, "storage": {"size": "1Gi"}}, "storage: it is for the backend rocksdb"),
        ({"storage": {"claimName": "mine", "size": "1Gi"}}, "claimName"),
        ({"storage": {"size": "much"}}, "storage.size"),
        ({"head": {"template": ray_template(env=[{"name": "RAY_gcs_storage"}])}}, "the variable RAY_gcs_storage"),
        ({"head": {"template": ray_template(volumeMounts=[{"name": "a", "mountPath": "/data/gcs/"}])}}, "the mount at"),
    ],
)
def test_what_contradicts_the_backend_is_refused(given, says):
    offline = rocksdb(**given)
    assert says in condition(offline.obj, "InvalidSpec")["message"] and not offline.pods()
