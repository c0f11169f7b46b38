"""A failed write is known by the API server's codes, whatever its message says."""

import orjson
import pytest

from rayop.api import kinds
from rayop.kube.connection.client import decode
from rayop.kube.errors import ApiError
from rayop.reconcile.plan import Failure, Ref, Write

WRITE = Write("create", kinds.JOB, "cleanup", {}, Ref("RayCluster", "team", "c", "uid"))


@pytest.mark.parametrize(
    ("status", "terminating"),
    [
        ({"message": "no", "details": {"causes": [{"reason": "NamespaceTerminating"}]}}, True),
        ({"message": "no", "details": {"causes": [{"message": "a cause with no reason"}]}}, False),
        ({"message": "a webhook says that the node is being terminated"}, False),
    ],
)
def test_only_the_cause_says_that_a_namespace_is_being_deleted(status, terminating):
    with pytest.raises(ApiError) as refusal:
        decode(403, orjson.dumps({"kind": "Status", "reason": "Forbidden", **status}))
    assert Failure(WRITE, refusal.value.message, refusal.value.causes).namespace_terminating == terminating
