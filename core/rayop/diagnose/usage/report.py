"""`rayop usage`'s figures. `-o json` prints a UsageReport, whose amounts are cores, bytes or counts, times seconds."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from rayop.api import kinds
from rayop.diagnose.explain.lookup import workloads
from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.subject import Subject
from rayop.diagnose.usage.accounts import held_since, meter_of, parts, waited_since
from rayop.diagnose.usage.units import USEFUL, Unit
from rayop.diagnose.usage.wastes import describe_waste
from rayop.errors import UserError
from rayop.kube.kinds import Obj, controller, dig
from rayop.kube.selectors import label_terms
from rayop.workload.usage.ledger import Account, Held, Use, added
from rayop.workload.usage.meter import Meter

MAX_WASTES = 5
NONE = "(none)"
QUEUED = "queued"
DELETED_NOTE = (
    "Not counted: workloads that were deleted, such as a service's replaced clusters and a cron job's old runs. "
    "The metric rayop_held_resource_seconds_total keeps those."
)


@dataclass(frozen=True)
class Period:
    attempt: int
    use: str
    """A `Use`, or `queued`."""
    start: int
    end: int


@dataclass(frozen=True)
class WorkloadUsage:
    kind: str
    namespace: str
    name: str
    """A service's cluster goes by its service."""
    queue: str
    labels: dict[str, str]
    queued_seconds: int
    held: Held
    periods: list[Period]

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.kind.lower()}/{self.name}"


@dataclass(frozen=True)
class GroupUsage:
    name: str
    workloads: int
    queued_seconds: int
    useful_share: float | None
    held: Held


@dataclass(frozen=True)
class Waste:
    workload: str
    use: str
    hours: float
    what: str
    advice: str


@dataclass(frozen=True)
class UsageReport:
    since: int
    until: int
    by: str
    resource: str
    """What the shares, the wastes and the order go by."""
    groups: list[GroupUsage]
    total: GroupUsage
    wastes: list[Waste]
    workloads: list[WorkloadUsage]
    notes: list[str]
    """What the figures leave out."""


def grouping(by: str) -> Callable[[WorkloadUsage], str]:
    if by in ("namespace", "queue", "workload"):
        return attrgetter("title" if by == "workload" else by)
    key = by.removeprefix("label=")
    try:
        is_key = key != by and [term.key for term in label_terms(key)] == [key]
    except ValueError:
        is_key = False
    if not is_key:
        raise UserError(f"--by is {by!r}: write namespace, queue, workload or label=KEY, with a label's key")
    return lambda workload: workload.labels.get(key, "")


def build_report(
    snapshot: Snapshot, seconds: float, by: str, selects: Callable[[Obj], bool], resource: str = ""
) -> UsageReport:
    """Of the last so many seconds."""
    until = int(snapshot.now)
    since, used, unaccounted = int(until - seconds), [], 0
    for obj in filter(selects, workloads(snapshot)):
        subject = Subject(snapshot.world(), obj)
        if meter := meter_of(subject):
            used.append(_usage(subject, meter, since, until))
        else:
            unaccounted += 1
    used = [workload for workload in used if workload.held or workload.queued_seconds]
    unit = Unit(resource) if resource else Unit.chosen_for(added(workload.held for workload in used))
    used.sort(key=lambda workload: -unit.hours(workload.held))
    groups = [_group(name or NONE, members, unit) for name, members in _grouped(used, grouping(by)).items()]
    groups.sort(key=lambda group: (-unit.hours(group.held), group.name))
    wastes = heapq.nlargest(MAX_WASTES, _wastes(used, unit), key=attrgetter("hours"))
    notes = list(_notes(snapshot, unaccounted))
    return UsageReport(since, until, by, unit.resource, groups, _group("total", used, unit), wastes, used, notes)


def _usage(subject: Subject, meter: Meter, since: int, until: int) -> WorkloadUsage:
    accounts = meter.read(until)
    owner = controller(subject.obj)
    is_served = owner.get("kind") == kinds.RAY_SERVICE.name
    return WorkloadUsage(
        kind=owner["kind"] if is_served else subject.kind,
        namespace=subject.namespace,
        name=owner["name"] if is_served else subject.name,
        queue=next((account.queue for account in reversed(accounts) if account.queue), ""),
        labels=dig(subject.obj, "metadata.labels", {}),
        queued_seconds=round(waited_since(accounts, since)),
        held=held_since(meter, accounts, since),
        periods=[period for account in accounts for period in _periods(account, meter.is_job, since)],
    )


def _periods(account: Account, is_job: bool, since: int) -> Iterator[Period]:
    queued = (QUEUED, account.queued, account.placed or account.queued + account.waited)
    for use, start, end in (queued, *parts(account, is_job)):
        if end > max(start, since):
            yield Period(account.attempt, str(use), max(start, since), end)


def _grouped(used: Sequence[WorkloadUsage], key: Callable[[WorkloadUsage], str]) -> dict[str, list[WorkloadUsage]]:
    groups: dict[str, list[WorkloadUsage]] = {}
    for workload in used:
        groups.setdefault(key(workload), []).append(workload)
    return groups


def _group(name: str, members: Sequence[WorkloadUsage], unit: Unit) -> GroupUsage:
    held = added(member.held for member in members)
    queued = sum(member.queued_seconds for member in members)
    return GroupUsage(name, len({member.title for member in members}), queued, unit.share(held), held)


def _wastes(used: Sequence[WorkloadUsage], unit: Unit) -> Iterator[Waste]:
    for workload in used:
        for use in Use:
            if use in workload.held and use not in USEFUL and (hours := unit.hours(workload.held, [use])) > 0:
                yield Waste(workload.title, use.value, hours, *describe_waste(workload.kind, use))


def _notes(snapshot: Snapshot, unaccounted: int) -> Iterator[str]:
    yield DELETED_NOTE
    if unaccounted:
        jobs = "1 finished job has" if unaccounted == 1 else f"{unaccounted:,} finished jobs have"
        yield f"{jobs} no account, as when a job ended under another operator or was restored from a backup."
    needed = {kinds.RAY_JOB, kinds.RAY_CLUSTER, kinds.POD, kinds.SUBMITTER_POD}
    if hidden := sorted({kind.resource for kind in needed & snapshot.forbidden}):
        yield f"You may not list {', '.join(hidden)}, so this is not the whole picture."
