"""Plays what a rehearsal leaves out: the kubelet, the Job controller, the garbage collector and Ray's dashboard."""

from __future__ import annotations

from rayop.api import names
from rayop.controllers.job.polls import JobReply, JobRequest
from rayop.controllers.job.spec import RAY_ENDED, Mode
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj, controller, deleting, dig, job_ended, owner_reference
from rayop.offline import OfflineCluster, merge


def ended(pod: Obj) -> bool:
    return dig(pod, "status.phase") in ("Succeeded", "Failed")


def start_pods(cluster: OfflineCluster) -> None:
    """Pods that no one has spoken of get a node and become ready. Gated ones wait."""
    for pod in cluster.all("Pod"):
        if dig(pod, "status.phase", "Pending") == "Pending" and not deleting(pod):
            if pod["spec"].get("schedulingGates"):
                continue
            now = timestamp(cluster.now)
            status = {
                "phase": "Running",
                "podIP": "192.0.2.1",
                "conditions": [
                    {"type": name, "status": "True", "lastTransitionTime": now} for name in ("PodScheduled", "Ready")
                ],
                "containerStatuses": [
                    {"name": container["name"], "ready": True, "state": {"running": {"startedAt": now}}}
                    for container in pod["spec"]["containers"]
                ],
            }
            cluster.put(merge(pod, {"spec": {"nodeName": "node"}, "status": status}))


def remove_pods(cluster: OfflineCluster) -> None:
    for pod in filter(deleting, cluster.all("Pod")):
        cluster.remove(pod)


def delete(cluster: OfflineCluster, obj: Obj) -> None:
    if not deleting(obj):
        cluster.put(merge(obj, {"metadata": {"deletionTimestamp": timestamp(cluster.now)}}))


def collect_garbage(cluster: OfflineCluster) -> None:
    uids = {obj["metadata"]["uid"] for obj in cluster.objects.values()}
    for obj in list(cluster.objects.values()):
        if (owners := dig(obj, "metadata.ownerReferences")) and not any(owner["uid"] in uids for owner in owners):
            delete(cluster, obj)


def _children(cluster: OfflineCluster, kind: str, parent: Obj) -> list[Obj]:
    return [obj for obj in cluster.all(kind) if controller(obj).get("uid") == parent["metadata"]["uid"]]


def run_jobs(cluster: OfflineCluster) -> None:
    """Each Job gets one pod, and ends as that does."""
    for job in cluster.all("Job"):
        if job_ended(job) or dig(job, "spec.suspend"):
            continue
        meta, pod = job["metadata"], next(iter(_children(cluster, "Pod", job)), None)
        if dig(pod, "status.phase") == "Succeeded":
            cluster.put(merge(job, {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}))
        elif dig(job, "spec.activeDeadlineSeconds") == 1 or (pod and ended(pod)):
            cluster.put(merge(job, {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}))
            if pod and not ended(pod):
                delete(cluster, pod)
        elif pod is None:
            own = {
                "name": f"{meta['name']}-{names.digest(meta['uid'], 5)}",
                "namespace": meta["namespace"],
                "labels": {"job-name": meta["name"]},
                "ownerReferences": [owner_reference(job)],
            }
            cluster.put(merge(job["spec"]["template"], {"apiVersion": "v1", "kind": "Pod", "metadata": own}))


class Ray:
    """Every dashboard. A job runs from its submission until it is finished or stopped."""

    def __init__(self, cluster: OfflineCluster) -> None:
        self._cluster = cluster
        self._jobs: dict[tuple[str, str], tuple[str, float, float]] = {}
        """Status, start and end, by the RayJob's UID and its attempt."""

    def answer(self, job: Obj, ask: JobRequest) -> JobReply:
        if ask.action == "preflight":
            return JobReply(ask, known=False if ask.job_id else None, session="session")
        at, now = _attempt(job), self._cluster.now
        if at not in self._jobs and ask.action != "stop" and self._submitted(job, ask):
            self._jobs[at] = "RUNNING", now, 0
        if at not in self._jobs:
            return JobReply(ask, known=False)
        if ask.action == "stop" and self._jobs[at][0] not in RAY_ENDED:
            self.finish(job, "STOPPED")
        status, started, end = self._jobs[at]
        return JobReply(ask, known=True, status=status, started=started, ended=end)

    def finish(self, job: Obj, status: str) -> None:
        """The job ends, and so does the submitter that follows its log."""
        if (at := _attempt(job)) not in self._jobs:
            raise AssertionError(f"RayJob {job['metadata']['name']} is not running in Ray: {job.get('status')}")
        self._jobs[at] = status, self._jobs[at][1], self._cluster.now
        for pod in self._submitters(job):
            self._cluster.put(merge(pod, {"status": {"phase": "Succeeded"}}))
        for ray_cluster in _children(self._cluster, "RayCluster", job):
            for pod in _children(self._cluster, "Pod", ray_cluster):
                before = dig(pod, "status.containerStatuses", [])
                gone = {"name": names.SUBMITTER, "state": {"terminated": {"exitCode": 0}}}
                if (after := [gone if state["name"] == names.SUBMITTER else state for state in before]) != before:
                    self._cluster.put(merge(pod, {"status": {"containerStatuses": after}}))

    def _submitters(self, job: Obj) -> list[Obj]:
        pods = (pod for each in _children(self._cluster, "Job", job) for pod in _children(self._cluster, "Pod", each))
        return [pod for pod in pods if dig(pod, "status.phase") == "Running"]

    def _submitted(self, job: Obj, ask: JobRequest) -> bool:
        mode = dig(job, "spec.submissionMode", Mode.JOB)
        return bool(self._submitters(job)) if mode == Mode.JOB else mode != Mode.HTTP or ask.action == "submit"


def _attempt(job: Obj) -> tuple[str, str]:
    return job["metadata"]["uid"], f"{dig(job, 'status.rayClusterName')} {dig(job, 'status.jobId')}"
