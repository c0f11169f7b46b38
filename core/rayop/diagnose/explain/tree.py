"""`rayop explain`: a workload's tree, from the job through admission and gang to its pods."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.config.settings import near
from rayop.controllers import owning_job
from rayop.controllers.cluster.status import WAITING
from rayop.diagnose.explain.blockers import ADMISSION, CLUSTER, GANG, WORKLOAD, Blocker, find_blocker
from rayop.diagnose.snapshot import Snapshot, title
from rayop.diagnose.subject import Subject
from rayop.errors import UserError
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, dig

MOST_PODS = 3


@dataclass
class Node:
    text: str
    blocks: bool = False
    children: list[Node] = field(default_factory=list)


@dataclass
class Explanation:
    kind: str
    namespace: str
    name: str
    state: str
    finished: bool
    tree: Node
    blocker: Blocker | None
    outcome: str
    """How it ended, if it has."""
    unreadable: list[str]
    waited: int | None = field(compare=False)
    """In seconds."""


def workloads(seen: Snapshot) -> list[Obj]:
    """Raises UserError if there is no telling."""
    both = (kinds.RAY_JOB, kinds.RAY_CLUSTER)
    if not any(map(seen.knows, both)):
        _unlistable(seen, "RayJob")
    found = [obj for kind in both for obj in seen.read.everywhere(kind)]
    own = (obj for obj in found if obj["kind"] == "RayJob" or not owning_job(seen.read, obj))
    return sorted(own, key=lambda obj: (obj["metadata"]["namespace"], obj["metadata"]["name"]))


def _unlistable(seen: Snapshot, kind_name: str) -> None:
    kind = kinds.RAY_KINDS[kind_name]
    if kind in seen.absent:
        raise UserError(f"this cluster has no CRD {kind.resource}: check --context, or install rayop")
    if kind in seen.forbidden:
        raise UserError(f"{seen.read.unavailable(kind, '')}: pass -n with a namespace that you may read")


def find(seen: Snapshot, kind: str, namespace: str, name: str) -> Obj:
    """With no kind, a job before a cluster. A job's cluster stands for the job, and a RayCronJob for its last job."""
    order = [kind] if kind else ["RayJob", "RayCluster", "RayCronJob"]
    found = (seen.read.get(kinds.RAY_KINDS[each], namespace, name) for each in order)
    if (obj := next(filter(None, found), None)) is None:
        _unlistable(seen, order[0])
        others = [
            o["metadata"]["name"] for each in order for o in seen.read.in_namespace(kinds.RAY_KINDS[each], namespace)
        ]
        raise UserError(f"there is no {kind or 'workload'} {name!r} in namespace {namespace}{near(name, others)}")
    if obj["kind"] == "RayCronJob":
        if not (jobs := seen.read.owned(kinds.RAY_JOB, namespace, obj["metadata"]["uid"])):
            why = "it is suspended" if dig(obj, "spec.suspend") else f"its schedule is {dig(obj, 'spec.schedule')!r}"
            raise UserError(f"{title(obj)} has no RayJob to explain: {why}")
        return jobs[-1]
    return owning_job(seen.read, obj) or obj if obj["kind"] == "RayCluster" else obj


def explain(seen: Snapshot, obj: Obj) -> Explanation:
    s = Subject(seen.world(), obj).recall_plugins()
    blocker = find_blocker(s, seen)
    places = _tree(s)
    if blocker:
        places.get(blocker.at, places[WORKLOAD]).blocks = True
    status = obj.get("status") or {}
    outcome = ": ".join(filter(None, [status.get("reason"), status.get("message")])) if s.finished else ""
    since = status.get("startTime") or condition(obj, WAITING).get("lastTransitionTime")
    waited = max(0, int(seen.now - epoch(since or obj["metadata"].get("creationTimestamp")))) if blocker else None
    needed = {kinds.RAY_CLUSTER, kinds.POD, kinds.JOB}
    unreadable = sorted(kind.resource for kind in seen.forbidden & needed)
    tree = places[WORKLOAD]
    return Explanation(s.kind, s.namespace, s.name, s.state, s.finished, tree, blocker, outcome, unreadable, waited)


def _tree(s: Subject) -> dict[str, Node]:
    """The nodes by place."""
    ray = dig(s.obj, "status.jobStatus")
    places = {WORKLOAD: Node(f"{title(s.obj)}: {s.state}" + (f", {ray} in Ray" if ray else ""))}
    parent, record, workload = places[WORKLOAD], s.chain.record, s.chain.workload

    def add(at: str, text: str, under: Node) -> Node:
        places[at] = Node(text)
        under.children.append(places[at])
        return places[at]

    for at, name in ((ADMISSION, record.admission), (GANG, record.placement)):
        plugin = s.world.plugins.loaded.get(name)
        facts = (
            [_with_phase(obj) for obj in s.plugin_objects(plugin)] if plugin else ["its plugin is not installed here"]
        )
        if at == GANG and not s.finished:
            facts.append(f"{workload.members} pods together")
        if name and (facts or not s.finished):
            parent = add(at, f"{at[1:]} by {name}" + (f": {', '.join(facts)}" if facts else ""), parent)
    cluster = parent
    if s.job and (s.job.cluster or (s.job.cluster_name and not s.finished)):
        state = dig(s.job.cluster.obj, "status.state", "not ready") if s.job.cluster else "does not exist yet"
        cluster = add(CLUSTER, f"RayCluster {s.job.cluster_name}{' (shared)' * s.job.shared}: {state}", parent)
    pods: dict[str, list[Pod]] = {}
    for pod in (pod for pod_index in s.chain.pod_indexes for pod in pod_index):
        pods.setdefault(pod.group, []).append(pod)
    sets = {} if s.finished else {pod_set.name: pod_set for pod_set in workload.pod_sets}
    for name in {**sets, **pods}:
        mine, wanted, submits = pods.get(name, []), sets.get(name), name == names.SUBMITTER_GROUP
        counts = ", ".join(f"{n} {word}" for word, n in sorted(Counter(map(_standing, mine)).items())) or "no pods"
        if submits and not mine:
            counts = "its Job is suspended" if s.chain.submitter_suspended else "not started"
        size = f" ({wanted.count} x {wanted.requests})" if wanted else ""
        node = add(name, f"{name}{size}: {counts}", parent if submits else cluster)
        shown = sorted((pod for pod in mine if pod.reason), key=lambda pod: pod.name)[:MOST_PODS]
        node.children = [Node(f"pod {pod.name}: {pod.reason}") for pod in shown]
    return places


def _with_phase(obj: Obj) -> str:
    phase = dig(obj, "status.phase")
    return f"{obj['kind']} {obj['metadata']['name']}" + (f" ({phase})" if phase else "")


def _standing(pod: Pod) -> str:
    if pod.terminating or pod.dead:
        return "terminating" if pod.terminating else "succeeded" if pod.phase == "Succeeded" else "failed"
    return "ready" if pod.ready else "without a node" if pod.placed is None else "not ready"
