"""What notice a job will get of a planned stop, and what would take it away."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rayop.cache.pod import main_container
from rayop.kube.kinds import dig
from rayop.plugin.workload import Workload
from rayop.workload import notice

RAY_STOP = re.compile(r"\bray\s+stop\b")
REMOVE_HOOK = "Remove the hook: Ray drains and stops by itself when its pod is deleted."


def describe_notice(workload: Workload) -> str:
    """For a job on its own cluster."""
    head, *workers = notice.graces(workload) or [0]
    if not notice.notice_seconds(workload):
        return "It gets no notice of a planned stop, since its terminationGracePeriodSeconds is 0."
    drains = "its workers drain" if workers else "its head drains"
    text = (
        f"It gets {notice.notice_seconds(workload)} s of notice of a planned stop: {drains}, "
        f"and the driver gets SIGTERM within {notice.signal_after(workload):g} s."
    )
    return f"{text} A drain of its head's node leaves it {head} s." if head < max(workers, default=0) else text


def stop_hook_warnings(workload: Workload) -> Iterator[str]:
    """The kubelet runs the hook before it signals Ray."""
    for pod_set in workload.pod_sets:
        if pod_set.role == "submitter":
            continue
        command = dig(main_container(pod_set.template["spec"]), "lifecycle.preStop.exec.command", ())
        if RAY_STOP.search(" ".join(map(str, command))):
            yield f"the preStop hook of {pod_set.name} runs `ray stop`, so its pods stop with no notice to the program"
