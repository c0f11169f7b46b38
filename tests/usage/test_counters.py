"""The accounts as Prometheus counters."""

import dataclasses
from collections import Counter

from rayop.kube.kinds import Key
from rayop.operator.monitoring import usage
from rayop.testing import Harness, group, ray_cluster, ray_job, template
from rayop.workload.usage.bookkeeping import last_seen
from support.usage import GPU

WORKERS = [group(template=template(gpus=1))]


def counting(harness):
    """Feeds new counters as the operator does."""
    counters, operator = usage.UsageCounters(lambda: harness.now), harness._cluster

    def decided(key, world, plan):
        operator.plans[key] = plan
        if seen := last_seen(world):
            counters.observe(key, seen.meter, plan.finished)

    operator.decided, operator.forget = decided, counters.forget
    return counters


def gpu_seconds(counters, label):
    """Of the first counter that has the label."""
    family = next(family for family in counters.collect() if family.samples and label in family.samples[0].labels)
    seconds = Counter()
    for sample in family.samples:
        if sample.labels["resource"] == GPU:
            seconds[sample.labels[label]] += sample.value
    return dict(seconds)


def test_they_count_every_attempt_once_however_often_they_are_scraped():
    counters = counting(harness := Harness())
    harness.add(ray_job(groups=WORKERS, backoffLimit=1, ttlSecondsAfterFinished=300))
    for result in ("FAILED", "SUCCEEDED"):
        for _ in range(2):
            harness.advance(50)
            list(counters.collect())
        harness.finish(result)
    harness.advance(300)
    harness.delete(harness.one("RayJob"))
    assert gpu_seconds(counters, "phase") == {"starting": 0, "running": 400, "stopping": 0, "idle": 600}
    assert gpu_seconds(counters, "outcome") == {"failed": 200, "succeeded": 200, "interrupted": 0, "stalled": 0}


def test_each_outcome_and_phase_is_scraped_at_zero_first_so_that_prometheus_sees_its_first_increase():
    counters = counting(harness := Harness())
    harness.add(ray_job(groups=WORKERS))
    harness.advance(100)
    assert gpu_seconds(counters, "outcome") == {"succeeded": 0, "failed": 0, "interrupted": 0, "stalled": 0}
    assert gpu_seconds(counters, "phase") == {"starting": 0, "running": 80, "stopping": 0, "idle": 0}
    harness.finish()
    assert gpu_seconds(counters, "outcome")["succeeded"] == 200


def test_a_cluster_counts_with_no_pass_and_a_new_operator_counts_nothing_twice():
    first = counting(harness := Harness())
    harness.add(ray_cluster(groups=WORKERS))
    harness._cluster.runtime.advance(1000)
    others = {"starting": 0, "stopping": 0, "idle": 0}
    assert gpu_seconds(first, "phase") == {"running": 2 * (1000 - usage.LAG_SECONDS), **others}
    second = counting(harness)
    harness.restart()
    harness.advance(100)
    harness.delete(harness.one("RayCluster"))
    assert gpu_seconds(second, "phase") == {"running": 200, **others}


def test_namespaces_beyond_the_limit_share_a_series_and_lose_no_second():
    harness = Harness()
    harness.add(ray_cluster(groups=WORKERS))
    counters = usage.UsageCounters(lambda: harness.now)
    meter = last_seen(harness._cluster.world(Key("RayCluster", "default", "cluster"))).meter
    for number in range(usage.MAX_QUEUES + 7):
        counters.observe(Key("RayCluster", f"team-{number}", "cluster"), meter, finished=False)
    harness.advance(usage.LAG_SECONDS + 10)
    by_namespace = gpu_seconds(counters, "namespace")
    assert (len(by_namespace), by_namespace["(other)"]) == (usage.MAX_QUEUES + 1, 7 * 20)


def test_a_queue_that_never_ran_a_pod_gets_no_series_of_its_own():
    harness = Harness()
    harness.starts_pods = False
    harness.add(ray_cluster())
    counters = usage.UsageCounters(lambda: harness.now)
    meter = last_seen(harness._cluster.world(Key("RayCluster", "default", "cluster"))).meter
    counters.observe(Key("RayCluster", "default", "cluster"), dataclasses.replace(meter, queue="made-up"), False)
    harness.advance(usage.LAG_SECONDS + 10)
    samples = [sample for family in counters.collect() for sample in family.samples]
    assert [(sample.labels, sample.value) for sample in samples] == [({"namespace": "default", "queue": "(other)"}, 10)]
