"""A finished job that has nothing left to be done, as most of a long history is.

A new operator tells one at a fraction of the cost of a pass. Each test stands for a duty of `finished` or of the
lifecycle, and any doubt means a whole pass. The simulation checks that a pass would plan nothing for such a job."""

from __future__ import annotations

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.kinds.job.spec import RAY_ENDED, State
from rayop.kinds.job.submitter.jobs import SubmitterJobs
from rayop.kube.kinds import Obj, deleting, dig, job_ended
from rayop.reconcile.world import World
from rayop.workload.observers.outbox import read_outbox
from rayop.workload.record import stored_record
from rayop.workload.usage.ledger import stored_ledger


def has_ended(job: Obj) -> bool:
    return dig(job, "status.jobDeploymentStatus") in (State.COMPLETE, State.FAILED)


def is_done(world: World, job: Obj) -> bool:
    if world.last_trusted or not has_ended(job) or deleting(job):
        return False  # the operator may remember what is not stored yet
    submitters = SubmitterJobs(world.read, job)
    return (
        _result_is_stored(job)
        and not _may_delete_itself(world, job)
        and _cluster_is_gone(world.read, job)
        and _submitter_has_ended(submitters)
        and _ledger_is_closed(job, submitters)
        and _plugins_hold_nothing(world, job)
        and _observers_know_all(world, job)
    )


def _result_is_stored(job: Obj) -> bool:
    """A job that KubeRay ran has no record, and gets none."""
    meta, status = job["metadata"], job["status"]
    if status.get("observedGeneration") != meta.get("generation") or status.get("conditions") == []:
        return False
    record = stored_record(job, meta["uid"])
    return status.get("jobStatus") in RAY_ENDED and (record is None or bool(record.result and not record.grants))


def _may_delete_itself(world: World, job: Obj) -> bool:
    return world.config.delete_finished_ray_jobs or bool(dig(job, "spec.deletionStrategy"))


def _cluster_is_gone(read: Reader, job: Obj) -> bool:
    """A RayCluster that is named as the job is would want the name of the job's Service."""
    meta, namespace = job["metadata"], job["metadata"]["namespace"]
    if read.owned(kinds.RAY_CLUSTER, namespace, meta["uid"]) or read.get(kinds.RAY_CLUSTER, namespace, meta["name"]):
        return False
    is_shared = bool(dig(job, "spec.clusterSelector"))
    return is_shared or not read.pod_indexes(kinds.POD, namespace, job["status"].get("rayClusterName", ""))


def _submitter_has_ended(submitters: SubmitterJobs) -> bool:
    if not all(job_ended(each) and not deleting(each) for each in submitters.all):
        return False
    return all(pod.finished and not pod.terminating for pod_index in submitters.pod_indexes for pod in pod_index)


def _ledger_is_closed(job: Obj, submitters: SubmitterJobs) -> bool:
    if (ledger := stored_ledger(job, signer=None)) is None:
        return True
    pods = (pod for pod_index in submitters.pod_indexes for pod in pod_index)
    return not ledger.holding and all(pod.finished_at <= ledger.at for pod in pods)


def _plugins_hold_nothing(world: World, job: Obj) -> bool:
    """What one holds over the network takes a pass to tell."""
    if world.plugins.broken or any("call_scheduler" in plugin.hooks for plugin in world.plugins):
        return False
    meta = job["metadata"]
    owned_kinds = (kind for plugin in world.plugins for kind in plugin.declaration.owns)
    return not any(world.read.owned(kind, meta["namespace"], meta["uid"]) for kind in owned_kinds)


def _observers_know_all(world: World, job: Obj) -> bool:
    if not world.plugins.observers or world.signer is None:
        return True
    outbox, _ = read_outbox(world, world.signer, job)
    return outbox is None or (outbox.finished and outbox.told.accounted and not outbox.entries)
