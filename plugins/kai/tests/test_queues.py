"""The figures that `rayop top` gets from KAI's objects."""

import rayop_kai
from diagnose.offline_snapshot import top
from rayop.testing import Harness, manifest, ray_cluster


def test_a_queues_quota_is_converted_from_kais_units_and_its_use_is_kais_once_it_says():
    resources = {
        "gpu": {"quota": 2.5, "limit": 8},
        "cpu": {"quota": -1, "limit": 6000},
        "memory": {"quota": 2000, "limit": -1},
    }
    harness = Harness(rayop_kai)
    harness.add(manifest(rayop_kai.QUEUE, "default-queue", spec={"resources": resources}), ray_cluster())
    (queue,) = top(harness).queues
    assert (queue.quota, queue.used["cpu"]) == ({"cpu": 6, "memory": 2 * 10**9, "nvidia.com/gpu": 2.5}, 3)
    harness.patch(harness.one(rayop_kai.QUEUE), {"status": {"allocated": {"cpu": "5"}}})
    assert top(harness).queues[0].used == {"cpu": 5}
