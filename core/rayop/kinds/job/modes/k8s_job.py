"""K8sJobMode: a Kubernetes Job submits the job once the cluster is ready, and copies its log."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kinds.cluster.pods.pod_sets import submitter_pod_set
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.modes.base import Mode, Submitter, ownership_by_script, slow_submitter
from rayop.kinds.job.ray.polls import Ownership
from rayop.kinds.job.ray.requests import current_run
from rayop.kinds.job.spec import State
from rayop.kinds.job.status import IDLE, LIVE
from rayop.kinds.job.submitter.render import submitter_job, submitter_template, with_script
from rayop.kinds.job.validation import has_own_submit_command
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, controller, dig
from rayop.plugin.workload import PodSet
from rayop.reconcile.plan import Event, Ref, create, delete
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_edits import edited_child, edited_template
from rayop.workload.waits import WaitReason, has_lasted

NO_POD_SECONDS = 10
"""How long a submitter's Job may have no pod, and no word on why, before the status says so."""
SUBMITTER_POD_END_SECONDS = 30
"""How long a submitter's pod may take to end after its main container has failed."""


class K8sJobMode(Mode):
    has_submitter_job = True

    def pod_sets(self, job: Attempt, cluster_spec: RayClusterSpec) -> tuple[PodSet, ...]:
        if not _needs_pod(job):
            return ()
        return (submitter_pod_set(job.world, job.namespace, submitter_template(job.spec, cluster_spec)),)

    def ownership(self, job: Attempt, mark: str) -> Ownership:
        if job.submitters.current:
            return ownership_by_script(dig(job.submitters.current, "spec.template.spec.containers", ()), mark)
        had_submitter = job.state != State.INITIALIZING
        return Ownership(mark, takes_unmarked=had_submitter and has_own_submit_command(job.spec))

    def submitter(self, job: Attempt) -> Submitter:
        jobs = job.submitters
        return Submitter(
            ended=jobs.ended,
            is_due=jobs.current is None and not job.status.job_status,
            follows=not jobs.ended and bool(jobs.running_pods),
            # One not yet made has "ended" too. A reply from then must not pass for one from after its real end.
            identity=dig(jobs.current, "metadata.uid", job.state.value),
            exits=[pod.exit for pod in jobs.pods],
            how_it_ended=_how_it_ended(job) if jobs.ended else "",
        )

    def keep_submitter(self, job: Attempt, gang: Gang) -> None:
        _delete_stuck_pods(job)
        if job.state != State.RUNNING and job.submitters.current is None and not job.status.job_status:
            _create(job, gang)

    def why_not_submitted(self, job: Attempt) -> WaitReason | None:
        jobs = job.submitters
        if jobs.current is None or jobs.ended:
            return None
        if not jobs.holds_resources:
            return _why_no_pod(job, jobs.current)
        placed = max(pod_index.last_placed for pod_index in jobs.pod_indexes)
        return slow_submitter(job, placed, f"job/{jobs.current['metadata']['name']}") if placed else None

    def needs_cluster_after_job(self, job: Attempt) -> bool:
        """The user's own submitter may have more for the cluster to do."""
        return has_own_submit_command(job.spec)


def _needs_pod(job: Attempt) -> bool:
    current = job.submitters.current
    if job.submitters.holds_resources or job.resetting or (job.running and job.retries_in_place):
        return True
    if job.state == State.RUNNING and (current is None or condition(current, "Failed")):
        return False  # no other is made once the job is Running
    return job.state in LIVE or job.state in IDLE


def _how_it_ended(job: Attempt) -> str:
    current = job.submitters.current
    if current is None:
        return "its Job was deleted" if job.state == State.RUNNING else ""
    cause = condition(current, "Failed").get("message", "it exited")
    return f"{cause}; see `kubectl logs job/{current['metadata']['name']}`"


def _create(job: Attempt, gang: Gang) -> None:
    """Raises PluginError."""
    head, dashboard = job.head, job.status.dashboard_url
    if job.problems or not gang.proceeds or head is None or not job.same_head or not dashboard:
        return
    pod_set = next((each for each in gang.workload.pod_sets if each.role == "submitter" and each.count), None)
    if pod_set is None or job.submitters.pod_indexes:  # a plugin allows none yet, or an earlier one's pods remain
        return
    template = edited_template(gang, pod_set)
    run = current_run(job)
    template = with_script(template, job.spec, job.world.config, run, dashboard, job.record.session, head.auth)
    submitter = submitter_job(job.name, job.spec, _name(job), template)
    submitter = edited_child(gang.chain, "submitter", submitter, gang.workload).obj
    job.plan.stage(create(kinds.JOB, submitter, job.obj, what="RayJobSubmitter"))


def _name(job: Attempt) -> str:
    existing = job.world.read.get(kinds.JOB, job.namespace, job.name)
    if existing and controller(existing).get("uid") != job.uid:
        return job.submitters.spare_name
    return job.name


def _delete_stuck_pods(job: Attempt) -> None:
    """An injected proxy keeps a failed submitter's pod running. Its Job tries again only once that pod has ended."""
    for pod in job.submitters.pods:
        if pod.exit is None or pod.death is None or not pod.exit.code or pod.finished or pod.terminating:
            continue
        deadline = pod.death.at + SUBMITTER_POD_END_SECONDS
        if job.now < deadline:
            job.plan.wake(deadline)
            continue
        message = f"Deleted pod {pod.name}, which ran on after its submitter exited with code {pod.exit.code}"
        done = Event(Ref.to(job.obj), "DeletedSubmitterPod", message, warning=True)
        job.plan.send(delete(kinds.SUBMITTER_POD, pod.name, pod.uid, job.obj, done=done))


def _why_no_pod(job: Attempt, submitter: Obj) -> WaitReason | None:
    """The Job controller makes the pod, and tells of a refusal only in an event."""
    meta = submitter["metadata"]
    if refusals := job.world.read.about(kinds.JOB_REFUSAL, meta["uid"]):
        latest = max(refusals, key=lambda event: event.get("lastTimestamp") or "")
        cause = f"the submitter's pod is refused: {latest.get('message')}"
        return WaitReason("SubmitterRefused", cause)
    if has_lasted(job.plan, job.now, epoch(meta.get("creationTimestamp")), NO_POD_SECONDS):
        return WaitReason("Blocked", f"the submitter's Job has no pod: see `kubectl describe job {meta['name']}`")
    return None
