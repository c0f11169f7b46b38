"""`rayop explain`: a workload's tree, from the job through admission and gang to its pods."""

from __future__ import annotations

from collections import Counter

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.diagnose.explain.blocker import ADMISSION, CLUSTER, GANG, WORKLOAD, Blocker
from rayop.diagnose.explain.blockers import find_blocker
from rayop.diagnose.explain.draining import describe_draining
from rayop.diagnose.explain.lookup import spec_problems
from rayop.diagnose.explain.overview import explain_overview
from rayop.diagnose.explain.report import AttemptReport, ExplainReport, Node
from rayop.diagnose.since import waiting_since
from rayop.diagnose.snapshot import Snapshot, title
from rayop.diagnose.subject import Subject
from rayop.kinds import KINDS
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.deletion_policy import succeeded
from rayop.kinds.job.report import history
from rayop.kinds.job.status import LIVE
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj, dig
from rayop.plugin.workload import PodSet

MAX_PODS_SHOWN_PER_SET = 3


def explain(snapshot: Snapshot, obj: Obj) -> ExplainReport:
    parent = KINDS[obj["kind"]].parent
    if parent and parent.overview:
        overview = parent.overview(snapshot.read, obj)
        reports = {member.name: _explain_workload(snapshot, member.obj) for member in overview.members if member.obj}
        return explain_overview(snapshot, obj, overview, reports)
    if parent:
        return _explain_invalid_parent(snapshot, obj)
    return _explain_workload(snapshot, obj)


def _explain_workload(snapshot: Snapshot, obj: Obj) -> ExplainReport:
    subject = Subject(snapshot.world(), obj)
    subject.infer_plugins()
    blocker = find_blocker(subject, snapshot)
    nodes = _build_tree(subject)
    if blocker:
        nodes.get(blocker.at, nodes[WORKLOAD]).blocks = True
    needed = {kinds.RAY_CLUSTER, kinds.POD, kinds.JOB}
    return ExplainReport(
        kind=subject.kind,
        namespace=subject.namespace,
        name=subject.name,
        state=subject.state,
        finished=subject.finished,
        tree=nodes[WORKLOAD],
        blocker=blocker,
        outcome=_outcome(obj) if subject.finished else "",
        unreadable=sorted(kind.resource for kind in snapshot.forbidden & needed),
        waited=_seconds_waited(subject, blocker, snapshot.now) if blocker else None,
        attempts=_attempts(subject),
        succeeded=subject.job is not None and succeeded(subject.job),
        draining=describe_draining(subject),
    )


def _outcome(job: Obj) -> str:
    return ": ".join(filter(None, [dig(job, "status.reason"), dig(job, "status.message")]))


def _seconds_waited(subject: Subject, blocker: Blocker, now: float) -> int:
    return max(0, int(now - (blocker.since or waiting_since(subject))))


def _explain_invalid_parent(snapshot: Snapshot, obj: Obj) -> ExplainReport:
    meta = obj["metadata"]
    message = f"the spec is invalid, so it makes nothing new: {spec_problems(snapshot, obj)}"
    return ExplainReport(
        kind=obj["kind"],
        namespace=meta["namespace"],
        name=meta["name"],
        state="Invalid",
        finished=False,
        tree=Node(f"{title(obj)}: Invalid", blocks=True),
        blocker=Blocker(WORKLOAD, message, "Correct the spec. `rayop plan -f FILE` gives the line."),
        outcome="",
        unreadable=[],
        waited=None,
    )


def _attempts(subject: Subject) -> list[AttemptReport]:
    def time(seconds: int) -> str | None:
        return timestamp(seconds) if seconds else None

    return [
        AttemptReport(
            attempt=ended.attempt,
            queued=time(ended.queued),
            started=time(ended.started),
            ended=time(ended.ended),
            reason=ended.reason,
            message=ended.message,
            cause=ended.cause,
            died=ended.died.model_dump(include={"pod", "name", "code", "reason"}) if ended.died else None,
        )
        for ended in (history.attempts(subject.job) if subject.job else ())
    ]


def _in_ray(job: Attempt) -> str:
    """`status.jobStatus` is the last that Ray said, which stays when an attempt is ended for another cause."""
    status = job.stored
    if status.job_status and (job.state in LIVE or status.ended_in_ray):
        return f", {status.job_status} in Ray"
    return ""


def _build_tree(subject: Subject) -> dict[str, Node]:
    """The nodes, by the places that a Blocker can name."""
    root = Node(f"{title(subject.obj)}: {subject.state}")
    if subject.job:
        root.text += _in_ray(subject.job)
    nodes = {WORKLOAD: root}

    def attach(place: str, node: Node | None, parent: Node) -> Node:
        """Returns the node under which the next level goes."""
        if node is None:
            return parent
        nodes[place] = node
        parent.children.append(node)
        return node

    record = subject.chain.record
    gang_size = [] if subject.finished else [f"{subject.chain.workload.members} pods together"]
    admission = root
    for name in record.admissions:
        admission = attach(f"{ADMISSION}/{name}", _plugin_node(subject, "admission", name, []), admission)
    gang = attach(GANG, _plugin_node(subject, "gang", record.placement, gang_size), admission)
    cluster = attach(CLUSTER, _cluster_node(subject), gang)

    pods_by_set: dict[str, list[Pod]] = {}
    for pod in subject.pods:
        pods_by_set.setdefault(pod.group, []).append(pod)
    wanted = {} if subject.finished else {pod_set.name: pod_set for pod_set in subject.chain.workload.pod_sets}
    for name in dict.fromkeys([*wanted, *pods_by_set]):
        node = _pod_set_node(subject, name, wanted.get(name), pods_by_set.get(name, []))
        attach(name, node, gang if name == names.SUBMITTER_GROUP else cluster)
    return nodes


def _plugin_node(subject: Subject, step: str, plugin_name: str, more_facts: list[str]) -> Node | None:
    if not plugin_name:
        return None
    if plugin := subject.world.plugins.loaded.get(plugin_name):
        facts = [_with_phase(obj) for obj in subject.plugin_objects(plugin)]
    else:
        facts = ["its plugin is not installed here"]
    facts += more_facts
    if facts:
        return Node(f"{step} by {plugin_name}: {', '.join(facts)}")
    return None if subject.finished else Node(f"{step} by {plugin_name}")


def _cluster_node(subject: Subject) -> Node | None:
    """A job's cluster. A standalone cluster is the root, and has no second node."""
    job = subject.job
    if job is None:
        return None
    if job.cluster:
        state = dig(job.cluster.obj, "status.state", "not ready")
    elif job.cluster_name and not subject.finished:
        state = "does not exist yet" if job.state in LIVE else "deleted"
    else:
        return None
    shared = " (shared)" if job.shared else ""
    return Node(f"RayCluster {job.cluster_name}{shared}: {state}")


def _pod_set_node(subject: Subject, name: str, wanted: PodSet | None, pods: list[Pod]) -> Node:
    if pods:
        counts = Counter(map(_pod_state, pods))
        summary = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    elif name != names.SUBMITTER_GROUP:
        summary = "no pods"
    elif subject.chain.submitter_suspended:
        summary = "its Job is suspended"
    else:
        summary = "not started"
    size = f" ({wanted.count} x {wanted.requests})" if wanted else ""
    troubled = sorted((pod for pod in pods if pod.reason), key=lambda pod: pod.name)
    children = [Node(f"pod {pod.name}: {pod.reason}") for pod in troubled[:MAX_PODS_SHOWN_PER_SET]]
    return Node(f"{name}{size}: {summary}", children=children)


def _with_phase(obj: Obj) -> str:
    text, phase = f"{obj['kind']} {obj['metadata']['name']}", dig(obj, "status.phase")
    return f"{text} ({phase})" if phase else text


def _pod_state(pod: Pod) -> str:
    if pod.terminating:
        return "terminating"
    if pod.dead:
        return "succeeded" if pod.phase == "Succeeded" else "failed"
    if pod.placed is None:
        return "without a node"
    state = "ready" if pod.ready else "not ready"
    return f"{state} (restarts: {pod.restarts})" if pod.restarts else state
