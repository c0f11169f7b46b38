"""What surrounds a RayService in memory: Serve's replicas on pods, their probes, Ray's autoscaler and a Gateway.

A replica needs a worker to itself. A config takes effect one `deploy` after it is sent, and nothing can be imported
from the image BROKEN."""

from rayop.kube.kinds import condition, deleting, dig
from rayop.offline import address
from rayop.operator.polling.dashboard import DashboardError
from rayop.testing.standins import Ray
from rayop.testing.standins.kubelet import phase, set_pod
from support.serve import BROKEN, SERVE_PATH, Instance


def label(obj, key):
    return dig(obj, "metadata.labels", {}).get(f"ray.io/{key}")


def uid(obj):
    return obj["metadata"]["uid"]


def image(pod):
    return pod["spec"]["containers"][0].get("image")


def is_up(pod):
    return phase(pod) == "Running" and not deleting(pod)


def probes_the_proxy(pod):
    return "-/healthz" in str(pod["spec"]["containers"][0].get("readinessProbe"))


class Serve(Ray):
    """Ray, with Serve in each session."""

    def __init__(self, server):
        super().__init__(server)
        self._instances = {}
        self.held = set()
        """Images whose applications stay DEPLOYING."""
        self.busy = set()
        """Images whose replicas have a request that does not end."""
        self.job_status = None
        """Replaces that of a drain's job, which otherwise runs for as long as its cluster's image is busy."""
        self.puts = []
        """The image and the config of each that Ray took."""
        self.gets = 0

    def pods(self, cluster):
        return [pod for pod in self._server.all("Pod") if label(pod, "cluster") == cluster and is_up(pod)]

    def on(self, cluster):
        """The Serve of a cluster that has a head. It lives as long as Ray's session."""
        pods = self.pods(cluster)
        if (session := self._session(pods)) is None:
            return None
        head = next(pod for pod in pods if label(pod, "node-type") == "head")
        return self._instances.setdefault(session.name, Instance(image(head), jobs=session.jobs))

    def respond(self, dashboard, method, path, body):
        service = self._server.objects.get(("v1", "Service", dashboard.namespace, dashboard.service))
        selector = dig(service, "spec.selector")
        instance = self.on(selector["ray.io/cluster"]) if selector else None
        if instance is None or not self.reachable:
            raise DashboardError("connection refused")
        if not path.startswith(SERVE_PATH):
            for job in instance.jobs.values():
                job["status"] = self.job_status or ("RUNNING" if instance.image in self.busy else "SUCCEEDED")
            return super().respond(dashboard, method, path, body)
        status, reply = instance.respond(method, body)
        if method == "GET":
            self.gets += 1
        elif status == 200:
            self.puts.append((instance.image, body))
        return status, reply

    def deploy(self):
        for cluster in self._server.all("RayCluster"):
            name = cluster["metadata"]["name"]
            if (instance := self.on(name)) is None:
                continue
            workers = [uid(pod) for pod in self.pods(name) if label(pod, "node-type") == "worker"]
            instance.hosts = [host for host in instance.hosts if host in workers]
            instance.stopping = [host for host in instance.stopping if host in workers and instance.image in self.busy]
            if not instance.config or instance.image in self.held:
                continue
            instance.deploying = False
            if instance.image != BROKEN:
                free = [worker for worker in workers if worker not in instance.hosts + instance.stopping]
                instance.stopping += instance.hosts[instance.wanted :]
                instance.hosts, instance.live = (instance.hosts + free)[: instance.wanted], instance.config

    def autoscale(self):
        """Size the first worker group to the replicas, by editing the RayCluster."""
        for cluster in self._server.all("RayCluster"):
            name = cluster["metadata"]["name"]
            groups, instance = cluster["spec"].get("workerGroupSpecs"), self.on(name)
            if not (cluster["spec"].get("enableInTreeAutoscaling") and groups and instance):
                continue
            first, *others = groups
            size = max(instance.wanted + len(instance.stopping), first.get("minReplicas", 0))
            size = min(size, first.get("maxReplicas", size))
            workers = [pod for pod in self.pods(name) if label(pod, "group") == first["groupName"]]
            idle = [pod["metadata"]["name"] for pod in workers if uid(pod) not in instance.hosts + instance.stopping]
            scaled = first | {"replicas": size}
            scaled["scaleStrategy"] = {"workersToDelete": idle[: max(0, len(workers) - size)]}
            if scaled != first:
                self._server.patch(address(cluster), {"spec": {"workerGroupSpecs": [scaled, *others]}})

    def start_pods(self):
        """A pod whose probe asks the proxy starts unready."""
        for pod in self._server.all("Pod"):
            if phase(pod) == "Pending" and not deleting(pod) and not pod["spec"].get("schedulingGates"):
                set_pod(self._server, pod, "Running")
                if probes_the_proxy(pod):
                    self._set_ready(self._server.objects[address(pod)], False)

    def probe(self):
        for pod in filter(probes_the_proxy, filter(is_up, self._server.all("Pod"))):
            instance = self.on(label(pod, "cluster"))
            self._set_ready(pod, instance is not None and uid(pod) in instance.hosts)

    def _set_ready(self, pod, ready):
        if bool(condition(pod, "Ready")) != ready:
            conditions = [
                c | {"status": str(ready)} if c["type"] == "Ready" else c for c in pod["status"]["conditions"]
            ]
            containers = [each | {"ready": ready} for each in pod["status"]["containerStatuses"]]
            self._server.patch(address(pod), {"status": {"conditions": conditions, "containerStatuses": containers}})

    def answers(self, service):
        """All that a request to a Service could meet: an image and a config's version, or None for a failure."""
        selector = dig(service, "spec.selector", {})
        pods = self.pods(selector.get("ray.io/cluster"))
        endpoints = [pod for pod in pods if selector.items() <= pod["metadata"]["labels"].items()]
        instance = self.on(selector.get("ray.io/cluster"))
        if not any(condition(pod, "Ready") for pod in endpoints) or instance is None or not instance.hosts:
            return {None}
        return {(instance.image, instance.live["applications"][0]["args"]["version"])}


def admit_routes(server):
    """What a Gateway's controller reports."""
    for kind, second in (("Gateway", "Programmed"), ("HTTPRoute", "ResolvedRefs")):
        for obj in server.all(kind):
            met = {"status": "True", "observedGeneration": obj["metadata"]["generation"]}
            status = {"conditions": [{"type": name, **met} for name in ("Accepted", second)]}
            if kind == "HTTPRoute":
                status = {"parents": [{"parentRef": parent, **status} for parent in obj["spec"]["parentRefs"]]}
            if obj.get("status") != status:
                server.patch(address(obj), {"status": status})
