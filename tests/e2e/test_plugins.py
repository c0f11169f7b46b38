"""Plugins that the chart puts beside the stock image."""

import base64
import os

from e2e.kube import wait
from e2e.scaffold import build_plugin
from e2e.workloads import cluster_spec, manifest, pod
from support import dig

# Nothing in a container can send its first process SIGKILL, but the kernel does at the hard limit of CPU time.
KILL = "import resource; resource.prlimit(1, resource.RLIMIT_CPU, (1, 1))"
RECEIVER = """
import http.server, json, os

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 503 if event["type"] == "io.rayop.Finished" and not os.path.exists("/tmp/open") else 200
        print(status, self.path, event["type"], event["id"], flush=True)
        self.send_response_only(status)
        self.end_headers()

http.server.HTTPServer(("", 8000), Handler).serve_forever()
"""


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


def test_the_webhook_delivers_a_jobs_end_once_through_kills_of_the_operator(helm, install, ns):
    def posts():
        """The status that each post of the job's end got, and its id."""
        lines = map(str.split, ns.kubectl("logs", "server").splitlines())
        return [
            (status, id_) for status, path, type_, id_ in lines if (path, type_) == ("/s3cret", "io.rayop.Finished")
        ]

    url = serve(ns, {"receiver.py": RECEIVER.encode()}, "python", "/files/receiver.py")
    helm.apply(manifest("Secret", "hook", "v1", stringData={"url": f"{url}/s3cret\n"}))
    install(observers=["webhook"], plugins={"webhook": {"url": {"secretKeyRef": {"name": "hook", "key": "url"}}}})
    (operator,) = (each["metadata"]["name"] for each in helm.list("pods"))
    submit_job(ns)
    assert_job_succeeds(ns)
    (_, event_id), *_ = wait("the receiver has refused the job's end", posts)

    kill(helm, operator)
    ns.kubectl("exec", "server", "--", "touch", "/tmp/open")
    wait("the receiver has taken the job's end", lambda: ("200", event_id) in posts())

    kill(helm, operator)
    # The receiver hears of a new job only after anything that the start has replayed.
    later = {"entrypoint": "true", "rayClusterSpec": cluster_spec()}
    heard = ns.kubectl("logs", "server").count("\n")
    ns.apply(manifest("RayJob", "later", spec=later))
    wait("the receiver has heard of a later job", lambda: ns.kubectl("logs", "server").count("\n") > heard)
    assert [post for post in posts() if post != ("503", event_id)] == [("200", event_id)]
    shown = helm.kubectl("get", "configmaps,deployments", "--output=yaml") + helm.kubectl("logs", operator)
    assert "s3cret" not in shown
