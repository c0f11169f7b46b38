"""Taking over from the real KubeRay and handing back, under the real schedulers. Nothing may restart."""

import shutil

import pytest

from support import GANG, dig, group, never, template, until
from support.queues import VOLCANO_GROUP, volcano_queue
from support.reading import bound, condition, uids

pytestmark = [
    pytest.mark.slow,
    pytest.mark.plane(operator=False),
    pytest.mark.skipif(not shutil.which("kuberay-operator"), reason="kuberay-operator is not on PATH"),
]
volcano, yunikorn = pytest.mark.plane(real=["volcano"]), pytest.mark.plane(real=["yunikorn"])
VOLCANO, YUNIKORN = "--batch-scheduler=volcano", "--batch-scheduler=yunikorn"
HASHED_BY = "ray.io/kuberay-version"


@pytest.fixture
def kuberay(cluster):
    """Starts KubeRay."""
    return lambda *flags, **options: cluster.operator(*flags, command="kuberay-operator", **options)


def stays(ns, *kinds, seconds=6):
    """No Ray pod, and no object of these kinds, comes or goes."""

    def present():
        objects = [*ns.pods(), *(obj for kind in kinds for obj in ns.all(kind))]
        return uids(obj for obj in objects if "deletionTimestamp" not in obj["metadata"])

    before = present()
    return lambda: never("something is made or deleted", lambda: present() ^ before, seconds)


def recorded(ns, *jobs):
    annotations = [dig(ns.get("RayJob", job), "metadata.annotations", {}) for job in jobs]
    return all("rayop.io/attempt" in each for each in annotations)


@volcano
def test_volcano_jobs_carry_on_through_takeover_and_return(cluster, ns, kuberay):
    ns.node()
    ns.labels = volcano_queue(ns)
    theirs = kuberay(VOLCANO)
    ns.job("a", "serve")
    first = ns.in_ray("a")
    ns.job("b", "serve")
    until("the second job's pods wait", lambda: len(ns.pods(of="b")) == 3)
    queued, unchanged = uids(ns.pods(of="b")), stays(ns, VOLCANO_GROUP, "RayCluster")
    groups = uids(ns.all(VOLCANO_GROUP))

    theirs.kill()
    ours = cluster.operator(VOLCANO)
    until("the wait has a reason", lambda: f"Volcano queue {ns.name}" in ns.status("b").get("message", ""))
    unchanged()
    ns.finish(first)
    assert ns.reaches("Complete", "a")["succeeded"] == 1
    second = ns.in_ray("b")
    assert uids(ns.pods(of="b")) == queued
    ns.job("c", "serve")
    until("a job of ours waits", lambda: len(ns.pods(of="c")) == 3 and not ns.pods(of="a"))
    until("the first job's group is released", lambda: len(uids(ns.all(VOLCANO_GROUP)) & groups) == 1)
    ns.delete("RayJob", "a")  # KubeRay would make an empty group for it
    until("the first job is gone", lambda: not ns.get("RayJob", "a"))
    queued, unchanged = uids(ns.pods(of="c")), stays(ns, VOLCANO_GROUP, "RayCluster")

    ours.kill()
    kuberay(VOLCANO)
    unchanged()
    ns.finish(second)
    ns.reaches("Complete", "b")
    ns.in_ray("c")
    assert uids(ns.pods(of="c")) == queued
    assert len(ns.ray.runs) == 3


@volcano
def test_the_groups_that_kuberay_left_behind_are_released(cluster, ns, kuberay):
    ns.node()
    theirs = kuberay(VOLCANO)
    ns.job("done", mode="HTTPMode")
    ns.ray_cluster()
    ns.ready()
    ns.edit("RayCluster", "c", suspend=True)
    ns.reaches("Complete", "done")
    until("no pod is left", lambda: not ns.pods() and ns.status("c", "RayCluster")["state"] == "suspended")
    assert {found["metadata"]["name"] for found in ns.all(VOLCANO_GROUP)} == {"ray-done-pg", "ray-c-pg"}

    theirs.kill()
    cluster.operator(VOLCANO)

    until("both are gone", lambda: not ns.all(VOLCANO_GROUP))
    assert ns.status("done")["jobDeploymentStatus"] == "Complete"


@volcano
def test_a_recreate_cluster_restarts_in_neither_direction_and_still_follows_edits(cluster, ns, kuberay):
    def hashed_by():
        return {pod["metadata"]["annotations"].get(HASHED_BY) for pod in ns.pods("head")}

    ns.node()
    theirs = kuberay(VOLCANO)
    ns.ray_cluster(upgradeStrategy={"type": "Recreate"}, enableInTreeAutoscaling=True)
    ns.ready()
    version, unchanged = hashed_by(), stays(ns, VOLCANO_GROUP, "Service", "Role", seconds=4)

    theirs.kill()
    ours = cluster.operator(VOLCANO)
    until("the head has our stamp", lambda: hashed_by() == {"rayop-1"})
    unchanged()
    old = uids(ns.pods())
    ns.edit("RayCluster", "c", workerGroupSpecs=[group(template=template(cpu="2"))])
    until("all pods are new", lambda: len(uids(ns.running()) - old) == 3)
    ns.ready()
    unchanged = stays(ns, VOLCANO_GROUP, "Service", "Role")

    ours.kill()
    kuberay(VOLCANO)
    until("the head has KubeRay's stamp", lambda: hashed_by() == version)
    unchanged()


@volcano
def test_the_two_operators_serve_different_namespaces_side_by_side(cluster, ns, kuberay):
    other = cluster.namespace()
    ns.node()
    leases = "--leader-election-namespace=default"
    kuberay(VOLCANO, leases, f"--watch-namespace={other.name}", elect=True)
    cluster.operator(VOLCANO, leases, f"--watch-namespace={ns.name}", elect=True)
    try:
        for each in (ns, other):
            each.job()
        for each in (ns, other):
            each.reaches("Complete")
            assert (len(each.ray.runs), len(each.pods(ever=True))) == (1, 3)
        assert (recorded(ns, "j"), recorded(other, "j")) == (True, False)
    finally:
        other.close()


@yunikorn
def test_yunikorn_jobs_keep_their_applications_through_takeover_and_return(cluster, ns, kuberay):
    def submit(name):
        labels = {"yunikorn.apache.org/app-id": f"{ns.name}-{name}", "yunikorn.apache.org/queue": "root.small"}
        ns.job(name, "serve", labels=GANG | labels)

    def applications(name):
        mine = [pod for pod in ns.submitters() if pod["metadata"]["labels"]["job-name"] == name]
        return {pod["metadata"]["labels"]["applicationId"] for pod in [*ns.pods(of=name), *mine]}

    ns.node()
    theirs = kuberay(YUNIKORN)
    submit("a")
    first = ns.in_ray("a")
    submit("b")
    until("the second job's pods wait", lambda: len(ns.pods(of="b")) == 3)
    queued, unchanged = uids(ns.pods(of="b")), stays(ns, "RayCluster")

    theirs.kill()
    ours = cluster.operator(YUNIKORN)
    until("it is taken over", lambda: recorded(ns, "a"))
    unchanged()
    assert not bound(ns.pods(of="b"))
    ns.finish(first)
    second = ns.in_ray("b")
    assert (uids(ns.pods(of="b")), applications("b")) == (queued, {f"{ns.name}-b"})
    submit("c")
    until("a job of ours waits", lambda: len(ns.pods(of="c")) == 3 and not ns.pods(of="a"))
    queued, unchanged = uids(ns.pods(of="c")), stays(ns, "RayCluster")

    ours.kill()
    kuberay(YUNIKORN)
    unchanged()
    ns.finish(second)
    ns.in_ray("c")
    assert (uids(ns.pods(of="c")), applications("c")) == (queued, {f"{ns.name}-c"})
    assert len(ns.ray.runs) == 3


@yunikorn
def test_a_replacement_pod_joins_the_application_that_kuberay_began(cluster, ns, kuberay):
    ns.node()
    theirs = kuberay(YUNIKORN)
    ns.ray_cluster(labels=GANG | {"yunikorn.apache.org/app-id": ns.name})
    ns.ready()
    theirs.kill()
    cluster.operator(YUNIKORN)
    old = uids(ns.pods())

    ns.fail(ns.pods("worker")[0])

    until("it is replaced", lambda: len(uids(ns.running()) - old) == 1)
    assert {pod["metadata"]["labels"]["applicationId"] for pod in ns.pods(ever=True)} == {ns.name}
    assert condition(ns.get("RayCluster", "c"), "RayClusterProvisioned")
