"""Kubernetes' Job controller, for Jobs of one pod."""

from __future__ import annotations

from rayop.api import names
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, deleting, dig, job_ended, owner_reference
from rayop.offline import ApiServer, address, merge
from rayop.testing.standins.kubelet import ended, phase

DEFAULT_BACKOFF_LIMIT = 6


def run_jobs(server: ApiServer) -> None:
    """A Job gets a pod, and another after each failure, until one succeeds or the Job runs out of tries or time."""
    for job in server.all("Job"):
        if job_ended(job) or deleting(job) or dig(job, "spec.suspend"):
            continue
        pods = server.children(job, "Pod")
        phases = [phase(pod) for pod in pods if not _is_ignored(job, pod)]
        if "Succeeded" in phases:
            _end(server, job, "Complete")
        elif phases.count("Failed") > dig(job, "spec.backoffLimit", DEFAULT_BACKOFF_LIMIT) or _overdue(job, server.now):
            _end(server, job, "Failed")
        elif all(map(ended, pods)):
            _create_pod(server, job)


def _is_ignored(job: Obj, pod: Obj) -> bool:
    """The Job's `podFailurePolicy` does not count this pod's failure."""
    rules = [rule for rule in dig(job, "spec.podFailurePolicy.rules", ()) if rule["action"] == "Ignore"]
    patterns = [pattern for rule in rules for pattern in rule.get("onPodConditions", ())]
    return phase(pod) == "Failed" and any(condition(pod, pattern["type"]) for pattern in patterns)


def _overdue(job: Obj, now: float) -> bool:
    """A Job counts as a second old from the start, so that a deadline of 1 ends it while the clock stands still."""
    deadline = dig(job, "spec.activeDeadlineSeconds")
    age = max(now - epoch(job["metadata"]["creationTimestamp"]), 1)
    return deadline is not None and age >= deadline


def _end(server: ApiServer, job: Obj, how: str) -> None:
    server.patch(address(job), {"status": {"conditions": [{"type": how, "status": "True"}]}})
    for pod in server.children(job, "Pod"):
        if not ended(pod):
            server.delete(address(pod))


def _create_pod(server: ApiServer, job: Obj) -> None:
    meta = job["metadata"]
    own = {
        "name": f"{meta['name']}-{names.digest([meta['uid'], server.version], 5)}",
        "namespace": meta["namespace"],
        "labels": {"job-name": meta["name"]},
        "ownerReferences": [owner_reference(job)],
    }
    server.create(merge(job["spec"]["template"], {"apiVersion": "v1", "kind": "Pod", "metadata": own}))
