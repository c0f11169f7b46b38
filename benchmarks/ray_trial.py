"""One operator with real Ray, timed from outside. It runs in the test node's network: real_ray.py starts it there."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from base64 import b64decode
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from tests.support import Obj, dig, until

from .pod import AS_IN_A_POD

CHECKOUT = Path(__file__).parents[1]
PATIENCE_SECONDS = 150
NEEDS_A_WORKER = "python -c 'import ray, time; ray.get(ray.remote(lambda: time.sleep(600)).remote())'"


def kubectl(*arguments: str, objects: tuple[Obj, ...] = ()) -> str:
    stdin = "\n".join(map(json.dumps, objects))
    return subprocess.run(["kubectl", *arguments], input=stdin, text=True, stdout=subprocess.PIPE, check=True).stdout


def create(*objects: Obj) -> None:
    kubectl("create", "--validate=false", "--filename=-", objects=objects)


class Watch:
    """Every state of one kind's objects, each with the time at which it arrived. Polling would take Ray's CPU."""

    def __init__(self, path: str) -> None:
        self.events: list[tuple[float, str, Obj]] = []
        self._process = subprocess.Popen(["kubectl", "get", "--raw", f"{path}?watch=1"], stdout=subprocess.PIPE)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            event = json.loads(line)
            self.events.append((time.time(), event["type"], event["object"]))

    def close(self) -> None:
        self._process.kill()

    def first(self, what: str, holds: Callable[[Obj], object]) -> tuple[float, Obj]:
        """Wait for an object of which that holds. Returns when it first did, and the object as it was then."""
        return until(
            what, lambda: next(((at, obj) for at, _, obj in self.events if holds(obj)), None), PATIENCE_SECONDS
        )

    def as_created(self, cluster: str) -> list[Obj]:
        return [obj for _, change, obj in self.events if change == "ADDED" and _cluster_of(obj) == cluster]

    def submitters(self, job: str) -> list[Obj]:
        added = (obj for _, change, obj in self.events if change == "ADDED")
        return [pod for pod in added if pod["metadata"].get("labels", {}).get("job-name") == job]

    def last_of(self, pods: list[Obj], holds: Callable[[str, Obj], object]) -> float:
        """Wait until each pod has had a change of which that holds. Returns when the last one had its first."""

        def time_of(pod: Obj) -> float | None:
            uid = pod["metadata"]["uid"]
            own = (event for event in self.events if event[2]["metadata"]["uid"] == uid)
            return next((at for at, change, obj in own if holds(change, obj)), None)

        until("the pods get there", lambda: all(map(time_of, pods)), PATIENCE_SECONDS)
        return max((time_of(pod) or 0 for pod in pods), default=0)


def _cluster_of(obj: Obj) -> str:
    return str(obj["metadata"].get("labels", {}).get("ray.io/cluster", ""))


def _is_worker(pod: Obj) -> bool:
    return bool(pod["metadata"].get("labels", {}).get("ray.io/node-type") == "worker")


def _is_ready(_: str, pod: Obj) -> bool:
    return any((each["type"], each["status"]) == ("Ready", "True") for each in dig(pod, "status.conditions", ()))


def _is_gone(change: str, _: Obj) -> bool:
    return change == "DELETED"


def _has_ended(change: str, pod: Obj) -> bool:
    """A submitter's pod stays for its log, but then holds nothing."""
    return _is_gone(change, pod) or dig(pod, "status.phase") in ("Succeeded", "Failed")


class Trial:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        def watch(path: str) -> Watch:
            return stack.enter_context(contextlib.closing(Watch(path)))

        self.pods = watch("/api/v1/namespaces/default/pods")
        self.services = watch("/api/v1/namespaces/default/services")
        self.secrets = watch("/api/v1/namespaces/default/secrets")
        self.clusters = watch("/apis/ray.io/v1/namespaces/default/rayclusters")
        self.jobs = watch("/apis/ray.io/v1/namespaces/default/rayjobs")
        text = (CHECKOUT / "examples/demo/job.yaml").read_text()
        self.program, self.demo = yaml.safe_load_all(text.replace("rayproject/ray:2.61.0", os.environ["E2E_RAY_IMAGE"]))
        self.demo["spec"]["rayClusterSpec"] |= {
            "rayVersion": os.environ["E2E_RAY_VERSION"],
            "authOptions": {"mode": "token"},
        }

    def start_job(self, name: str, **spec: Any) -> str:
        """Returns its cluster's name."""
        create(self.demo | {"metadata": {"name": name}, "spec": self.demo["spec"] | spec})
        return str(self.await_job(name, "status.rayClusterName")[1]["status"]["rayClusterName"])

    def await_job(self, name: str, path: str) -> tuple[float, Obj]:
        return self.jobs.first(f"{name} has {path}", lambda job: job["metadata"]["name"] == name and dig(job, path))


def warm_up() -> None:
    """Read Ray's files from the disk, so that the first job is not the one to do it."""
    options = [f"--image={os.environ['E2E_RAY_IMAGE']}", "--env=RAY_AUTH_MODE=disabled", "--restart=Never"]
    kubectl("run", "warm-up", *options, "--command", "--", "ray", "start", "--head")
    kubectl("wait", "pod/warm-up", "--for=jsonpath={.status.phase}=Succeeded", f"--timeout={PATIENCE_SECONDS}s")


def run_demo(t: Trial, name: str, mode: str) -> tuple[str, dict[str, float]]:
    """Returns the job's cluster, and its figures. Only Ray's run is in whole seconds: it is read from the status."""
    cluster = t.start_job(name, submissionMode=mode)
    created, _ = t.await_job(name, "metadata")
    _, job = t.await_job(name, "status.endTime")
    assert job["status"]["jobStatus"] == "SUCCEEDED", job["status"]
    ray_start, ray_end = (datetime.fromisoformat(job["status"]["rayJobInfo"][key]) for key in ("startTime", "endTime"))
    pods = t.pods.as_created(cluster)
    workers = list(filter(_is_worker, pods))
    freed = max(t.pods.last_of(pods, _is_gone), t.pods.last_of(t.pods.submitters(name), _has_ended))
    return cluster, {
        f"{mode} whole time s": freed - created,
        f"{mode} workers ready s": t.pods.last_of(workers, _is_ready) - created,
        f"{mode} workers gone s": t.pods.last_of(workers, _is_gone) - created,
        f"{mode} Ray's run s": (ray_end - ray_start).total_seconds(),
    }


def scale_up(t: Trial) -> float:
    """Seconds from the autoscaler's request for a worker until that is ready."""
    spec = t.demo["spec"]["rayClusterSpec"]
    group = spec["workerGroupSpecs"][0] | {"replicas": 0, "minReplicas": 0}
    spec = spec | {"enableInTreeAutoscaling": True, "workerGroupSpecs": [group]}
    cluster = t.start_job("scale-up", submissionMode="HTTPMode", entrypoint=NEEDS_A_WORKER, rayClusterSpec=spec)
    asked, _ = t.clusters.first(
        "the autoscaler asks",
        lambda obj: obj["metadata"]["name"] == cluster and obj["spec"]["workerGroupSpecs"][0].get("replicas"),
    )
    _, worker = t.pods.first("there is a worker", lambda pod: _cluster_of(pod) == cluster and _is_worker(pod))
    return t.pods.last_of([worker], _is_ready) - asked


def floor(t: Trial, cluster: str) -> dict[str, float]:
    """The same job with no operator: that cluster's pods are made again by hand, and deleted as the job ends."""
    _, secret = t.secrets.first("it had a token", lambda obj: obj["metadata"]["name"] == cluster)
    (service,) = (obj for obj in t.services.as_created(cluster) if obj["metadata"]["name"].startswith(cluster))
    pods = [_copy(pod) for pod in t.pods.as_created(cluster)]
    kubectl("delete", "--ignore-not-found", "--filename=-", objects=(secret, service))
    create(_copy(secret), _copy(service))
    t.pods.events.clear()
    create(*pods)
    created, _ = t.pods.first("there is a pod", bool)
    _, head = t.pods.first("the head has an address", lambda pod: not _is_worker(pod) and dig(pod, "status.podIP"))

    def ask(path: str, body: Obj | None = None) -> Any:
        headers = {"x-ray-authorization": f"Bearer {b64decode(secret['data']['auth_token']).decode()}"}
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(f"http://{head['status']['podIP']}:8265{path}", data, headers)
        return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30))

    def has_every_node() -> bool:
        """As the GCS knows them. The dashboard's own list lags, even behind the pods' readiness."""
        with contextlib.suppress(OSError):
            return len(ask("/api/v0/nodes")["data"]["result"]["result"]) == len(pods)
        return False

    until("Ray has every node", has_every_node, PATIENCE_SECONDS, every=0.1)
    ask("/api/jobs/", {"submission_id": "floor", "entrypoint": t.demo["spec"]["entrypoint"]})
    until("the job ends", lambda: ask("/api/jobs/floor")["end_time"], PATIENCE_SECONDS, every=0.1)
    job = ask("/api/jobs/floor")
    assert job["status"] == "SUCCEEDED", job
    kubectl("delete", "--raw", f"/api/v1/namespaces/default/pods?labelSelector=ray.io/cluster={cluster}")
    return {
        "floor whole time s": t.pods.last_of(t.pods.as_created(cluster), _is_gone) - created,
        "floor Ray's run s": (job["end_time"] - job["start_time"]) / 1000,
    }


def _copy(obj: Obj) -> Obj:
    """With no owner, so that no operator takes it for its own."""
    meta = {key: obj["metadata"].get(key) for key in ("name", "labels", "annotations")}
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": meta}


def _kubeconfig_with_a_token() -> str:
    kubectl("create", "serviceaccount", "operator")
    kubectl("create", "clusterrolebinding", "bench", "--clusterrole=cluster-admin", "--serviceaccount=default:operator")
    config = json.loads(kubectl("config", "view", "--raw", "--minify", "--output=json"))
    config["users"][0]["user"] = {"token": kubectl("create", "token", "operator", "--duration=24h").strip()}
    return json.dumps(config)


@contextlib.contextmanager
def operator(command: str, folder: Path) -> Iterator[None]:
    """It is a process of the host's, and is given the node's DNS so that it finds the heads."""
    (folder / "resolv.conf").write_text("nameserver 10.88.0.1\n")
    (folder / "kubeconfig").write_text(_kubeconfig_with_a_token())
    with_dns = ["unshare", "--mount", "sh", "-c", 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"', "sh"]
    flags = ["--enable-leader-election=false", "--metrics-addr=:20000", "--health-probe-bind-address=:20001"]
    argv = [*with_dns, "env", "KUBECONFIG=kubeconfig", *AS_IN_A_POD, *shlex.split(command), *flags]
    with (folder / "operator.log").open("w") as log, subprocess.Popen(argv, cwd=folder, stdout=log, stderr=log) as run:
        try:
            yield
        finally:
            run.terminate()


def install_crds() -> None:
    """The garbage collector looks for new kinds only every 30 s, and until then a deleted cluster's pods would stay."""
    kubectl("create", f"--filename={CHECKOUT}/deploy/chart/files/crds")
    kubectl("wait", "crd", "--all", "--for=condition=Established")
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "absent", "uid": str(uuid.uuid4())}
    create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "orphan", "ownerReferences": [owner]}})
    kubectl("wait", "configmap/orphan", "--for=delete", f"--timeout={PATIENCE_SECONDS}s")


def measure(command: str, folder: Path, with_floor: bool) -> dict[str, float]:
    install_crds()
    with operator(command, folder), contextlib.ExitStack() as stack:
        t = Trial(stack)
        create(t.program)
        warm_up()
        _, figures = run_demo(t, "k8s-job", "K8sJobMode")
        cluster, http_figures = run_demo(t, "http", "HTTPMode")
        figures |= http_figures
        if with_floor:
            figures |= floor(t, cluster)
        figures["scale-up s"] = scale_up(t)
    return figures


if __name__ == "__main__":
    operator_command, scratch = sys.argv[1], Path(sys.argv[2])
    result = measure(operator_command, scratch, with_floor="rayop" in operator_command)
    (scratch / "figures.json").write_text(json.dumps(result))
