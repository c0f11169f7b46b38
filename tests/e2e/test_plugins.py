"""Plugins that the chart puts beside the stock image."""

import base64
import os

import pytest

from e2e.kube import wait
from e2e.release import CHECKOUT
from e2e.scaffold import build_plugin
from e2e.workloads import cluster_spec, manifest, pod
from support import dig

# Nothing in a container can send its first process SIGKILL, but the kernel does at the hard limit of CPU time.
KILL = "import resource; resource.prlimit(1, resource.RLIMIT_CPU, (1, 1))"


@pytest.fixture
def install(helm):
    """Installs or upgrades the chart with some values. The next test gets a release without them."""
    yield lambda **values: helm.install(CHECKOUT / "deploy/chart", os.environ["E2E_IMAGE"], **values)
    wait("the tests' namespaces are gone", lambda: f"{helm.name}-" not in helm.kubectl("get", "namespaces"))
    helm.uninstall()


def serve(ns, files, *command):
    """Run a server on port 8000, with the files in /files, and return its URL."""
    server = pod("server", os.environ["E2E_RAY_IMAGE"], *command)
    server["spec"]["volumes"] = [{"name": "files", "configMap": {"name": "files"}}]
    server["spec"]["containers"][0] |= {
        "volumeMounts": [{"name": "files", "mountPath": "/files"}],
        "readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1},
    }
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    service = manifest("Service", "server", "v1", spec={"selector": {"app": "server"}, "ports": [{"port": 8000}]})
    ns.apply(manifest("ConfigMap", "files", "v1", binaryData=data), server, service)
    ns.kubectl("wait", "pod/server", "--for=condition=Ready", "--timeout=120s")
    return f"http://server.{ns.name}.svc.cluster.local:8000"


def kill(helm, name):
    """SIGKILL the operator in that pod, and wait until its container is ready again."""

    def status():
        return helm.get(f"pod/{name}", "status.containerStatuses")[0]

    restarts = status()["restartCount"]
    helm.kubectl("exec", name, "--", "sh", "-c", f"(sleep 1; python -c '{KILL}') >/dev/null 2>&1 &")
    wait("the operator is back", lambda: status()["restartCount"] > restarts and status()["ready"])
    assert status()["lastState"]["terminated"]["exitCode"] == 137


def submit_job(ns):
    spec = {"entrypoint": "echo done", "submissionMode": "HTTPMode", "rayClusterSpec": cluster_spec()}
    ns.apply(manifest("RayJob", "job", spec=spec))


def assert_job_succeeds(ns):
    job = ns.reaches("rayjob/job", "status.jobDeploymentStatus", "Complete", "Failed")
    assert job["status"]["jobStatus"] == "SUCCEEDED"


def test_added_plugins_label_a_jobs_pods_and_one_that_cannot_be_installed_stops_nothing(helm, install, ns, tmp_path):
    (wheel,) = build_plugin("costs", tmp_path).glob("dist/*.whl")
    url = serve(ns, {wheel.name: wheel.read_bytes()}, "python", "-m", "http.server", "--directory=/files")
    added = {"costs": {"pip": f"rayop-costs @ {url}/{wheel.name}"}, "racks": {"image": os.environ["E2E_PLUGIN_IMAGE"]}}
    install(installPlugins=added, edit=["costs", "racks"])
    (serving,) = (each["metadata"]["name"] for each in helm.list("pods"))

    def failure():
        statuses = (status for each in helm.list("pods") for status in dig(each, "status.initContainerStatuses", ()))
        return "".join(dig(status, "lastState.terminated.message", "") for status in statuses)

    added["absent"] = {"pip": f"{url}/rayop_absent-1.0-py3-none-any.whl"}
    install(installPlugins=added, edit=["costs", "racks", "absent"], wait=False)
    assert "404" in wait("the new pod says why it cannot start", failure)
    kill(helm, serving)

    submit_job(ns)
    labels = ns.get(f"pod/{ns.head()}", "metadata.labels")
    assert (labels["costs/cost-centre"], labels["racks/cost-centre"]) == ("shared", "shared")
    assert_job_succeeds(ns)
    assert serving in helm.get("lease/ray-operator-leader", "spec.holderIdentity")
