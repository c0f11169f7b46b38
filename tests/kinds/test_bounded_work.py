"""A pass makes a bounded batch of pods, and what others keep deleting or refusing is made ever more slowly."""

from collections import Counter

from diagnose.offline_snapshot import explained
from rayop.config.settings import Config
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key
from rayop.offline import OfflineCluster
from rayop.plugin.registry import activate
from rayop.testing import Harness, group, ray_cluster, standins

KEY = Key("RayCluster", "default", "cluster")


def offline(workload):
    cluster = OfflineCluster(Config(), activate(Config()))
    cluster.server.put(workload)
    return cluster


def test_wide_replicas_are_made_in_batches_while_their_first_hosts_run_and_the_operator_restarts():
    cluster = offline(ray_cluster(groups=[group(replicas=2, numOfHosts=160)]))
    for _ in range(15):
        writes = cluster.reconcile(KEY).writes
        assert sum(write.kind.name == "Pod" for write in writes) <= 48
        standins.start_pods(cluster.server)
        cluster.restart()
    labels = [pod["metadata"]["labels"] for pod in cluster.server.all("Pod")[1:]]
    places = Counter((each["ray.io/worker-group-replica-index"], each["ray.io/replica-host-index"]) for each in labels)
    assert places == {(str(replica), str(host)): 1 for replica in range(2) for host in range(160)}
    assert not any("deletionTimestamp" in pod["metadata"] for pod in cluster.server.all("Pod"))


def test_a_wide_replica_that_loses_a_host_is_made_again_whole():
    harness = Harness()
    harness.add(ray_cluster(groups=[group(replicas=1, numOfHosts=50)]))
    before = {pod["metadata"]["name"] for pod in harness.pods("workers")}
    harness._server.remove(harness.pods("workers")[-1])
    harness.settle()
    after = {pod["metadata"]["name"] for pod in harness.pods("workers")}
    assert (len(after), after & before) == (50, set())


def test_a_worker_that_keeps_being_deleted_is_replaced_ever_more_slowly():
    def delete_workers(harness):
        for pod in harness.pods("workers"):
            made_at.append(harness.now - began)
            harness._server.remove(pod)

    harness, made_at = Harness(scheduler=delete_workers), []
    began = harness.now
    harness.add(ray_cluster(groups=[group(replicas=1)]))
    for _ in range(60):
        harness.advance(1)
    assert made_at == [0, 0, 0, 0, 1, 3, 7, 15, 31]
    assert "keeps deleting it" in harness.message("cluster")
    assert "refuses" not in explained(harness, "cluster").blocker.message

    harness.scheduler = None
    harness.advance(3)
    assert (harness.state("cluster"), harness.message("cluster")) == ("ready", "")
    harness.advance(61)
    harness.delete(harness.pods("workers")[0])
    assert len(harness.pods("workers")) == 1, "a worker that lasted ends the streak"


def test_pods_that_the_operator_deletes_itself_cause_no_pause():
    harness = Harness()
    harness.add(ray_cluster())
    for suspend in [True, False] * 6:
        harness.patch(harness.one("RayCluster"), {"spec": {"suspend": suspend}})
    assert len(harness.pods()) == 3


def test_a_terminating_namespace_is_asked_once_and_is_no_cause_for_a_warning():
    def refuse(obj):
        refused.append(obj)
        raise ApiError(403, "namespace default is being terminated", "Forbidden", ("NamespaceTerminating",))

    harness, refused = Harness(), []
    harness.add(ray_cluster())
    events = harness.events()
    harness._server.webhooks.append(refuse)
    for obj in [*harness.pods(), harness.one("Service")]:
        harness.delete(obj)
        harness.advance(60)
    assert (len(refused), harness.events()) == (1, events)
    assert "is being terminated" in harness.message("cluster")
