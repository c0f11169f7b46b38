"""`managedBy` in a cluster template reaches the RayCluster that rayop makes, which must still be able to go."""

from rayop.testing import Harness, manifests
from simulation.shop import Shop, config

ELSEWHERE = "kueue.x-k8s.io/multikueue"


def test_a_deleted_jobs_cluster_passes_its_finalizer_and_takes_its_pods_along():
    k8s = Harness()
    job = manifests.ray_job()
    job["spec"]["rayClusterSpec"] |= {"managedBy": ELSEWHERE, "gcsFaultToleranceOptions": {"redisAddress": "redis:1"}}
    k8s.add(job)
    k8s.advance(10)
    assert k8s.pods() and k8s.one("RayCluster")["metadata"]["finalizers"]

    k8s.delete(k8s.one("RayJob"))
    k8s.advance(600)

    assert (k8s.all("RayCluster"), k8s.pods()) == ([], [])


def test_a_suspended_services_cluster_goes():
    shop = Shop(rayClusterConfig=config(managedBy=ELSEWHERE))
    shop.until(shop.clusters)

    shop.edit(suspend=True)
    shop.until(lambda: shop.has("Suspended"))

    assert not shop.clusters()


def test_a_standalone_cluster_is_left_to_its_manager_even_while_it_is_deleted():
    k8s = Harness()
    cluster = manifests.ray_cluster()
    cluster["spec"]["managedBy"] = ELSEWHERE
    cluster["metadata"]["finalizers"] = ["ray.io/gcs-ft-redis-cleanup-finalizer"]
    k8s.add(cluster)

    k8s.delete(k8s.one("RayCluster"))
    k8s.advance(600)

    assert k8s.one("RayCluster")["metadata"]["finalizers"] == ["ray.io/gcs-ft-redis-cleanup-finalizer"]
