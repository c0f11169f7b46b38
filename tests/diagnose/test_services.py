"""What `rayop plan`, `explain` and `doctor` say of a RayService."""

import pytest

import rayop_kueue
from rayop.config.documents import Document
from rayop.config.settings import Config
from rayop.diagnose.doctor.services import check_ray_services
from rayop.diagnose.explain.lookup import find
from rayop.diagnose.explain.tree import explain
from rayop.diagnose.plan.report import PlanReport
from rayop.diagnose.snapshot import ALWAYS_LISTED, Snapshot
from rayop.kube.quantity import Resources
from simulation.serve import BROKEN
from simulation.shop import NEW, Shop, config, elastic, group, incremental, ray_service


def planned(**service):
    return PlanReport([Document(ray_service(**service), "shop.yaml")], Config(batchScheduler="volcano"))


def test_plan_shows_the_gang_the_services_and_twice_the_room_for_an_upgrade():
    report = planned()

    (outcome,) = report.outcomes
    assert report.would_run and (outcome.members, outcome.total) == (3, Resources({"cpu": 3, "memory": "3Gi"}))
    assert f"so {Resources({'cpu': 6, 'memory': '6Gi'})} in all" in outcome.notes[-1]
    assert {"shop-serve-svc", "shop-head-svc"} <= {obj["metadata"]["name"] for obj in outcome.objects}


@pytest.mark.parametrize(
    ("service", "words"),
    [
        ({"upgradeStrategy": {"type": "Recreate"}}, "needs no more room"),
        ({"upgradeStrategy": {"type": "None"}}, "is not applied"),
        ({"upgradeStrategy": incremental(surge=30), "rayClusterConfig": elastic()}, "30% of the workers"),
    ],
)
def test_plan_gives_the_room_that_each_strategy_needs(service, words):
    assert words in planned(**service).outcomes[0].notes[-1]


def test_plan_refuses_a_serve_config_that_cannot_be_read():
    report = planned(serveConfigV2="applications: [")

    assert not report.would_run and "spec.serveConfigV2 cannot be read" in report.findings[0].text


def snapshot_of(shop, **settings):
    snapshot = Snapshot(Config.model_validate(settings), shop.op.plugins, now=shop.op.now)
    for kind in {*ALWAYS_LISTED, *(kind for plugin in shop.op.plugins for kind in plugin.kinds)}:
        for obj in shop.server.all(kind):
            snapshot.store.put(kind, obj)
    return snapshot


def explained(shop, name="shop"):
    snapshot = snapshot_of(shop)
    return explain(snapshot, find(snapshot, "", "ns", name))


def blocking(node):
    return [node.text] * node.blocks + [text for child in node.children for text in blocking(child)]


def test_explain_takes_a_worker_with_no_replica_for_nothing_wrong():
    shop = Shop(rayClusterConfig=config(groups=[group(replicas=3)])).opens()
    shop.run(200)

    assert [(report.state, report.blocker) for report in (explained(shop), explained(shop, shop.active))] == [
        ("Ready", None)
    ] * 2


def test_explain_shows_both_clusters_and_the_queue_that_blocks_the_switch():
    shop = Shop(rayop_kueue, labels={"kueue.x-k8s.io/queue-name": "team"}).opens()
    shop.stalled.add("admit")
    shop.edit(rayClusterConfig=config(NEW))
    shop.run(10)

    report = explained(shop)

    clusters = [child.text.partition(":")[0] for child in report.tree.children]
    assert clusters == [f"active RayCluster ns/{shop.active}", f"pending RayCluster ns/{shop.pending}"]
    assert report.state == "Ready, upgrading" and "Kueue" in report.blocker.message
    assert "Recreate" in report.blocker.advice and blocking(report.tree)[0].startswith("admission by kueue")


def test_explain_gives_rays_words_for_an_application_that_blocks_the_switch():
    shop = Shop().opens()
    shop.edit(rayClusterConfig=config(BROKEN))
    shop.run(15)

    report = explained(shop)

    assert "ModuleNotFoundError" in report.blocker.message
    assert blocking(report.tree) == [f"pending RayCluster ns/{shop.pending}: Ready"]
    assert report.tree.children[1].children[-1].text == "application shop: DEPLOY_FAILED"


@pytest.mark.parametrize(
    ("settings", "level", "advice"),
    [
        ({}, "ok", ""),
        ({"watchNamespace": "other"}, "error", "Add ns to rayop's watchNamespace."),
        ({"featureGates": "RayService=false"}, "error", "Turn rayop's feature gate RayService on."),
    ],
)
def test_doctor_asks_for_no_kuberay_and_names_a_service_that_nothing_serves(settings, level, advice):
    (finding,) = check_ray_services(snapshot_of(Shop(), **settings))

    assert (finding.level, finding.advice) == (level, advice)
