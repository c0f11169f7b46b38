"""The plugin against the mock service of 4 CPUs, with no cluster. The base job asks for 3.5."""

import pytest

import rayop_rest_capacity
from rayop.testing import Conformance, Harness, group, ray_job
from rayop_rest_capacity.service import Service


@pytest.fixture
def service():
    with Service(cpus=4).running() as running:
        yield running


@pytest.fixture
def k8s(service):
    return Harness(rayop_rest_capacity, settings={"url": service.url})


class TestConformance(Conformance):
    plugin = rayop_rest_capacity

    @pytest.fixture(autouse=True)
    def connect(self, service):
        service.cpus = 8  # room for the shared cluster too
        self.service, self.settings = service, {"url": service.url}

    def held_elsewhere(self):
        return list(self.service.held)

    def evict(self, harness):
        self.service.revoked.update(self.service.held)


def test_a_job_is_held_until_the_one_before_it_has_released(k8s):
    k8s.add(ray_job("first"))
    k8s.add(ray_job("second"))
    assert k8s.message("second") == "it asks for 3.5 CPUs, and the capacity service has 0.5 free"
    assert len(k8s.all("RayCluster")) == 1
    k8s.finish(job="first")
    k8s.advance(10)
    assert k8s.state("second") == "Running"


def test_a_job_that_can_never_fit_is_rejected(k8s):
    k8s.add(ray_job(groups=[group(replicas=4)]))
    assert (k8s.state(), k8s.pods()) == ("Failed", [])
    assert k8s.message() == "it asks for 5.5 CPUs, and the capacity service has 4 in all"


def test_a_revoked_job_is_evicted_and_runs_again_without_having_failed(k8s, service):
    k8s.add(ray_job())
    first = k8s.one("RayCluster")["metadata"]["name"]
    service.revoked.update(service.held)
    k8s.advance(10)
    assert k8s.one("RayCluster")["metadata"]["name"] != first
    assert (k8s.state(), k8s.one("RayJob")["status"]["failed"]) == ("Running", 0)


def test_a_running_job_rides_out_an_outage_and_releases_after_it(k8s, service):
    k8s.add(ray_job())
    service.broken = True
    k8s.advance(10)
    assert "503" in k8s.message()
    k8s.finish()
    assert (k8s.state(), list(service.held.values())) == ("Complete", [3.5])
    service.broken = False
    k8s.advance(60)
    assert not service.held
