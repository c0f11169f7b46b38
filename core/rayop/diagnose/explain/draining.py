"""The Ray pods that have been told to stop, and still run."""

from __future__ import annotations

from rayop.api import names
from rayop.cache.pod import LOST_AFTER_SECONDS, Pod
from rayop.diagnose.subject import Subject
from rayop.kinds.job.ray.blame import HOW_TAKEN
from rayop.kube.clock import timestamp

MAX_PODS_SHOWN = 3


def describe_draining(subject: Subject) -> list[str]:
    draining = [pod for pod in subject.pods if _is_draining(pod, subject.world.now)]
    draining.sort(key=lambda pod: (pod.group != names.HEAD_GROUP, pod.name))
    lines = [_describe(pod) for pod in draining[:MAX_PODS_SHOWN]]
    more = len(draining) - len(lines)
    return [*lines, f"So are {more} more."] if more else lines


def _is_draining(pod: Pod, now: float) -> bool:
    runs_ray = pod.group != names.SUBMITTER_GROUP and pod.phase == "Running" and not pod.exited
    return runs_ray and pod.terminating and not pod.is_lost(now)


def _describe(pod: Pod) -> str:
    until = f", until {timestamp(pod.lost_at - LOST_AFTER_SECONDS)} at the latest" if pod.lost_at else ""
    why = f": it {HOW_TAKEN[pod.disruption]}" if pod.disruption in HOW_TAKEN else ""
    return f"Pod {pod.name} is draining{until}{why}."
