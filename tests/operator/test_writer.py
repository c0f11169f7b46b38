"""A write that may wait does so for longer under load, and costs few passes meanwhile."""

import pytest

from rayop.api import kinds
from rayop.offline.runtime import ManualRuntime, run
from rayop.operator.writer import Writer, WriteState
from rayop.reconcile.plan import Plan, Ref, Write


class NotingWriter(Writer):
    sent = False

    async def _send(self, write):
        self.sent = True
        return True


@pytest.mark.parametrize(
    ("max_delay", "busy", "waits"),
    [(0.3, False, [0.3]), (0.3, True, [1.5]), (1, True, [2, 2, 1]), (5, False, [5]), (5, True, [5] * 5)],
)
def test_a_write_waits_five_times_as_long_under_load_and_is_looked_at_no_more_than_every_2_s(max_delay, busy, waits):
    runtime, state, waited = ManualRuntime(0, seed=0), WriteState(), []
    writer = NotingWriter(transport=None, cache=None, runtime=runtime, report_failure=None)
    write = Write("status", kinds.RAY_JOB, "j", {}, Ref("RayJob", "a", "j", "uid"), max_delay=max_delay)
    while seconds := run(writer.apply(Plan(independent=[write]), state, busy)).requeue_after:
        assert not writer.sent
        waited.append(seconds)
        runtime.advance(seconds)
    assert writer.sent
    assert waited == pytest.approx(waits)
