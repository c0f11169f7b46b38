"""A RayJob that was restored from a backup: it has a new UID, no status, and no children of its own.

Its record is that of the job that was saved, and holds the result if that job had finished. But so is the record of a
job that a user has copied to run it again. Only one of these marks a restore:

- Velero has put a label on it that the saved job did not have.
- The cluster of its last attempt has been made anew too, with no owner."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.status import Status
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, controller, deleting, dig, version
from rayop.reconcile.plan import Event, Planner, Ref, Write, adopt, patch, remove
from rayop.reconcile.world import World
from rayop.workload.record import Record, Result, recorded_workload, stored_record
from rayop.workload.waits import has_lasted

RESTORE_LABEL = "velero.io/restore-name"
RESULT_FIELDS = ("jobDeploymentStatus", "jobStatus", "reason", "jobId", "endTime", "succeeded", "failed")
CLUSTER_LAG_SECONDS = 5
"""A cluster is restored before its job, but the news of it comes by another watch, and can come later."""
RESTORED = "It had finished before its backup was made, and does not run again"


def with_result(job: Attempt, record: Record) -> Record:
    """For a finished job."""
    if record.result:
        return record
    status = job.stored._replace(job_deployment_status=job.state.value).dump()
    kept = {field: status[field] for field in RESULT_FIELDS if field in status}
    return record.replace(result=Result(name=job.name, restore=_restore_name(job.obj), status=kept))


def complete_restore(world: World, plan: Planner, job: Obj) -> bool:
    """Take back the old cluster, then the record, then the status. Return whether the rest of the pass must wait."""
    if deleting(job):
        return False
    record = stored_record(job, recorded_workload(job))
    has_status = bool(dig(job, "status.jobDeploymentStatus"))
    if record and record.of == job["metadata"]["uid"]:
        if has_status or record.result is None:
            return False
        plan.send(_status_write(job, record, record.result))
        return True
    cluster = _old_cluster(world, job, record, has_status)
    if cluster and not controller(cluster):
        if _has_gathered_its_own(world, cluster):
            plan.stage(*_leftover_writes(world, job))
            plan.stage(adopt(kinds.RAY_CLUSTER, cluster["metadata"]["name"], version(cluster), job))
        return True
    if _restore_name(job) and cluster is None and not has_status:
        created = epoch(job["metadata"].get("creationTimestamp"))
        if not has_lasted(plan, world.now, created, CLUSTER_LAG_SECONDS):
            return True
    if record is None or has_status or not _is_restored(job, record, cluster):
        return False
    plan.send(_record_write(job, record))
    return True


def _restore_name(obj: Obj) -> str:
    return str(dig(obj, "metadata.labels", {}).get(RESTORE_LABEL, ""))


def _is_restored(job: Obj, saved: Record, cluster: Obj | None) -> bool:
    if saved.result is None:
        return cluster is not None or bool(_restore_name(job))
    is_new_restore = _restore_name(job) not in ("", saved.result.restore)
    return saved.result.name == job["metadata"]["name"] and (cluster is not None or is_new_restore)


def _is_left_by(job: Obj, child: Obj) -> bool:
    labels, owners = dig(child, "metadata.labels", {}), dig(child, "metadata.ownerReferences", ())
    origin = labels.get(names.ORIGIN_KIND), labels.get(names.ORIGIN_NAME)
    is_free = not owners or controller(child).get("uid") == job["metadata"]["uid"]
    return origin == (kinds.RAY_JOB.name, job["metadata"]["name"]) and is_free and not deleting(child)


def _old_cluster(world: World, job: Obj, saved: Record | None, has_status: bool) -> Obj | None:
    """The restored cluster of its last attempt. One that an orphaning deletion left is the user's, and is not this."""
    namespace, restore = job["metadata"]["namespace"], _restore_name(job)
    if saved is None:  # it was saved before its first record
        clusters = world.read.scan(kinds.RAY_CLUSTER, namespace) if restore and not has_status else ()
        return next((each for each in clusters if _restore_name(each) == restore and _is_left_by(job, each)), None)
    cluster = world.read.get(kinds.RAY_CLUSTER, namespace, saved.key.partition(" ")[0])
    if cluster is None or not _is_left_by(job, cluster):
        return None
    return cluster if epoch(cluster["metadata"].get("creationTimestamp")) > (saved.placed or 0) else None


def _has_gathered_its_own(world: World, cluster: Obj) -> bool:
    """With no owner it has passes of its own, and writes no status until it has adopted its pods and their gang."""
    meta = cluster["metadata"]
    ownerless = world.read.pod_indexes(kinds.POD, meta["namespace"], meta["name"]).get("", ())
    return bool(cluster.get("status")) and not any(pod.orphan and not pod.terminating for pod in ownerless)


def _leftover_writes(world: World, job: Obj) -> list[Write]:
    """The old submitter and Service hold names that the job needs."""
    namespace, name = job["metadata"]["namespace"], job["metadata"]["name"]
    writes = []
    submitter = world.read.get(kinds.JOB, namespace, name)
    if submitter and not controller(submitter) and _is_left_by(job, submitter):
        writes.append(remove(kinds.JOB, submitter, job))
    service = world.read.get(kinds.SERVICE, namespace, f"{name}-head-svc")
    if service and not controller(service) and _is_left_by(job, service):
        writes.append(adopt(kinds.SERVICE, service["metadata"]["name"], version(service), job))
    return writes


def _record_write(job: Obj, saved: Record) -> Write:
    """It is not signed, since anyone may have written the saved one. So the plugins are worked out again."""
    result = saved.result and saved.result.model_copy(update={"restore": _restore_name(job)})
    record = saved.next_attempt(saved.attempt, saved.key).replace(of=job["metadata"]["uid"], result=result)
    return patch(kinds.RAY_JOB, job, {"metadata": {"annotations": {names.RECORD: record.dump()}}}, job)


def _status_write(job: Obj, record: Record, result: Result) -> Write:
    cluster, _, start_time = record.key.partition(" ")
    saved = Status.of({"status": result.status})
    status = saved._replace(ray_cluster_name=cluster, start_time=start_time, message=RESTORED, unknown={})
    done = Event(Ref.to(job), "RestoredRayJob", RESTORED)
    return patch(kinds.RAY_JOB, job, {"status": status.dump()}, job, done=done)
