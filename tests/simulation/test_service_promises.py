"""An upgrade drops no request through any order of edits and faults. `make simulate` runs far more examples."""

import itertools

import pytest
from hypothesis import Phase

from rayop.kinds.service import run
from rayop.kinds.service.serve.deploy import look_after
from rayop.kinds.service.serve.readiness import why_unfit
from rayop.kinds.service.upgrade import incremental
from rayop.kinds.service.upgrade import steps as upgrade
from rayop.offline import Fault
from simulation.search import search
from simulation.service_machine import STRATEGIES, ServiceMachine, started
from simulation.shop import NEW
from simulation.test_promises import EXAMPLES, SEED

EXAMPLES_FOR_EACH_OF_A_JOBS = 0.25
"""A service's life takes about four times the work."""


@pytest.mark.timeout(0)
def test_no_request_is_dropped_through_edits_and_faults_and_the_service_settles():
    examples = int(EXAMPLES * EXAMPLES_FOR_EACH_OF_A_JOBS)
    search(ServiceMachine, 12, examples, SEED, [Phase.generate, Phase.shrink])


@pytest.mark.parametrize(
    ("strategy", "fault"),
    [
        pytest.param(*case, marks=[] if case == ("NewCluster", Fault.CRASH) else [pytest.mark.slow])
        for case in itertools.product(STRATEGIES, Fault)
    ],
)
def test_an_upgrade_is_done_once_whichever_of_its_writes_goes_wrong(strategy, fault):
    for number in itertools.count():
        machine = started(strategy)
        shop = machine.shop
        machine.a_write_goes_wrong(fault, number)
        machine.upgrade(NEW, seconds=1)
        shop.settles(NEW, NEW)
        assert len(shop.made("RayCluster")) == 2
        if shop.op.transport.faults:  # it had fewer writes than that
            break
    assert number > 20


def switch_without_endpoints(patch):
    patch.setattr(upgrade, "why_unready", why_unfit)


def move_requests_without_replicas(patch):
    patch.setattr(incremental, "why_unready", lambda cluster: None)


def send_edits_to_both_clusters(patch):
    patch.setattr(run, "look_after", lambda service, cluster, capacity, _: look_after(service, cluster, capacity, True))


@pytest.mark.parametrize(
    ("plant", "strategy", "finding"),
    [
        (switch_without_endpoints, "NewCluster", "a request was dropped"),
        (move_requests_without_replicas, "incremental", "a request was dropped"),
        (send_edits_to_both_clusters, "NewCluster", "a config met the wrong image"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fault_planted_on_purpose_is_found(monkeypatch, plant, strategy, finding):
    def story():
        machine = started(strategy)
        machine.upgrade(NEW, seconds=0)
        machine.something_lags(20, stalled={"probe"}, late=())
        machine.teardown()

    story()
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=finding):
        story()
