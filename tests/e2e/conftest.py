"""The fixtures `helm`, `operator`, `install` and `ns` of the end-to-end tests. See README.md."""

import os
import secrets

import pytest

from e2e.kube import Namespace, Operator, wait
from support.releases import CHECKOUT

GATES = ("RayClusterNetworkPolicy", "GCSFaultToleranceEmbeddedStorage")


@pytest.fixture(scope="session")
def helm():
    """The operator's namespace, with or without a release in it."""
    if not os.environ.get("E2E_KUBECONFIG"):
        pytest.skip("it needs a real node: run `make e2e`, or see tests/e2e/README.md")
    operator = Operator("rayop-e2e")
    operator.create()
    yield operator
    # The operator must still be there for the workloads' finalizers.
    wait("the tests' namespaces are gone", lambda: f"{operator.name}-" not in operator.kubectl("get", "namespaces"))
    operator.uninstall()
    operator.kubectl("delete", "namespace", operator.name, "--wait=false")


@pytest.fixture
def operator(helm):
    """The checkout's chart and image, installed."""
    if not helm.get("deployment/rayop"):
        gates = [{"name": name, "enabled": True} for name in GATES]
        helm.install(CHECKOUT / "deploy/chart", os.environ["E2E_IMAGE"], featureGates=gates)
    return helm


@pytest.fixture
def install(helm):
    """Installs or upgrades the chart with some values. The next test gets a release without them."""
    yield lambda **values: helm.install(CHECKOUT / "deploy/chart", os.environ["E2E_IMAGE"], **values)
    wait("the tests' namespaces are gone", lambda: f"{helm.name}-" not in helm.kubectl("get", "namespaces"))
    helm.uninstall()


@pytest.fixture
def ns(helm, request):
    namespace = Namespace(f"{helm.name}-{secrets.token_hex(3)}")
    namespace.create()
    failures = request.session.testsfailed
    yield namespace
    try:
        if request.session.testsfailed > failures:
            print(namespace.describe(), helm.describe())
    finally:
        namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")
