"""Whatever the CRD accepts of a RayService, at its start or as an edit: nothing raises, it settles, and it can go."""

import os
import random

import pytest

from fuzz import objects
from rayop.kube.kinds import dig
from simulation.shop import Shop, config, elastic, incremental

FEATURES = [
    {},
    {"upgradeStrategy": incremental(seconds=1), "rayClusterConfig": elastic()},
    {"upgradeStrategy": {"type": "Recreate"}, "serveService": {"spec": {"ports": [{"name": "serve", "port": 80}]}}},
    {"rayClusterConfig": config(authOptions={"mode": "token"}, gcsFaultToleranceOptions={"redisAddress": "redis:1"})},
]
MAX_PODS = 20


def edit(rng, shop):
    obj = shop.obj
    for _ in range(rng.randint(1, 3)):
        obj = objects.edited(rng, obj)
    groups = dig(obj, "spec.rayClusterConfig.workerGroupSpecs", ())
    if all(max(g.get("replicas", 0), g.get("minReplicas", 0)) * g.get("numOfHosts", 1) < MAX_PODS for g in groups):
        shop.server.put(obj)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_EXAMPLES", 80)) // 4))
def test_any_service_settles_and_can_be_deleted(seed):
    rng = random.Random(seed)
    shop = Shop(**{"rayClusterDeletionDelaySeconds": 0} | rng.choice(FEATURES))
    shop.serve.answers = lambda service: set()  # an edit may leave no config that a client could tell apart

    for seconds in (rng.choice([0, 3, 12]), 12):
        shop.run(seconds)
        edit(rng, shop)
    for _ in range(15):
        writes = shop.op.transport.writes
        shop.op.runtime.advance(60)
        shop.run(6)
        if shop.op.transport.writes == writes:
            break
    else:
        raise AssertionError(f"it never stops writing: {[str(w) for p in shop.op.plans.values() for w in p.writes]}")

    shop.server.delete(shop.address)
    for _ in range(3):
        shop.run(4)
        shop.op.runtime.advance(300)
    assert not shop.server.objects
