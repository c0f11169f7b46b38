"""A GPU budget for each team: first come, first served within a priority, and a higher priority preempts a lower."""

from collections.abc import Iterable

from pydantic import NonNegativeInt

from rayop import (
    Claim,
    Decision,
    Declaration,
    Line,
    Place,
    Queue,
    QueueEntry,
    Queues,
    Resources,
    Settings,
    Verdict,
    View,
    Workload,
    hookimpl,
)


class BudgetSettings(Settings):
    budgets: dict[str, NonNegativeInt] = {}
    """How many GPUs each team may hold at once."""
    default_budget: NonNegativeInt = 0
    """The budget of each team that is not listed."""
    team_label: str = ""
    """The label that names a workload's team. Without it, the team is the workload's namespace."""
    resource: str = "nvidia.com/gpu"
    """What counts as a GPU."""

    def team(self, workload: Workload) -> str:
        return workload.labels.get(self.team_label) or workload.namespace

    def budget(self, team: str) -> int:
        return self.budgets.get(team, self.default_budget)

    def gpus(self, requests: Resources) -> float:
        return float(requests.get(self.resource, 0))

    def held_by(self, claims: Iterable[Claim]) -> float:
        return sum(self.gpus(claim.held) for claim in claims)


@hookimpl
def declare() -> Declaration:
    labels = ["ray.io/priority-class-name"]
    return Declaration(
        name="gpu-budget", api=1, role="admission", shares_out=True, settings=BudgetSettings, labels=labels
    )


@hookimpl
def join_line(workload: Workload, settings: BudgetSettings) -> Place | None:
    team = settings.team(workload)
    uses_gpus = any(settings.gpus(pod_set.requests) for pod_set in workload.pod_sets)
    has_pods = any(pod_set.holding for pod_set in workload.pod_sets)
    can_fit = settings.gpus(workload.requests) <= settings.budget(team)  # one that cannot would block the line
    return Place(line=team, order=(-workload.priority,)) if uses_gpus and (can_fit or has_pods) else None


@hookimpl
def on_submission(workload: Workload, view: View, settings: BudgetSettings) -> Decision:
    line, needed = view.line, settings.gpus(workload.requests)
    team = line.name if line else settings.team(workload)
    budget = f"team {team}'s GPU budget of {settings.budget(team)}"
    if line is None:
        if not needed:
            return Decision()
        return Decision(verdict=Verdict.HOLD, reason=f"it needs {needed:g} GPUs, more than all of {budget}", queue=team)
    if line.mine.admitted:
        if rival := _preempted_by(line, settings):
            reason = f"{rival.kind} {rival.namespace}/{rival.name} has a higher priority, and needs room in {budget}"
            return Decision(verdict=Verdict.EVICT, reason=reason, queue=team)
    elif needed and not line.is_next:
        return Decision(verdict=Verdict.HOLD, reason=f"waiting behind other workloads for {budget}", queue=team)
    elif needed and needed > _room(line, settings):
        return Decision(verdict=Verdict.HOLD, reason=f"next in line for {needed:g} GPUs of {budget}", queue=team)
    limits = _limits(workload, line, settings)
    if all(limits[pod_set.name] >= pod_set.count for pod_set in workload.pod_sets):
        return Decision(queue=team)
    return Decision(limits=limits, reason=f"some of its pods wait for room in {budget}", queue=team)


@hookimpl
def describe_queues(view: View, settings: BudgetSettings) -> Queues:
    lines, queues = view.lines(), []
    for team in {**settings.budgets, **lines}:
        claims = lines.get(team, ())
        # Without the operator's config, `rayop top` knows what is used but not the budgets.
        quota = Resources({settings.resource: settings.budget(team)} if settings.model_fields_set else {})
        used = sum((claim.held for claim in claims), Resources())
        queues.append(Queue(name=team, quota=quota, used=used, entries=[*map(_entry, claims)]))
    return Queues(items=queues)


def _entry(claim: Claim) -> QueueEntry:
    waiting = Resources() if claim.admitted else claim.requests
    return QueueEntry(owner=claim.uid, waiting=waiting, since=claim.created, priority=claim.priority)


def _room(line: Line, settings: BudgetSettings) -> float:
    """What the other workloads leave of the budget."""
    return settings.budget(line.name) - settings.held_by(line.holders)


def _preempted_by(line: Line, settings: BudgetSettings) -> Claim | None:
    """The first in line, if this workload must go for it to fit. The lowest priority goes first, then the newest."""
    first = line.first
    if first is None or first.priority <= line.mine.priority:
        return None
    staying = [claim for claim in line.holders if not claim.leaving]
    room = settings.budget(line.name) - settings.gpus(first.requests)
    if settings.held_by(claim for claim in staying if claim.priority >= first.priority) > room:
        return None  # it would not fit even if all below it went
    kept = 0.0
    for claim in sorted([*staying, line.mine], key=lambda claim: (-claim.priority, claim.created, claim.uid)):
        if kept + settings.gpus(claim.held) <= room:
            kept += settings.gpus(claim.held)
        elif claim is line.mine:
            return first
    return None


def _limits(workload: Workload, line: Line, settings: BudgetSettings) -> dict[str, int]:
    """The pods that it has, then the rest of its gang, then any others, for as long as they fit."""
    share = settings.gpus(line.mine.held)
    if line.is_next:
        share = max(share, _room(line, settings))
    free = share - settings.gpus(line.in_use)
    limits = {pod_set.name: pod_set.holding for pod_set in workload.pod_sets}
    goals = [(each, each.reserved) for each in workload.pod_sets] + [(each, each.count) for each in workload.pod_sets]
    for pod_set, goal in goals:
        more, gpus_each = max(goal - limits[pod_set.name], 0), settings.gpus(pod_set.requests)
        if gpus_each:
            more = min(more, int(free // gpus_each))
        limits[pod_set.name] += more
        free -= more * gpus_each
    return limits
