"""The chart and the image under a real kubelet: the operator's process, and its upgrade, rollback and removal."""

import os

from e2e.kube import wait
from e2e.workloads import cluster_spec, manifest, programs
from support.releases import CHECKOUT, extract_release

CHART = CHECKOUT / "deploy/chart"
UNTIL_TOLD = """
import os, time
with open("/tmp/runs", "a") as runs:
    print("run", file=runs)
while not os.path.exists("/tmp/stop"):
    time.sleep(0.5)
"""
PRIVILEGES = """
import os
status = dict(line.split(":\\t") for line in open("/proc/1/status").read().splitlines())
values = [status[key].split()[0] for key in ("Uid", "Gid", "CapEff", "NoNewPrivs", "Seccomp")]
print(*values, os.access("/tmp", os.W_OK))
"""


def test_a_job_runs_on_through_an_upgrade_from_the_release_and_a_rollback(helm, ns, tmp_path):
    def pods():
        return {
            pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["restartCount"] for pod in ns.list("pods")
        }

    helm.uninstall()
    helm.install(extract_release(tmp_path) / "deploy/chart", os.environ["E2E_RELEASED_IMAGE"])
    spec = {"entrypoint": "python /programs/job.py", "submissionMode": "HTTPMode", "rayClusterSpec": cluster_spec(1)}
    ns.apply(programs(job=UNTIL_TOLD), manifest("RayJob", "job", spec=spec))
    ns.reaches("rayjob/job", "status.jobStatus", "RUNNING")
    before = pods()
    assert list(before.values()) == [0, 0]

    helm.install(CHART, os.environ["E2E_IMAGE"], featureGates=[{"name": "RayClusterNetworkPolicy", "enabled": True}])
    assert helm.get("deployment/rayop", "spec.strategy.type") == "RollingUpdate"
    assert {path.stem for path in CHART.glob("files/crds/*")} <= {crd["metadata"]["name"] for crd in ns.list("crds")}
    account = f"--as=system:serviceaccount:{helm.name}:rayop"
    for resource in ("networkpolicies", *(path.stem for path in CHART.glob("files/crds/*"))):
        assert ns.kubectl("auth", "can-i", "watch", resource, account).strip() == "yes"
    ns.kubectl("delete", "service/job-head-svc", "--wait=false")
    wait("the new operator looks after the job", lambda: ns.get("service/job-head-svc"))
    assert (pods(), ns.get("rayjob/job", "status.jobDeploymentStatus")) == (before, "Running")

    helm.helm("rollback", "rayop")
    helm.await_leader()
    assert helm.list("pods")[0]["spec"]["containers"][0]["image"] == os.environ["E2E_RELEASED_IMAGE"]
    assert ns.kubectl("exec", ns.head(), "--", "sh", "-c", "touch /tmp/stop; cat /tmp/runs") == "run\n"
    job = ns.reaches("rayjob/job", "status.jobDeploymentStatus", "Complete", "Failed")
    assert job["status"]["jobStatus"] == "SUCCEEDED"

    helm.uninstall()
    assert not [role for role in helm.list("clusterroles") if helm.name in role["metadata"]["name"]]
    assert (pods(), ns.get("rayjob/job", "status.jobStatus")) == (before, "SUCCEEDED")
    ns.kubectl("patch", "rayjob/job", "--type=merge", '--patch={"metadata": {"finalizers": null}}')


def test_the_operator_has_no_privilege_and_can_write_no_file(operator):
    (pod,) = operator.list("pods")
    assert operator.python(pod["metadata"]["name"], PRIVILEGES) == "65532 65532 0000000000000000 1 2 False"
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
