"""A RayJob until it is sent to Ray: idle, Initializing and Waiting."""

from __future__ import annotations

from rayop.api import names
from rayop.controllers.cluster.cluster import Cluster
from rayop.controllers.job.attempt import Attempt
from rayop.controllers.job.cluster import delete_strays, keep_service, make_cluster, own_clusters, serve_cluster
from rayop.controllers.job.spec import Mode, State
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import deleting, dig
from rayop.reconcile import plugin_calls
from rayop.reconcile.gang import Gang
from rayop.reconcile.problems import summary
from rayop.reconcile.waits import Why, steady, why_waiting
from rayop.scheduling.answers import Verdict
from rayop.scheduling.workload import Ending

EVICTED = "Evicted"
GREETING_PATIENCE = 15


def idle(a: Attempt) -> None:
    """New, Suspended or ValidationFailed: no attempt is under way."""
    delete_strays(a)
    if not a.problems and not a.spec.suspend:
        if not own_clusters(a):
            begin(a)
        return
    # A suspended job stays so through a bad edit: Kueue takes any other state for a running one.
    suspended = a.spec.suspend and (not a.problems or a.state == State.SUSPENDED)
    state = State.SUSPENDED if suspended else State.INVALID
    if a.state != state:
        a.reset()
        a.transition(state)
    gang = plugin_calls.end(a.chain, Ending(how="suspended" if suspended else "invalid"))
    queued = [wait.message for _, wait in gang.waits(only="admission")] if a.spec.suspend else []
    if a.problems:
        a.set_message("; ".join([refusal(a), *queued]), "ValidationFailed", max_delay=0)
    else:
        tell(a, Why("Held", queued[0]) if queued else None)


def refusal(a: Attempt) -> str:
    a.plan.warn(a.obj, "InvalidRayJobSpec", summary(a.problems))
    return f"the spec is invalid: {summary(a.problems)}"


def begin(a: Attempt) -> None:
    """The names are stored before anything is made, so that a crash can never leave two clusters."""
    a.reset()
    a.status.update(
        rayClusterName=a.spec.cluster_selector.get(names.CLUSTER) or f"{a.name}-{a.world.suffix()}",
        jobId="" if a.spec.submission_mode == Mode.INTERACTIVE else a.spec.job_id or f"{a.name}-{a.world.suffix()}",
        startTime=timestamp(a.now),
    )
    a.transition(State.INITIALIZING)


def tell(a: Attempt, why: Why | None, otherwise: str = "") -> None:
    """Set the message: the spec's faults, else why the job waits, else `otherwise`."""
    a.plan.summary.waiting = why.reason if why else ""
    if a.problems:
        a.set_message(refusal(a), max_delay=0)
    elif why:
        a.set_message(steady(a.stored.get("message", ""), why.message), max_delay=why.max_delay)
    else:
        a.set_message(otherwise)


def overdue(a: Attempt, seconds: int | None) -> bool:
    if not seconds or seconds < 0:
        return False
    origin: float | None = epoch(a.status.get("startTime"))
    if names.is_true(a.identity["annotations"].get(names.EXCLUDE_QUEUE)):
        origin = a.record.placed
        a.must_record = a.must_record or origin is not None
    if origin is not None and a.now < origin + seconds:
        a.plan.wake(origin + seconds)
    return origin is not None and a.now >= origin + seconds


def note_placement(a: Attempt, gang: Gang) -> None:
    """Record the moment when the gang got its nodes. The pods know it, even if the operator was away."""
    if a.record.placed is not None:
        return
    if a.own and a.own.reached(gang.workload.pod_sets, "placed", "minimum"):
        a.record = a.record.replace(placed=a.own.pods.last_placed)
    elif a.record.sent or (a.shared and gang.proceeds):
        a.record = a.record.replace(placed=epoch(a.status.get("startTime")) if a.record.sent else int(a.now))


def interrupt(a: Attempt, gang: Gang) -> bool:
    """Leave the attempt if the user or a plugin says so, or a deadline has passed."""
    spec = a.spec
    if spec.suspend:
        a.transition(State.SUSPENDING)
    elif gang.verdict is Verdict.EVICT:
        a.transition(State.SUSPENDING, gang.reason, EVICTED)
    elif overdue(a, spec.active_deadline_seconds):
        a.fail("DeadlineExceeded", _late(a, "activeDeadlineSeconds", spec.active_deadline_seconds))
    elif not a.record.sent and overdue(a, spec.pre_running_deadline_seconds):
        a.fail("PreRunningDeadlineExceeded", _late(a, "preRunningDeadlineSeconds", spec.pre_running_deadline_seconds))
    else:
        return False
    return True


def _late(a: Attempt, field: str, seconds: int | None) -> str:
    waited = "" if a.status.get("jobStatus") else a.stored.get("message", "")
    return f"The attempt passed its {field} of {seconds}" + (f". It was waiting: {waited}" if waited else "")


def hold_finalizer(a: Attempt) -> None:
    if names.JOB_FINALIZER not in a.finalizers:
        a.finalizers.append(names.JOB_FINALIZER)
    a.must_record = True


def starting(a: Attempt) -> None:
    """Initializing or Waiting, and not yet sent."""
    if not a.own and not a.cluster_pods:
        if a.problems:
            a.must_record = True
            a.reset()
            return a.transition(State.INVALID, refusal(a), "ValidationFailed")
        selected = a.spec.cluster_selector.get(names.CLUSTER)
        if selected != a.cluster_name if selected else a.cluster is not None or not a.cluster_name:
            return begin(a)  # the selector was edited, or the name that we drew is taken
    if a.spec.suspend:
        return a.transition(State.SUSPENDING)
    gang = plugin_calls.submit(a.chain, keep_existing=bool(a.own.problems if a.own else a.problems))
    if a.chain.needs_finalizer:
        hold_finalizer(a)
    note_placement(a, gang)
    if interrupt(a, gang):
        return None
    if gang.verdict is Verdict.REJECT:
        return a.fail("BatchSchedulerRejected", gang.reason)
    if a.mode == Mode.SIDECAR and _sidecar_may_have_run(a):
        return a.fail("AppFailed", "The head was lost after its sidecar may have started the job")
    delete_strays(a, gang)
    ready, why, gang = _bring_up(a, gang)
    tell(a, why)
    if ready and a.cluster and a.cluster.service and gang.proceeds and not a.problems:
        _send(a, a.cluster)
    return None


def _bring_up(a: Attempt, gang: Gang) -> tuple[bool, Why | None, Gang]:
    cluster = a.cluster
    if a.own and not deleting(a.own.obj):
        status, why, gang = serve_cluster(a, a.own, gang)
        a.mirror(status)
        # A sidecar starts the job as soon as the gang has joined Ray, ready or not.
        joined = a.mode == Mode.SIDECAR and a.own.reached(gang.workload.pod_sets, "running", "minimum")
        return (joined or a.own.reached(gang.workload.pod_sets, "ready", "count")) and not a.own.resting, why, gang
    if not a.shared:
        leftovers = cluster is not None or bool(a.cluster_pods)
        if gang.proceeds and not leftovers:
            gang = make_cluster(a, gang)
        obstacle = f"waiting for the deleted RayCluster {a.cluster_name} to go" if leftovers else ""
        return False, why_waiting(gang, a.pod_indexes, obstacle), gang
    if cluster is None:
        a.plan.warn(
            a.obj,
            "RayClusterNotFound",
            missing := f"RayCluster {a.cluster_name}, which clusterSelector names, does not exist",
        )
        return False, Why("Blocked", missing), gang
    a.mirror(cluster.obj.get("status") or {})
    head = cluster.pods.head
    ready = dig(cluster.obj, "status.state") == "ready" and head is not None and head.ready and not cluster.resting
    obstacle = "" if ready else f"waiting for RayCluster {cluster.name} to be ready"
    return ready, why_waiting(gang, a.pod_indexes, obstacle), gang


def _sidecar_may_have_run(a: Attempt) -> bool:
    """The head is lost, and nothing shows that its sidecar was still waiting for workers."""
    cluster = a.own
    statuses = [a.stored.get("rayClusterStatus"), cluster.obj.get("status") if cluster else None]
    had_head = any(dig(status, "head.podIP") for status in statuses)
    if cluster is None:
        return had_head
    if (head := cluster.pods.head) and (not head.dead or head.placed is None):
        return False
    needed = [cluster.pods[pod_set.name] for pod_set in cluster.pod_sets[1:] if pod_set.minimum]
    if any(group.staying > group.running + len(group.dead) for group in needed):
        return False
    return had_head or head is not None or any(group.running for group in needed)


def _send(a: Attempt, cluster: Cluster) -> None:
    session = ""
    if a.mode == Mode.INTERACTIVE:
        if a.state != State.WAITING:
            a.status["dashboardURL"] = cluster.dashboard
            hold_finalizer(a)
            return a.transition(State.WAITING)
        if a.own:
            keep_service(a, a.own)
        if not a.spec.job_id:
            return a.set_message("waiting for you to submit a job to Ray and set spec.jobId", max_delay=0)
    elif a.mode != Mode.SIDECAR:
        if (answer := a.poll("preflight", trigger=cluster.pods.head.uid if cluster.pods.head else "")) is None:
            return None
        if answer.error and not answer.unauthorized and a.now < answer.failing_since + GREETING_PATIENCE:
            a.plan.wake(answer.failing_since + GREETING_PATIENCE)
            return tell(a, Why("Blocked", f"waiting for Ray's dashboard: {answer.error}"))
        if answer.known:
            return a.fail("SubmissionFailed", f"Ray already has a job with the id {a.spec.job_id!r}: set another jobId")
        session = answer.session
    a.record = a.sent_to(a.record, cluster.pods.head).replace(session=session)
    return hold_finalizer(a)
