"""Stand-ins for what surrounds a RayService: Ray Serve, the workers' readiness probe, Ray's autoscaler and a Gateway.

A replica needs a worker to itself. A config takes effect one `deploy` after it is sent, and nothing can be imported
from the image BROKEN."""

from dataclasses import dataclass, field

import orjson

from rayop.kube.kinds import condition, controller, deleting, dig
from rayop.offline import address
from rayop.operator.polling.dashboard import DashboardError
from rayop.testing.standins.kubelet import container_status, env, phase, set_pod

BROKEN = "broken"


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


@dataclass
class Instance:
    """Serve on one cluster. Without fault tolerance it ends with its head."""

    image: str
    config: dict = field(default_factory=dict)
    live: dict = field(default_factory=dict)
    """The config that the replicas run."""
    hosts: list = field(default_factory=list)
    stopping: list = field(default_factory=list)
    """With `hosts`: the UIDs of the workers that have a replica."""
    deploying: bool = False
    jobs: dict = field(default_factory=dict)
    """Each submitted job's entrypoint, by its id."""

    @property
    def capacity(self):
        return self.config.get("target_capacity", 100)

    @property
    def wanted(self):
        most = max((app.get("args", {}).get("replicas", 1) for app in self.config.get("applications", ())), default=0)
        return max(1, int(most * self.capacity / 100 + 0.5)) if most and self.capacity else 0

    @property
    def timeout(self):
        listed = (entry for app in self.live.get("applications", ()) for entry in app.get("deployments", ()))
        return next(listed, {}).get("graceful_shutdown_timeout_s", 20)

    @property
    def status(self):
        if self.image == BROKEN and not self.deploying:
            return "DEPLOY_FAILED"
        return "DEPLOYING" if self.deploying or len(self.hosts) != self.wanted or self.stopping else "RUNNING"

    def details(self):
        if not self.config:
            return {"controller_info": {}, "proxies": {}, "applications": {}, "target_capacity": None}
        replicas = [{"state": "RUNNING", "node_id": host, "actor_name": host} for host in self.hosts]
        replicas += [{"state": "STOPPING", "node_id": host, "actor_name": host} for host in self.stopping]
        deployment = {"status": "HEALTHY" if self.status == "RUNNING" else "UPDATING", "replicas": replicas}
        deployment["deployment_config"] = {"graceful_shutdown_timeout_s": self.timeout}
        applications = {
            app["name"]: {
                "status": self.status,
                "message": "ModuleNotFoundError: No module named 'shop'" if self.status == "DEPLOY_FAILED" else "",
                "deployed_app_config": app,
                "deployments": {"Till": deployment} if self.live else {},
            }
            for app in self.config["applications"]
        }
        location = self.config.get("proxy_location", "EveryNode")
        return {
            "controller_info": {"node_id": "head"},
            "proxies": {} if location == "Disabled" else {"head": {"node_id": "head", "status": "HEALTHY"}},
            "proxy_location": location,
            "applications": applications,
            "target_capacity": self.config.get("target_capacity"),
        }


class Serve:
    def __init__(self, server):
        self._server, self._instances = server, {}
        self.reachable = True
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
        """The Serve of a cluster that has a head."""
        head = next((pod for pod in self.pods(cluster) if label(pod, "node-type") == "head"), None)
        if head is None:
            return None
        container = head["spec"]["containers"][0]
        life = uid(head), container_status(head, container["name"]).get("restartCount", 0)
        key = controller(head)["uid"] if "RAY_REDIS_ADDRESS" in env(container) else life
        return self._instances.setdefault(key, Instance(image(head)))

    def respond(self, dashboard, method, path, body):
        selector = dig(
            self._server.objects.get(("v1", "Service", dashboard.namespace, dashboard.service)), "spec.selector"
        )
        instance = self.on(selector["ray.io/cluster"]) if selector else None
        if instance is None or not self.reachable:
            raise DashboardError("connection refused")
        if path.startswith("/api/jobs/"):
            return self._answer_about_job(instance, path.removeprefix("/api/jobs/"), body)
        assert path.partition("?")[0] == "/api/serve/applications/"
        if method == "GET":
            self.gets += 1
            return 200, orjson.dumps(instance.details())
        if any("import_path" not in app for app in body.get("applications", [{}])):
            return 400, b"1 validation error for ServeDeploySchema\napplications.0.import_path\n  Field required"
        instance.config, instance.deploying = body, True
        self.puts.append((instance.image, body))
        return 200, b""

    def _answer_about_job(self, instance, job_id, body):
        if body:
            instance.jobs[body["submission_id"]] = body["entrypoint"]
            return 200, b"{}"
        if job_id not in instance.jobs:
            return 404, b"does not exist"
        status = "RUNNING" if instance.image in self.busy else "SUCCEEDED"
        return 200, orjson.dumps({"status": self.job_status or status})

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
