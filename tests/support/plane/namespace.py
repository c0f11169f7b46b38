"""What one test works in: a namespace, its objects, its pods and its Ray.

`get`, `all`, `ever`, `history` and all that builds on them read the mirror: they cost nothing, and lag by a moment.
`read` and `list` ask the API server. Kinds without a namespace work here too.
"""

from __future__ import annotations

import asyncio
import builtins
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from .. import manifests
from ..waiting import never, until
from .api import ApiError, Obj, dig, kind_of
from .dashboard import Run

if TYPE_CHECKING:
    from .cluster import Cluster

Objs = builtins.list[Obj]
_LINGER = "rayop.test/linger"


class Namespace:
    until, never = staticmethod(until), staticmethod(never)

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster, self.name = cluster, name
        self.ray = cluster.dashboard.namespaces[name]
        self.labels: dict[str, str] = {}
        """Given to every later `job` and `ray_cluster`."""
        self._api, self._kubelet, self._run = cluster.api, cluster.kubelet, cluster.loop.run
        self._unscoped: builtins.list[str] = []
        self.create({"kind": "Namespace", "metadata": {"name": name}})
        with contextlib.suppress(ApiError):  # pods need it, and the controller manager may not have been first
            self.create({"kind": "ServiceAccount", "metadata": {"name": "default"}})

    # Any kind

    def create(self, obj: Obj) -> Obj:
        """`apiVersion` may be left out."""
        return self.create_all([obj])[0]

    def create_all(self, objects: Iterable[Obj]) -> Objs:
        async def create(obj: Obj) -> Obj:
            kind = await self._api.kind(kind_of(obj))
            body = {**obj, "apiVersion": kind.api_version, "kind": kind.name}
            made = await self._api.call("POST", kind.path(self.name), body)
            if not kind.namespaced:
                self._unscoped.append(kind.path(name=made["metadata"]["name"]))
            return made

        async def together() -> Objs:
            return await asyncio.gather(*map(create, objects))

        return self._run(together())

    def patch(self, kind: str, name: str, body: Obj | Objs) -> Obj:
        """A merge patch, or a JSON patch if it is a list. The name may end in `/status`."""
        return self._call("PATCH", kind, name, body)

    def edit(self, kind: str, name: str, **spec: Any) -> Obj:
        return self.patch(kind, name, {"spec": spec})

    def delete(self, kind: str, name: str, **options: Any) -> None:
        self._call("DELETE", kind, name, options or None)

    def read(self, kind: str, name: str) -> Obj:
        return self._call("GET", kind, name)

    def list(self, kind: str) -> Objs:
        return builtins.list(self._call("GET", kind)["items"])

    def get(self, kind: str, name: str) -> Obj | None:
        return self._live(kind).get(name)

    def all(self, kind: str) -> Objs:
        return builtins.list(self._live(kind).values())

    def history(self, kind: str, name: str | None = None) -> builtins.list[tuple[str, Obj]]:
        """Every event, oldest first. Between kinds, `int(resourceVersion)` gives the order."""
        mirror = self.cluster.mirror(kind)
        events = mirror.history[self.name if mirror.kind.namespaced else ""]
        return [(event, obj) for event, obj in events[:] if name in (None, obj["metadata"]["name"])]

    def ever(self, kind: str) -> Objs:
        """The last version of every object that there has been."""
        return builtins.list({obj["metadata"]["uid"]: obj for _, obj in self.history(kind)}.values())

    def events(self, name: str | None = None) -> Objs:
        return [event for event in self.all("Event") if name in (None, event["involvedObject"].get("name"))]

    def _live(self, kind: str) -> dict[str, Obj]:
        mirror = self.cluster.mirror(kind)
        return mirror.live[self.name if mirror.kind.namespaced else ""]

    def _call(self, method: str, kind: str, name: str = "", body: object = None) -> Obj:
        return self.cluster.request(method, self._run(self._api.kind(kind)).path(self.name, name), body)

    # Workloads and nodes

    def job(self, name: str = "j", entrypoint: str | None = "sleep 0.2", **fields: Any) -> Obj:
        fields["labels"] = self.labels | fields.get("labels", {})
        return self.create(manifests.ray_job(name, entrypoint, **fields))

    def ray_cluster(self, name: str = "c", **fields: Any) -> Obj:
        fields["labels"] = self.labels | fields.get("labels", {})
        return self.create(manifests.ray_cluster(name, **fields))

    def node(self, cpu: str = "32", **fields: Any) -> Obj:
        return self.create(manifests.node(f"{self.name}-node-{len(self._unscoped)}", cpu, **fields))

    def status(self, name: str = "j", kind: str = "RayJob") -> Obj:
        return dict(dig(self.get(kind, name), "status", {}))

    def reaches(self, state: str, name: str = "j", seconds: float = 60) -> Obj:
        """Wait for this `jobDeploymentStatus` and return the status. Fail at once if the job ends otherwise."""

        def arrived() -> Obj | None:
            status = self.status(name)
            now = status.get("jobDeploymentStatus")
            assert now == state or now not in ("Complete", "Failed", "ValidationFailed"), f"{name} ended: {status}"
            return status if now == state else None

        return until(f"RayJob {name} is {state}", arrived, seconds)

    def ready(self, name: str = "c", pods: int = 3, seconds: float = 60) -> Obj:
        def arrived() -> Obj | None:
            status = self.status(name, "RayCluster")
            whole = len(self.running(of=name)) == len(self.pods(of=name)) == pods
            return status if whole and status.get("state") == "ready" else None

        return until(f"RayCluster {name} is ready with {pods} pods", arrived, seconds)

    # Pods

    def pods(self, role: str | None = None, of: str | None = None, ever: bool = False) -> Objs:
        """Ray's own pods: by `role` (`head` or `worker`), and by the RayCluster or RayJob `of` which they are."""
        clusters = {of}
        if of:
            for cluster in [*self.ever("RayCluster"), *self.all("RayCluster")]:
                if dig(cluster, "metadata.ownerReferences.0.name") == of:
                    clusters.add(cluster["metadata"]["name"])
        return [
            pod
            for pod in (self.ever("Pod") if ever else self.all("Pod"))
            if (labels := pod["metadata"].get("labels", {})).get("ray.io/node-type") in ("head", "worker")
            and role in (None, labels["ray.io/node-type"])
            and (of is None or labels.get("ray.io/cluster") in clusters)
        ]

    def running(self, role: str | None = None, of: str | None = None) -> Objs:
        alive = [pod for pod in self.pods(role, of) if "deletionTimestamp" not in pod["metadata"]]
        return [pod for pod in alive if pod["status"]["phase"] == "Running"]

    def submitters(self, ever: bool = False) -> Objs:
        """The pods of Jobs."""
        pods = self.ever("Pod") if ever else self.all("Pod")
        return [pod for pod in pods if dig(pod, "metadata.ownerReferences.0.kind") == "Job"]

    def hold(self, which: Callable[[Obj], object] = bool) -> None:
        """Leave new pods Pending until `release`: all, or those for which `which(pod)` holds."""
        self._kubelet.holds[self.name] = which

    def release(self) -> None:
        async def release() -> None:
            self._kubelet.holds.pop(self.name, None)
            for pod in self.all("Pod"):
                self._kubelet.consider("MODIFIED", pod)

        self._run(release())

    def waiting(self, pod: Obj, reason: str, message: str = "") -> None:
        """Say why the containers of a held pod wait, such as `ImagePullBackOff`."""
        state = {"waiting": {"reason": reason, "message": message}}
        self._run(self._kubelet.report(pod, "Pending", {c["name"]: state for c in pod["spec"]["containers"]}))

    def unschedulable(self, pod: Obj, message: str) -> None:
        """Say of a held pod what a scheduler would."""
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        self.patch("Pod", f"{pod['metadata']['name']}/status", {"status": {"conditions": [condition]}})

    def fail(self, pod: Obj, code: int = 1, **status: Any) -> None:
        """All its containers end, and so does the pod. 137 is OOMKilled; `reason="Evicted"` goes in the status."""
        exits = {container["name"]: code for container in pod["spec"]["containers"]}
        self._run(self._kubelet.end(pod, "Failed" if code else "Succeeded", exits, **status))

    def exit(self, pod: Obj, container: str, code: int = 1) -> None:
        """One container ends, and the pod stays Running."""
        self._run(self._kubelet.end(pod, "Running", {container: code}))

    def restart(self, pod: Obj) -> None:
        """Its first container restarts. A head comes back with a new session and no job records."""
        self._run(self._kubelet.restart(pod))

    @contextlib.contextmanager
    def lingering(self, pods: Objs) -> Iterator[None]:
        """Once deleted, these pods stay Terminating while the block lasts."""
        for pod in pods:
            self.patch("Pod", pod["metadata"]["name"], {"metadata": {"finalizers": [_LINGER]}})
        yield
        for pod in pods:
            self.patch("Pod", pod["metadata"]["name"], {"metadata": {"finalizers": None}})

    # Ray. See also `ray.runs`, `ray.calls`, `ray.heads` and `ray.fault`.

    def in_ray(self, name: str = "j", seconds: float = 60) -> Run:
        """Wait until Ray runs the RayJob's present attempt, and the RayJob says so."""

        def found() -> Run | None:
            status = self.status(name)
            runs = [run for run in self.ray.runs[:] if run.id == status.get("jobId") and not run.over.is_set()]
            return runs[-1] if runs and status.get("jobStatus") == "RUNNING" else None

        return until(f"RayJob {name} runs in Ray", found, seconds)

    def finish(self, run: Run, status: str = "SUCCEEDED", message: str | None = None) -> None:
        self.cluster.loop.call(run.finish, status, message)

    def forget(self, run: Run) -> None:
        """Its head loses every job record, and keeps its session."""
        self.cluster.loop.call(self.ray.heads[run.cluster].forget)

    def submit(self, cluster: str, job_id: str, entrypoint: str = "sleep 0.2") -> Run:
        """Submit to a RayCluster as a user would, for InteractiveMode."""
        return self.cluster.loop.call(self.ray.heads[cluster].run, job_id, {"entrypoint": entrypoint})

    def close(self) -> None:
        """Remove the workloads, operator or no operator, then the namespace and what was made outside it."""
        self.ray.fault = None
        self._kubelet.holds.pop(self.name, None)
        for kind in ("RayCronJob", "RayJob", "RayCluster", "Job", "Pod"):
            with contextlib.suppress(ApiError, LookupError):
                self._call("DELETE", kind, body={"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
                for obj in self.list(kind):
                    with contextlib.suppress(ApiError):
                        self.patch(kind, obj["metadata"]["name"], {"metadata": {"finalizers": None}})
        for path in reversed(self._unscoped):
            with contextlib.suppress(ApiError):
                self.cluster.request("DELETE", path)
