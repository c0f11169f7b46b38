"""`plan` shows the pods that the running operator makes. RAYOP_TEST_CASES names a folder of more inputs."""

import json
import os
import re
from pathlib import Path

import pytest

from rayop.config.documents import Document, read
from rayop.config.settings import Config
from rayop.diagnose.plan.report import PlanReport
from rayop.diagnose.plan.secrets import without_secrets
from rayop.kinds.cluster.render import fingerprint
from support import dig, until

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted([*ROOT.glob("examples/*.yaml"), *ROOT.glob("examples/*/job.yaml")])
CASES = sorted(Path(folder).glob("*.json")) if (folder := os.environ.get("RAYOP_TEST_CASES")) else []
"""Each is JSON with a list of objects under `input`."""
NO_CASES = pytest.param(None, marks=pytest.mark.skip(reason="RAYOP_TEST_CASES names no folder of cases"))


def outline(pod):
    """Less what is drawn at random, and what the API server adds."""
    labels = pod["metadata"]["labels"]
    text = json.dumps({key: pod[key] for key in ("metadata", "spec")})
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID", text)
    for drawn in (labels["ray.io/cluster"], labels.get("ray.io/worker-group-replica-name", "")):
        text = text.replace(drawn, re.sub(r"-\w{5}$", "-*", drawn))
    same = json.loads(text)
    for container in same["spec"]["containers"]:
        for variable in container.get("env", ()):
            if variable["name"] == "RAY_JOB_SUBMISSION_ID":
                same = json.loads(json.dumps(same).replace(variable["value"], "ID"))
                same["metadata"]["annotations"] |= fingerprint.stamp({})  # a hash of a spec that holds the drawn id
    meta = {key: same["metadata"].get(key, {}) for key in ("labels", "annotations")}
    return {"metadata": meta, "spec": same["spec"]}


def place(pod):
    labels = pod["metadata"]["labels"]
    keys = ("cluster", "group", "worker-group-replica-index", "replica-host-index")
    return [labels.get(f"ray.io/{key}", "") for key in keys]


def compare(ns, objects, config):
    # A generated name would differ between the two, and with it every child's.
    objects = [obj | {"metadata": {"name": "named", **obj["metadata"], "namespace": ns.name}} for obj in objects]
    report = PlanReport([Document(obj, "input") for obj in objects], config)
    assert report.would_run, report.findings
    planned = [obj for outcome in report.outcomes for obj in outcome.objects if obj["kind"] == "Pod"]
    ns.hold()
    accounts = set(re.findall(r'"serviceAccountName": "([^"]+)"', json.dumps(objects))) - {"default"}
    ns.create_all({"kind": "ServiceAccount", "metadata": {"name": name}} for name in accounts)
    ns.create_all(obj for obj in objects if obj["kind"] in ("RayJob", "RayCluster", "RayService"))
    until("the operator has made as many pods", lambda: len(ns.pods()) >= len(planned))
    # A dry run gives a planned pod the defaults that the API server gave the real one.
    admitted = [
        ns.cluster.request("POST", f"/api/v1/namespaces/{ns.name}/pods?dryRun=All", unowned(p)) for p in planned
    ]
    made = map(without_secrets, ns.pods())
    expected, found = (sorted(map(outline, pods), key=place) for pods in (admitted, made))
    assert found
    assert without_account_token(expected) == without_account_token(found)


def unowned(pod):
    return pod | {
        "metadata": {"name": "dry", **{key: dig(pod, f"metadata.{key}") for key in ("labels", "annotations")}}
    }


def without_account_token(pods):
    return json.loads(re.sub(r"kube-api-access-\w{5}", "kube-api-access", json.dumps(pods)))


@pytest.mark.plane(flags=["--batch-scheduler=volcano"])
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: str(path.relative_to(ROOT)))
def test_an_examples_pods_are_the_ones_that_the_operator_makes(ns, path):
    compare(ns, [document.data for document in read([path])], Config(batchScheduler="volcano"))


@pytest.mark.plane
@pytest.mark.parametrize("path", CASES or [NO_CASES], ids=lambda path: path.stem if path else "none")
def test_a_cases_pods_are_the_ones_that_the_operator_makes(ns, path):
    compare(ns, json.loads(path.read_text())["input"], Config())
