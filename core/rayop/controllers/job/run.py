"""A RayJob that may have reached Ray. From here on it goes to no other head, and Ray's verdict beats all else."""

from __future__ import annotations

import dataclasses

from rayop.api import kinds, names
from rayop.controllers.cluster.cluster import Cluster
from rayop.controllers.job.attempt import Attempt
from rayop.controllers.job.cluster import delete_strays, keep_service, serve_cluster
from rayop.controllers.job.polls import JOB_POLL, JobReply
from rayop.controllers.job.render import submitter_job
from rayop.controllers.job.spec import RAY_ENDED, Mode, State
from rayop.controllers.job.start import hold_finalizer, interrupt, note_placement, overdue, tell
from rayop.controllers.job.submitter import VERDICT, submission, with_script
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import condition, controller, deleting, dig, job_ended
from rayop.reconcile import plugin_calls
from rayop.reconcile.gang import Gang
from rayop.reconcile.plan import create
from rayop.reconcile.plugin_edits import edited_child, edited_template
from rayop.reconcile.waits import Why, why_waiting
from rayop.scheduling.answers import Verdict
from rayop.scheduling.plugin import PluginError

SETTLING = 0.3
"""Seconds that `Running` may wait for Ray's first answer, to be stored in one write with it."""


def running(a: Attempt) -> None:
    cluster, entering = a.cluster, a.state != State.RUNNING
    hold_finalizer(a)
    if entering and a.mode == Mode.INTERACTIVE:
        a.status["jobId"] = a.spec.job_id
    if cluster and not a.status.get("dashboardURL"):
        a.status["dashboardURL"] = cluster.dashboard
    _take_in(a, a.last_reply)
    if a.mode == Mode.INTERACTIVE and not a.status.get("jobStatus") and cluster and cluster.pods.head:
        a.record = a.sent_to(a.record, cluster.pods.head)  # the user submits, to whichever head is there
    gang = plugin_calls.submit(a.chain, keep_existing=a.own is None or bool(a.own.problems) if not a.shared else False)
    note_placement(a, gang)
    leaving = a.spec.suspend or gang.verdict is Verdict.EVICT or overdue(a, a.spec.active_deadline_seconds)
    if a.verdict:
        if _may_finish(a, leaving):
            return _finish(a)
    elif _is_over(a, gang, leaving):
        return None
    why = _keep_running(a, gang)
    if a.mode != Mode.JOB or a.submitter or a.status.get("jobStatus"):
        a.state = State.RUNNING
        if entering or a.status.get("jobStatus") != a.stored.get("jobStatus"):
            a.max_delay = min(a.max_delay, SETTLING)
    heard = a.last_reply
    if heard and heard.error and not a.verdict:
        why = why or Why("Blocked", f"Ray's dashboard does not answer: {heard.error}", max_delay=5)
    elif heard and heard.known is False and a.mode == Mode.INTERACTIVE:
        why = why or Why("Blocked", f"waiting for job {a.status['jobId']!r} to be submitted to Ray", max_delay=5)
    return tell(a, why, heard.message if heard else a.stored.get("message", "") if not entering else "")


def _take_in(a: Attempt, answer: JobReply | None) -> None:
    if answer is None or a.verdict:
        return
    a.status["jobStatusCheckFailureStartTime"] = answer.error and (
        a.stored.get("jobStatusCheckFailureStartTime") or timestamp(answer.failing_since)
    )
    if answer.status:
        times = {"startTime": answer.started, "endTime": answer.ended or (a.now if answer.status in RAY_ENDED else 0)}
        info = {key: timestamp(seconds) for key, seconds in times.items() if seconds}
        a.status.update(jobStatus=answer.status, message=answer.message, rayJobInfo=info)
    if a.verdict:  # the shell keeps an answer only while the question stands, and this one is not stored yet
        a.plan.polls[JOB_POLL] = dataclasses.replace(answer.request, action="follow", body=None)


def _may_finish(a: Attempt, leaving: bool) -> bool:
    """The submitter gets a little time to copy the end of the log."""
    ended = epoch(dig(a.status, "rayJobInfo.endTime"))
    deadline = ended + a.world.config.submitter_grace_seconds
    # A job queue suspends the children of a finished job, so under one the Job itself must end first.
    unwinding = a.record.admission and a.submitter and not job_ended(a.submitter)
    skewed = ended > a.now + 5  # the head's clock is ahead of ours
    if leaving or (a.submitter_ended and not unwinding) or head_lost(a) or skewed or a.now >= deadline:
        return True
    a.plan.wake(deadline)
    return False


def _finish(a: Attempt) -> None:
    a.status.pop("jobStatusCheckFailureStartTime", None)
    if a.verdict == "FAILED":
        a.fail("AppFailed", a.status.get("message", ""))
    else:
        a.succeed()


def head_lost(a: Attempt) -> str:
    """How the Ray that had the job was lost, if it was. With fault tolerance, a new head may still know the job."""
    cluster = a.cluster
    if cluster is None or (deleting(cluster.obj) and cluster.pods.head is None):
        return f"RayCluster {a.cluster_name} was deleted"
    head = cluster.pods.head
    if cluster.resting and head is None:
        return f"RayCluster {a.cluster_name} was suspended"
    if _same_head(a, cluster) or (cluster.blueprint.fault_tolerant and a.mode != Mode.SIDECAR):
        return ""
    if a.mode == Mode.INTERACTIVE and not a.status.get("jobStatus"):
        return ""
    if head is None or head.uid != a.record.head:
        return "The head pod was lost"
    return f"The head pod {head.name} " + (f"died ({head.reason}: {head.message})" if head.dead else "restarted")


def _same_head(a: Attempt, cluster: Cluster) -> bool:
    head = cluster.pods.head
    return head is not None and not head.dead and (head.uid, head.restarts) == (a.record.head, a.record.restarts)


def _last_word(a: Attempt) -> bool:
    """Finish on the verdict that the submitter saw, if it left one. For when Ray can no longer be asked."""
    head = a.cluster.pods.head if a.cluster else None
    exits = (
        [head.sidecar_exit]
        if a.mode == Mode.SIDECAR and head
        else [pod.exit for pod_index in a.submitter_pods for pod in pod_index]
    )
    for message in (exit.message for exit in exits if exit):
        if message.startswith(VERDICT) and (verdict := message.removeprefix(VERDICT)) in RAY_ENDED:
            a.status.update(jobStatus=verdict, message=f"The submitter saw the job end as {verdict}")
            _finish(a)
            return True
    return False


def _is_over(a: Attempt, gang: Gang, leaving: bool) -> bool:
    """Without a verdict so far: ask Ray, and end the attempt if it cannot go on. Ray always gets a last word."""
    cluster, had_it = a.cluster, bool(a.status.get("jobStatus"))
    if lost := head_lost(a):
        if not _last_word(a) and not (leaving and interrupt(a, gang)):
            a.fail("AppFailed", f"{lost}, and Ray's record of the job with it")
        return True
    assert cluster is not None
    same_head = _same_head(a, cluster)
    submits = a.mode == Mode.HTTP and not had_it and same_head and not leaving and not a.problems
    head = cluster.pods.head
    # A submitter not yet made has "ended" too. Ray's answer from then must not pass for one from after its real end.
    which = dig(a.submitter, "metadata.uid", a.state.value) if a.mode == Mode.JOB else ""
    trigger = f"{which} {a.submitter_ended} {leaving} {head and (head.uid, head.restarts)}"
    answer = a.poll("submit", trigger, submission(a.spec, a.status["jobId"])) if submits else a.poll("follow", trigger)
    if answer is None and a.request:
        return False
    if (answer is None or not answer.known) and _last_word(a):
        return True
    if leaving:
        return interrupt(a, gang)
    if answer is None:
        return False
    if answer.refused:
        a.fail("SubmissionFailed", f"Ray refused the job: {answer.refused}")
    elif answer.error:
        deadline = answer.failing_since + a.world.config.status_check_timeout_seconds
        # We may lack a token that the submitter has. Then it is the one that will tell.
        if a.now < deadline or (answer.unauthorized and not a.submitter_ended):
            a.plan.wake(deadline if a.now < deadline else a.now + 3600)
            return False
        a.fail(
            "JobStatusCheckTimeoutExceeded",
            f"Ray's dashboard has not answered since {timestamp(answer.failing_since)}: {answer.error}",
        )
    elif answer.known:
        return False
    elif had_it or not same_head:
        a.fail("AppFailed", f"Ray no longer knows job {a.status['jobId']!r}, so its result is lost")
    elif (
        a.mode in (Mode.JOB, Mode.SIDECAR)
        and a.submitter_ended
        and (a.submitter or a.state == State.RUNNING or a.mode == Mode.SIDECAR)
    ):
        a.fail("SubmissionFailed", f"The submitter ended before Ray had the job: {_submitters_end(a)}")
    else:
        return False
    return True


def _submitters_end(a: Attempt) -> str:
    head = a.cluster.pods.head if a.cluster else None
    if a.mode == Mode.SIDECAR:
        code = head.sidecar_exit.code if head and head.sidecar_exit else "?"
        return f"it exited with code {code}; see `kubectl logs {head and head.name} -c {names.SUBMITTER}`"
    if a.submitter is None:
        return "its Job was deleted"
    said = condition(a.submitter, "Failed").get("message", "it exited")
    return f"{said}; see `kubectl logs job/{a.submitter['metadata']['name']}`"


def _keep_running(a: Attempt, gang: Gang) -> Why | None:
    delete_strays(a, gang)
    cluster = a.cluster
    if (
        cluster
        and a.mode == Mode.JOB
        and a.state != State.RUNNING
        and a.submitter is None
        and not a.status.get("jobStatus")
    ):
        try:
            _make_submitter(a, cluster, gang)
        except PluginError as error:
            gang = plugin_calls.hold(gang, error)
    if a.own is None or deleting(a.own.obj):
        if cluster:
            a.mirror(cluster.obj.get("status") or {})
        return why_waiting(gang, [] if a.status.get("jobStatus") else a.pod_indexes)
    a.own.head_is_final = a.mode == Mode.SIDECAR
    status, why, _ = serve_cluster(a, a.own, gang)
    a.mirror(status)
    keep_service(a, a.own)
    return why


def _make_submitter(a: Attempt, cluster: Cluster, gang: Gang) -> None:
    head, pod_set = (
        cluster.pods.head,
        next((s for s in gang.workload.pod_sets if s.role == "submitter" and s.count), None),
    )
    if (
        a.problems
        or not gang.proceeds
        or not pod_set
        or not head
        or not _same_head(a, cluster)
        or any(a.submitter_pods)
    ):
        return
    if not a.status["dashboardURL"]:
        return
    template = edited_template(gang, pod_set)
    taken = a.world.read.get(kinds.JOB, a.namespace, a.name)
    name = a.spare_name if taken and controller(taken).get("uid") != a.uid else a.name
    template = with_script(
        template, a.spec, a.world.config, a.status["jobId"], a.status["dashboardURL"], a.record.session, head.auth
    )
    job = edited_child(a.chain, "submitter", submitter_job(a.obj, a.spec, name, template), gang.workload)
    a.plan.stage(create(kinds.JOB, job.obj, a.obj, what="RayJobSubmitter"))
