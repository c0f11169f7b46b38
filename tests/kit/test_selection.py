"""Which plugin serves a workload, and what happens when a name that it wants is taken."""

import pytest

import rayop_kai
import rayop_scheduler_plugins
import rayop_volcano
import rayop_yunikorn
from rayop.api import kinds
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template
from rayop_volcano.api import POD_GROUP

PICK = "ray.io/scheduler-name"
LEAVE = {"alsoEnabled": ["default"]}


@pytest.fixture
def k8s():
    return Harness(rayop_volcano, rayop_yunikorn)


def schedulers(k8s):
    return [pod["spec"].get("schedulerName", "default-scheduler") for pod in k8s.pods()]


def scale(k8s, cluster, replicas):
    k8s.patch(cluster, {"spec": {"workerGroupSpecs": [group(replicas=replicas)]}})


@pytest.mark.parametrize(
    ("labels", "scheduler"),
    [({}, "volcano"), ({PICK: "yunikorn"}, "yunikorn"), ({PICK: "default"}, "default-scheduler")],
)
def test_a_workload_gets_the_default_picks_another_or_opts_out_with_leave(labels, scheduler):
    k8s = Harness(rayop_volcano, rayop_yunikorn, config=LEAVE)
    k8s.add(ray_job(labels=labels))
    assert schedulers(k8s) == [scheduler] * 4
    assert len(k8s.all(POD_GROUP)) == (scheduler == "volcano")


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_name_that_is_not_enabled_holds_the_workload_and_lists_the_enabled_ones(k8s, workload):
    k8s.add(it := workload("it", labels={PICK: "kai"}))
    assert not k8s.pods()
    assert all(words in k8s.message("it") for words in ("'kai'", "volcano, yunikorn"))
    k8s.patch(it, {"metadata": {"labels": {PICK: "yunikorn"}}})
    assert (set(schedulers(k8s)), k8s.message("it")) == ({"yunikorn"}, "")


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
@pytest.mark.parametrize("name", ["default", "default-scheduler", ""])
def test_the_stock_scheduler_needs_the_operators_leave(k8s, workload, name):
    k8s.add(workload("it", labels={PICK: name}))
    assert not k8s.pods()
    assert k8s.message("it").endswith(f"names {name!r}, which is not enabled: use one of volcano, yunikorn")


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_workload_that_opted_out_before_that_needed_leave_keeps_its_pods_and_heals(k8s, workload):
    k8s.plugins.default = ""
    k8s.add(workload("it", labels={PICK: "default"}))
    pods = k8s.pods()
    k8s.plugins.default = "volcano"
    k8s.restart()
    assert k8s.pods() == pods
    k8s.delete(k8s.pods("workers")[0])
    assert schedulers(k8s) == ["default-scheduler"] * len(pods)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("plugin", "scheduler"),
    [
        (rayop_volcano, "volcano"),
        (rayop_yunikorn, "yunikorn"),
        (rayop_kai, "kai-scheduler"),
        (rayop_scheduler_plugins, "scheduler-plugins-scheduler"),
    ],
)
def test_no_template_picks_another_scheduler(plugin, scheduler, shared):
    k8s, stock = Harness(plugin), template(schedulerName="default-scheduler")
    templates = {"head": stock, "groups": [group(template=stock)]}
    if shared:
        k8s.add(ray_cluster(**templates))
        templates = {"clusterSelector": {"ray.io/cluster": "cluster"}}
    k8s.add(ray_job(submitterPodTemplate=stock, **templates))
    assert schedulers(k8s) == [scheduler] * 4


@pytest.mark.parametrize(
    ("pod_set", "fields"),
    [
        ("headgroup", {"head": template(nodeName="big")}),
        ("workers", {"groups": [group(template=template(nodeName="big"))]}),
        ("submittergroup", {"submitterPodTemplate": template(nodeName="big")}),
    ],
)
def test_a_template_that_names_its_node_needs_the_same_leave(k8s, pod_set, fields):
    k8s.add(ray_job(**fields))
    assert (k8s.pods(), k8s.all(POD_GROUP)) == ([], [])
    assert f"the template of {pod_set} sets nodeName" in k8s.message()
    lenient = Harness(rayop_volcano, config=LEAVE)
    lenient.add(ray_job(**fields))
    assert lenient.state() == "Running"


@pytest.mark.parametrize("ended", [False, True])
def test_a_node_that_is_named_later_adds_no_pod_and_costs_none(k8s, ended):
    k8s.add(ray_job(mode="HTTPMode", shutdownAfterJobFinishes=False))
    if ended:
        k8s.finish()
    pods = k8s.pods()
    pinned = group(replicas=8, template=template(nodeName="big"))
    k8s.patch(k8s.one("RayCluster"), {"spec": {"workerGroupSpecs": [pinned]}})
    assert (k8s.pods(), len(k8s.all(POD_GROUP))) == (pods, 1)


def test_a_template_cannot_tell_yunikorn_to_ignore_its_pods():
    k8s, ignore = Harness(rayop_yunikorn), "yunikorn.apache.org/ignore-application"
    k8s.add(ray_cluster(head=template(annotations={ignore: "true"})))
    assert k8s.pods("headgroup")[0]["metadata"]["annotations"][ignore] == "false"


def test_a_workload_that_has_pods_keeps_its_plugin_whatever_it_then_names(k8s):
    k8s.add(cluster := ray_cluster())
    k8s.patch(cluster, {"metadata": {"labels": {PICK: "kai"}}})
    scale(k8s, cluster, 3)
    assert (schedulers(k8s), k8s.message("cluster")) == (["volcano"] * 4, "")


def test_a_plugin_whose_crd_is_missing_holds_only_its_own_workloads_until_it_arrives(k8s):
    k8s.withhold(POD_GROUP, "the CRD podgroups.scheduling.volcano.sh is not installed")
    k8s.add(ray_job("held"), ray_job("other", labels={PICK: "yunikorn"}))
    assert "podgroups.scheduling.volcano.sh" in k8s.message("held")
    assert (k8s.state("other"), set(schedulers(k8s))) == ("Running", {"yunikorn"})
    k8s.withhold(POD_GROUP, "")
    assert k8s.state("held") == "Running"


def test_changing_the_default_moves_a_workload_only_once_its_pods_are_gone(k8s):
    k8s.add(cluster := ray_cluster())
    k8s.plugins.default = "yunikorn"
    scale(k8s, cluster, 3)
    assert schedulers(k8s) == ["volcano"] * 4
    assert k8s.one(POD_GROUP)["spec"]["minMember"] == 4
    k8s.patch(cluster, {"spec": {"suspend": True}})
    k8s.patch(cluster, {"spec": {"suspend": False}})
    assert (schedulers(k8s), k8s.all(POD_GROUP)) == (["yunikorn"] * 4, [])


@pytest.mark.parametrize(("plugin", "name"), [(rayop_volcano, "ray-x-pg"), (rayop_scheduler_plugins, "x")])
def test_a_gang_takes_a_suffixed_name_when_its_own_is_someone_elses_and_keeps_it(plugin, name):
    k8s = Harness(plugin)
    k8s.add(manifest(plugin.POD_GROUP, name, spec={"minMember": 9}))
    theirs = k8s.one(plugin.POD_GROUP)
    k8s.add(ray_job("x", mode="HTTPMode", labels={"ray.io/gang-scheduling-enabled": "true"}))
    untouched, ours = k8s.all(plugin.POD_GROUP)
    assert untouched == theirs
    assert ours["metadata"]["name"].startswith(f"{name}-")
    for meta in (pod["metadata"] for pod in k8s.pods()):
        assert ours["metadata"]["name"] in (*meta["labels"].values(), *meta["annotations"].values())
    k8s.delete(theirs)
    assert (k8s.state("x"), k8s.all(plugin.POD_GROUP)) == ("Running", [ours])


def test_a_job_and_a_cluster_of_one_name_have_a_gang_each(k8s):
    k8s.add(ray_cluster("x", groups=[]), ray_job("x"))
    sizes = {gang["metadata"]["ownerReferences"][0]["kind"]: gang["spec"]["minMember"] for gang in k8s.all(POD_GROUP)}
    assert sizes == {"RayCluster": 1, "RayJob": 3}
    assert k8s.state("x") == "Running"


def test_a_job_does_without_its_service_when_the_name_is_someone_elses(k8s):
    k8s.add(manifest(kinds.SERVICE, "job-head-svc", labels={"ray.io/originated-from-crd": "RayService"}, spec={}))
    theirs = k8s.one("Service")
    k8s.add(ray_job())
    k8s.finish()
    assert (k8s.state(), k8s.one("Service", "job-head-svc")) == ("Complete", theirs)
