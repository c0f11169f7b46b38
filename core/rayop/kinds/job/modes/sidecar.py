"""SidecarMode: a container in the head pod submits the job, as soon as the gang has joined Ray."""

from __future__ import annotations

import shlex

from rayop.api import names
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.elasticity import Elasticity
from rayop.kinds.cluster.pods.own_priority import awaited_workers
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.modes.base import NO_SUBMITTER, Mode, Submitter, ownership_by_script, slow_submitter
from rayop.kinds.job.modes.http import HttpMode
from rayop.kinds.job.ray.blame import head_lost
from rayop.kinds.job.ray.polls import Ownership
from rayop.kinds.job.ray.requests import can_ask_ray, current_run, poll_ray
from rayop.kinds.job.submitter.render import ATTEMPT_VARIABLE, Run, sidecar, submission
from rayop.kinds.job.validation import runtime_env
from rayop.kube.kinds import Obj, deleting, dig
from rayop.workload.admit.gang import Gang
from rayop.workload.life import AWAITED, Progress, Stage
from rayop.workload.waits import WaitReason


class SidecarMode(Mode):
    reruns_with_head = True
    sidecar_name = names.SUBMITTER

    def completed(self, job: Attempt, cluster: Obj) -> Obj:
        written, meta = job.spec.ray_cluster_spec, cluster["metadata"]
        assert written is not None
        annotations = {**meta.get("annotations", {}), names.NO_HEAD_RESTART: "true"}
        starts_small = Elasticity.of(annotations, job.world.config).start_at_min_replicas
        run = Run.of(job.spec, job.uid, meta["name"], job.job_id, job.record.attempt)
        workers = awaited_workers(written, meta["labels"], starts_small)
        spec = _with_container(cluster["spec"], sidecar(job.spec, written, job.world.config, run, workers))
        return {**cluster, "metadata": {**meta, "annotations": annotations}, "spec": spec}

    def completed_spec(self, job: Attempt, cluster: Obj, written: RayClusterSpec) -> RayClusterSpec:
        return job.world.memo(
            "new spec", (job.revision, job.key), lambda: RayClusterSpec.model_validate(cluster["spec"])
        )

    def starts_unready(self, cluster: Cluster, gang: Gang) -> bool:
        return cluster.gang_is_running(gang.workload.pod_sets)

    def progress_when_interrupted(self, job: Attempt, gang: Gang) -> Progress:
        if job.own is None or job.head is None:
            return Progress()
        if job.head.sidecar_exit or self.starts_unready(job.own, gang):
            return Progress(reached=Stage.RUNNING)
        if not can_ask_ray(job):
            return Progress()
        # The pods' watch may be behind the RayJob's, so only Ray can say that the job has not started.
        reply = poll_ray(job, "follow", trigger="unsent")
        if reply is None:
            return AWAITED
        return Progress(reached=Stage.RUNNING) if reply.known else Progress()

    def progress_unseen(self, job: Attempt) -> Progress | None:
        if not _may_have_run(job):
            return None
        if job.head and job.head.sidecar_exit:  # it may have left Ray's verdict
            return Progress(reached=Stage.RUNNING)
        return Progress(failure=head_lost(job, "The head was lost after its sidecar may have started the job"))

    def send(self, job: Attempt) -> Progress:
        return Progress(reached=Stage.RUNNING)

    def ownership(self, job: Attempt, mark: str) -> Ownership:
        containers = dig(job.cluster.obj, "spec.headGroupSpec.template.spec.containers", ()) if job.cluster else ()
        return ownership_by_script(containers, mark)

    def submitter(self, job: Attempt) -> Submitter:
        head = job.head
        if head is None:
            return NO_SUBMITTER
        if not head.dead and head.sidecar_exit is None:
            return Submitter(ended=False, follows=True)
        code = head.sidecar_exit.code if head.sidecar_exit else "?"
        how = f"it exited with code {code}; see `kubectl logs {head.name} -c {names.SUBMITTER}`"
        return Submitter(exits=[head.sidecar_exit], how_it_ended=how)

    def why_not_submitted(self, job: Attempt) -> WaitReason | None:
        if job.own is None or job.head is None or self.submitter(job).ended:
            return None
        return slow_submitter(job, job.own.pods.last_placed, f"{job.head.name} -c {names.SUBMITTER}")

    def can_reuse(self, job: Attempt, cluster: Cluster) -> bool:
        return AFTER_SIDECAR.can_reuse(job, cluster)

    def on_used_cluster(self) -> Mode:
        return AFTER_SIDECAR


class AfterSidecar(HttpMode):
    """A sidecar runs once. So the operator submits a retry in place, and has it run as the sidecar would have."""

    reruns_with_head = True

    def can_reuse(self, job: Attempt, cluster: Cluster) -> bool:
        """Only the sidecar can upload its own files. And once it has exited, Kubernetes calls the head unready."""
        env = runtime_env(job.spec.runtime_env_yaml)
        modules = env.get("py_modules")
        sources = [env.get("working_dir"), *(modules if isinstance(modules, list) else ())]
        uploads_files = any("://" not in str(source) for source in sources if source)
        return not uploads_files and bool(dig(cluster.service, "spec.publishNotReadyAddresses"))

    def progress_unseen(self, job: Attempt) -> Progress | None:
        if job.head and not job.head.dead:
            return None
        return Progress(failure=head_lost(job, "The head pod was lost"))

    def submission(self, job: Attempt) -> Obj | None:
        script = job.spec.entrypoint.replace(f"$({ATTEMPT_VARIABLE})", str(job.record.attempt))
        script = script.replace("$(RAY_JOB_SUBMISSION_ID)", job.job_id)
        entrypoint = shlex.join(["bash", "-c", f"set -eo pipefail; {script}"])
        return {**submission(job.spec, current_run(job)), "entrypoint": entrypoint}


AFTER_SIDECAR = AfterSidecar()


def _with_container(cluster_spec: Obj, container: Obj) -> Obj:
    head = cluster_spec["headGroupSpec"]
    pod = head["template"]["spec"]
    pod = {**pod, "containers": [*pod["containers"], container], "restartPolicy": "Never"}
    template = {**head["template"], "spec": pod}
    return {**cluster_spec, "headGroupSpec": {**head, "template": template}}


def _may_have_run(job: Attempt) -> bool:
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
