"""`rayop usage` against the pods' own times, under a real kubelet."""

import json
import os
import subprocess
import time

import pytest

from e2e.kube import wait
from e2e.test_ray_clusters import COUNT, END_COUNTER
from e2e.workloads import RESTRICTED, cluster_spec, manifest, programs
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition, dig
from rayop.kube.quantity import Quantity

FAILS_ONCE = """
import os, sys, time
time.sleep(5)
sys.exit(os.environ["RAYOP_ATTEMPT"] == "1")
"""


@pytest.fixture
def last_states(ns, tmp_path):
    """Returns each pod that the namespace has had, as it last was."""
    argv = ["kubectl", f"--kubeconfig={os.environ['E2E_KUBECONFIG']}", f"--namespace={ns.name}", "get", "pods"]
    with (tmp_path / "pods").open("w") as file:
        watch = subprocess.Popen([*argv, "--watch", r"--output=jsonpath={@}{'\n'}"], stdout=file)

    def read():
        states = map(json.loads, (tmp_path / "pods").read_text().splitlines())
        return list({pod["metadata"]["uid"]: pod for pod in states}.values())

    yield read
    watch.terminate()
    watch.wait()


def cpus(pod):
    return sum(float(Quantity.parse(dig(each, "resources.requests.cpu", 0))) for each in pod["spec"]["containers"])


def seconds_on_a_node(pod, now):
    """From the scheduler's time to the container runtime's."""
    ends = [epoch(dig(each, "state.terminated.finishedAt")) for each in pod["status"]["containerStatuses"]]
    return (max(ends) if all(ends) else now) - epoch(condition(pod, "PodScheduled")["lastTransitionTime"])


def job(name, entrypoint, **spec):
    spec |= {"entrypoint": entrypoint, "rayClusterSpec": cluster_spec(), "shutdownAfterJobFinishes": True}
    return manifest("RayJob", name, spec=spec)


def test_the_accounts_match_the_pods_own_times_through_a_restart(operator, ns, last_states):
    options = {"idleTimeoutSeconds": 5, "securityContext": RESTRICTED, "resources": {}}
    scaled = cluster_spec(0, enableInTreeAutoscaling=True, autoscalerOptions=options)
    ns.apply(programs(job=FAILS_ONCE), manifest("RayCluster", "scaled", spec=scaled))
    head = ns.head()
    ns.apply(
        job("retried", "python /programs/job.py", backoffLimit=1),
        job("suspended", "sleep 1000", submissionMode="HTTPMode"),
    )
    assert ns.python(head, COUNT) == "1"
    ns.python(head, END_COUNTER)
    ns.reaches("rayjob/suspended", "status.jobStatus", "RUNNING")
    ns.reaches("rayjob/retried", "status.jobDeploymentStatus", "Complete", "Failed")
    wait("only two heads are left", lambda: len(ns.list("pods", "ray.io/node-type")) == 2)
    time.sleep(2)
    operator.kubectl("delete", "pods", "--all")
    operator.await_leader()
    ns.patch("rayjob/suspended", suspend=True)
    ns.reaches("rayjob/suspended", "status.jobDeploymentStatus", "Suspended")

    report = json.loads(ns.rayop("usage", "--output=json").stdout)
    held = {workload["name"]: workload["held"] for workload in report["workloads"]}
    for name, pod_count, uses in [
        ("retried", 4, {"starting", "failed", "succeeded"}),
        ("suspended", 1, {"starting", "interrupted"}),
        ("scaled", 2, {"starting", "running"}),
    ]:
        pods = [pod for pod in last_states() if pod["metadata"]["name"].startswith(name)]
        expected = sum(cpus(pod) * seconds_on_a_node(pod, report["until"]) for pod in pods)
        counted = {use: amounts["cpu"] for use, amounts in held[name].items()}
        print(f"{name}: its pods held {expected:.1f} CPU seconds, and its account has {counted}")
        assert (len(pods), counted.keys() - {"stopping"}) == (pod_count, uses)
        assert sum(counted.values()) == pytest.approx(expected, rel=0.02, abs=2 * sum(map(cpus, pods)))
