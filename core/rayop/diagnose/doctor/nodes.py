"""Finds the nodes on which several jobs have died. One job's crashes are most likely its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from rayop.api import kinds
from rayop.diagnose.explain.nodes import NODE
from rayop.diagnose.findings import Finding
from rayop.diagnose.snapshot import Snapshot
from rayop.kube.clock import timestamp
from rayop.workload.record import stored_record

MIN_JOBS = 2
MAX_JOBS_NAMED = 5


def check_suspect_nodes(snapshot: Snapshot) -> Iterator[Finding]:
    if unchecked := snapshot.unchecked("nodes", kinds.RAY_JOB):
        yield unchecked
    for node, deaths in sorted(_deaths_by_node(snapshot).items()):
        is_gone = snapshot.knows(NODE) and snapshot.read.get(NODE, "", node) is None
        if len(deaths) < MIN_JOBS or is_gone:
            continue
        latest_first = sorted(deaths, key=lambda job: (-deaths[job], job))
        named = ", ".join(latest_first[:MAX_JOBS_NAMED]) + (", ..." if len(deaths) > MAX_JOBS_NAMED else "")
        text = f"pods of {len(deaths)} jobs crashed or were lost on it, last at {timestamp(max(deaths.values()))}"
        advice = f"See `rayop explain` of each, and `kubectl describe node {node}`. If it is faulty, cordon it."
        yield Finding("warning", f"node {node}", f"{text}: {named}", advice)


def _deaths_by_node(snapshot: Snapshot) -> dict[str, dict[str, int]]:
    """When each job last died there."""
    deaths: dict[str, dict[str, int]] = defaultdict(dict)
    for job in snapshot.read.everywhere(kinds.RAY_JOB):
        meta = job["metadata"]
        record = stored_record(job, meta["uid"])
        for ended in record.history if record else ():
            for node in ended.suspect_nodes:
                deaths[node][f"{meta['namespace']}/{meta['name']}"] = min(max(ended.ended, 0), int(snapshot.now))
    return deaths
