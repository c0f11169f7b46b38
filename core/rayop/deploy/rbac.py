"""The least rights that the operator needs: the core's, and those that follow from each plugin's Declaration."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rayop.api import kinds
from rayop.api.leases import CLAIM, SHARED_LEASE
from rayop.api.rights import MANAGE, WATCH, Need, need
from rayop.config.settings import Config
from rayop.kinds import enabled_kinds
from rayop.kube.kinds import Obj
from rayop.plugin.answers import Declaration
from rayop.plugin.plugin import Plugin
from rayop.reconcile.ray_kind import RayKind

VERB_ORDER = ("get", "list", "watch", "create", "update", "patch", "delete")
LEASES = Need("coordination.k8s.io", "leases", ("get", "create", "update"))
"""For leader election. It is not among `needs`, since it applies to the Lease's namespace alone."""
SIGNING_KEY = need(kinds.SECRET, "get", "create", optional=True)
"""In the Lease's namespace too, which the operator may not serve."""
STANDBY = (
    Need(LEASES.group, LEASES.resource, ("create",), optional=True),  # RBAC cannot limit this verb to a name
    Need(LEASES.group, LEASES.resource, ("get", "update"), optional=True, name=CLAIM),
    Need(LEASES.group, LEASES.resource, WATCH, namespaced=False, optional=True, name=SHARED_LEASE),
)
"""To keep out of another operator's namespaces."""


def needs(config: Config, plugins: Iterable[Plugin]) -> list[Need]:
    """The rights for every namespace that is served, and for the kinds that have none."""
    wanted = core_needs(config)
    for plugin in plugins:
        wanted += plugin_needs(plugin.declaration)
    return list(dict.fromkeys(wanted))


def core_needs(config: Config) -> list[Need]:
    wanted = [right for row in enabled_kinds(config) for right in _kind_needs(row, config)]
    wanted.append(need(kinds.EVENT, "create", optional=True))
    if config.use_kubernetes_proxy:
        wanted.append(need(kinds.SERVICE, "get", "create", subresource="proxy"))
        # Only Serve's config is sent with PUT.
        wanted.append(need(kinds.SERVICE, "update", subresource="proxy", optional=True))
    if config.enable_leader_election:
        wanted += STANDBY
    return _merged(wanted)


def _kind_needs(row: RayKind, config: Config) -> Iterator[Need]:
    yield need(row.kind, "get", *WATCH, optional=row.optional)
    yield need(row.kind, "patch", subresource="status", optional=row.optional)
    # Where OwnerReferencesPermissionEnforcement is on, as on OpenShift, a child's blockOwnerDeletion takes this.
    yield need(row.kind, "update", subresource="finalizers", optional=row.optional)
    for kind in row.children_under(config):
        yield need(kind, *MANAGE)
    for kind in row.on_demand_under(config):
        yield need(kind, *MANAGE, optional=True)
    for kind in row.reads:
        yield need(kind, *WATCH, optional=True)
    yield from row.rights


def plugin_needs(declaration: Declaration) -> Iterator[Need]:
    for kind in declaration.owns:
        yield need(kind, *MANAGE)
        if declaration.patches_status:
            yield need(kind, "patch", subresource="status")
    for kind in declaration.reads:
        yield need(kind, *WATCH, optional=True)


def _merged(wanted: Iterable[Need]) -> list[Need]:
    """Needs that differ only in their verbs become one, so that `rayop doctor` names a missing right once."""
    verbs: dict[Need, set[str]] = defaultdict(set)
    for right in wanted:
        verbs[dataclasses.replace(right, verbs=())].update(right.verbs)
    return [dataclasses.replace(right, verbs=_in_order(granted)) for right, granted in verbs.items()]


def rules(wanted: Iterable[Need]) -> list[Obj]:
    """The rules of a Role that grants just these: one for each group, name and set of verbs."""
    verbs_by_resource: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for right in wanted:
        verbs_by_resource[right.group, right.resource, right.name].update(right.verbs)
    resources_by_rule: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (group, resource, name), verbs in sorted(verbs_by_resource.items()):
        resources_by_rule[group, name, _in_order(verbs)].append(resource)
    return [
        {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
        | ({"resourceNames": [name]} if name else {})
        for (group, name, verbs), resources in resources_by_rule.items()
    ]


def _in_order(verbs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(verbs, key=VERB_ORDER.index))
