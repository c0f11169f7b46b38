"""A sidecar does not wait for readiness probes, so its job can start before Kubernetes calls any pod ready."""

from support import ray_job
from support.offline import Offline


def test_the_cluster_is_ready_once_ray_has_the_sidecars_job():
    offline = Offline(ray_job(mode="SidecarMode"))
    offline.starts_pods = True
    offline.settle()
    for pod in offline.nodes("worker"):
        offline.patch(pod, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    offline.patch(offline.one("RayCluster"), {"status": {"state": None}})
    assert offline.obj["status"]["jobStatus"] == "RUNNING"
    assert offline.one("RayCluster")["status"]["state"] == "ready"
