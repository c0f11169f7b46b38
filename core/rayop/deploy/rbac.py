"""The least rights that the operator needs: the core's, and those that follow from each plugin's Declaration."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rayop.api import kinds
from rayop.config.settings import Config
from rayop.kube.kinds import Kind, Obj
from rayop.scheduling.answers import Declaration
from rayop.scheduling.plugin import Plugin

WATCH = ("list", "watch")
OWN = ("get", *WATCH, "create", "patch", "delete")
"""A write that conflicts, or whose reply is lost, is followed by a `get`."""
VERBS = ("get", *WATCH, "create", "update", "patch", "delete")


@dataclass(frozen=True)
class Need:
    group: str
    resource: str
    """A plural, or a subresource such as `rayjobs/status`."""
    verbs: tuple[str, ...]
    namespaced: bool = True
    optional: bool = False
    """The operator runs without it, and knows or tells less."""


LEASES = Need("coordination.k8s.io", "leases", ("get", "create", "update"))
"""For leader election. It is not among `needs`, since it applies to the Lease's namespace alone."""


def needs(config: Config, plugins: Iterable[Plugin]) -> list[Need]:
    """The rights for every namespace that is served, and for the kinds that have none."""
    every = [*core_needs(config), *(need for plugin in plugins for need in plugin_needs(plugin.declaration))]
    return list(dict.fromkeys(every))


def core_needs(config: Config) -> Iterator[Need]:
    cron = config.gate("RayCronJob")
    yield _need(kinds.RAY_CLUSTER, *OWN)
    yield _need(kinds.RAY_JOB, *(verb for verb in OWN if cron or verb != "create"))
    yield from _reconciled(kinds.RAY_CLUSTER)
    yield from _reconciled(kinds.RAY_JOB)
    if cron:
        yield _need(kinds.RAY_CRON_JOB, "get", *WATCH, optional=True)
        yield from _reconciled(kinds.RAY_CRON_JOB, optional=True)
    for kind in (kinds.POD, kinds.JOB, *kinds.CLUSTER_CHILDREN):
        yield _need(kind, *OWN)
    # Never used here: an autoscaler that resizes pods gets it in its Role, and one can only grant what one holds.
    yield _need(kinds.POD, "patch", part="resize", optional=True)
    yield _need(kinds.SECRET, "get", "create")
    yield _need(kinds.EVENT, "create", optional=True)
    for kind in kinds.OPTIONAL:
        if kind is not kinds.RAY_CRON_JOB:
            yield _need(kind, *WATCH, optional=True)
    if config.use_kubernetes_proxy:
        yield _need(kinds.SERVICE, "get", "create", part="proxy")


def plugin_needs(declaration: Declaration) -> Iterator[Need]:
    for kind in declaration.owns:
        yield _need(kind, *OWN)
        if declaration.patches_status:
            yield _need(kind, "patch", part="status")
    for kind in declaration.reads:
        yield _need(kind, *WATCH, optional=True)


def rules(wanted: Iterable[Need]) -> list[Obj]:
    """The rules of a Role that grants just these: one for each group and set of verbs."""
    verbs: dict[tuple[str, str], set[str]] = defaultdict(set)
    for need in wanted:
        verbs[need.group, need.resource].update(need.verbs)
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (group, resource), held in sorted(verbs.items()):
        alike[group, tuple(sorted(held, key=VERBS.index))].append(resource)
    return [{"apiGroups": [group], "resources": names, "verbs": list(held)} for (group, held), names in alike.items()]


def _reconciled(kind: Kind, optional: bool = False) -> Iterator[Need]:
    yield _need(kind, "patch", part="status", optional=optional)
    # Where OwnerReferencesPermissionEnforcement is on, as on OpenShift, a child's blockOwnerDeletion takes this.
    yield _need(kind, "update", part="finalizers", optional=optional)


def _need(kind: Kind, *verbs: str, part: str = "", optional: bool = False) -> Need:
    return Need(kind.group, f"{kind.plural}/{part}".rstrip("/"), verbs, kind.namespaced, optional)
