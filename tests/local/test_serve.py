"""RayService with real Ray Serve, on one `rayop local up`. A client in a pod calls it through its Service."""

import json

import pytest

from local.driver import cluster_spec, container, pod, until, up
from rayop.kube.kinds import condition, dig

pytestmark = pytest.mark.ray

PROGRAM = """
import asyncio, os, pathlib
from ray import serve
from ray.serve.generated.serve_pb2 import UserDefinedResponse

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

    def __del__(self):
        pathlib.Path("/shared/stopped").touch()

    async def answer(self, hold, protocol):
        if hold:
            pathlib.Path(f"/shared/holding-{protocol}").touch()
            while not pathlib.Path("/shared/switched").exists():
                await asyncio.sleep(0.2)
            await asyncio.sleep(hold)
        return f"{await self.till.remote()} {self.version}"

    async def __call__(self, request):
        return await self.answer(int(request.query_params.get("hold", 0)), "http")

    async def Method1(self, request):
        return UserDefinedResponse(greeting=await self.answer(request.num, "grpc"))

app = Shop.bind(Till.bind())
"""
CLIENT = """
import http.client, os, sys, time
import grpc, requests
from ray.serve.generated import serve_pb2, serve_pb2_grpc

name = sys.argv[1]
log, session = open(f"/shared/{name}.log", "a", buffering=1), requests.Session()
stub = serve_pb2_grpc.UserDefinedServiceStub(grpc.insecure_channel("shop-head-svc:9000"))

def by_http(client, hold=0):
    return client.post(f"http://shop-serve-svc:8000/?hold={hold}", timeout=600).text

def by_grpc(hold=0):
    return stub.Method1(serve_pb2.UserDefinedMessage(num=hold), timeout=600).greeting

def silently():
    connection = http.client.HTTPConnection("shop-serve-svc", 8000)
    connection.request("GET", "/")
    print(connection.getresponse().read().decode(), file=log)
    connection.sock.recv(1)
    return "closed too late" if os.path.exists("/shared/stopped") else "closed in time"

ask, pause = {
    "steady": (lambda: by_http(requests), 0.1),
    "kept-open": (lambda: by_http(session), 1),
    "kept-busy": (lambda: by_http(session), 0),
    "grpc": (by_grpc, 1),
    "long": (lambda: by_http(requests, hold=150), None),
    "long-grpc": (lambda: by_grpc(hold=150), None),
    "silent": (silently, None),
}[name]
while True:
    try:
        print(ask(), file=log)
    except Exception as error:
        print("failed:", repr(error), file=log)
    if pause is None:
        break
    time.sleep(pause)
"""
GRPC_SERVICE = "ray.serve.generated.serve_pb2_grpc.add_UserDefinedServiceServicer_to_server"


def serve_config(version, import_path="shop:app"):
    deployment = {"name": "Shop", "num_replicas": 1, "user_config": {"version": version}}
    config = {
        "http_options": {"keep_alive_timeout_s": 3600},
        "grpc_options": {"port": 9000, "grpc_servicer_functions": [GRPC_SERVICE]},
        "applications": [{"name": "shop", "import_path": import_path, "deployments": [deployment]}],
    }
    return json.dumps(config)


class Shop:
    """A head that hosts no replica, and one worker. Ray asks for a token, as it does by default."""

    def __init__(self, cluster, shared):
        self.cluster, self.shared = cluster, shared
        (shared / "shop.py").write_text(PROGRAM)
        (shared / "client.py").write_text(CLIENT)

    def cluster_config(self, build):
        spec = cluster_spec(workers=1, shared=self.shared, authOptions={"mode": "token"})
        spec["headGroupSpec"]["rayStartParams"] = {"num-cpus": "0"}
        ports = {"gcs-server": 6379, "dashboard": 8265, "serve": 8000, "grpc": 9000}
        head = spec["headGroupSpec"]["template"]["spec"]["containers"][0]
        head["ports"] = [{"name": name, "containerPort": port} for name, port in ports.items()]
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

    def start_client(self, name):
        script = f"exec python /shared/client.py {name}"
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
    keeping = ("kept-open", "kept-busy", "grpc")
    long = ("long", "long-grpc")  # they hold from the switch on, and only then call the second deployment
    for client in (*keeping, *long, "silent"):
        shop.start_client(client)
    until("the long requests to arrive", lambda: len(list(shop.shared.glob("holding-*"))) == 2)
    until("the other clients to connect", lambda: all(map(shop.answers, (*keeping, "silent"))))

    shop.edit(rayClusterConfig=shop.cluster_config("new"))
    shop.answers_with("new one")
    (shop.shared / "switched").touch()
    until("the drain to begin", lambda: "DrainingRayCluster" in shop.cluster.kubectl("get", "events"))
    until("the kept connections to move", lambda: all("new one" in shop.answers(client) for client in keeping))
    assert not any(map(shop.answers, long))
    until("the long requests to end", lambda: all(map(shop.answers, long)))
    until("the old cluster to go", lambda: not shop.cluster.get("raycluster", old))

    assert "CannotDrain" not in shop.cluster.kubectl("get", "events")
    assert [shop.answers(client) for client in long] == [["old one"], ["old one"]]
    assert [set(shop.answers(client)) for client in keeping] == [{"old one", "new one"}] * 3
    assert shop.answers("silent") == ["old one", "closed in time"]
    assert set(shop.answers()[seen:]) == {"old one", "new one"}
    assert shop.token() == token
    shop.cluster.kubectl("delete", "pods", *keeping)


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
