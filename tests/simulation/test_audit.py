"""The simulation's check of the accounts finds faults that are planted on purpose."""

import pytest

from rayop.workload.usage import bookkeeping
from simulation.machine import started


def it_grows_and_shrinks_between_restarts():
    machine = started(mode=None)
    for replicas in (3, 1, 2):
        machine.scale(replicas, least=0)
        machine.all_goes_well(6)
        machine.time_passes(200)
        machine.operator_restarts()
        machine.all_goes_well(2)
    machine.teardown()


@pytest.mark.parametrize(
    "departed",
    [lambda before, after: {}, lambda before, after: before],
    ids=["a pod that goes is forgotten", "a pod that stays counts twice"],
)
def test_a_wrong_account_is_found(monkeypatch, departed):
    it_grows_and_shrinks_between_restarts()
    monkeypatch.setattr(bookkeeping, "departed", departed)
    with pytest.raises(AssertionError, match="the account has"):
        it_grows_and_shrinks_between_restarts()
