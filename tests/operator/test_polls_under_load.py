"""While many workloads wait for a pass, young jobs are polled less often, unless they are under notice."""

import asyncio
from types import SimpleNamespace

import pytest

from rayop.kinds.job.ray.polls import JOB_POLL, JobRequest
from rayop.operator.polling.tasks import PollingContext, WorkloadPolls
from rayop.reconcile.plan import Plan


class Head:
    async def call(self, address, method, path, body=None, *, expected):
        return 200, b'{"status": "RUNNING"}'

    def quote(self, text, max_chars):
        return text


@pytest.mark.parametrize(
    ("is_busy", "under_notice", "pause"), [(False, False, 0.1), (True, False, 1), (True, True, 0.5)]
)
def test_the_pause_after_a_poll(is_busy, under_notice, pause):
    sends = []
    context = PollingContext(
        SimpleNamespace(now=lambda: 1), sends.append, None, Head, None, None, None, lambda: is_busy
    )
    request = JobRequest(subject="1", dashboard=None, action="follow", job_id="j", under_notice=under_notice)
    WorkloadPolls(context, lambda: None).update(Plan(polls={JOB_POLL: request}))
    assert asyncio.run(sends[0]()) == pause
