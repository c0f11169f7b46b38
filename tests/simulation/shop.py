"""One RayService under an offline operator, as its owner and its clients see it."""

import json

from rayop.kube.kinds import condition, dig
from rayop.offline import address
from simulation.serve import Serve, admit_routes, image, label
from support.driver import Driver

OLD, NEW, NEWER = "old", "new", "newer"
CHORES = ("deploy", "autoscale", "start_pods", "stop_pods", "collect_garbage", "admit_routes", "admit", "probe")
"""What happens around the operator, in the order of a round."""


def template(build=OLD, **spec):
    ray = {"name": "ray", "image": build, "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}
    return {"spec": {"containers": [ray], **spec}}


def group(build=OLD, name="workers", replicas=2, **fields):
    sizes = {"replicas": replicas, "minReplicas": 0, "maxReplicas": 8}
    return {"groupName": name, **sizes, "template": template(build), **fields}


def config(build=OLD, groups=None, **fields):
    head = {"template": template(build)}
    return {"rayVersion": "2.53.0", "headGroupSpec": head, "workerGroupSpecs": groups or [group(build)], **fields}


def elastic(build=OLD):
    return config(build, [group(build, replicas=0)], enableInTreeAutoscaling=True)


def apps(version="one", replicas=2, **options):
    shop = {"name": "shop", "import_path": "shop:app", "args": {"version": version, "replicas": replicas}}
    return json.dumps({"applications": [shop], **options})


def incremental(surge=50, step=25, seconds=2):
    options = {"maxSurgePercent": surge, "stepSizePercent": step, "intervalSeconds": seconds}
    return {
        "type": "NewClusterWithIncrementalUpgrade",
        "clusterUpgradeOptions": {"gatewayClassName": "mesh", **options},
    }


def ray_service(labels=None, annotations=None, **fields):
    meta = {"name": "shop", "namespace": "ns", "labels": labels or {}, "annotations": annotations or {}}
    spec = {"serveConfigV2": apps(), "rayClusterConfig": config(), "rayClusterDeletionDelaySeconds": 10, **fields}
    return {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": meta, "spec": spec}


class Shop:
    """`heard` has all that a client could have met after any pass or chore, since the service opened."""

    def __init__(self, *plugins, settings=None, **service):
        self.driver = driver = Driver(*plugins, config=settings)
        self.op, self.server = driver.op, driver.server
        self.serve = serve = Serve(self.server)
        self.op.dashboards = serve.respond
        chores = driver.chores | {
            "deploy": serve.deploy,
            "autoscale": serve.autoscale,
            "start_pods": serve.start_pods,
            "admit_routes": lambda: admit_routes(self.server),
            "probe": serve.probe,
        }
        driver.chores = {name: chores[name] for name in CHORES}
        driver.passes_a_round, driver.polls_early = 3, False
        driver.after_pass = driver.after_chore = self._listen
        self.stalled, self.heard = set(), set()
        self.after_each_step = lambda: None
        self.address = address(self.server.put(ray_service(**service)))

    def opens(self):
        self.until(lambda: self.has("Ready") and None not in self.answers())
        self.run(10)
        self.heard.clear()
        return self

    def run(self, seconds, late=()):
        self.driver.run(seconds, self.stalled, late)

    def until(self, holds, seconds=200):
        __tracebackhide__ = True
        for _ in range(seconds):
            if holds():
                return
            self.run(1)
        raise AssertionError(f"it did not happen in {seconds} s: {json.dumps(self.status.get('conditions'), indent=1)}")

    def settles(self, build, version="one"):
        """Until one cluster is left, which answers from that image."""
        __tracebackhide__ = True
        self.until(
            lambda: self.answers() == {(build, version)} and list(self.clusters()) == [self.active] and not self.pending
        )

    def edit(self, **spec):
        self.server.patch(self.address, {"spec": spec})

    def edit_metadata(self, **meta):
        self.server.patch(self.address, {"metadata": meta})

    def begins_upgrade(self, build=NEW, **spec):
        """The new cluster gets its config, and deploys no further while its image is in `serve.held`."""
        self.serve.held.add(build)
        self.edit(**{"rayClusterConfig": config(build), **spec})
        self.until(lambda: any(sent_to == build for sent_to, _ in self.serve.puts))

    @property
    def obj(self):
        return self.server.objects.get(self.address)

    @property
    def status(self):
        return dig(self.obj, "status", {})

    @property
    def active(self):
        return dig(self.status, "activeServiceStatus.rayClusterName")

    @property
    def pending(self):
        return dig(self.status, "pendingServiceStatus.rayClusterName")

    def has(self, name, status="True"):
        return condition(self.obj, name, status)

    def says(self, name):
        return self.has(name).get("message", "")

    def get(self, kind, name):
        return next((obj for obj in self.server.all(kind) if obj["metadata"]["name"] == name), None)

    def clusters(self):
        return {cluster["metadata"]["name"]: cluster for cluster in self.server.all("RayCluster")}

    def made(self, kind):
        """All that the operator has ever made."""
        return [obj for obj in self.op.transport.created if obj["kind"] == kind]

    def pods(self, build=None, role=None):
        pods = self.server.all("Pod")
        return [pod for pod in pods if build in (None, image(pod)) and role in (None, label(pod, "node-type"))]

    def reasons(self):
        return [event.reason for event in self.op.events if event.about.kind == "RayService"]

    def weights(self):
        """The share of requests, by Service: the route's, if there is one."""
        routes = self.server.all("HTTPRoute")
        if not routes:
            return {dig(self.obj, "spec.serveService.metadata.name", "shop-serve-svc"): 100}
        return {each["name"]: each["weight"] for each in routes[0]["spec"]["rules"][0]["backendRefs"] if each["weight"]}

    def answers(self):
        return {answer for name in self.weights() for answer in self.serve.answers(self.get("Service", name))}

    def _listen(self):
        self.heard |= self.answers()
        self.after_each_step()
