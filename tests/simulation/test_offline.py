"""An offline cluster's faults reach the operator's own writer and cache, one at a time."""

import asyncio
import subprocess
import sys

import pytest

from rayop.config.settings import Config
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key
from rayop.offline import Fault, OfflineCluster
from rayop.plugin.registry import Plugins
from rayop.testing import Harness, group, ray_cluster, ray_job

KEY = Key("RayCluster", "default", "cluster")


def three_workers(delays=False):
    cluster = OfflineCluster(Config(), Plugins(), delays)
    cluster.server.put(ray_cluster(groups=[group(replicas=3)]))
    cluster.deliver()
    return cluster


@pytest.mark.parametrize("fault", Fault, ids=lambda fault: fault.name)
def test_whichever_write_goes_wrong_each_pod_is_made_once_though_no_watch_reports_any(fault):
    sound = three_workers(delays=True)
    sound.settle(KEY)
    assert sound.transport.writes >= 5  # a Service and four pods
    for number in range(sound.transport.writes):
        cluster = three_workers(delays=True)
        cluster.transport.faults[number] = fault
        cluster.settle(KEY)
        cluster.runtime.advance(1)
        cluster.settle(KEY)
        assert not cluster.transport.faults
        assert [obj["kind"] for obj in cluster.transport.created].count("Pod") == 4


def test_a_refused_write_is_tried_again_only_once_the_clock_has_moved():
    def refuse_pods(obj):
        if obj["kind"] == "Pod":
            raise ApiError(403, "over quota")
        return obj

    cluster = three_workers()
    cluster.server.webhooks.append(refuse_pods)
    cluster.settle(KEY)
    cluster.server.webhooks.clear()
    cluster.settle(KEY)
    assert not cluster.server.all("Pod")
    assert [event.reason for event in cluster.events if event.warning] == ["FailedToCreateHeadPod"]

    cluster.take_requeued()
    cluster.runtime.advance(0.25)
    assert cluster.take_requeued() == [KEY]
    cluster.settle(KEY)
    assert len(cluster.server.all("Pod")) == 4


def test_the_harness_works_inside_a_running_event_loop():
    async def run_a_job():
        harness = Harness()
        harness.add(ray_job())
        harness.finish()
        return harness.state()

    assert asyncio.run(run_a_job()) == "Complete"


def test_it_imports_none_of_the_libraries_that_would_slow_the_start_of_rayop_plan():
    script = "import sys, rayop.offline; print(*sorted({'aiohttp', 'structlog', 'kubernetes'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
