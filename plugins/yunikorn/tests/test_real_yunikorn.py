"""The plugin under the real yunikorn-scheduler. Its queue root.small holds 4 CPUs."""

import pytest

from support import GANG, group, never, template, until
from support.reading import bound, says, states

pytestmark = [pytest.mark.slow, pytest.mark.plane(real=["yunikorn"], flags=["--batch-scheduler=yunikorn"])]
APP_ID = "yunikorn.apache.org/app-id"
SMALL = GANG | {"yunikorn.apache.org/queue": "root.small"}


def applications(ns):
    return list(dict.fromkeys(pod["metadata"]["labels"][APP_ID] for pod in ns.pods(ever=True)))


def placeholders(ns):
    return [pod for pod in ns.ever("Pod") if pod["metadata"]["name"].startswith("tg-")]


def test_a_gang_is_placed_whole_and_says_which_group_does_not_fit(ns):
    ns.node()
    groups = [group("gpuWorkers", 1, template=template(gpus=1)), group("spare", 0)]
    ns.ray_cluster(labels=GANG, groups=groups, enableInTreeAutoscaling=True)

    assert "gpuWorkers" in says(ns, "does not fit", "c")
    never("part of the gang is placed", lambda: bound(ns.pods()))

    ns.node(gpus=1)
    ns.ready(pods=2)


def test_quota_is_handed_on_and_the_priority_class_reaches_the_placeholders(ns):
    ns.node()
    ns.create({"kind": "PriorityClass", "metadata": {"name": ns.name}, "value": 7})
    ns.labels = SMALL | {"ray.io/priority-class-name": ns.name}
    ns.job("first", "serve")
    running = ns.in_ray("first")
    assert [pod["spec"]["priority"] for pod in placeholders(ns)] == [7] * 4
    ns.job("second")
    says(ns, "YuniKorn queue root.small", "second")
    assert not bound(ns.pods(of="second"))

    ns.finish(running)

    ns.reaches("Complete", "second")


def test_a_retry_is_a_new_application_with_a_gang_of_its_own(ns):
    ns.node()
    ns.job("j", "serve", mode="HTTPMode", backoffLimit=1, labels=GANG | {APP_ID: ns.name})
    ns.finish(ns.in_ray(), "FAILED")

    until("the retry runs", lambda: len(ns.ray.runs) == 2)

    first, second = applications(ns)
    assert first == ns.name
    assert second.startswith(f"{ns.name}-")
    assert len(placeholders(ns)) == 6


def test_a_rejected_gang_is_reported_and_waits_until_its_queue_is_changed(ns):
    ns.node()
    ns.job(labels=SMALL, groups=[group(replicas=5)])
    says(ns, "ApplicationRejected")
    never("its pods are made again", lambda: len(ns.pods(ever=True)) > 6, 8)

    ns.patch("RayJob", "j", {"metadata": {"labels": {"yunikorn.apache.org/queue": "root.roomy"}}})

    assert ns.reaches("Complete")["failed"] == 0
    assert len(applications(ns)) == 2


def test_a_gang_that_times_out_is_reported_and_tried_again_as_a_new_application(ns):
    ns.node(cpu="2")
    policy = {
        "yunikorn.apache.org/schedulingPolicyParameters": "placeholderTimeoutInSeconds=8 gangSchedulingStyle=Hard"
    }
    ns.job(mode="HTTPMode", labels=GANG, annotations=policy)

    until("it is tried again", lambda: len(applications(ns)) == 2)
    never("it is tried in a tight loop", lambda: len(applications(ns)) > 2, 3)
    assert not bound(ns.pods(ever=True))
    until("an event says why", lambda: "ResourceReservationTimeout" in str(ns.events("j")), 10)

    ns.node(cpu="2")
    assert ns.reaches("Complete")["failed"] == 0
    assert "Failed" not in states(ns)
