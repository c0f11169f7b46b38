"""The cache never goes back in time, wakes just those who read what changed, and keeps true totals of pods."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rayop.api import names
from rayop.api.kinds import JOB, POD
from rayop.cache.pod import Pod
from rayop.cache.store import Reader, Store
from rayop.cache.tables import LAST_APPLIED
from rayop.kube.kinds import Kind, deleting

GANG = Kind("example.com/v1", "Gang", "gangs")
NAME, NOW = ("a", "x"), "2027-01-01T00:00:00Z"


def obj(version, name="x", namespace="a", owner="owner", **meta):
    owners = [{"uid": owner, "controller": True}]
    identity = {"name": name, "namespace": namespace, "uid": name, "resourceVersion": str(version)}
    return {"metadata": {**identity, "ownerReferences": owners, **meta}}


def pod(version, name, group="workers", phase="Running", terminating=False, owner="owner", replica="0", gated=False):
    labels = {names.CLUSTER: "c", names.NODE_TYPE: "head" if group == names.HEAD_GROUP else "worker"}
    labels |= {names.GROUP: group, names.REPLICA_INDEX: replica, names.REPLICA_NAME: replica}
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
    status |= {"reason": "Evicted"} if phase == "Failed" else {}
    spec = {"schedulingGates": [{"name": names.LIMIT_GATE}]} if gated else {}
    meta = obj(version, name, owner=owner, labels=labels, deletionTimestamp=terminating and NOW)
    return {**meta, "spec": spec, "status": status}


def test_an_older_state_or_deletion_changes_nothing():
    store = Store()
    assert store.put(JOB, obj(5))
    assert store.put(JOB, obj(4)) == store.put(JOB, obj(5)) == store.drop(JOB, NAME, at=4) == []
    assert Reader(store).get(JOB, *NAME) == obj(5)
    assert store.drop(JOB, NAME, at=6)
    assert Reader(store).get(JOB, *NAME) is None


def test_of_a_submitters_script_only_the_lines_that_mark_its_job_are_kept():
    submit = f'ray job submit --metadata-json=\'{{"{names.MARK_KEY}":"uid/cluster"}}\''
    containers = [
        {"name": "submitter", "args": [f"set -e\n{submit}\nray job logs", "an entrypoint"]},
        {"name": "proxy"},
    ]
    store = Store()
    store.put(JOB, obj(1) | {"spec": {"template": {"spec": {"containers": containers}}}})
    kept = Reader(store).get(JOB, *NAME)["spec"]["template"]["spec"]["containers"]
    assert kept == [{"name": "submitter", "args": [submit]}, {"name": "proxy"}]


@pytest.mark.parametrize("kind", [JOB, GANG])
def test_our_own_delete_is_remembered_until_the_watch_catches_up(kind):
    store = Store()
    store.put(kind, obj(1, annotations={"a": "b"}))
    assert store.mark_deleted(kind, NAME, "another uid", NOW) == []
    assert store.mark_deleted(kind, NAME, "x", NOW)
    store.put(kind, obj(2, annotations={"a": "c"}))
    assert deleting(Reader(store).get(kind, *NAME))
    store.put(kind, obj(3, uid="a new object of that name"))
    assert not deleting(Reader(store).get(kind, *NAME))


def test_a_pod_that_has_gone_does_not_come_back_when_our_finalizer_is_taken_off():
    store, deleted = Store(), {"deletionTimestamp": NOW, "deletionGracePeriodSeconds": 0}
    store.put(POD, obj(1, **deleted, finalizers=[names.HEAD_FINALIZER]))
    store.put(POD, obj(2, **deleted))
    released = Reader(store).get(POD, *NAME)
    assert (released.gone, released.lost_at, released.finalizers) == (True, None, ())
    store.put(POD, obj(3, uid="a new pod of that name"))
    assert not Reader(store).get(POD, *NAME).gone


def test_a_change_touches_the_topics_of_those_who_read_it_and_no_others():
    store = Store()
    store.put(GANG, obj(1, labels={"k": "old"}))
    reads = {
        "name": lambda read: read.get(GANG, *NAME),
        "old label": lambda read: read.labelled(GANG, "a", "k", "old"),
        "new label": lambda read: read.labelled(GANG, "a", "k", "new"),
        "owner": lambda read: read.owned(GANG, "a", "owner"),
        "another name": lambda read: read.get(GANG, "a", "y"),
        "another namespace": lambda read: read.in_namespace(GANG, "b"),
        "another kind": lambda read: read.everywhere(JOB),
    }
    readers = {name: Reader(store) for name in reads}
    for name, reader in readers.items():
        reads[name](reader)
    touched = set(store.put(GANG, obj(2, labels={"k": "new"})))
    assert [name for name in reads if readers[name].topics & touched] == ["name", "old label", "new label", "owner"]


def test_the_reader_of_a_field_is_touched_only_when_its_value_changes():
    store = Store()
    reader = Reader(store)

    def touched(topics):
        return bool(reader.topics & set(topics))

    assert reader.field(GANG, *NAME, "spec.size") is None
    assert not touched(store.put(GANG, obj(1)))
    assert touched(store.put(GANG, obj(2) | {"spec": {"size": 0}}))
    assert reader.field(GANG, *NAME, "spec.size") == 0
    assert not touched(store.put(GANG, obj(3) | {"spec": {"size": 0, "other": 1}}))
    assert not touched(store.put(GANG, obj(4, name="y") | {"spec": {"size": 1}}))
    assert touched(store.put(GANG, obj(5) | {"spec": {"size": 1}}))
    assert touched(store.drop(GANG, NAME))


def test_an_owner_reference_from_another_namespace_does_not_count():
    store = Store()
    store.put(JOB, obj(1, namespace="b"))
    assert Reader(store).owned(JOB, "a", "owner") == []


def test_an_object_that_lists_one_owner_twice_is_found_once_and_leaves_nothing_behind():
    store = Store()
    store.put(JOB, obj(1, ownerReferences=[{"uid": "owner", "controller": True}, {"uid": "owner"}]))
    assert len(Reader(store).owned(JOB, "a", "owner")) == 1
    store.drop(JOB, NAME)
    assert store.table(JOB).index == {}


def test_a_plugins_objects_are_slim_and_read_only():
    store = Store()
    store.put(GANG, obj(1, managedFields=[{}], annotations={LAST_APPLIED: "{}"}))
    held = Reader(store).get(GANG, *NAME)
    assert held == obj(1, annotations={})
    with pytest.raises(TypeError, match="read-only"):
        held["metadata"]["name"] = "y"


def test_a_pods_change_that_no_decision_reads_wakes_no_one():
    store = Store()
    store.put(POD, pod(1, "p"))
    assert store.put(POD, pod(2, "p")) == []
    assert store.put(POD, pod(3, "p", phase="Failed"))


def test_the_head_is_the_one_that_lives_and_comes_first():
    store = Store()
    for made in (pod(1, "w"), pod(2, "a", names.HEAD_GROUP, terminating=True), pod(3, "b", names.HEAD_GROUP)):
        store.put(POD, made)
    pod_index = Reader(store).pod_indexes(POD, "a", "c")["owner"]
    assert (pod_index.head.name, [each.name for each in pod_index]) == ("b", ["a", "b", "w"])
    assert next(pod_index["workers"].free_indexes()) == "1"


CHOICES = [
    "pqrs",
    ["workers", names.HEAD_GROUP],
    ["Pending", "Running", "Failed"],
    [False, True],
    "AB",
    "01",
    [False, True],
]


@seed(1)
@settings(deadline=None, database=None)
@given(st.lists(st.tuples(st.booleans(), *map(st.sampled_from, CHOICES)), max_size=25))
def test_running_totals_equal_a_recount_and_nothing_is_left_behind(changes):
    store, truth = Store(), {}
    for version, (exists, name, *rest) in enumerate(changes, 1):
        if not exists or (name in truth and truth[name].terminating):
            store.drop(POD, ("a", name))
        truth.pop(name, None)
        if exists:
            store.put(POD, pod(version, name, *rest))
            truth[name] = Pod.of(pod(version, name, *rest))
    pod_indexes = Reader(store).pod_indexes(POD, "a", "c")
    assert {each.name: each for pod_index in pod_indexes.values() for each in pod_index} == truth
    for pod_index in pod_indexes.values():
        assert pod_index.holding == sum(not each.finished for each in pod_index)
        for group in pod_index.groups.values():
            staying = [each for each in group.pods.values() if not each.terminating]
            assert group.staying == len(staying)
            assert group.running == group.ready == group.placed == sum(each.phase == "Running" for each in staying)
            assert set(group.dead) == {each.name for each in staying if each.dead}
            assert bool(group.troubled) == bool(group.dead)
            gates = {replica: {name in group.gated for name in pods} for replica, pods in group.replicas.items()}
            assert group.partly_gated == {replica for replica, found in gates.items() if len(found) == 2}
            assert (
                set(group.indexes)
                == set(group.replicas)
                == {p.labels[names.REPLICA_INDEX] for p in group.pods.values()}
            )
    for name in truth:
        store.drop(POD, ("a", name))
    assert store.table(POD).index == {}


def test_the_cores_objects_are_kept_as_json_and_unpacked_once_for_a_reader():
    store = Store()
    store.put(JOB, obj(1))
    read = Reader(store)
    assert isinstance(store.table(JOB).items[NAME].json, bytes)
    assert read.get(JOB, *NAME) is read.owned(JOB, "a", "owner")[0]
    store.put(JOB, obj(2))
    assert read.get(JOB, *NAME) == obj(2)


def test_a_scan_finds_what_a_list_does_and_reads_the_same_topic():
    store = Store()
    for each in (obj(1, "z"), obj(1, "y"), obj(1, "other", owner="another"), obj(1, "away", namespace="b")):
        store.put(JOB, each)
    store.put(JOB, obj(1, "not-controlled", ownerReferences=[{"uid": "owner"}]))
    lists, scans = Reader(store), Reader(store)
    assert list(scans.scan(JOB, "a", "owner")) == lists.owned(JOB, "a", "owner") == [obj(1, "y"), obj(1, "z")]
    assert list(scans.scan(JOB, "a")) == lists.in_namespace(JOB, "a")
    assert scans.topics == lists.topics
