"""The plugin under the real Kueue, with manageJobsWithoutQueueName on: following it, and with Workloads of its own."""

from pathlib import Path

import pytest

import rayop_kueue
from rayop.local import schedulers
from support import cluster_spec, dig, group, never, template, until
from support.plane.cluster import needs_our_crds
from support.queues import KUEUE_WORKLOAD, VOLCANO_GROUP, kueue_queue
from support.reading import bound, condition, says, states

pytestmark = [pytest.mark.slow, pytest.mark.plane(flags=["--admission=kueue"])]
ELASTIC = {"kueue.x-k8s.io/elastic-job": "true"}
external = pytest.mark.plane(real=["kueue:external", "volcano"])


def workload(ns, job):
    mine = (wl for wl in ns.all(KUEUE_WORKLOAD) if dig(wl, "metadata.ownerReferences.0.name") == job)
    return next(mine, None)


def autoscaled_job(ns, name, *groups, **fields):
    spec = cluster_spec(list(groups), enableInTreeAutoscaling=True)
    ns.job(name, "serve", mode="HTTPMode", rayClusterSpec=spec, annotations=ELASTIC, **fields)


def scale(ns, job, replicas):
    change = {"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": replicas}
    ns.patch("RayCluster", ns.status(job)["rayClusterName"], [change])


class EitherWay:
    def test_quota_is_handed_on_and_the_submitter_is_not_held(self, ns):
        ns.labels = kueue_queue(ns, nodeLabels={"pool": "spot"})
        ns.job("first", "serve")
        running = ns.in_ray("first")
        until("Kueue knows that it is up", lambda: condition(workload(ns, "first"), "PodsReady"))
        assert {pod["spec"]["nodeSelector"]["pool"] for pod in ns.all("Pod")} == {"spot"}
        ns.job("second")
        says(ns, "insufficient unused quota for cpu", "second")
        assert not ns.pods(of="second", ever=True)

        ns.finish(running)

        ns.reaches("Complete", "second")
        assert [pod["status"]["phase"] for pod in ns.submitters(ever=True)] == ["Succeeded"] * 2
        for name in ("first", "second"):
            assert not any(job["spec"].get("suspend") for _, job in ns.history("Job", name))

    def test_a_preempted_job_keeps_its_quota_until_its_pods_are_gone_and_then_queues_again(self, ns):
        ns.labels = kueue_queue(ns)
        ns.create({"kind": "WorkloadPriorityClass", "metadata": {"name": ns.name}, "value": 1000})
        ns.job("low", "serve")
        ns.in_ray("low")

        with ns.lingering(ns.pods("worker")[:1]):
            ns.job("high", "serve", labels={"kueue.x-k8s.io/priority-class": ns.name})
            ns.reaches("Suspending", "low")
            never("the two overlap", lambda: ns.pods(of="high"))

        running = ns.in_ray("high")
        says(ns, "Kueue queue q", "low")
        ns.finish(running)
        ns.finish(ns.in_ray("low"))
        assert ns.reaches("Complete", "low")["failed"] == 0
        assert "Retrying" not in states(ns, "low")

    def test_a_job_that_is_preempted_while_it_waits_to_grow_stops_and_runs_again(self, ns):
        ns.labels = kueue_queue(ns)
        ns.create({"kind": "WorkloadPriorityClass", "metadata": {"name": ns.name}, "value": 1000})
        autoscaled_job(ns, "low", group())
        ns.in_ray("low")
        scale(ns, "low", 3)
        says(ns, "insufficient unused quota for cpu", "low")

        ns.job("high", "serve", labels={"kueue.x-k8s.io/priority-class": ns.name})

        running = ns.in_ray("high")
        until("the preempted job has no pods", lambda: not ns.pods(of="low"))
        says(ns, "Kueue queue q", "low")
        never("it runs with no quota", lambda: ns.pods(of="low"), seconds=3)
        ns.finish(running)
        until("it runs again", lambda: len(ns.ray.runs) == 3)
        ns.finish(ns.in_ray("low"))
        assert ns.reaches("Complete", "low")["failed"] == 0

    def test_a_missing_queue_is_named(self, ns):
        ns.job(labels={"kueue.x-k8s.io/queue-name": "q"})
        says(ns, "LocalQueue q does not exist")
        kueue_queue(ns)
        ns.reaches("Complete")


@pytest.mark.plane(real=["kueue:built-in"])
class TestBuiltIn(EitherWay):
    @needs_our_crds  # KubeRay's refuse the null
    def test_the_null_that_its_webhook_writes_for_no_start_parameters_is_accepted_and_dropped(self, ns):
        workers = {"groupName": "g", "replicas": 1, "template": template()}
        ns.ray_cluster(groups=[workers], labels=kueue_queue(ns))
        ns.ready(pods=2)
        assert "rayStartParams" not in ns.read("RayCluster", "c")["spec"]["workerGroupSpecs"][0]


@external
class TestOwnWorkload(EitherWay):
    def test_a_scale_up_beyond_the_admission_is_held_until_it_queues_again(self, ns):
        ns.ray_cluster(labels=kueue_queue(ns))
        ns.ready()

        ns.edit("RayCluster", "c", workerGroupSpecs=[group(replicas=3)])
        says(ns, "more than Kueue admitted", "c")
        assert len(ns.pods(ever=True)) == 3

        ns.edit("RayCluster", "c", suspend=True)
        until("it is suspended", lambda: ns.status("c", "RayCluster").get("state") == "suspended")
        ns.edit("RayCluster", "c", suspend=False)
        ns.ready(pods=4)

    def test_kueue_charges_a_pod_what_it_requests_and_judges_each_container_by_the_limit_range(self, ns):
        limits = {"type": "Container", "max": {"cpu": "1"}, "defaultRequest": {"cpu": "100m"}}
        ns.create({"kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": [limits]}})
        ns.create({"kind": "PriorityClass", "metadata": {"name": ns.name}, "value": 70})
        head = template(priorityClassName=ns.name)
        limited = {"name": "limited", "image": "log", "resources": {"limits": {"cpu": "500m"}}}
        head["spec"]["containers"] += [limited, {"name": "bare", "image": "log"}]
        ns.ray_cluster(labels=kueue_queue(ns), groups=[], head={"template": head})
        ns.ready(pods=1)
        assert dig(workload(ns, "c"), "status.admission.podSetAssignments.0.resourceUsage.cpu") == "1600m"
        assert dig(workload(ns, "c"), "spec.priority") == 70

    def test_the_time_limit_runs_on_when_it_grows_and_an_empty_group_needs_no_quota(self, ns):
        labels = kueue_queue(ns, "8") | {"kueue.x-k8s.io/max-exec-time-seconds": "30"}
        autoscaled_job(ns, "j", group(), group("gpu", 0, template=template(gpus=1)), labels=labels)
        ns.in_ray()
        never("it is evicted early", lambda: not ns.pods(), seconds=2)
        scale(ns, "j", 3)
        until("it has grown", lambda: len(ns.running("worker")) == 3)
        until("the first slice is gone", lambda: len(ns.all(KUEUE_WORKLOAD)) == 1)
        assert dig(workload(ns, "j"), "status.accumulatedPastExecutionTimeSeconds") >= 2
        says(ns, "deactivated")
        until("its pods are gone", lambda: not ns.pods())


@pytest.fixture
def kueue_queues_pods(monkeypatch, tmp_path):
    """Kueue with its pod integration on, and manageJobsWithoutQueueName off."""
    text = Path(rayop_kueue.__file__).with_name("local.yaml").read_text()
    text = text.replace("[batch/job], external", "[batch/job, pod], external").replace(
        "QueueName: true", "QueueName: false"
    )
    (tmp_path / "local.yaml").write_text(text)
    setup = schedulers.load(tmp_path / "local.yaml", "external")
    webhooks = next(obj for obj in setup.program_objects if obj["kind"] == "MutatingWebhookConfiguration")["webhooks"]
    client = {"service": {**webhooks[0]["clientConfig"]["service"], "path": "/mutate--v1-pod"}}
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]
    webhooks.append({**webhooks[0], "name": "pod.mutate.kueue.x-k8s.io", "clientConfig": client, "rules": rules})
    monkeypatch.setattr("support.plane.cluster.setup_of", lambda plugin: setup)


@pytest.mark.plane(real=["kueue:external"], crds=[], private=True, operator=False)
def test_a_job_in_the_default_queue_is_not_queued_again_pod_by_pod(kueue_queues_pods, cluster, ns):
    kueue_queue(ns)
    ns.create({"kind": "LocalQueue", "metadata": {"name": "default"}, "spec": {"clusterQueue": ns.name}})
    stranger = ns.create({"kind": "Pod", "metadata": {"name": "stranger"}, **template("100m")})
    assert stranger["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "default"
    (config := cluster.folder / "rayop.yaml").write_text("admission: kueue\nplugins: {kueue: {defaultQueue: q}}")
    cluster.operator(f"--config={config}")

    ns.job()

    ns.reaches("Complete")
    assert {dig(wl, "metadata.ownerReferences.0.name") for wl in ns.ever(KUEUE_WORKLOAD)} == {"stranger", "j"}


@external
@pytest.mark.plane(flags=["--admission=kueue", "--batch-scheduler=volcano"])
def test_kueue_says_when_and_volcano_says_where(ns):
    ns.node()
    ns.labels = kueue_queue(ns, nodeLabels={"pool": "spot"})
    ns.job("first", "serve")
    says(ns, "Volcano cannot place the gang", "first")
    ns.job("second")
    says(ns, "insufficient unused quota", "second")
    assert [found["metadata"]["name"] for found in ns.ever(VOLCANO_GROUP)] == ["ray-first-pg"]
    assert not bound(ns.pods())

    spot = ns.node(labels={"pool": "spot"})["metadata"]["name"]
    ns.finish(ns.in_ray("first"))

    ns.reaches("Complete", "second")
    assert {pod["spec"]["nodeName"] for pod in ns.ever("Pod")} == {spot}
    until("no gang is left", lambda: not ns.all(VOLCANO_GROUP))
