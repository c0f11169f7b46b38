"""A RayService with real Ray Serve, upgraded under a client that never stops asking."""

import itertools
import os

from e2e.kube import wait
from e2e.workloads import cluster_spec, manifest, pod, programs

APPLICATION = """
import os
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0.1})
def version():
    return os.environ["VERSION"]

application = version.bind()
"""
CLIENT = """
import time, urllib.request
while True:
    try:
        print(urllib.request.urlopen("http://service-serve-svc:8000", timeout=30).read().decode())
    except OSError as error:
        print(error)
    time.sleep(0.1)
"""


def service(version):
    spec = {
        "serveConfigV2": "applications: [{name: app, import_path: 'application:application'}]",
        "rayClusterConfig": cluster_spec(env={"VERSION": version}),
        "rayClusterDeletionDelaySeconds": 10,
    }
    return manifest("RayService", "service", spec=spec)


def test_a_service_moves_to_a_new_cluster_and_drops_no_request(operator, ns):
    def replies():
        return ns.kubectl("logs", "client").splitlines()

    ns.apply(programs(application=APPLICATION), service("one"))
    ns.reaches("rayservice/service", "status.serviceStatus", "Running")
    (old,) = ns.list("rayclusters")
    ns.apply(pod("client", os.environ["E2E_RAY_IMAGE"], "python", "-uc", CLIENT))
    ns.reaches("pod/client", "status.phase", "Running")
    wait("the first version replies", lambda: "one" in replies())

    ns.apply(service("two"))
    old_pods = f"ray.io/cluster={old['metadata']['name']}"
    wait("the old cluster's pods are gone", lambda: not ns.list("pods", old_pods))
    seen = list(itertools.dropwhile(lambda reply: reply != "one", replies()))
    assert (set(seen), seen[-1]) == ({"one", "two"}, "two")
