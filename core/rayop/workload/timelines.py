"""The times and causes of a workload's attempts, as plugins are told them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rayop.kube.clock import epoch
from rayop.kube.kinds import deleting
from rayop.plugin.workload import Ending
from rayop.workload.life import Life, Observed, Stage, Timeline

DELETED = "deleted"


def timelines(life: Life, observed: Observed) -> Sequence[Timeline]:
    """Oldest first. A deletion ends the current attempt, unless that was the last anyway."""
    *earlier, current = life.timelines()
    owner = observed.chain.owner
    if not deleting(owner) or current.is_last:
        return [*earlier, current]
    if current.cause:
        earlier.append(current)
    deleted_at = epoch(owner["metadata"]["deletionTimestamp"])
    return [*earlier, current._replace(ended=deleted_at, cause=DELETED, message="", is_last=True)]


def with_timeline(ending: Ending, life: Life, observed: Observed) -> Ending:
    if observed.stage is Stage.IDLE or not observed.chain.names:
        return ending
    last = timelines(life, observed)[-1]
    return replace(ending, cause=last.cause, queued=last.queued, started=last.started, ended=last.ended)
