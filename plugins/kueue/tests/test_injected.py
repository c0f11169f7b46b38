"""What webhooks add to pods is charged. The base cluster is three pods of 1 CPU, and each gets a proxy of 500m."""

import json

import pytest

import rayop_kueue
from rayop import Decision, Declaration, Resources, Verdict, hookimpl, pod_requests
from rayop.kube.errors import ApiError
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_kueue.api import LOCAL_QUEUE, WORKLOAD
from support.kueue import admit

QUEUED = {"kueue.x-k8s.io/queue-name": "q"}


class Mesh:
    """The API server's admission of pods."""

    def __init__(self, *plugins):
        self.k8s = Harness(*plugins or [rayop_kueue])
        self.k8s._server.webhooks.append(self.review)
        self.k8s.add(manifest(LOCAL_QUEUE, "q"))
        self.dry_runs = 0
        self.refuses = lambda pod, dry: False

    def review(self, pod):
        if pod["kind"] != "Pod":
            return pod
        dry = "name" not in pod["metadata"]
        self.dry_runs += dry
        account = pod["spec"].get("serviceAccountName")
        accounts = [each["metadata"]["name"] for each in self.k8s.all("ServiceAccount")]
        if self.refuses(pod, dry) or account not in (None, *accounts):
            raise ApiError(403, "the pod is refused", "Forbidden")
        cpu = pod["metadata"].get("annotations", {}).get("proxy-cpu", "500m")
        proxy = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": cpu}}}
        return pod | {"spec": pod["spec"] | {"containers": pod["spec"]["containers"] + [proxy]}}

    def charged(self):
        entries = self.k8s.one(WORKLOAD)["spec"]["podSets"]
        return cpus(pod_requests(entry["template"]["spec"]) * entry["count"] for entry in entries)

    def running(self):
        return cpus(pod_requests(pod["spec"]) for pod in self.k8s.pods())


def cpus(requests):
    return sum(requests, Resources({"cpu": 0}))["cpu"].milli / 1000


@pytest.fixture
def mesh():
    return Mesh()


@pytest.mark.parametrize(
    ("workload", "templates", "total"),
    [
        (ray_cluster(labels=QUEUED), 2, 4.5),
        (ray_job(labels=QUEUED), 3, 5.5),
        (ray_job(labels=QUEUED, mode="SidecarMode"), 2, 5),
        (
            ray_cluster(
                labels=QUEUED, annotations={"kueue.x-k8s.io/elastic-job": "true"}, enableInTreeAutoscaling=True
            ),
            2,
            5,
        ),
    ],
)
def test_the_first_request_is_for_what_will_run_at_one_dry_run_for_each_template(mesh, workload, templates, total):
    mesh.k8s.add(workload)
    (first,) = [obj for obj in mesh.k8s.created if obj["kind"] == "Workload"]
    assert (mesh.charged(), first["spec"]) == (total, mesh.k8s.one(WORKLOAD)["spec"])
    admit(mesh.k8s)
    assert (mesh.running(), mesh.dry_runs) == (total, templates)


def test_a_workload_that_is_not_queued_costs_no_dry_run(mesh):
    mesh.k8s.add(ray_job())
    assert (mesh.k8s.state(), mesh.dry_runs) == ("Running", 0)


@pytest.mark.parametrize("admitted", [False, True])
def test_a_restart_changes_no_request(mesh, admitted):
    mesh.k8s.add(ray_job(labels=QUEUED))
    if admitted:
        admit(mesh.k8s)
    workload, pods = mesh.k8s.one(WORKLOAD), mesh.k8s.pods()
    mesh.k8s.restart()
    assert (mesh.k8s.one(WORKLOAD), mesh.k8s.pods()) == (workload, pods)
    assert mesh.dry_runs == (3 if admitted else 6)


def test_a_lost_pod_is_replaced_after_a_restart(mesh):
    mesh.k8s.add(ray_cluster(labels=QUEUED))
    admit(mesh.k8s)
    mesh.k8s.restart()
    mesh.k8s.delete(mesh.k8s.pods("workers")[0])
    assert (mesh.running(), mesh.charged()) == (4.5, 4.5)


def test_a_missing_service_account_neither_holds_the_request_nor_hides_the_proxy(mesh):
    mesh.k8s.add(ray_cluster(labels=QUEUED, groups=[group(template=template(serviceAccountName="later"))]))
    assert mesh.charged() == 4.5
    admit(mesh.k8s)
    assert "the pod is refused" in mesh.k8s.message("cluster")
    mesh.k8s.add({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "later", "namespace": "default"}})
    mesh.k8s.advance(60)
    assert mesh.running() == 4.5


def test_a_job_runs_where_every_dry_run_is_refused(mesh):
    mesh.refuses = lambda pod, dry: dry
    mesh.k8s.add(ray_job(labels=QUEUED))
    admit(mesh.k8s)
    mesh.k8s.finish()
    assert mesh.k8s.state() == "Complete"


@pytest.mark.parametrize("workload", [ray_cluster(labels=QUEUED), ray_job(labels=QUEUED, mode="HTTPMode")])
@pytest.mark.parametrize("refused", [{"head", "worker"}, {"worker"}])
def test_pods_that_are_refused_until_after_admission_queue_again_at_their_real_size(mesh, workload, refused):
    mesh.refuses = lambda pod, dry: pod["metadata"]["labels"]["ray.io/node-type"] in refused
    mesh.k8s.add(workload)
    admit(mesh.k8s)
    assert mesh.charged() < 4.5
    mesh.refuses = lambda pod, dry: False
    mesh.k8s.advance(60)
    assert (mesh.charged(), mesh.running()) == (4.5, 0)
    admit(mesh.k8s)
    assert mesh.running() == 4.5


def test_an_annotation_that_enlarges_the_proxy_after_admission_makes_no_pod(mesh):
    mesh.k8s.add(cluster := ray_cluster(labels=QUEUED))
    admit(mesh.k8s)
    greedy = group(template=template(annotations={"proxy-cpu": "64"}))
    mesh.k8s.patch(cluster, {"spec": {"workerGroupSpecs": [greedy]}})
    mesh.k8s.delete(mesh.k8s.pods("workers")[0])
    assert mesh.running() == 3
    assert "more than Kueue admitted" in mesh.k8s.message("cluster")


def test_a_workload_that_was_admitted_before_proxies_were_counted_keeps_its_admission(mesh):
    mesh.k8s.add(ray_cluster(labels=QUEUED))
    admit(mesh.k8s)
    entries = [
        {"name": name, "count": count, "template": template(memory=memory, annotations={"rayop.io/requests": size})}
        for name, count, memory in (("headgroup", 1, "2Gi"), ("workers", 2, "1Gi"))
        for size in [json.dumps({"cpu": "1", "memory": memory})]
    ]
    mesh.k8s.patch(mesh.k8s.one(WORKLOAD), {"spec": {"podSets": entries}})
    mesh.k8s.restart()
    mesh.k8s.delete(mesh.k8s.pods("workers")[0])
    assert (mesh.running(), mesh.k8s.one(WORKLOAD)["spec"]["podSets"]) == (4.5, entries)


def test_a_plugin_that_shares_something_out_grants_what_will_run():
    class Budget:
        @hookimpl
        def declare(self):
            return Declaration(name="budget", api=1, role="admission", shares_out=True)

        @hookimpl
        def on_submission(self, workload):
            fits = cpus([workload.requests]) <= 4
            return Decision() if fits else Decision(verdict=Verdict.HOLD, reason=f"{workload.requests} is too much")

    mesh = Mesh(Budget())
    mesh.k8s.add(ray_cluster())
    assert (mesh.running(), mesh.k8s.message("cluster")) == (0, "cpu 4500m, memory 4Gi is too much")
