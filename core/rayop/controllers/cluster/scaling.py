"""Which pods of one group must go, and which are missing. A group with nothing to change costs no walk of its pods."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rayop.api import names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import Group
from rayop.reconcile.record import Crashes

YOUNG = 60
LONGEST_DELAY = 300
Labels = dict[str, str]


@dataclass(frozen=True)
class Target:
    name: str
    wanted: int
    hosts: int = 1
    named: Sequence[str] = ()
    """`workersToDelete`. Only a pod of this very group can match."""
    trims: bool = True
    """False under autoscaling, where Ray picks the pods to go."""
    indexed: bool = True
    refused: bool = False
    """The last creation failed, so a short replica was never whole."""


def doomed(target: Target, group: Group) -> list[Pod]:
    going = group.dead | {name: group.pods[name] for name in target.named if name in group.pods}
    if group.replicas or target.hosts > 1:
        going |= _broken_replicas(target, group, going)
    going = {name: pod for name, pod in going.items() if not pod.terminating}
    surplus = group.staying - len(going) - target.wanted
    if surplus > 0 and target.trims:
        staying = (pod for pod in group.pods.values() if not pod.terminating and pod.name not in going)
        if target.hosts > 1:
            whole = {pod.labels[names.REPLICA_NAME] for pod in staying}
            ranked = sorted(whole, key=lambda name: min(map(_worth, group.replicas[name].values())))
            going |= {
                pod.name: pod for name in ranked[: -(-surplus // target.hosts)] for pod in group.replicas[name].values()
            }
        else:
            going |= {pod.name: pod for pod in heapq.nsmallest(surplus, staying, key=_worth)}
    return list(going.values())


def _worth(pod: Pod) -> tuple[bool, bool, int, float, str]:
    index = pod.labels.get(names.REPLICA_INDEX, "")
    return pod.ready, pod.placed is not None, -int(index) if index.isdecimal() else 0, -pod.created, pod.name


def _broken_replicas(target: Target, group: Group, going: dict[str, Pod]) -> dict[str, Pod]:
    hit = {pod.labels.get(names.REPLICA_NAME, "") for pod in (*going.values(), *group.terminating.values())}
    broken: dict[str, Pod] = {}
    if len(group) != len(group.replicas) * target.hosts:
        hit |= {
            name for name, pods in group.replicas.items() if len(pods) != target.hosts and not _unfinished(target, pods)
        }
        if target.hosts > 1 and len(group) > sum(map(len, group.replicas.values())):  # numOfHosts has risen from 1
            broken = {name: pod for name, pod in group.pods.items() if names.REPLICA_NAME not in pod.labels}
    for name in sorted(hit):
        broken |= group.replicas.get(name, {})
    return broken


def _unfinished(target: Target, pods: dict[str, Pod]) -> bool:
    """Short only because its creation was cut off. Its other hosts can still join it."""
    hosts = {pod.labels.get(names.HOST_INDEX) for pod in pods.values()}
    if len(pods) >= target.hosts or any(pod.terminating or pod.dead for pod in pods.values()):
        return False
    fits = len(hosts) == len(pods) and all((host or "").isdecimal() and int(host or 0) < target.hosts for host in hosts)
    return fits and (target.refused or all(pod.phase == "Pending" for pod in pods.values()))


def missing(target: Target, group: Group, suffix: Callable[[], str]) -> Iterator[list[Labels]]:
    """The labels of each pod to make, a replica at a time. A pod keeps its place until it is really gone."""
    indexes = group.free_indexes()
    if target.hosts == 1:
        for _ in range(target.wanted - len(group)):
            yield [{names.REPLICA_INDEX: next(indexes)} if target.indexed else {}]
        return

    def hosts(replica: str, index: str, present: Sequence[str | None] = ()) -> list[Labels]:
        absent = (host for host in map(str, range(target.hosts)) if host not in present)
        return [{names.REPLICA_NAME: replica, names.REPLICA_INDEX: index, names.HOST_INDEX: host} for host in absent]

    if len(group) != len(group.replicas) * target.hosts:
        for name, pods in list(group.replicas.items())[: target.wanted // target.hosts]:
            if _unfinished(target, pods):
                labels = [pod.labels for pod in pods.values()]
                yield hosts(
                    name, labels[0].get(names.REPLICA_INDEX, "0"), [each.get(names.HOST_INDEX) for each in labels]
                )
    room = min(target.wanted // target.hosts - len(group.replicas), (target.wanted - len(group)) // target.hosts)
    for _ in range(room):
        yield hosts(f"{target.name[:57]}-{suffix()}", next(indexes))


def count_crashes(before: Crashes | None, group: Group, now: float) -> Crashes | None:
    """The streak of early deaths, with the group's dead pods counted. Pods that die together count once."""
    if before and any(pod.uid == before.pod for pod in group.dead.values()):
        return before
    for pod in group.dead.values():
        if before and pod.created < int(before.at):
            continue
        if (pod.exit.lived if pod.exit else now - pod.created) >= YOUNG:
            return None
        recent = before and now - before.at < 4 * LONGEST_DELAY
        why = f"{pod.name}: {pod.reason} {pod.message}".strip()[:300]
        return Crashes(count=before.count + 1 if before and recent else 1, at=round(now, 3), pod=pod.uid, why=why)
    return before


def resumes_at(crashes: Crashes | None) -> float:
    """The first death costs nothing. After that the pause doubles, from 1 s to 5 min."""
    if crashes is None or crashes.count < 2:
        return 0
    return crashes.at + min(1 << min(crashes.count - 2, 10), LONGEST_DELAY)
