"""Which pods of one group must go, and which are missing. A group with nothing to change costs no walk of its pods."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass

from rayop.api import names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import Group
from rayop.kube.backoff import backoff_seconds
from rayop.workload.record import Crashes

EARLY_DEATH_SECONDS = 60
"""A pod that dies younger than this counts as a crash."""
MAX_BACKOFF_SECONDS = 300
CRASH_STREAK_GAP_SECONDS = 4 * MAX_BACKOFF_SECONDS
"""A crash that comes this long after the last one starts a new streak."""
MAX_CRASH_MESSAGE_CHARS = 300
MAX_REPLICA_PREFIX_CHARS = 57
"""With a dash and a suffix of five, a replica's name fills a label value."""
MAX_HOSTS_MADE_TOGETHER = 48
"""A wider replica is made over several passes, from its highest host down. These lowest hosts come last, together."""

Labels = dict[str, str]
PodsByName = dict[str, Pod]


@dataclass(frozen=True)
class Target:
    """What one group should look like."""

    name: str
    wanted: int
    """The number of pods, not of replicas."""
    hosts: int = 1
    """Pods in each replica."""
    workers_to_delete: Sequence[str] = ()
    """Only a pod of this very group can match."""
    deletes_surplus: bool = True
    """False under autoscaling, where Ray picks the pods to go."""
    indexed: bool = True
    """Its pods are labelled with their replica's index."""
    creation_failed: bool = False
    """The last creation failed, so a short replica was never whole."""
    lost: Sequence[Pod] = ()
    """Terminating pods that no longer keep their places."""


def pods_to_delete(target: Target, group: Group) -> list[Pod]:
    """Those that are dead, listed in `workersToDelete`, part of a broken replica, or surplus."""
    listed = {name: group.pods[name] for name in target.workers_to_delete if name in group.pods}
    chosen = group.dead | listed
    if group.replicas or target.hosts > 1:
        chosen |= _pods_of_broken_replicas(target, group, chosen)
    chosen = {name: pod for name, pod in chosen.items() if not pod.terminating}
    surplus = group.staying - len(chosen) - target.wanted
    if surplus > 0 and target.deletes_surplus:
        chosen |= _surplus_pods(target, group, surplus, chosen)
    return list(chosen.values())


def _surplus_pods(target: Target, group: Group, surplus: int, chosen: PodsByName) -> PodsByName:
    """`surplus` pods that are not chosen yet, rounded up to whole replicas."""
    candidates = (pod for pod in group.pods.values() if not pod.terminating and pod.name not in chosen)
    if target.hosts == 1:
        return {pod.name: pod for pod in heapq.nsmallest(surplus, candidates, key=_deletion_order)}
    replicas = {pod.labels[names.REPLICA_NAME] for pod in candidates}
    ranked = sorted(replicas, key=lambda replica: min(map(_deletion_order, group.replicas[replica].values())))
    pods: PodsByName = {}
    for replica in ranked[: math.ceil(surplus / target.hosts)]:
        pods |= group.replicas[replica]
    return pods


def _deletion_order(pod: Pod) -> tuple[bool, bool, int, float, str]:
    """Unready pods go first, then those with no node, then the highest index, then the newest."""
    label = pod.labels.get(names.REPLICA_INDEX, "")
    index = int(label) if label.isdecimal() else 0
    return pod.ready, pod.placed is not None, -index, -pod.created, pod.name


def _pods_of_broken_replicas(target: Target, group: Group, chosen: PodsByName) -> PodsByName:
    """A multi-host replica goes as a whole when it loses a pod or has the wrong size."""
    leaving = (*chosen.values(), *group.terminating.values())
    broken = {pod.labels.get(names.REPLICA_NAME, "") for pod in leaving}
    pods: PodsByName = {}
    if not _fills_its_replicas(target, group):
        for replica, members in group.replicas.items():
            if len(members) != target.hosts and not _can_be_completed(target, members):
                broken.add(replica)
        pods_in_replicas = sum(map(len, group.replicas.values()))
        if target.hosts > 1 and len(group) > pods_in_replicas:  # numOfHosts has risen from 1
            pods = {name: pod for name, pod in group.pods.items() if names.REPLICA_NAME not in pod.labels}
    for replica in sorted(broken):
        pods |= group.replicas.get(replica, {})
    return pods


def _fills_its_replicas(target: Target, group: Group) -> bool:
    """Whether the group has just as many pods as its replicas need. It spares a walk of them."""
    return len(group) == len(group.replicas) * target.hosts


def _can_be_completed(target: Target, members: PodsByName) -> bool:
    """Whether a replica is short only because its creation was cut off, so that its other hosts can still join it."""
    if len(members) >= target.hosts:
        return False
    if any(pod.terminating or pod.dead for pod in members.values()):
        return False
    hosts = {pod.labels.get(names.HOST_INDEX, "") for pod in members.values()}
    if len(hosts) != len(members):
        return False
    if not all(host.isdecimal() and int(host) < target.hosts for host in hosts):
        return False
    awaits_last_batch = min(map(int, hosts)) >= MAX_HOSTS_MADE_TOGETHER
    return awaits_last_batch or target.creation_failed or all(pod.phase == "Pending" for pod in members.values())


def missing_replicas(target: Target, group: Group, draw_suffix: Callable[[], str]) -> Iterator[list[Labels]]:
    """The labels of each pod to make, in lots that must be made together. A pod keeps its place until gone or lost."""
    free_indexes = group.free_indexes(target.lost)
    missing_pods = target.wanted - len(group) + len(target.lost)
    if target.hosts == 1:
        for _ in range(missing_pods):
            labels = {names.REPLICA_INDEX: next(free_indexes)} if target.indexed else {}
            yield [labels]
        return

    wanted_replicas = target.wanted // target.hosts
    lost_by_replica = Counter(pod.labels.get(names.REPLICA_NAME) for pod in target.lost)
    replicas = {name: pods for name, pods in group.replicas.items() if len(pods) > lost_by_replica[name]}
    if not _fills_its_replicas(target, group):
        for replica, members in itertools.islice(replicas.items(), wanted_replicas):
            if _can_be_completed(target, members):
                index = next(iter(members.values())).labels.get(names.REPLICA_INDEX, "0")
                present = {pod.labels[names.HOST_INDEX] for pod in members.values()}
                yield from _missing_hosts(target, replica, index, present)
    for _ in range(min(wanted_replicas - len(replicas), missing_pods // target.hosts)):
        replica = f"{target.name[:MAX_REPLICA_PREFIX_CHARS]}-{draw_suffix()}"
        yield from _missing_hosts(target, replica, next(free_indexes), present=())


def _missing_hosts(target: Target, replica: str, index: str, present: Container[str]) -> Iterator[list[Labels]]:
    def absent(hosts: range) -> Iterator[Labels]:
        for host in map(str, hosts):
            if host not in present:
                yield {names.REPLICA_NAME: replica, names.REPLICA_INDEX: index, names.HOST_INDEX: host}

    for labels in absent(range(MAX_HOSTS_MADE_TOGETHER, target.hosts)[::-1]):
        yield [labels]
    yield list(absent(range(min(target.hosts, MAX_HOSTS_MADE_TOGETHER))))


def first_batch(lots: Iterator[list[Labels]], budget: int) -> list[Labels]:
    """As many whole lots as fit the budget, and the first one even if it does not."""
    batch: list[Labels] = []
    for lot in lots:
        if batch and len(batch) + len(lot) > budget:
            break
        batch += lot
    return batch


def count_crashes(before: Crashes | None, group: Group, now: float) -> Crashes | None:
    """The streak of early deaths, with the group's dead pods counted. Pods that die together count once."""
    if before and any(pod.uid == before.pod for pod in group.dead.values()):
        return before
    for pod in group.dead.values():
        if before and pod.created < int(before.at):
            continue  # it is no replacement for the pod that was counted last
        lived = pod.exit.lived if pod.exit else now - pod.created
        if lived >= EARLY_DEATH_SECONDS:
            return None
        count = 1
        if before and now - before.at < CRASH_STREAK_GAP_SECONDS:
            count = before.count + 1
        why = f"{pod.name}: {pod.reason} {pod.message}".strip()[:MAX_CRASH_MESSAGE_CHARS]
        return Crashes(count=count, at=round(now, 3), pod=pod.uid, why=why)
    return before


def backoff_ends_at(crashes: Crashes | None) -> float:
    """The first death costs nothing. After that the pause doubles, from 1 s to 5 min."""
    if crashes is None or crashes.count < 2:
        return 0
    return crashes.at + backoff_seconds(crashes.count - 1, first=1, limit=MAX_BACKOFF_SECONDS)
