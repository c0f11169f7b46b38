"""The end of an attempt's log goes into a Secret before its cluster goes, unless a submitter's pod saw it succeed."""

import asyncio
import base64
import dataclasses
import functools
import time
from types import SimpleNamespace

import pytest

from rayop.kinds.job.log.polls import TAIL_POLL, TailRequest
from rayop.kube.clock import timestamp
from rayop.kube.errors import ApiError
from rayop.kube.kinds import deleting
from rayop.operator.polling.dashboard import DashboardError
from rayop.operator.polling.pollers.tail import TailPoller
from rayop.operator.polling.tasks import PollingContext, RepeatingTask, WorkloadPolls
from rayop.testing import Harness, ray_job


def start(mode="HTTPMode", annotations=None, slow_to_stop=False, **spec):
    k8s = Harness()
    if slow_to_stop:
        ignore_signals(k8s)
    job = ray_job(mode=mode, **spec)
    job["metadata"]["annotations"] = annotations or {}
    k8s.add(job)
    return k8s


def say(k8s, text):
    job = k8s.one("RayJob")
    session = k8s._ray.session_of(job["metadata"]["namespace"], job["status"]["rayClusterName"])
    session.logs[job["status"]["jobId"]] = session.logs.get(job["status"]["jobId"], b"") + text


def tails(k8s):
    secrets = (secret for secret in k8s.all("Secret") if "log" in secret["data"])
    return {int(each["metadata"]["name"].split("-")[2]): base64.b64decode(each["data"]["log"]) for each in secrets}


def ignore_signals(k8s):
    respond = k8s._cluster.dashboards
    k8s._cluster.dashboards = lambda *call: (200, b"{}") if call[2].endswith("/stop") else respond(*call)


def suspend(k8s):
    k8s.patch(k8s.one("RayJob"), {"spec": {"suspend": True}})


@pytest.mark.parametrize("mode", ["HTTPMode", "SidecarMode"])
@pytest.mark.parametrize("result", ["SUCCEEDED", "FAILED"])
def test_a_job_with_no_submitter_pod_keeps_its_tail_until_it_is_deleted(mode, result):
    k8s = start(mode)
    say(k8s, b"one\ntwo\n")
    k8s.finish(result)
    assert (tails(k8s), k8s.all("RayCluster")) == ({1: b"one\ntwo\n"}, [])
    k8s.delete(k8s.one("RayJob"))
    assert tails(k8s) == {}


@pytest.mark.parametrize(("result", "kept"), [("SUCCEEDED", {}), ("FAILED", {1: b"one\n"})])
def test_beside_a_submitter_pod_that_saw_the_end_only_a_failure_gets_a_secret(result, kept):
    k8s = start("K8sJobMode", backoffLimit=1)
    say(k8s, b"one\n")
    k8s.finish(result)
    assert tails(k8s) == kept


def test_a_submitter_that_crashed_long_before_the_end_does_not_have_it():
    k8s = start("K8sJobMode", submitterConfig={"backoffLimit": 0})
    say(k8s, b"one\n")
    (pod,) = k8s.pods("submittergroup")
    ended = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": timestamp(k8s.now)}}
    container = {"name": pod["spec"]["containers"][0]["name"], "state": ended}
    k8s.patch(pod, {"status": {"phase": "Failed", "containerStatuses": [container]}})
    k8s.advance(60)
    k8s.finish()
    assert tails(k8s) == {1: b"one\n"}


@pytest.mark.parametrize("mode", ["HTTPMode", "SidecarMode", "K8sJobMode"])
@pytest.mark.parametrize("stop", [{"suspend": True}, {"activeDeadlineSeconds": 1}], ids=["suspension", "deadline"])
def test_what_a_program_prints_under_notice_is_in_the_tail(mode, stop):
    k8s = start(mode, slow_to_stop=True)
    k8s.advance(5)
    say(k8s, b"step 20\n")
    k8s.patch(k8s.one("RayJob"), {"spec": stop})
    say(k8s, b"saved\n")
    k8s.finish("STOPPED")
    k8s.advance(2)
    assert (tails(k8s), k8s.all("RayCluster")) == ({1: b"step 20\nsaved\n"}, [])


def test_the_log_of_a_head_that_vanishes_by_itself_was_copied_while_it_drained():
    k8s = start(slow_to_stop=True)
    say(k8s, b"step 20\n")
    k8s.removes_pods = False
    k8s.preempt(k8s.pods("headgroup")[0])
    say(k8s, b"saved\n")
    k8s.advance(15)
    k8s._ray.reachable, k8s.removes_pods = False, True
    k8s.settle()
    assert tails(k8s) == {1: b"step 20\nsaved\n"}


def test_a_tail_is_bounded():
    k8s = start()
    say(k8s, b"x" * 2**20 + b"end\n")
    k8s.finish()
    (secret,) = (each for each in k8s.all("Secret") if "log" in each["data"])
    assert (len(tails(k8s)[1]), tails(k8s)[1][-5:], "cut" in secret["data"]) == (256 * 1024, b"xend\n", True)


@pytest.mark.parametrize("retry", ["in-place", "new-cluster"])
def test_only_the_attempts_in_the_history_have_tails(retry):
    k8s = start(annotations={"rayop.io/retry": retry}, backoffLimit=20)
    for attempt in range(1, 13):
        say(k8s, b"attempt %d\n" % attempt)
        k8s.finish("FAILED")
        k8s.advance(2)
    assert tails(k8s) == {attempt: b"attempt %d\n" % attempt for attempt in range(3, 13)}


def test_a_refused_secret_holds_nothing_up(monkeypatch):
    k8s = start()
    say(k8s, b"one\n")
    call = k8s._cluster.transport.call

    async def refuse_secrets(method, path, *more, **options):
        if path.endswith("/secrets"):
            raise ApiError(403, "exceeded quota")
        return await call(method, path, *more, **options)

    monkeypatch.setattr(k8s._cluster.transport, "call", refuse_secrets)
    k8s.finish()
    assert (k8s.state(), k8s.all("RayCluster")) == ("Complete", [])
    assert "exceeded quota" in k8s.events("LogNotKept")[0]


def test_a_copy_that_never_comes_is_awaited_for_four_seconds(monkeypatch):
    k8s = start()

    async def never_reply(self, request):
        return None

    monkeypatch.setattr(TailPoller, "poll", never_reply)
    monkeypatch.setattr(TailPoller, "interval", lambda self, reply: None)
    suspend(k8s)
    k8s.advance(3)
    assert not deleting(k8s.one("RayCluster"))
    k8s.advance(1)
    assert (k8s.state(), k8s.all("RayCluster")) == ("Suspended", [])


def test_a_finished_job_whose_cluster_stays_is_asked_for_its_log_once():
    k8s = start(shutdownAfterJobFinishes=False)
    say(k8s, b"one\n")
    k8s.finish()
    asked = []

    def note(address, method, path, body):
        asked.append(path)
        raise DashboardError("connection refused")

    k8s._cluster.dashboards = note
    k8s.restart()
    assert (tails(k8s), asked) == ({1: b"one\n"}, [])


def test_a_call_that_hangs_on_a_lost_head_does_not_keep_the_copy_from_being_stored():
    class VanishingHead:
        token = ""

        def __init__(self):
            self.reads, self.hangs, self.stored = 0, asyncio.Event(), asyncio.Queue()
            self.create_secret = self.stored.put

        async def read_end(self, address, path, limit):
            self.reads += 1
            if self.reads > 1:
                self.hangs.set()
                await asyncio.Event().wait()
            return SimpleNamespace(raw=b"saved\n", size=6)

    async def stored():
        head = VanishingHead()
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            repeat = functools.partial(RepeatingTask, tasks)
            context = PollingContext(SimpleNamespace(now=time.time), repeat, repeat, lambda: head, None, repeat, None)
            polls = WorkloadPolls(context, lambda: None)
            request = TailRequest(subject="1", dashboard=None, job_id="j", secret={}, every=0)
            polls._update_polls({TAIL_POLL: request})
            await head.hangs.wait()
            polls._update_polls({TAIL_POLL: dataclasses.replace(request, every=None, head_is_lost=True)})
            secret = await head.stored.get()
            polls.close()
        return base64.b64decode(secret["data"]["log"])

    assert asyncio.run(stored()) == b"saved\n"


def test_a_tail_that_was_kept_is_not_said_to_be_lost_when_its_head_goes():
    k8s = start()
    say(k8s, b"saved\n")
    k8s.removes_pods = False
    suspend(k8s)
    k8s.advance(20)
    k8s.advance(1)
    assert tails(k8s) == {1: b"saved\n"}
    assert [event for event in k8s.events() if "not kept" in event] == []
