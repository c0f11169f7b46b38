"""RayService with real Ray Serve, on one `rayop local up`. A client in a pod calls it through its Service."""

import json

import pytest

from local.driver import cluster_spec, container, pod, until, up
from rayop.kube.kinds import condition, dig

pytestmark = pytest.mark.ray

PROGRAM = """
import asyncio, os, pathlib
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
class Till:
    def __call__(self):
        return os.environ["BUILD"]

@serve.deployment(max_ongoing_requests=20)
class Shop:
    def __init__(self, till):
        self.till = till

    def reconfigure(self, config):
        self.version = config["version"]

    async def __call__(self, request):
        if "hold" in request.query_params:
            pathlib.Path("/shared/holding").touch()
            while not pathlib.Path("/shared/switched").exists():
                await asyncio.sleep(0.2)
            await asyncio.sleep(float(request.query_params["hold"]))
        return f"{await self.till.remote()} {self.version}"

app = Shop.bind(Till.bind())
"""
CLIENT = """
import sys, time, urllib.request
query, log = sys.argv[1], open(sys.argv[2], "a", buffering=1)
while True:
    try:
        print(urllib.request.urlopen("http://shop-serve-svc:8000/" + query, timeout=600).read().decode(), file=log)
    except Exception as error:
        print("failed:", repr(error), file=log)
    if query:
        break
    time.sleep(0.1)
"""


def serve_config(version, import_path="shop:app"):
    deployment = {"name": "Shop", "num_replicas": 1, "user_config": {"version": version}}
    return json.dumps({"applications": [{"name": "shop", "import_path": import_path, "deployments": [deployment]}]})


class Shop:
    """A head that hosts no replica, and one worker. Ray asks for a token, as it does by default."""

    def __init__(self, cluster, shared):
        self.cluster, self.shared = cluster, shared
        (shared / "shop.py").write_text(PROGRAM)
        (shared / "client.py").write_text(CLIENT)

    def cluster_config(self, build):
        spec = cluster_spec(workers=1, shared=self.shared, authOptions={"mode": "token"})
        spec["headGroupSpec"]["rayStartParams"] = {"num-cpus": "0"}
        for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
            variables = {"PYTHONPATH": "/shared", "BUILD": build}
            group["template"]["spec"]["containers"][0]["env"] = [{"name": k, "value": v} for k, v in variables.items()]
        return spec

    def open(self):
        spec = {"serveConfigV2": serve_config("one"), "rayClusterConfig": self.cluster_config("old")}
        self.cluster.apply(
            {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "shop"}, "spec": spec}
        )
        until("the head and the worker to be endpoints", lambda: dig(self.obj, "status.numServeEndpoints") == 2)
        self.start_client("steady")
        self.answers_with("old one")

    def start_client(self, name, query=""):
        script = f"exec python /shared/client.py '{query}' /shared/{name}.log"
        mounts = [{"name": "shared", "mountPath": "/shared"}]
        volumes = [{"name": "shared", "hostPath": {"path": str(self.shared)}}]
        client = container("client", script, volumeMounts=mounts)
        self.cluster.apply(pod(name, client, volumes=volumes, terminationGracePeriodSeconds=0))

    @property
    def obj(self):
        return self.cluster.get("rayservice", "shop")

    def edit(self, **spec):
        self.cluster.kubectl("patch", "rayservice", "shop", "--type=merge", "-p", json.dumps({"spec": spec}))

    def answers(self, client="steady"):
        log = self.shared / f"{client}.log"
        return log.read_text().split("\n")[:-1] if log.exists() else []

    def answers_with(self, text):
        seen = len(self.answers())
        until(f"the answer {text!r}", lambda: text in self.answers()[seen:])

    def token(self):
        cluster = dig(self.obj, "status.activeServiceStatus.rayClusterName")
        return self.cluster.get("secret", cluster)["data"]["auth_token"]

    def ray_pods(self):
        return {each["metadata"]["uid"] for each in self.cluster.list("pods", "ray.io/cluster")}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with up() as cluster:
        shop = Shop(cluster, tmp_path_factory.mktemp("shop"))
        try:
            shop.open()
            yield shop
        finally:
            print(cluster.kubectl("get", "pods"), cluster.kubectl("get", "rayservices", "-o", "yaml"))
            print((cluster.folder / "operator.log").read_text()[-6000:])


@pytest.fixture
def shop(running):
    """The tests share one service, since Ray takes a minute to start. Each leaves it answering, with config `one`."""
    return running


def build_of(shop):
    return shop.answers()[-1].split()[0]


def test_a_service_answers_and_a_config_edit_applies_in_place(shop):
    pods, build, seen = shop.ray_pods(), build_of(shop), len(shop.answers())
    for version in ("two", "one"):
        shop.edit(serveConfigV2=serve_config(version))
        shop.answers_with(f"{build} {version}")

    assert shop.ray_pods() == pods
    assert set(shop.answers()[seen:]) == {f"{build} one", f"{build} two"}
    until("the status to be healthy", lambda: condition(shop.obj, "ApplicationsHealthy"))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_an_upgrade_fails_no_request_and_waits_for_a_long_one_through_two_deployments(shop):
    old, token, seen = dig(shop.obj, "status.activeServiceStatus.rayClusterName"), shop.token(), len(shop.answers())
    shop.start_client("long", "?hold=150")  # from the switch on, and only then does it call the second deployment
    until("the long request to arrive", (shop.shared / "holding").exists)

    shop.edit(rayClusterConfig=shop.cluster_config("new"))
    shop.answers_with("new one")
    (shop.shared / "switched").touch()
    until("the drain to begin", lambda: "DrainingRayCluster" in shop.cluster.kubectl("get", "events"))
    until("the long request to end", lambda: shop.answers("long"))
    until("the old cluster to go", lambda: not shop.cluster.get("raycluster", old))

    assert "CannotDrain" not in shop.cluster.kubectl("get", "events")
    assert shop.answers("long") == ["old one"]
    assert set(shop.answers()[seen:]) == {"old one", "new one"}
    assert shop.token() == token


@pytest.mark.slow
def test_a_killed_head_gets_its_applications_again(shop):
    build, clusters = build_of(shop), shop.cluster.kubectl("get", "rayclusters", "-o", "name")

    shop.cluster.kubectl("delete", "pods", "--selector=ray.io/node-type=head", "--grace-period=1")
    until("a new head", lambda: condition(shop.obj, "ApplicationsHealthy", "Unknown"))
    until("the status to be healthy", lambda: condition(shop.obj, "ApplicationsHealthy"))

    # The old replica answers until its worker gives the lost head up, so only a restarted worker shows a recovery.
    (worker,) = shop.cluster.list("pods", "ray.io/node-type=worker")
    assert worker["status"]["containerStatuses"][0]["restartCount"] > 0
    until("the head and the worker to be endpoints", lambda: dig(shop.obj, "status.numServeEndpoints") == 2)
    shop.answers_with(f"{build} one")
    assert shop.cluster.kubectl("get", "rayclusters", "-o", "name") == clusters


@pytest.mark.slow
def test_rays_refusal_and_a_failed_import_show_in_its_own_words_while_the_service_answers(shop):
    build, seen = build_of(shop), len(shop.answers())

    shop.edit(serveConfigV2=json.dumps({"applications": [{"name": "shop"}]}))
    assert "import_path" in until("a refusal", lambda: condition(shop.obj, "EditNotApplied"))["message"]
    shop.edit(serveConfigV2=serve_config("one", import_path="nowhere:app"))
    until("a failure", lambda: "'nowhere'" in condition(shop.obj, "ApplicationsHealthy", "False").get("message", ""))

    assert set(shop.answers()[seen:]) == {f"{build} one"}
    shop.edit(serveConfigV2=serve_config("one"))
    until("the status to be healthy", lambda: condition(shop.obj, "ApplicationsHealthy"))
    shop.answers_with(f"{build} one")
