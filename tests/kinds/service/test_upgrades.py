"""Replacing a service's cluster, under each strategy."""

import pytest

import rayop_kueue
from rayop.kinds.service.spec import GATEWAY
from rayop.kube.kinds import deleting, dig
from rayop.offline import address
from simulation.serve import BROKEN
from simulation.shop import NEW, NEWER, OLD, Shop, apps, config, elastic, group, incremental

QUEUED = {"kueue.x-k8s.io/queue-name": "team"}


def test_a_new_image_and_its_config_meet_no_old_one_and_drop_no_request():
    shop = Shop(excludeHeadPodFromServeSvc=True).opens()
    front = shop.get("Service", "shop-serve-svc")["metadata"]["uid"]

    shop.edit(rayClusterConfig=config(NEW), serveConfigV2=apps("two"))
    shop.settles(NEW, "two")

    assert shop.heard == {(OLD, "one"), (NEW, "two")}
    assert shop.get("Service", "shop-serve-svc")["metadata"]["uid"] == front
    assert shop.get("Service", "shop-head-svc")["spec"]["selector"]["ray.io/cluster"] == shop.active


def test_the_switch_waits_for_the_workers_to_be_endpoints_though_the_head_is_one():
    shop = Shop().opens()
    shop.stalled.add("probe")

    shop.edit(rayClusterConfig=config(NEW))
    shop.run(30)

    assert shop.heard == {(OLD, "one")}
    assert "0 of the 2 workers that host a replica are ready" in shop.says("Waiting")


def test_the_old_cluster_gets_its_own_config_back_after_losing_its_head_in_mid_upgrade():
    shop = Shop().opens()
    shop.begins_upgrade(serveConfigV2=apps("two"))

    shop.op.restart()
    shop.server.remove(*shop.pods(OLD, "head"))
    shop.run(15)

    assert shop.answers() == {(OLD, "one")}
    assert dig(shop.status, "activeServiceStatus.applicationStatuses.shop.status") == "RUNNING"


def test_a_revert_cancels_the_upgrade_and_frees_the_unused_cluster_at_once():
    shop = Shop(rayClusterDeletionDelaySeconds=600).opens()
    first = shop.active
    shop.begins_upgrade()

    shop.edit(rayClusterConfig=config(OLD))
    shop.run(5)

    assert list(shop.clusters()) == [first] and len(shop.made("RayCluster")) == 2 and shop.heard == {(OLD, "one")}


def test_a_broken_upgrade_says_why_in_rays_words_and_a_third_config_replaces_it():
    shop = Shop().opens()

    shop.edit(rayClusterConfig=config(BROKEN))
    shop.until(lambda: "ModuleNotFoundError" in shop.says("Waiting"))
    assert shop.has("Waiting")["reason"] == "ApplicationFailed" and shop.has("Ready")
    shop.edit(rayClusterConfig=config(NEW))
    shop.settles(NEW)

    assert shop.heard == {(OLD, "one"), (NEW, "one")}


def test_an_upgrade_that_runs_out_of_time_is_given_up_until_the_next_edit():
    shop = Shop(annotations={"rayop.io/upgrade-timeout": "1m"}).opens()

    shop.edit(rayClusterConfig=config(BROKEN), serveConfigV2=apps("two"))
    shop.run(200)
    assert shop.has("EditNotApplied")["reason"] == "UpgradeTimedOut" and not shop.pods(BROKEN)
    assert len(shop.made("RayCluster")) == 2 and shop.heard == {(OLD, "one")}

    shop.edit(rayClusterConfig=config(NEW))
    shop.settles(NEW, "two")


def test_the_new_cluster_queues_with_a_workload_of_its_own_while_the_old_one_serves():
    shop = Shop(rayop_kueue, labels=QUEUED).opens()
    shop.stalled.add("admit")

    shop.edit(rayClusterConfig=config(NEW))
    shop.until(lambda: "Kueue" in shop.says("Waiting"))
    assert len(shop.server.all("Workload")) == 2 and not shop.pods(NEW)

    shop.stalled.clear()
    shop.settles(NEW)
    shop.run(3)
    assert len(shop.server.all("Workload")) == 1 and None not in shop.heard and not shop.has("Waiting")


def test_a_cluster_is_marked_as_a_second_one_for_as_long_as_the_first_exists():
    shop = Shop().opens()
    old = shop.active

    shop.edit(rayClusterConfig=config(NEW))
    shop.until(lambda: shop.active != old)
    assert shop.clusters()[shop.active]["metadata"]["annotations"]["rayop.io/upgrade-of"] == old
    shop.settles(NEW)
    shop.run(1)

    assert "rayop.io/upgrade-of" not in shop.clusters()[shop.active]["metadata"]["annotations"]


@pytest.mark.parametrize(
    "chosen",
    [{"upgradeStrategy": {"type": "None"}}, {"settings": {"zeroDowntime": False}}],
    ids=["None", "the default"],
)
def test_under_none_an_edit_that_needs_a_new_cluster_is_said_to_be_unapplied(chosen):
    shop = Shop(**chosen).opens()

    shop.edit(rayClusterConfig=config(NEW, [group(NEW, replicas=3)]), serveConfigV2=apps("two"))
    shop.run(20)
    assert shop.answers() == {(OLD, "two")} and len(shop.pods(OLD)) == 4
    assert shop.has("EditNotApplied")["reason"] == "NeedsNewCluster"

    shop.server.delete(address(shop.clusters()[shop.active]))
    shop.settles(NEW, "two")
    assert not shop.has("EditNotApplied")


def test_recreate_never_has_pods_of_two_clusters_and_keeps_the_address():
    shop = Shop(upgradeStrategy={"type": "Recreate"}, rayClusterDeletionDelaySeconds=600).opens()
    front = shop.get("Service", "shop-serve-svc")["metadata"]["uid"]
    shop.stalled.add("stop_pods")

    shop.edit(rayClusterConfig=config(NEW))
    shop.run(30)
    assert all(map(deleting, shop.pods())) and not shop.pods(NEW)
    shop.stalled.clear()
    shop.settles(NEW)

    assert shop.get("Service", "shop-serve-svc")["metadata"]["uid"] == front


def test_choosing_recreate_frees_the_room_that_a_waiting_upgrade_needs():
    shop = Shop(rayop_kueue, labels=QUEUED).opens()
    shop.stalled.add("admit")
    shop.edit(rayClusterConfig=config(NEW))
    shop.until(lambda: "Kueue" in shop.says("Waiting"))
    waiting = shop.pending

    shop.edit(upgradeStrategy={"type": "Recreate"})
    shop.until(lambda: list(shop.clusters()) == [waiting], seconds=15)
    shop.stalled.clear()

    shop.settles(NEW)


@pytest.mark.parametrize(
    "options",
    [
        {"http_options": {"request_timeout_s": 5}},
        {"controller_options": {"runtime_env": {"env_vars": {"A": "1"}}}},
        {"tracing_config": {"enabled": True}},
    ],
)
def test_options_that_serve_reads_only_at_its_start_get_a_new_cluster(options):
    shop = Shop().opens()

    shop.edit(serveConfigV2=apps("two", **options))
    shop.settles(OLD, "two")

    assert len(shop.made("RayCluster")) == 2 and None not in shop.heard


def test_the_token_lasts_through_an_upgrade_and_a_suspension():
    shop = Shop(rayClusterConfig=config(authOptions={"mode": "token"})).opens()
    token = shop.get("Secret", shop.active)["data"]

    shop.edit(rayClusterConfig=config(NEW))
    shop.settles(NEW)
    assert shop.get("Secret", shop.active)["data"] == token
    shop.edit(suspend=True)
    shop.until(lambda: shop.has("Suspended"))
    shop.edit(suspend=False)
    shop.settles(NEW)
    assert shop.get("Secret", shop.active)["data"] == token


def test_two_live_heads_never_share_a_fixed_redis_namespace():
    options = {"redisAddress": "redis:6379", "externalStorageNamespace": "fixed"}
    shop = Shop(rayClusterConfig=config(gcsFaultToleranceOptions=options)).opens()

    shop.begins_upgrade()

    heads = shop.pods(role="head")
    used = [head["metadata"]["annotations"]["ray.io/external-storage-namespace"] for head in heads]
    assert used == ["fixed", f"fixed-{shop.pending}"]


def by_steps(**options):
    """Four replicas behind a Gateway."""
    return Shop(
        upgradeStrategy=incremental(**options), rayClusterConfig=elastic(), serveConfigV2=apps(replicas=4)
    ).opens()


def record_steps(shop):
    """Each new value of the active capacity, the pending capacity and the pending share."""
    steps = []

    def note():
        active, pending = (shop.status.get(f"{part}ServiceStatus", {}) for part in ("active", "pending"))
        step = active.get("targetCapacity"), pending.get("targetCapacity"), pending.get("trafficRoutedPercent")
        if pending and steps[-1:] != [step]:
            steps.append(step)

    shop.after_each_step = note
    return steps


def test_an_incremental_upgrade_moves_by_its_steps_and_keeps_the_last_replicas_through_the_delay():
    shop = by_steps(surge=50, step=25)
    steps, old = record_steps(shop), shop.active

    shop.edit(rayClusterConfig=elastic(NEW))
    shop.until(lambda: shop.active != old)
    assert len(shop.serve.on(old).hosts) == 2
    shop.settles(NEW)

    first_half, second_half = (
        [(100, 50, 0), (100, 50, 25), (100, 50, 50)],
        [(50, 100, 50), (50, 100, 75), (50, 100, 100)],
    )
    assert steps == [(100, 0, 0), *first_half, (50, 50, 50), *second_half]
    assert shop.heard == {(OLD, "one"), (NEW, "one")} and shop.weights() == {f"{shop.active}-serve-svc": 100}
    assert shop.serve.answers(shop.get("Service", "shop-serve-svc")) == {(NEW, "one")}


def test_requests_do_not_run_ahead_of_replicas():
    shop = by_steps()
    shop.edit(rayClusterConfig=elastic(NEW))
    shop.until(lambda: len(shop.pods(NEW, "worker")) == 2 and 50 in shop.weights().values())

    shop.stalled.add("start_pods")
    shop.run(60)

    assert list(shop.weights().values()) == [50, 50] and shop.has("Waiting")


@pytest.mark.parametrize("then", [OLD, NEWER])
def test_a_revert_or_a_third_config_rolls_the_requests_back_by_steps(then):
    shop = by_steps()
    first = shop.active
    shop.edit(rayClusterConfig=elastic(NEW), serveConfigV2=apps("two", replicas=4))
    shop.until(lambda: 75 in shop.weights().values() and dig(shop.status, "pendingServiceStatus.targetCapacity") == 100)
    steps = record_steps(shop)

    shop.edit(rayClusterConfig=elastic(then), serveConfigV2=apps(replicas=4))
    shop.until(lambda: shop.has("RollbackInProgress"), seconds=2)
    shop.until(lambda: not shop.has("RollbackInProgress"))

    assert [share for _, _, share in steps][:6] == [75, 50, 50, 50, 25, 0] and shop.active == first
    shop.settles(then)
    assert shop.heard == {(OLD, "one"), (NEW, "two"), (then, "one")}


def test_a_gateway_that_is_not_programmed_holds_the_upgrade_and_is_named():
    shop = by_steps()
    shop.stalled.add("admit_routes")
    refused = {"type": "Accepted", "status": "False", "message": "no such class"}
    shop.server.patch(address(shop.get("Gateway", "shop-gateway")), {"status": {"conditions": [refused]}})

    shop.edit(rayClusterConfig=elastic(NEW))
    shop.run(30)

    assert shop.says("Waiting") == "Gateway shop-gateway is not Accepted: no such class" and not shop.pods(
        NEW, "worker"
    )


def test_a_shared_gateway_gets_a_route_and_no_gateway_is_made():
    annotations = {"rayop.io/gateway": "edge/public", "rayop.io/hostnames": "shop.example.com"}
    shop = Shop(annotations=annotations, upgradeStrategy=incremental(), rayClusterConfig=elastic()).opens()

    shop.edit(rayClusterConfig=elastic(NEW))
    shop.settles(NEW)

    route = shop.get("HTTPRoute", "shop-httproute")["spec"]
    assert (route["parentRefs"], route["hostnames"]) == (
        [{"name": "public", "namespace": "edge"}],
        ["shop.example.com"],
    )
    assert not shop.made("Gateway")


def test_without_the_gateway_api_only_an_incremental_service_asks_for_it_and_says_what_it_lacks():
    plain, stepping = Shop(), Shop(upgradeStrategy=incremental(), rayClusterConfig=elastic())
    for shop in (plain, stepping):
        shop.op.store.set_unavailable(GATEWAY, "", "the CRD is not installed")
        shop.opens()

    assert not any(plan.watches for plan in plain.op.plans.values()) and not plain.has("Waiting")
    assert stepping.says("Waiting") == "the CRD is not installed"


def test_leaving_the_incremental_strategy_in_mid_upgrade_restores_the_capacity_and_removes_the_gateway():
    shop = by_steps()
    shop.edit(rayClusterConfig=elastic(NEW))
    shop.until(lambda: dig(shop.status, "activeServiceStatus.targetCapacity") == 50)
    shop.serve.held.add(NEW)

    shop.edit(upgradeStrategy=None)
    shop.run(20)

    assert len(shop.serve.on(shop.active).hosts) == 4 and not shop.server.all("Gateway")
    shop.serve.held.clear()
    shop.settles(NEW)


@pytest.mark.parametrize(
    "mistake", [{"serveConfigV2": "applications: ["}, {"serveService": {"spec": {"type": "ExternalName"}}}]
)
def test_recreate_stops_nothing_for_an_edit_that_cannot_work(mistake):
    shop = Shop().opens()
    shop.begins_upgrade()

    shop.edit(upgradeStrategy={"type": "Recreate"}, **mistake)
    shop.run(30)

    assert shop.heard == {(OLD, "one")} and shop.has("EditNotApplied")


def test_with_the_old_cluster_deleted_in_mid_upgrade_the_new_one_serves_through_a_further_edit():
    shop = by_steps()
    shop.edit(rayClusterConfig=elastic(NEW))
    shop.until(lambda: 25 in shop.weights().values())

    shop.server.delete(address(shop.clusters()[shop.active]))
    shop.edit(rayClusterConfig=elastic(NEWER))
    shop.serve.held.add(NEWER)
    shop.run(60)

    assert shop.answers() == {(NEW, "one")} and "RollbackImpossible" in shop.reasons()


def test_a_service_with_no_proxy_is_ready_and_is_upgraded():
    shop = Shop(serveConfigV2=apps(proxy_location="Disabled"))
    shop.until(lambda: shop.has("Ready"))
    first = shop.active

    shop.edit(rayClusterConfig=config(NEW))
    shop.until(lambda: first not in shop.clusters())
    shop.op.restart()
    shop.driver.operator_passes(3)

    assert shop.has("Ready") and "numServeEndpoints" not in shop.status and not shop.has("Waiting")
    assert len(shop.pods(NEW)) == 3
