"""A RayJob's submitter Jobs and their pods, as a pass finds them."""

from __future__ import annotations

from typing import Final

from propcache.api import cached_property

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.cache.store import Reader
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, deleting, dig, job_ended


class SubmitterJobs:
    def __init__(self, read: Reader, ray_job: Obj) -> None:
        self._read: Final = read
        self._meta: Final[Obj] = ray_job["metadata"]
        self.all: Final = read.owned(kinds.JOB, self._meta["namespace"], self._meta["uid"])
        self.current: Final = self.all[0] if self.all else None

    @property
    def spare_name(self) -> str:
        """The Job's name when the RayJob's own is taken."""
        return f"{self._meta['name']}-{names.digest(self._meta['uid'], 5)}"

    @cached_property
    def pod_indexes(self) -> list[PodIndex]:
        """Those of the Jobs, and those that still hold resources after such a Job was deleted."""
        own_uids = {submitter["metadata"]["uid"] for submitter in self.all}
        return [
            pod_index
            for name in (self._meta["name"], self.spare_name)
            for owner, pod_index in self._read.pod_indexes(kinds.SUBMITTER_POD, self._meta["namespace"], name).items()
            if owner in own_uids or self._outlived_its_job(name, pod_index)
        ]

    def _outlived_its_job(self, job_name: str, pod_index: PodIndex) -> bool:
        """With the Job gone, only their age tells these pods from those of an earlier RayJob of this name."""
        pod, name = next(iter(pod_index)), self._meta["name"]
        if not pod.owner or not pod_index.holding or pod.labels.get(names.ORIGIN_NAME, name) != name:
            return False
        if dig(self._read.get(kinds.JOB, self._meta["namespace"], job_name), "metadata.uid") == pod.owner:
            return False
        return pod.created >= epoch(self._meta.get("creationTimestamp"))

    @cached_property
    def pods(self) -> list[Pod]:
        """The pods that the current Job controls. No other pod can speak for this attempt."""
        uid = dig(self.current, "metadata.uid")
        return [pod for pod_index in self.pod_indexes for pod in pod_index if pod.owner == uid]

    @property
    def running_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.phase == "Running" and not pod.terminating]

    @property
    def is_succeeding(self) -> bool:
        """A pod has succeeded, or will be seen to without any help."""
        return any(pod.phase == "Succeeded" or (pod.exited and _exited_cleanly(pod)) for pod in self.pods)

    @cached_property
    def ended(self) -> bool:
        """No pod of it runs the submitter, and none will."""
        if self.current is None or deleting(self.current) or job_ended(self.current):
            return True
        # An injected proxy may keep the pod running after the submitter's own container has exited.
        return any(pod.phase == "Succeeded" or _exited_cleanly(pod) for pod in self.pods)

    @property
    def suspended(self) -> bool:
        return bool(dig(self.current, "spec.suspend")) and not self.ended

    @property
    def holds_resources(self) -> bool:
        return any(pod_index.holding for pod_index in self.pod_indexes)

    @property
    def may_have_unseen_pod(self) -> bool:
        """One that the cache has not shown yet."""
        return self.current is not None and (deleting(self.current) or not self.ended)


def _exited_cleanly(pod: Pod) -> bool:
    return pod.exit is not None and not pod.exit.code
