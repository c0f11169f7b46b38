"""`effective_requests` against the real API server, which names what a pod requests when a quota of 0 refuses it."""

import random
import re

import pytest

from rayop.kube.quantity import Resources
from rayop.plugin.requests import effective_requests, limit_range_defaults
from support import ApiError, until

pytestmark = pytest.mark.plane
GPU = "nvidia.com/gpu"
RISING = {
    "cpu": ["0", "0.0005", "100m", "0.25", "1", "1500m", "2"],
    "memory": ["0", "1e6", "64Mi", "100M", "0.5Gi", "1G", "1.5Gi"],
    "ephemeral-storage": ["0", "1Mi", "5M", "1Gi"],
}
WHOLE_POD = {"requests": {"cpu": "20", "memory": "20Gi"}, "limits": {"cpu": "30.5", "memory": "40G"}}
LIMIT_RANGES = {
    "none": None,
    "defaultRequest": {"defaultRequest": {"cpu": "300m", "memory": "70Mi"}, "default": {"cpu": "3", "memory": "3Gi"}},
    "default": {"default": {"cpu": "2500m", "memory": "2Gi", "ephemeral-storage": "2Gi"}},
    "max and min": {"max": {"cpu": "2"}, "min": {"memory": "1k"}},
}


def container(draw, name, must_state):
    resources = {"requests": {}, "limits": {}}
    for resource, amounts in RISING.items():
        request, limit = sorted(draw.choices(amounts, k=2), key=amounts.index)
        silent = [] if must_state and resource in ("cpu", "memory") else [(), ()]
        for side in draw.choice([("requests",), ("limits",), ("requests", "limits"), *silent]):
            resources[side][resource] = request if side == "requests" else limit
    if draw.random() < 0.2:
        resources["limits"][GPU] = draw.randint(1, 4)
    return {"name": name, "image": "ray", "resources": resources}


def pod_spec(draw, defaulted, runtime_class):
    whole = {side: {k: v for k, v in amounts.items() if draw.random() < 0.5} for side, amounts in WHOLE_POD.items()}
    pod = {"resources": whole} if draw.random() < 0.35 and any(whole.values()) else {}
    must_state = not defaulted and not pod  # a quota refuses any other pod without saying what it requests
    pod["containers"] = [container(draw, f"c{n}", must_state) for n in range(draw.randint(1, 3))]
    pod["initContainers"] = [
        container(draw, f"i{n}", must_state) | draw.choice([{}, {"restartPolicy": "Always"}])
        for n in range(draw.randint(0, 4))
    ]
    return pod | draw.choice([{}, {"runtimeClassName": runtime_class}])


def charged(ns, spec):
    """None if the pod is invalid, or outside the LimitRange."""
    with pytest.raises(ApiError) as refusal:
        ns.create({"kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    if not (found := re.search(r"requested: (\S+), used", str(refusal.value))):
        return None
    return Resources(dict(re.findall(r"requests\.([^=]+)=([^,]+)", found[1])))


@pytest.mark.parametrize("case", LIMIT_RANGES)
def test_a_pod_is_sized_as_the_api_server_sizes_it(ns, case):
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    runtime = ns.create({"kind": "RuntimeClass", "metadata": {"name": ns.name}, "handler": "x", "overhead": overhead})
    hard = {"pods": "0", **{f"requests.{name}": "0" for name in (*RISING, GPU)}}
    ns.create({"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}})
    ranges = []
    if limits := LIMIT_RANGES[case]:
        ranges = [
            {"kind": "LimitRange", "metadata": {"name": "r"}, "spec": {"limits": [{"type": "Container", **limits}]}}
        ]
        ns.create_all(ranges)
    until("the quota counts", lambda: ns.read("ResourceQuota", "q").get("status", {}).get("hard"))
    if ranges:
        until("the defaults apply", lambda: charged(ns, {"containers": [{"name": "c", "image": "ray"}]}))
    draw, compared = random.Random(case), 0

    for _ in range(150):
        spec = pod_spec(draw, bool(ranges), ns.name)
        if (theirs := charged(ns, spec)) is not None:
            ours = effective_requests(
                spec, limit_range_defaults(ranges), runtime if "runtimeClassName" in spec else None
            )
            assert Resources(ours.as_json()) == theirs, spec
            compared += 1

    assert compared >= 50
