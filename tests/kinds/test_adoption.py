"""What an orphaning deletion, or a restore from backup, leaves to a cluster."""

import pytest

import rayop_kueue
import rayop_volcano
from rayop.kube.kinds import Key, controller
from rayop.offline import address, merge
from rayop.testing import Harness, ray_cluster, ray_job
from support.kueue import Kueue

QUEUED = {"kueue.x-k8s.io/queue-name": "team"}


def scheduled():
    return Harness(rayop_volcano, rayop_kueue, scheduler=Kueue())


def orphan_children(harness, owner):
    for obj in list(harness._server.objects.values()):
        if controller(obj).get("uid") == owner["metadata"]["uid"]:
            harness._server.patch(address(obj), {"metadata": {"ownerReferences": None}})


def delete_and_orphan(harness, owner):
    orphan_children(harness, owner)
    harness._server.remove(owner)
    harness.settle()


def uids(objects):
    return [obj["metadata"]["uid"] for obj in objects]


def test_a_cluster_made_again_adopts_its_pods_its_children_and_its_gang():
    harness, manifest = scheduled(), ray_cluster(labels=QUEUED)
    harness.add(manifest)
    delete_and_orphan(harness, harness.one("RayCluster"))
    made = len(harness.created)

    harness.add(manifest)
    assert (harness.state("cluster"), harness.created[made:]) == ("ready", [])
    harness.delete(harness.one("RayCluster"))
    assert list(harness._server.objects) == []


@pytest.mark.parametrize("labels", [{}, QUEUED], ids=["placed", "admitted and placed"])
def test_an_orphaned_jobs_cluster_keeps_the_one_gang_and_takes_it_along(labels):
    harness = scheduled()
    harness.add(ray_job(mode="HTTPMode", labels=labels))
    gang = uids([*harness.all("PodGroup"), *harness.all("Workload")])
    delete_and_orphan(harness, harness.one("RayJob"))

    harness.delete(harness.pods("workers")[0])
    assert uids([*harness.all("PodGroup"), *harness.all("Workload")]) == gang
    joined = [pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] for pod in harness.pods()]
    assert joined == ["ray-job-pg"] * 3
    harness.delete(harness.one("RayCluster"))
    assert (harness.pods(), harness.all("PodGroup"), harness.all("Workload")) == ([], [], [])


def test_a_new_job_leaves_an_orphaned_gang_of_its_name_alone():
    harness = scheduled()
    harness.add(ray_job(mode="HTTPMode"))
    delete_and_orphan(harness, harness.one("RayJob"))
    old = harness.one("PodGroup")
    harness.add(ray_job(mode="HTTPMode"))
    assert (harness.state(), harness.one("PodGroup", "ray-job-pg"), len(harness.all("PodGroup"))) == ("Running", old, 2)


def test_a_starting_job_makes_its_orphaned_cluster_again_around_the_same_pods():
    harness = Harness()
    harness.starts_pods = False
    harness.add(ray_job(mode="HTTPMode"))
    pods = uids(harness.pods())
    delete_and_orphan(harness, harness.one("RayCluster"))
    harness.starts_pods = True
    harness.settle()
    assert (harness.state(), uids(harness.pods())) == ("Running", pods)


def test_a_pod_that_only_has_the_labels_or_has_another_owner_is_left_alone():
    harness = Harness()
    harness.add(ray_cluster())
    worker = harness.pods("workers")[0]
    database = {"containers": [{"name": "database"}]}
    lookalike = {"metadata": {"name": "a", "uid": "a", "ownerReferences": None}, "spec": database}
    owned = {"metadata": {"name": "b", "uid": "b", "ownerReferences": [{"kind": "Pod", "name": "a", "uid": "a"}]}}
    harness.add(merge(worker, lookalike), merge(worker, owned))
    assert [controller(harness.one("Pod", name)) for name in "ab"] == [{}, {}]


def test_pods_are_not_taken_back_by_a_cluster_whose_deletion_the_cache_has_yet_to_show():
    harness = Harness()
    harness.add(ray_cluster())
    cluster = harness.one("RayCluster")
    deleted = {"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z", "finalizers": ["orphan"]}}
    harness._server.objects[address(cluster)] = merge(cluster, deleted)  # no watch reports it
    orphan_children(harness, cluster)
    plan = harness._cluster.reconcile(Key("RayCluster", "default", "cluster"))
    assert len(plan.writes) == 3
    assert [controller(pod) for pod in harness.pods()] == [{}] * 3


def test_a_cluster_made_again_does_not_count_on_the_last_ones_secret():
    harness, manifest = Harness(), ray_cluster(authOptions={"mode": "token"})
    harness.add(manifest)
    for obj in [*harness.pods(), harness.one("Service"), harness.one("RayCluster")]:
        harness._server.remove(obj)  # the garbage collector has yet to reach the Secret
    harness._server.put(manifest)
    harness._cluster.settle(Key("RayCluster", "default", "cluster"))
    assert harness.pods() == []
    harness.settle()
    harness.advance(60)
    assert controller(harness.one("Secret"))["uid"] == harness.one("RayCluster")["metadata"]["uid"]
