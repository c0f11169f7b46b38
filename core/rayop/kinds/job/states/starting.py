"""A RayJob until it is sent to Ray: idle, Initializing and Waiting."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.api import names
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import (
    create_cluster,
    delete_stray_clusters,
    own_clusters,
    reconcile_cluster,
    reconcile_service,
)
from rayop.kinds.job.ray.requests import poll_ray
from rayop.kinds.job.record import sent_to
from rayop.kinds.job.report.messages import invalid_spec_message, report_wait, warn_of_invalid_spec
from rayop.kinds.job.spec import Mode, State
from rayop.kinds.job.states.interruptions import evict_if_preempted, interrupt_if_due, record_placement
from rayop.kinds.job.warnings import warn_of_job
from rayop.kube.clock import timestamp
from rayop.kube.kinds import deleting, dig
from rayop.plugin.answers import Verdict
from rayop.plugin.workload import Ending
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang
from rayop.workload.lost_pods import describe_lost, first_lost
from rayop.workload.waits import WaitReason, why_waiting

PREFLIGHT_TIMEOUT_SECONDS = 15
"""How long a job waits for a dashboard that does not answer, before it is sent all the same."""
FINALIZER_DELAY_SECONDS = 5


@dataclass(frozen=True)
class ClusterProgress:
    gang: Gang
    why: WaitReason | None
    ready: bool
    """The cluster can take the job."""


def reconcile_idle(job: Attempt) -> None:
    """New, Suspended or ValidationFailed: no attempt is under way."""
    delete_stray_clusters(job)
    if job.problems or job.spec.suspend:
        _stay_idle(job)
    elif clusters := own_clusters(job):
        message = f"waiting for RayCluster {clusters[0]['metadata']['name']} of an earlier attempt to go"
        report_wait(job, WaitReason("Blocked", message))
    else:
        begin_attempt(job)


def _stay_idle(job: Attempt) -> None:
    # A suspended job stays so through a bad edit: Kueue takes any other state for a running one.
    suspended = job.spec.suspend and (not job.problems or job.state == State.SUSPENDED)
    state = State.SUSPENDED if suspended else State.INVALID
    if job.state != state:
        job.reset_status()
        job.transition(state)
    gang = plugin_calls.end(job.chain, Ending(how="suspended" if suspended else "invalid"))
    waits = [wait for _, wait in gang.waits(only="admission")] if job.spec.suspend else []
    if job.problems:
        warn_of_invalid_spec(job)
        job.set_message(
            "; ".join([invalid_spec_message(job), *(wait.message for wait in waits)]), "ValidationFailed", max_delay=0
        )
    else:
        report_wait(job, WaitReason("Held", waits[0].message, hopeless=waits[0].hopeless) if waits else None)


def begin_attempt(job: Attempt) -> None:
    """The names are stored before anything is made, so that a crash can never leave two clusters."""
    job.reset_status()
    job.status.ray_cluster_name = job.spec.cluster_selector.get(names.CLUSTER) or f"{job.name}-{job.world.suffix()}"
    if job.spec.submission_mode != Mode.INTERACTIVE:
        job.status.job_id = job.spec.job_id or f"{job.name}-{job.world.suffix()}"
    job.status.start_time = timestamp(job.now)
    job.transition(State.INITIALIZING)


def reconcile_starting(job: Attempt) -> None:
    """Initializing or Waiting, and not yet sent."""
    nothing_made = not job.own and not job.cluster_pods
    if nothing_made and job.problems:
        _refuse_spec(job)
    elif nothing_made and _needs_another_cluster_name(job):
        begin_attempt(job)
    elif job.spec.suspend:
        job.transition(State.SUSPENDING)
    else:
        _start(job)


def _refuse_spec(job: Attempt) -> None:
    job.must_record = True
    job.reset_status()
    warn_of_invalid_spec(job)
    job.transition(State.INVALID, invalid_spec_message(job), "ValidationFailed")


def _needs_another_cluster_name(job: Attempt) -> bool:
    if selected := job.spec.cluster_selector.get(names.CLUSTER):
        return selected != job.cluster_name  # the selector was edited
    name_is_taken = job.cluster is not None
    return name_is_taken or not job.cluster_name


def _start(job: Attempt) -> None:
    """Call the plugins, bring the cluster up, and send the job once the cluster is ready."""
    warn_of_job(job)
    problems = job.own.problems if job.own else job.problems
    gang = plugin_calls.submit(job.chain, keep_existing=bool(problems))
    if job.chain.needs_finalizer or _gang_is_in_use(job):
        job.hold_finalizer()
    record_placement(job, gang)
    gang = evict_if_preempted(job, gang)
    interrupt_if_due(job, gang)
    if not job.live:
        return
    if gang.verdict is Verdict.REJECT:
        job.fail("BatchSchedulerRejected", gang.reason)
        return
    if job.mode == Mode.SIDECAR and _sidecar_may_have_run(job):
        if job.head and job.head.sidecar_exit:  # it may have left Ray's verdict
            _record_sent(job)
            return
        job.fail("AppFailed", "The head was lost after its sidecar may have started the job")
        return
    delete_stray_clusters(job, gang)
    progress = _bring_up_cluster(job, gang)
    report_wait(job, progress.why)
    may_send = progress.ready and progress.gang.proceeds and not job.problems
    if may_send and job.cluster and job.cluster.service:
        _send(job, job.cluster)


def _gang_is_in_use(job: Attempt) -> bool:
    """Its pods have nodes, so a deletion must keep their gang. A job that is sent soon needs no extra write."""
    if not (job.own and job.own.pods.last_placed and job.chain.has_gang_objects):
        return False
    due = job.own.pods.last_placed + FINALIZER_DELAY_SECONDS
    if job.now < due:
        job.plan.wake(due)
    return job.now >= due


def _bring_up_cluster(job: Attempt, gang: Gang) -> ClusterProgress:
    if job.own and not deleting(job.own.obj):
        outcome = reconcile_cluster(job, job.own, gang)
        job.copy_cluster_status(outcome.status)
        return ClusterProgress(outcome.gang, outcome.why, ready=_can_take_job(job, job.own, outcome.gang))
    if job.shared:
        return _await_shared_cluster(job, gang)
    blocker = ""
    # Pods that its deletion orphaned will not go. The cluster that is made again adopts them.
    if job.cluster or any(next(iter(pod_index)).owner for pod_index in job.cluster_pods):
        blocker = f"waiting for the deleted RayCluster {job.cluster_name} to go"
        if lost := first_lost(job.cluster_pods, job.now):
            blocker += f": {describe_lost(lost)}"
    elif gang.proceeds:
        gang = create_cluster(job, gang)
    return ClusterProgress(gang, why_waiting(gang, job.pod_indexes, blocker), ready=False)


def _can_take_job(job: Attempt, cluster: Cluster, gang: Gang) -> bool:
    if cluster.wants_no_pods:
        return False
    pod_sets = gang.workload.pod_sets
    # A sidecar starts the job as soon as the gang has joined Ray, ready or not.
    if job.mode == Mode.SIDECAR and cluster.gang_is_running(pod_sets):
        return True
    return cluster.all_pods_ready(pod_sets)


def _await_shared_cluster(job: Attempt, gang: Gang) -> ClusterProgress:
    cluster = job.cluster
    if cluster is None:
        message = f"RayCluster {job.cluster_name}, which clusterSelector names, does not exist"
        job.plan.warn(job.obj, "RayClusterNotFound", message)
        return ClusterProgress(gang, WaitReason("Blocked", message), ready=False)
    job.copy_cluster_status(cluster.obj.get("status") or {})
    head_is_ready = job.head is not None and job.head.ready
    ready = dig(cluster.obj, "status.state") == "ready" and head_is_ready and not cluster.wants_no_pods
    blocker = "" if ready else f"waiting for RayCluster {cluster.name} to be ready"
    return ClusterProgress(gang, why_waiting(gang, job.pod_indexes, blocker), ready)


def _sidecar_may_have_run(job: Attempt) -> bool:
    """The head is lost, and nothing shows that its sidecar was still waiting for workers."""
    cluster = job.own
    had_head = bool(dig(job.stored.ray_cluster_status, "head.podIP"))
    if cluster is None or deleting(cluster.obj):
        # A deleted cluster's pods may yet start, and go, between two passes. Orphaned ones stay, and are adopted.
        return had_head or any(pod_index.head and pod_index.head.owner for pod_index in job.cluster_pods)
    head = cluster.pods.head
    if head and (not head.dead or head.placed is None):
        return False  # it is alive, or it never had a node
    awaited_groups = [cluster.pods[pod_set.name] for pod_set in cluster.pod_sets[1:] if pod_set.minimum]
    if any(group.staying > group.running + len(group.dead) for group in awaited_groups):
        return False  # a worker that the sidecar waits for has not started
    if had_head or head or dig(cluster.obj, "status.head.podIP"):
        return True
    return any(group.running for group in awaited_groups)


def _send(job: Attempt, cluster: Cluster) -> None:
    """Record that the job may reach Ray, once its mode allows. It is submitted only after that is stored."""
    if job.mode == Mode.INTERACTIVE:
        _await_user_submission(job, cluster)
    elif job.mode == Mode.SIDECAR:
        _record_sent(job)
    else:
        _send_after_preflight(job)


def _await_user_submission(job: Attempt, cluster: Cluster) -> None:
    if job.state != State.WAITING:
        job.status.dashboard_url = cluster.dashboard
        job.hold_finalizer()
        job.transition(State.WAITING)
        return
    if job.own:
        reconcile_service(job, job.own)
    if job.spec.job_id:
        _record_sent(job)
    else:
        job.set_message("waiting for you to submit a job to Ray and set spec.jobId", max_delay=0)


def _send_after_preflight(job: Attempt) -> None:
    reply = poll_ray(job, "preflight", trigger=job.head.uid if job.head else "")
    if reply is None:
        return
    deadline = reply.failing_since + PREFLIGHT_TIMEOUT_SECONDS
    # Sent unchecked, such a job could take the result of an earlier one with its id.
    id_may_be_taken = job.shared and bool(job.spec.job_id)
    if reply.error and not reply.unauthorized and (job.now < deadline or id_may_be_taken):
        if job.now < deadline:
            job.plan.wake(deadline)
        report_wait(job, WaitReason("Blocked", f"waiting for Ray's dashboard: {reply.error}"))
    elif reply.known:
        job.fail("SubmissionFailed", f"Ray already has a job with the id {job.spec.job_id!r}: set another jobId")
    else:
        _record_sent(job, reply.session)


def _record_sent(job: Attempt, session: str = "") -> None:
    job.record = sent_to(job.record, job.head).replace(session=session)
    job.hold_finalizer()
