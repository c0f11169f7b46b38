"""Polls that are spared: of young jobs while many workloads wait for a pass, and of a job that was just submitted."""

import asyncio
import dataclasses
from types import SimpleNamespace

import pytest

from rayop.kinds.job.ray.polls import JOB_POLL, JobRequest
from rayop.operator.polling.pollers.job import JobPoller
from rayop.operator.polling.tasks import PollingContext, WorkloadPolls
from rayop.reconcile.plan import Plan


class Head:
    async def call(self, address, method, path, body=None, *, expected):
        return 200, b'{"status": "RUNNING"}'

    def quote(self, text, max_chars):
        return text

    def require_leadership(self):
        pass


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


def test_a_submission_answers_the_request_to_follow_it_but_not_one_that_something_has_triggered():
    poller = JobPoller(Head(), SimpleNamespace(now=lambda: 1))
    follow = JobRequest(subject="1", dashboard=None, action="follow", job_id="j")
    reply = asyncio.run(poller.poll(dataclasses.replace(follow, action="submit", body={})))
    assert (reply.request, reply.status, poller.is_answered(follow)) == (follow, "RUNNING", True)
    assert not poller.is_answered(dataclasses.replace(follow, trigger="the head restarted"))
