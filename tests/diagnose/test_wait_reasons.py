"""`explain` tells one kind of wait from another by reasons, under either CRD."""

import pytest

from diagnose.offline_snapshot import snapshot_of
from rayop.api import kinds
from rayop.diagnose.explain.lookup import find
from rayop.diagnose.explain.tree import explain
from rayop.diagnose.snapshot import WARNINGS
from rayop.kube.errors import ApiError
from rayop.testing import Harness, manifest, ray_job


def blocker(k8s, about, reason, message, has_conditions):
    if not has_conditions:
        k8s.one(kinds.RAY_JOB)["status"].pop("conditions")
    snapshot = snapshot_of(k8s)
    involved = {"uid": about["metadata"]["uid"]}
    snapshot.store.put(WARNINGS, manifest(WARNINGS, "e", involvedObject=involved, reason=reason, message=message))
    return explain(snapshot, find(snapshot, "", "default", "job")).blocker


@pytest.mark.parametrize("has_conditions", [True, False])
def test_a_refused_cluster_is_a_refusal(has_conditions):
    def refuse(obj):
        if obj["kind"] == "RayCluster":
            raise ApiError(403, "no clusters here")
        return obj

    k8s, reason = Harness(), "FailedToCreateRayCluster"
    k8s._server.webhooks.append(refuse)
    k8s.add(ray_job())
    found = blocker(k8s, k8s.one(kinds.RAY_JOB), reason, k8s.events(reason)[0], has_conditions)
    assert found.message.startswith("the API server refuses it") and "no clusters here" in found.message


@pytest.mark.parametrize("has_conditions", [True, False])
def test_an_unready_pod_is_explained_by_its_own_event(has_conditions):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(ray_job(groups=[]))
    k8s.patch(k8s.pods()[0], {"spec": {"nodeName": "n"}})
    k8s.advance(30)
    assert "is not ready" in k8s.message()
    assert "no such secret" in blocker(k8s, k8s.pods()[0], "FailedMount", "no such secret", has_conditions).message
