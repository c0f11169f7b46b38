"""Every wait is named on the user's object, with current numbers, and the deadlines cover it."""

import pytest

from rayop.kube.errors import ApiError
from rayop.testing import Harness, group, ray_cluster, ray_job, template


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_message_takes_the_schedulers_new_numbers_within_a_minute_and_not_at_once(workload):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(workload("w", groups=[]))
    k8s.refuse(k8s.pods()[0], "0/3 nodes are available")
    delays = []
    apply = k8s._cluster.reconcile

    def reconcile(key):
        plan = apply(key)
        delays.extend(write.max_delay for write in plan.writes)
        return plan

    k8s._cluster.reconcile = reconcile
    k8s.refuse(k8s.pods()[0], "0/14 nodes are available")
    assert "0/14 nodes" in k8s.message("w")
    assert delays and all(10 < delay < 60 for delay in delays)


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
@pytest.mark.parametrize(("phase", "words"), [("Pending", "pulling images"), ("Running", "readiness probe")])
def test_a_worker_that_never_gets_ready_is_named_once_that_has_lasted(workload, phase, words):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(workload("w", groups=[group(replicas=1)]))
    head, worker = k8s.pods()
    k8s.patch(head, {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})
    k8s.patch(worker, {"spec": {"nodeName": "n"}, "status": {"phase": phase}})
    assert k8s.message("w") == ""
    k8s.advance(30)
    assert worker["metadata"]["name"] in k8s.message("w") and words in k8s.message("w")


def test_a_refused_group_does_not_starve_the_next():
    def quota(obj):
        if obj["kind"] == "Pod" and obj["metadata"]["labels"]["ray.io/group"] == "gpu":
            raise ApiError(403, "exceeded quota")
        return obj

    k8s = Harness()
    k8s._server.webhooks.append(quota)
    k8s.add(ray_cluster(groups=[group("gpu", 60, template=template(gpus=1)), group("cpu", 2)]))
    k8s.advance(1)
    assert len(k8s.pods("cpu")) == 2
    assert "exceeded quota" in k8s.message("cluster")
