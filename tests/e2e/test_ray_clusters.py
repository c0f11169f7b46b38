"""RayClusters with real Ray: the autoscaler, both backends of fault tolerance, and TLS."""

import os
import subprocess

import pytest
import yaml

from e2e.kube import wait
from e2e.workloads import RESTRICTED, cluster_spec, manifest, pod
from support.releases import CHECKOUT

pytestmark = pytest.mark.usefixtures("operator")
COUNT = """
import ray

@ray.remote(num_cpus=1)
class Counter:
    count = 0

    def add(self):
        self.count += 1
        return self.count

ray.init(namespace="e2e", log_to_driver=False)
counter = Counter.options(name="counter", lifetime="detached", get_if_exists=True).remote()
print(ray.get(counter.add.remote(), timeout=200))
"""
"""An actor that outlives the program, needs a worker, and counts the program's runs in its memory."""
END_COUNTER = 'import ray; ray.init(namespace="e2e", log_to_driver=False); print(ray.kill(ray.get_actor("counter")))'


def workers(ns):
    return ns.list("pods", "ray.io/node-type=worker")


def test_the_autoscaler_adds_a_worker_for_an_actor_and_takes_it_away_again(ns):
    options = {"idleTimeoutSeconds": 5, "securityContext": RESTRICTED, "resources": {}}
    ns.apply(manifest("RayCluster", "c", spec=cluster_spec(0, enableInTreeAutoscaling=True, autoscalerOptions=options)))
    head = ns.head()
    assert not workers(ns)
    assert ns.python(head, COUNT) == "1" and len(workers(ns)) == 1
    ns.python(head, END_COUNTER)
    wait("the idle worker is gone", lambda: not workers(ns))
    assert ns.get("raycluster/c", "spec.workerGroupSpecs.0.replicas") == 0


def assert_a_killed_head_comes_back_with_its_actor(ns, **options):
    ns.apply(manifest("RayCluster", "c", spec=cluster_spec(1, gcsFaultToleranceOptions=options)))
    first = ns.head()
    assert ns.python(first, COUNT) == "1"
    (worker,) = workers(ns)
    ns.kubectl("delete", "pod", first, "--grace-period=1")
    assert ns.python(ns.head(), COUNT) == "2"
    assert [each["metadata"]["uid"] for each in workers(ns)] == [worker["metadata"]["uid"]]


def test_redis_keeps_the_actors_of_a_killed_head_and_is_cleaned_with_the_cluster(ns):
    def keys():
        return int(ns.kubectl("exec", "redis", "--", "redis-cli", "dbsize"))

    server = pod("redis", os.environ["E2E_REDIS_IMAGE"], "redis-server", "--protected-mode", "no", "--save", "")
    ns.apply(server, manifest("Service", "redis", "v1", spec={"selector": {"app": "redis"}, "ports": [{"port": 6379}]}))
    assert_a_killed_head_comes_back_with_its_actor(ns, redisAddress="redis:6379")
    assert keys() > 0
    ns.kubectl("delete", "raycluster/c")
    assert keys() == 0


def test_rocksdb_keeps_the_actors_of_a_killed_head_and_its_claim_goes_with_the_cluster(ns):
    assert_a_killed_head_comes_back_with_its_actor(ns, backend="rocksdb")
    assert ns.get("pvc/c-gcs-pvc", "status.phase") == "Bound"
    ns.kubectl("delete", "raycluster/c")
    wait("the claim is gone", lambda: not ns.list("pvc"))


def test_the_example_of_tls_makes_a_cluster_that_works_and_speaks_tls(ns, tmp_path):
    key, certificate = tmp_path / "ca.key", tmp_path / "ca.crt"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=ray-ca"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    ns.kubectl("create", "secret", "tls", "ray-ca", f"--key={key}", f"--cert={certificate}")
    text = (CHECKOUT / "examples/tls.yaml").read_text().replace("rayproject/ray:2.61.0", os.environ["E2E_RAY_IMAGE"])
    ns.apply(*yaml.safe_load_all(text.replace('"2.61.0"', f'"{os.environ["E2E_RAY_VERSION"]}"')))
    head = ns.head()
    assert ns.python(head, COUNT) == "1"
    handshake = "openssl s_client -connect 127.0.0.1:6379 -alpn h2 2>&1 || true"
    assert "ray-ca" in ns.kubectl("exec", head, "--", "sh", "-c", handshake)
