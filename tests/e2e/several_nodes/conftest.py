"""The fixture `nodes`. A test asks for it after the operator, which so runs on the first node, and before `ns`."""

import contextlib
import json
import os

import pytest
from tests.e2e.node.node import GpuNode

from e2e.kube import Namespace


@pytest.fixture
def nodes(helm):
    """Two more nodes, each with one GPU. They are new for each test, which may drain or kill them."""
    if "E2E_NODE_PID" not in os.environ:
        pytest.skip("it adds nodes to the one that `make e2e` starts, and drains or kills them")
    with contextlib.ExitStack() as stack:
        added = [stack.enter_context(GpuNode(number, [os.environ["E2E_RAY_IMAGE"]])) for number in (1, 2)]
        for node in added:
            node.await_ready()
        yield added
    names = [node.name for node in added]
    helm.kubectl("delete", "nodes", *names)
    # Kubernetes would wait a minute before it gave their pods up.
    for pod in json.loads(helm.kubectl("get", "pods", "--all-namespaces", "--output=json"))["items"]:
        if pod["spec"].get("nodeName") in names:
            at_once = ("--force", "--wait=false", "--ignore-not-found")
            Namespace(pod["metadata"]["namespace"]).kubectl("delete", "pod", pod["metadata"]["name"], *at_once)
