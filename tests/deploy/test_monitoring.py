"""What an operator shows to Prometheus and to the kubelet's probes."""

import asyncio
import re
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from deploy.printed import REPOSITORY
from rayop.api import kinds
from rayop.config.settings import Config
from rayop.kube.informer import Informer
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.operator.main import _pages
from rayop.operator.monitoring.metrics import Metrics
from rayop.operator.watching.informed_cache import InformedCache
from rayop.reconcile.plan import Summary
from support import until


def samples(operator, series, **labels):
    families = text_string_to_metric_families(operator.metrics())
    found = (sample for family in families for sample in family.samples if sample.name == series)
    return [sample for sample in found if labels.items() <= sample.labels.items()]


@pytest.mark.plane(flags=["--batch-scheduler=volcano", "--enable-metrics"])
def test_the_series_follow_a_job_from_its_wait_to_its_deletion(operator, ns):
    def shows(series, **labels):
        return until(f"{series} {labels}", lambda: samples(operator, series, **labels), every=0.3)

    gang = {"plugin": "volcano", "queue": "default"}
    ns.hold()
    uid = ns.job("j", "serve", mode="HTTPMode")["metadata"]["uid"]
    for pod in until("there are pods", lambda: len(ns.pods()) == 3 and ns.pods()):
        ns.unschedulable(pod, "0/1 nodes are available")
    (waiting,) = shows("rayop_waiting_workloads", **gang)
    assert waiting.value == 1 and waiting.labels["reason"]
    shows("kuberay_cluster_condition_provisioned", namespace=ns.name, condition="false")
    ns.release()
    run = ns.in_ray()
    time.sleep(2)  # its account is in whole seconds
    assert shows("rayop_wait_seconds_count", **waiting.labels)[0].value >= 1
    # A head of 1 CPU and 2Gi, and two workers of 1 CPU and 1Gi.
    held = {sample.labels["resource"]: sample.value for sample in shows("rayop_gang_resources", **gang)}
    assert (held["cpu"], held["memory"]) == (3, 4 * 2**30)
    job = {"name": "j", "namespace": ns.name, "uid": uid}
    shows("kuberay_job_deployment_status", **job, deployment_status="Running")
    shows("kuberay_cluster_info", namespace=ns.name, owner_kind="RayJob")
    shows("kuberay_cluster_provisioned_duration_seconds", namespace=ns.name)
    shows("rayop_hook_seconds_count", plugin="volcano", hook="on_submission")
    shows("rayop_watch_age_seconds", resource="podgroups.scheduling.volcano.sh")
    ns.finish(run)
    shows("kuberay_job_execution_duration_seconds", **job, job_deployment_status="Complete", retry_count="0")
    until("nothing is held", lambda: not samples(operator, "rayop_gang_resources"), every=0.3)
    ran = shows("rayop_ran_resource_seconds_total", namespace=ns.name, outcome="succeeded")
    assert {sample.labels["resource"] for sample in ran} == {"cpu", "memory"}
    ns.delete("RayJob", "j")
    until("its series are gone", lambda: uid not in operator.metrics(), every=0.3)

    page = (REPOSITORY / "docs/operations.md").read_text()
    documented = set(re.findall(r"`((?:rayop|kuberay|controller_runtime|workqueue|rest_client)_\w+)`", page))
    exported = set(re.findall(r"^# TYPE (?!process_)(\w+)(?<!_created) ", operator.metrics(), re.MULTILINE))
    assert documented == exported
    assert operator.probe("/healthz") == (200, "ok\n")


def test_made_up_queues_get_a_bounded_number_of_series_and_every_workload_still_counts():
    queue = WorkQueue(1, 1)
    metrics = Metrics(InformedCache(None, queue, []), queue, False)

    def by_queue(series):
        found = (sample for family in metrics.registry.collect() for sample in family.samples)
        return {sample.labels["queue"]: sample.value for sample in found if sample.name == series}

    queues = [*(f"made-up-{number}" for number in range(300)), "a" * 100_000, "real", "real"]
    keys = [Key("RayJob", "a", str(number)) for number in range(len(queues))]
    for key, name in zip(keys, queues, strict=True):
        metrics.observe_summary(key, Summary("acme", name, "Queued", hopeless=True))
    for series in ("rayop_waiting_workloads", "rayop_hopeless_workloads"):
        shown = by_queue(series)
        assert (len(shown), sum(shown.values()), shown["real"], shown["(other)"]) == (201, 303, 2, 102)
        assert max(map(len, shown)) == 253

    for key in keys:
        metrics.forget(key)
    ended = by_queue("rayop_wait_seconds_count")
    assert (len(ended), ended["real"], by_queue("rayop_waiting_workloads")) == (200, 2, {})


def test_healthz_fails_while_a_watch_has_been_silent_for_three_minutes():
    async def probe(silence):
        queue = WorkQueue(1, 1)
        cache = InformedCache(None, queue, [])
        for kind in (kinds.POD, kinds.RAY_JOB):
            cache.informers[kind, ""] = Informer(None, kind, "", cache)
        cache.informers[kinds.RAY_JOB, ""].last_contact = time.monotonic() - silence
        return _pages(Config(), cache, Metrics(cache, queue, False), None, asyncio.Event())[":8082"]["/healthz"]()

    assert asyncio.run(probe(120)) == (200, "ok\n")
    assert asyncio.run(probe(181)) == (500, "stuck watches: rayjobs.ray.io\n")
