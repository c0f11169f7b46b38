"""An optional kind and a pod's patch, against the real API server."""

import pytest

from rayop import Resources, pod_requests
from rayop.local.crds import Kind
from support import until

SOURCE = """
from rayop import *

GANG = Kind("optional.example/v1", "Gang", "gangs")
HEALTHY = {"matchExpressions": [{"key": "health", "operator": "NotIn", "values": ["bad"]}]}
AVOID = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [HEALTHY]}}}
AGENT = {"name": "agent", "image": "agent", "resources": {"requests": {"cpu": "250m"}}}

@hookimpl
def declare():
    return Declaration(name="gangs", api=1, owns=[GANG], optional=[GANG], resizes_pods=True)

@hookimpl
def on_submission(workload, view):
    gang = {"apiVersion": GANG.api_version, "kind": "Gang", "metadata": {"name": workload.name}}
    return Decision(intents=[Ensure({**gang, "spec": workload.requests.as_json()})] if view.knows(GANG) else [])

@hookimpl
def add_metadata_to_pod():
    return PodEdit(spec={"affinity": AVOID, "containers": [AGENT]})
"""


@pytest.mark.slow
@pytest.mark.plane(operator=False)
def test_pods_run_without_an_optional_kind_and_its_object_counts_what_the_plugin_added(cluster, ns, tmp_path):
    (tmp_path / "acme_gangs.py").write_text(SOURCE)
    (info := tmp_path / "acme_gangs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-gangs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rayop]\ngangs = acme_gangs\n")
    cluster.operator("--batch-scheduler=gangs", env={"PYTHONPATH": str(tmp_path)})
    ns.ray_cluster()
    ns.ready()
    specs = [pod["spec"] for pod in ns.pods()]
    assert [(spec["containers"][-1]["name"], list(spec["affinity"])) for spec in specs] == [
        ("agent", ["nodeAffinity"])
    ] * 3

    cluster.apply_crds([Kind(api="optional.example/v1", kind="Gang", namespaced=True).crd()])
    path = f"/apis/optional.example/v1/namespaces/{ns.name}/gangs"
    (gang,) = until("it has a gang", lambda: cluster.request("GET", path)["items"], 120)
    assert Resources(gang["spec"]) == sum(map(pod_requests, specs), Resources())
