"""A service that needs no second cluster: its start, its edits in place, and what goes wrong around it."""

import json

import pytest

import rayop_kueue
from rayop.kube.kinds import condition, dig
from rayop.offline import address
from rayop.testing.standins import set_pod
from simulation.serve import BROKEN, label, probes_the_proxy
from simulation.shop import NEW, OLD, Shop, apps, config, elastic, group, template

REFUSED = json.dumps({"applications": [{"name": "shop"}]})


def test_it_comes_up_and_then_costs_no_write_and_one_poll_in_ten_seconds():
    shop = Shop().opens()
    shop.run(30)
    writes, gets = shop.op.transport.writes, shop.serve.gets

    shop.run(100)

    assert (shop.op.transport.writes, shop.serve.gets, len(shop.serve.puts)) == (writes, gets + 10, 1)
    assert (shop.status["serviceStatus"], shop.status["numServeEndpoints"]) == ("Running", 3)
    deployments = dig(shop.status, "activeServiceStatus.applicationStatuses.shop.serveDeploymentStatuses")
    assert deployments == {"Till": {"status": "HEALTHY"}}
    assert shop.has("ApplicationsHealthy") and not shop.has("Waiting")


def test_a_new_operator_writes_nothing_and_sends_no_config_again():
    shop = Shop().opens()
    writes = shop.op.transport.writes

    shop.op.restart()
    shop.run(30)

    assert (shop.op.transport.writes, len(shop.serve.puts)) == (writes, 1)


def test_a_worker_that_hosts_no_replica_keeps_neither_the_service_nor_its_queue_waiting():
    labels = {"kueue.x-k8s.io/queue-name": "team"}
    shop = Shop(rayop_kueue, labels=labels, rayClusterConfig=config(groups=[group(replicas=3)])).opens()

    assert shop.status["numServeEndpoints"] == 3  # the head, and the two workers that have a replica
    assert condition(shop.server.all("Workload")[0], "PodsReady")


def test_the_serve_config_sizes_and_added_groups_reach_the_running_cluster():
    shop = Shop().opens()

    shop.edit(serveConfigV2=apps("two"), rayClusterConfig=config(groups=[group(replicas=3), group(name="extra")]))
    shop.settles(OLD, "two")
    shop.run(5)

    assert (len(shop.made("RayCluster")), len(shop.made("Pod")), len(shop.pods())) == (1, 6, 6)
    assert shop.clusters()[shop.active]["metadata"]["annotations"]["ray.io/num-worker-groups"] == "2"
    assert None not in shop.heard


def test_under_autoscaling_the_bounds_are_applied_and_replicas_is_left_to_ray():
    shop = Shop(rayClusterConfig=elastic()).opens()
    shop.stalled.add("autoscale")

    shop.edit(rayClusterConfig={"workerGroupSpecs": [group(replicas=1, maxReplicas=20)]})
    shop.run(5)

    workers = shop.clusters()[shop.active]["spec"]["workerGroupSpecs"][0]
    assert (workers["replicas"], workers["maxReplicas"]) == (2, 20)


def test_what_someone_else_sets_on_the_cluster_stays_until_the_config_changes_that_field():
    shop = Shop().opens()
    cluster = shop.clusters()[shop.active]
    shop.server.patch(address(cluster), {"spec": {"workerGroupSpecs": [group(replicas=4)]}})
    tolerant = template(tolerations=[{"operator": "Exists"}])

    shop.edit(rayClusterConfig=config(groups=[group(template=tolerant)]))
    shop.run(5)

    assert shop.clusters()[shop.active]["spec"]["workerGroupSpecs"] == [group(replicas=4, template=tolerant)]


def test_labels_and_annotations_follow_the_service_and_those_of_others_stay():
    shop = Shop(labels={"a": "1", "b": "1"}, annotations={"c": "1"}).opens()
    shop.server.patch(address(shop.clusters()[shop.active]), {"metadata": {"labels": {"theirs": "1"}}})

    shop.edit_metadata(labels={"a": "2", "b": None}, annotations={"c": None})
    shop.run(3)

    meta = shop.clusters()[shop.active]["metadata"]
    assert {key: text for key, text in meta["labels"].items() if "/" not in key} == {"a": "2", "theirs": "1"}
    assert "c" not in meta["annotations"]


def test_an_edit_of_the_serve_service_is_applied_and_a_renamed_one_is_not_left_behind():
    shop = Shop(serveService={"metadata": {"annotations": {"timeout": "60"}}}).opens()

    shop.edit(serveService={"metadata": {"annotations": {"timeout": "600"}}, "spec": {"type": "NodePort"}})
    shop.run(2)
    made = shop.get("Service", "shop-serve-svc")
    assert (made["metadata"]["annotations"]["timeout"], made["spec"]["type"]) == ("600", "NodePort")

    shop.edit(serveService={"metadata": {"name": "front"}})
    shop.run(2)
    assert shop.answers() == {(OLD, "one")} and shop.get("Service", "shop-serve-svc") is None


def test_a_strangers_service_of_the_same_name_is_left_alone_and_named():
    shop = Shop()
    meta = {"name": "shop-serve-svc", "namespace": "ns"}
    stranger = shop.server.put({"apiVersion": "v1", "kind": "Service", "metadata": meta, "spec": {}})

    shop.until(lambda: "Service shop-serve-svc" in shop.says("Waiting"))

    assert shop.get("Service", "shop-serve-svc") == stranger and not shop.has("Ready")


def test_the_head_is_an_endpoint_unless_it_is_excluded():
    shop = Shop().opens()
    assert label(shop.pods(role="head")[0], "serve") == "true"

    shop.edit(excludeHeadPodFromServeSvc=True)
    shop.run(4)

    assert (label(shop.pods(role="head")[0], "serve"), shop.status["numServeEndpoints"]) == ("false", 2)


def test_workers_that_will_have_no_proxy_are_not_probed_for_one_and_get_no_request():
    shop = Shop(serveConfigV2=apps(proxy_location="HeadOnly")).opens()

    assert [(label(pod, "serve"), probes_the_proxy(pod)) for pod in shop.pods(role="worker")] == [("false", False)] * 2
    assert shop.status["numServeEndpoints"] == 1


@pytest.mark.parametrize("how", ["deleted", "restarted"])
def test_a_lost_head_gets_its_applications_again(how):
    shop = Shop().opens()
    head = shop.pods(role="head")[0]

    if how == "deleted":
        shop.server.delete(address(head))
    else:
        set_pod(shop.server, head, "Running", restarts=1)

    assert shop.answers() == {None}
    shop.until(lambda: shop.answers() == {(OLD, "one")}, seconds=8)
    assert len(shop.made("RayCluster")) == 1


def test_what_a_lost_head_said_is_not_reported_of_the_next_one():
    shop = Shop().opens()
    shop.stalled.add("start_pods")
    shop.server.remove(*shop.pods(role="head"))
    shop.run(5)

    shop.stalled.clear()
    shop.op.polls.send = lambda early: None  # a new Serve takes seconds to give its first reply
    shop.run(5)

    assert not shop.has("ApplicationsHealthy") and not dig(shop.status, "activeServiceStatus.applicationStatuses")


def test_a_deleted_cluster_is_replaced_behind_the_same_services():
    shop = Shop().opens()

    shop.server.delete(address(shop.clusters()[shop.active]))
    shop.until(lambda: shop.has("Ready", "False").get("reason") == "ZeroServeEndpoints")
    shop.settles(OLD)

    assert [made["metadata"]["name"] for made in shop.made("Service")].count("shop-serve-svc") == 1


@pytest.mark.parametrize(
    ("text", "words"), [(REFUSED, "import_path"), ("applications: [", "cannot be read"), ("", "holds no Serve config")]
)
def test_a_bad_serve_config_shows_and_a_new_head_gets_the_last_good_one(text, words):
    shop = Shop().opens()

    shop.edit(serveConfigV2=text)
    shop.until(lambda: words in shop.says("EditNotApplied"), seconds=5)
    assert shop.heard == {(OLD, "one")} and shop.has("Ready")

    shop.op.restart()
    shop.server.remove(shop.pods(role="head")[0])
    shop.until(lambda: shop.answers() == {(OLD, "one")})
    shop.edit(serveConfigV2=apps("two"))
    shop.settles(OLD, "two")
    shop.until(lambda: not shop.has("EditNotApplied"), seconds=3)


def test_an_invalid_edit_is_named_and_the_service_goes_on_with_the_last_valid_spec():
    shop = Shop().opens()

    shop.edit(upgradeStrategy={"type": "Sideways"}, rayClusterConfig=config(NEW), serveConfigV2=apps("two"))
    shop.until(lambda: "Sideways" in shop.says("EditNotApplied"), seconds=2)
    assert shop.has("Ready") and "InvalidRayServiceSpec" in shop.reasons()
    shop.server.remove(shop.pods(role="head")[0])
    shop.run(20)

    assert shop.answers() == {(OLD, "one")} and len(shop.made("RayCluster")) == 1


def test_a_dashboard_that_stops_answering_changes_no_routing():
    shop = Shop().opens()

    shop.serve.reachable = False
    shop.run(30)

    assert shop.has("ApplicationsHealthy", "Unknown")["reason"] == "DashboardUnreachable"
    assert shop.has("Ready") and shop.status["numServeEndpoints"] == 3


def test_it_suspends_in_mid_upgrade_even_if_the_spec_flips_back_and_then_starts_afresh():
    shop = Shop().opens()
    shop.begins_upgrade()
    shop.stalled.add("stop_pods")

    shop.edit(suspend=True)
    shop.run(5)
    shop.edit(suspend=False)
    shop.run(5)
    assert shop.has("Suspending") and not shop.has("Ready") and len(shop.made("RayCluster")) == 2

    shop.stalled.clear()
    shop.serve.held.clear()
    shop.settles(NEW)
    assert shop.has("Suspended", "False")["reason"] == "RayServiceResumed" and len(shop.made("RayCluster")) == 3


def test_a_suspended_service_has_nothing_left():
    shop = Shop().opens()

    shop.edit(suspend=True)
    shop.until(lambda: shop.has("Suspended"))
    shop.run(2)

    assert not [obj for kind in ("RayCluster", "Pod", "Service") for obj in shop.server.all(kind)]


def test_evicted_by_a_queue_it_is_ready_until_its_last_pod_is_gone_and_comes_back_at_its_address():
    shop = Shop(rayClusterConfig=config(suspend=False)).opens()
    front = shop.get("Service", "shop-serve-svc")["metadata"]["uid"]
    shop.stalled.add("stop_pods")

    shop.edit(rayClusterConfig={"suspend": True})
    shop.run(20)
    assert shop.has("Ready")
    shop.stalled.clear()
    shop.run(2)
    assert not shop.has("Ready") and not shop.pods()
    shop.until(lambda: shop.has("Waiting").get("reason") == "Held", seconds=4)

    shop.edit(rayClusterConfig={"suspend": False})
    shop.settles(OLD)
    assert shop.get("Service", "shop-serve-svc")["metadata"]["uid"] == front


@pytest.mark.parametrize(("admitted", "resumed"), [({"suspend": False}, True), ({}, False)])
def test_a_cluster_that_a_queue_suspended_is_resumed_only_if_that_queue_admitted_the_service(admitted, resumed):
    shop = Shop(rayClusterConfig=config(**admitted)).opens()

    shop.server.patch(address(shop.clusters()[shop.active]), {"spec": {"suspend": True}})
    shop.run(40)

    assert (shop.answers() == {(OLD, "one")}) is resumed


@pytest.mark.parametrize(
    "fix",
    [
        lambda shop: shop.edit(rayClusterConfig=config(NEW)),
        lambda shop: shop.edit_metadata(annotations={"ray.io/initializing-timeout": "1h"}),
    ],
    ids=["a new spec", "a longer time-out"],
)
def test_a_start_that_times_out_keeps_the_cause_and_is_tried_again_after_an_edit(fix):
    shop = Shop(annotations={"ray.io/initializing-timeout": "30s"}, rayClusterConfig=config(BROKEN))

    shop.run(28)
    assert shop.has("Ready", "False")["reason"] == "Initializing"
    shop.run(100)
    assert shop.has("Ready", "False")["reason"] == "InitializingTimeout" and not shop.pods()
    assert "ModuleNotFoundError" in shop.says("Waiting") and len(shop.made("RayCluster")) == 1

    fix(shop)
    shop.until(lambda: len(shop.pods()) == 3, seconds=10)


def test_the_initializing_time_out_does_not_cover_an_upgrade():
    shop = Shop(annotations={"ray.io/initializing-timeout": "30s"}).opens()

    shop.begins_upgrade()
    shop.run(100)

    assert shop.has("Ready") and shop.pending
