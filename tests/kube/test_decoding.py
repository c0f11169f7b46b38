"""An absurdly nested object is refused by name, and hides no other."""

import orjson
import pytest

from rayop.kube.connection.client import decode
from rayop.kube.connection.decoding import without_managed_fields
from rayop.kube.connection.framing import parse_event
from rayop.testing import Harness, group, ray_cluster, ray_job, template

DEPTHS = [100, 300, 1100, 9000]


def nested(obj, depth):
    return orjson.dumps(obj).replace(b'"@"', b'[{"]\\"[":' * (depth // 2) + b"1" + b"}]" * (depth // 2))


@pytest.mark.parametrize("depth", DEPTHS)
def test_the_other_objects_of_a_list_are_read_whole(depth):
    plain = {"name": '[[["\\', "spec": {"a": [{"b": 1}]}}
    before, deep, after = decode(200, nested({"items": [plain, {"junk": "@", "name": "deep"}, plain]}, depth))["items"]
    assert (before, deep["name"], after) == (plain, "deep", plain)


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_template_that_is_too_deep_is_invalid_and_gets_no_pods(workload, depth):
    obj = workload("deep", groups=[group(template=template(junk="@"))])
    obj["metadata"]["resourceVersion"] = "7"
    _, obj, _ = parse_event(nested({"type": "ADDED", "object": obj}, depth))
    k8s = Harness()
    k8s.add(obj)
    assert "levels deep" in str(k8s.one(obj["kind"])["status"])
    assert not k8s.pods()


@pytest.mark.parametrize(
    ("key", "is_emptied"), [('k:{"name":"ray"}', True), ('k:{"name":"}}],"}', False), ("f:]", False), ('f:\\"]', False)]
)
def test_dropping_managed_fields_changes_nothing_else_whatever_their_keys(key, is_emptied):
    def pod(managed_fields):
        return {"metadata": {"managedFields": managed_fields, "name": '"managedFields":[1]'}, "spec": {"args": ["]"]}}

    fields = [{"manager": "rayop", "fieldsV1": {key: {}}}]
    found = orjson.loads(without_managed_fields(orjson.dumps([pod(fields)] * 2)))
    assert found == [pod([] if is_emptied else fields)] * 2
