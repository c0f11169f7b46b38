"""`rayop explain`, with each cause staged on a real control plane and read with a namespace user's rights."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

import rayop_kueue
from rayop.cli.explain import parse_target
from rayop.errors import UserError
from rayop.local import schedulers
from rayop.local.plane import Plane
from support import dig, group, template, until

VOLCANO = ["--batch-scheduler=volcano"]
QUEUE = "Queue.scheduling.volcano.sh"
KUEUE = "kueue.x-k8s.io"
with_operator = pytest.mark.plane(flags=VOLCANO)


@pytest.fixture
def explain(cluster, ns):
    """Runs as a user who may read this namespace and nothing else; with `admin`, as the administrator."""
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": ns.name}]
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "user"}
    ns.create({"kind": "Role", "metadata": {"name": "user"}, "rules": rules})
    ns.create({"kind": "RoleBinding", "metadata": {"name": "user"}, "roleRef": role, "subjects": subjects})
    reply = cluster.request("POST", f"/api/v1/namespaces/{ns.name}/serviceaccounts/default/token", {"spec": {}})
    kubeconfig = cluster.sandbox.call(Plane.write_kubeconfig, ns.name, reply["status"]["token"])

    def run(*arguments, admin=False, code=0):
        login = [] if admin else ["--kubeconfig", kubeconfig]
        result = cluster.run("rayop", "explain", "-n", ns.name, *login, *arguments)
        assert result.returncode == code, result.stderr
        return result.stdout if code == 0 else result.stderr

    return run


def blocked(text):
    (line,) = [line for line in text.splitlines() if line.endswith("<-- blocked here")]
    return line


def says(ns, name, words):
    until(f"{name} says {words}", lambda: words in ns.status(name).get("message", ""), 90)


def small_queue(ns):
    ns.create({"kind": QUEUE, "metadata": {"name": ns.name}, "spec": {"weight": 1, "capability": {"cpu": "4"}}})
    return {"volcano.sh/queue-name": ns.name}


def test_a_target_is_read_as_kubectl_reads_it():
    for words in (["rayjob/j"], ["RayJob", "j"], ["rayjobs.ray.io/j"]):
        assert parse_target(words) == ("RayJob", "j")
    assert [parse_target(words) for words in ([], ["j"], ["rayclusters"])] == [("", ""), ("", "j"), ("RayCluster", "")]
    with pytest.raises(UserError, match="cannot explain a 'pod'"):
        parse_target(["pod/j"])


@with_operator
def test_the_list_names_a_bad_image_a_crash_loop_and_a_missing_queue(ns, explain):
    ns.hold(lambda pod: pod["metadata"]["labels"].get("ray.io/cluster", "").startswith(("image", "crash", "queue")))
    for name in ("image", "crash", "fine"):
        ns.job(name, "serve")
    ns.job("queue", labels={"volcano.sh/queue-name": "nowhere"})
    until("the pods exist", lambda: len(ns.pods()) == 12)
    ns.waiting(ns.pods("worker", of="image")[0], "ImagePullBackOff", "no [red]such[/red] \x1b[2Jimage")
    ns.waiting(ns.pods("head", of="crash")[0], "CrashLoopBackOff", "back-off 10s")
    says(ns, "queue", "does not exist")
    ns.in_ray("fine")

    rows = {line.split()[0]: line for line in explain().splitlines()}
    assert rows["NAME"].split() == ["NAME", "STATE", "WAITED", "WHY"]
    assert rows["rayjob/fine"].split()[1:] == ["Running", "-", "-"]
    assert "is in a crash loop: CrashLoopBackOff" in rows["rayjob/crash"]
    assert "Volcano queue nowhere does not exist" in rows["rayjob/queue"]
    assert len(rows) == 5

    image = explain("rayjob/image")
    assert "workers" in blocked(image)
    assert r"cannot pull its image: ImagePullBackOff: container ray: no [red]such[/red] \x1b[2Jimage" in image
    assert "What to do: Check the image's name" in image
    assert "gang by volcano: PodGroup ray-image-pg" in image


@with_operator
def test_a_resource_quota_refusal_is_quoted_for_pods_and_for_the_submitter(ns, explain):
    ns.create({"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"requests.cpu": "3"}}})
    until("the quota counts", lambda: dig(ns.get("ResourceQuota", "q"), "status.used"))
    ns.job("submits")
    until("its pod is refused", lambda: any(e["reason"] == "FailedCreate" for e in ns.events("submits")))
    ns.job("starts")
    says(ns, "starts", "exceeded quota")
    until("its cluster says so", lambda: "ReplicaFailure" in str(ns.all("RayCluster")))
    found = {item["name"]: item["blocker"] for item in json.loads(explain("-ojson"))["items"]}
    assert (found["submits"]["at"], found["starts"]["at"]) == ("submittergroup", "/cluster")
    for blocker in found.values():
        assert "a ResourceQuota refuses it" in blocker["message"]
        assert "limited: requests.cpu=3" in blocker["message"]


@with_operator
def test_pods_that_keep_dying_are_a_crash_loop(ns, explain):
    ns.hold(lambda pod: pod["metadata"]["labels"]["ray.io/node-type"] == "worker")
    ns.job(groups=[group(replicas=1)])
    failed = set()
    while len(failed) < 2:
        pod = until("a new worker", lambda: [p for p in ns.pods("worker") if p["metadata"]["uid"] not in failed])[0]
        failed.add(pod["metadata"]["uid"])
        ns.fail(pod, 137)
    until("it is deleted", lambda: not ns.get("Pod", pod["metadata"]["name"]))
    text = explain("j")
    assert "crash loop" in text
    assert "OOMKilled" in text


@with_operator
def test_watch_follows_a_job_to_its_end(cluster, ns, tmp_path):
    ns.job(entrypoint="serve")
    run, output = ns.in_ray(), tmp_path / "output"
    output.touch()
    cluster.run("sh", "-c", '(rayop explain -n "$0" j --watch; echo "exit $?") >>"$1" 2>&1 &', ns.name, output)
    until("it shows the running job", lambda: "Nothing blocks it." in output.read_text())
    ns.finish(run)
    until("it exits by itself", lambda: "exit 0" in output.read_text())
    assert "It has ended." in output.read_text().split("RayJob ")[-1]


@pytest.mark.plane(operator=False)
def test_no_operator_a_wrong_name_and_a_forbidden_namespace_are_named(ns, explain):
    ns.job("train")
    text = explain("rayjob/train")
    assert "no operator is running" in text
    assert "RayJob" in blocked(text)
    assert "did you mean train?" in explain("rayjob/trian", code=1)
    assert "pass -n with a namespace that you may read" in explain("-A", code=1)


@pytest.mark.slow
@pytest.mark.plane(real=["volcano"], flags=VOLCANO)
def test_volcanos_quota_its_holders_and_nodes_that_do_not_fit(ns, explain):
    ns.node(cpu="32")
    ns.node(cpu="32")
    ns.labels = small_queue(ns)
    ns.job("first", "serve")
    ns.in_ray("first")
    ns.job("second")
    says(ns, "second", "quota")
    ns.job("third")
    says(ns, "third", "quota")
    text = explain("rayjob/third", admin=True)
    assert "gang by volcano" in blocked(text)
    for words in ("asked: cpu 3500m", "free: cpu 500m", f"held by {ns.name}/ray-first-pg", "waiting ahead: 1"):
        assert words in text
    mine = explain("rayjob/third")
    assert f"waiting in Volcano queue {ns.name}" in mine
    assert "you may not read queues.scheduling.volcano.sh" in mine

    ns.labels = {}
    ns.job("lost", labels={"volcano.sh/queue-name": "nowhere"})
    ns.job("wide", groups=[group(replicas=1, template=template(cpu="40"))])
    says(ns, "wide", "cannot place")
    assert "Add nodes that fit" in explain("rayjob/wide")
    assert "Volcano queue nowhere does not exist" in explain("rayjob/lost", admin=True)


@pytest.mark.slow
@pytest.mark.plane(real=["volcano"], operator=False)
@pytest.mark.skipif(not shutil.which("kuberay-operator"), reason="kuberay-operator is not on PATH")
def test_it_explains_what_kuberay_runs(cluster, ns, explain):
    cluster.operator(*VOLCANO, command="kuberay-operator")
    ns.node()
    ns.labels = small_queue(ns)
    ns.job("first", "serve")
    ns.in_ray("first")
    ns.job("second")
    until("Volcano says why", lambda: "quota" in str(ns.events("ray-second-pg")))
    text = explain("rayjob/second", admin=True)
    assert "gang by volcano" in blocked(text)
    assert f"held by {ns.name}/ray-first-pg" in text
    assert f"waiting in Volcano queue {ns.name}" in explain("rayjob/second")
    assert "Nothing blocks it." in explain("rayjob/first")


@pytest.mark.slow
@pytest.mark.plane(real=["default-scheduler"])
def test_nodes_that_do_not_fit_are_named_in_the_schedulers_words(ns, explain):
    ns.node(cpu="4")
    ns.ray_cluster(groups=[group("big", 1, template=template(cpu="8"))])
    until("the scheduler says why", lambda: "Insufficient cpu" in str(ns.pods()))
    text = explain("raycluster/c")
    assert "big" in blocked(text)
    assert "(cpu 8, memory 1Gi) fits no node: 0/1 nodes are available: 1 Insufficient cpu" in text


@pytest.fixture
def kueue_knows_no_ray(monkeypatch):
    """Then it takes a RayJob's submitter for a Job in its own right."""
    setup = Path(rayop_kueue.__file__).with_name("local.yaml")
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as copy:
        copy.write(setup.read_text().replace(", externalFrameworks: [RayJob.v1.ray.io, RayCluster.v1.ray.io]", ""))
        copy.flush()
        changed = schedulers.load(Path(copy.name), "external")
    monkeypatch.setattr("support.plane.cluster.setup_of", lambda plugin: changed)


@pytest.mark.slow
@pytest.mark.plane(real=["kueue:external"], crds=[], private=True, flags=["--admission=kueue"])
def test_kueues_quota_a_missing_queue_and_a_suspended_submitter(kueue_knows_no_ray, ns, explain):
    quota = [{"name": "cpu", "nominalQuota": "4"}, {"name": "memory", "nominalQuota": "64Gi"}]
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": ns.name, "resources": quota}]}]
    ns.create({"kind": "ResourceFlavor", "metadata": {"name": ns.name}})
    spec = {"namespaceSelector": {}, "resourceGroups": groups}
    ns.create({"kind": "ClusterQueue", "metadata": {"name": ns.name}, "spec": spec})
    ns.create({"kind": "LocalQueue", "metadata": {"name": "q"}, "spec": {"clusterQueue": ns.name}})
    ns.job("first", labels={f"{KUEUE}/queue-name": "q"})
    until("Kueue suspends the submitter", lambda: dig(ns.get("Job", "first"), "spec.suspend"))
    ns.job("second", labels={f"{KUEUE}/queue-name": "q"})
    ns.job("lost", labels={f"{KUEUE}/queue-name": "nowhere"})
    says(ns, "second", "insufficient unused quota")

    text = explain("rayjob/second", admin=True)
    assert "admission by kueue" in blocked(text)
    for words in ("insufficient unused quota", "free: cpu 500m", f"held by {ns.name}/rayjob-first", "waiting ahead: 0"):
        assert words in text
    assert "insufficient unused quota" in explain("rayjob/second")
    assert "LocalQueue nowhere does not exist" in explain("rayjob/lost")
    text = explain("rayjob/first")
    assert "submittergroup" in blocked(text)
    assert "Kueue suspended the submitter Job" in text
