"""A workload's part in the lines of plugins that share something out: where it stands, and what it was granted.

A grant is stored in the attempt record before any pod that needs it is made, so the lines can be worked out again
after a restart. A pass notes its standings in the plan, and `operator.turns` lets it take more only in its turn."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

import orjson

from rayop.cache.pod_index import Group
from rayop.kube.kinds import deleting
from rayop.kube.quantity import Resources
from rayop.plugin.lines import Claim, Line, Place, Standing
from rayop.plugin.plugin import Plugin, PluginError
from rayop.plugin.requests import effective_requests
from rayop.plugin.workload import Workload
from rayop.reconcile.record import Grant, Record

if TYPE_CHECKING:
    from rayop.workload.admit.plugin_chain import PluginChain


def line_of(chain: PluginChain, plugin: Plugin, workload: Workload) -> Line | None:
    """What the plugin's hooks see as `view.line`."""
    standing = _standing(chain, plugin, workload)
    if standing is None:
        return None
    return Line(
        name=standing.place.line,
        mine=standing.claim,
        in_use=_in_use(chain, workload),
        _standing=standing,
        _plugin=plugin.name,
        _members=chain.world.lines.members(plugin.name, standing.place.line),
        _topics=chain.world.read.topics,
    )


def note_decision(
    chain: PluginChain, plugin: Plugin, workload: Workload, allowed: Workload | None, writes_objects: bool
) -> bool:
    """Note what the plugin decided. `allowed` is the workload within its limits, or None if it did not say proceed.

    Returns whether the grant grows. Then nothing more may be decided until it has been stored."""
    plan, stored = chain.plan, chain.record.grants.get(plugin.name)
    standing = _standing(chain, plugin, workload)
    plan.standings[plugin.name] = None
    if standing is None:
        return False
    grows = False
    if allowed:
        wanted = _with_all_pods(chain, allowed)
        plan.grants[plugin.name] = Grant(line=standing.place.line, requests=wanted.as_json())
        grows = stored is None or bool(wanted.over(Resources(stored.requests) + wanted * 0))
    elif not has_pods(chain):
        plan.grants[plugin.name] = None
    plan.standings[plugin.name] = replace(standing, asked=True, takes=grows or writes_objects)
    return grows


def note_undecided(chain: PluginChain, holds: bool, leaving: bool = False) -> None:
    """For the plugins that have not decided in this pass: the workload keeps its share if it `holds`, or has none."""
    for plugin in _sharing_plugins(chain):
        if plugin.name in chain.plan.standings:
            continue
        standing = _standing_despite_errors(chain, plugin, leaving) if holds else None
        chain.plan.standings[plugin.name] = standing if standing and standing.claim.admitted else None
        if not holds:
            chain.plan.grants[plugin.name] = None


def conclude(chain: PluginChain, record: Record, starting: bool = False) -> Record:
    """End a pass, whether or not it called the plugins, and return the record with the grants as they should be.

    With `starting`, the next pass will ask for pods. The workload joins its lines now, so that none overtakes it."""
    plan, plugins = chain.plan, _sharing_plugins(chain)
    if not plugins and not record.grants:
        return record
    note_undecided(chain, holds=has_pods(chain) or (bool(record.grants) and not deleting(chain.owner)))
    for plugin in plugins:
        if starting and not plan.standings[plugin.name] and (standing := _standing_despite_errors(chain, plugin)):
            waiting = replace(standing.claim, held=Resources(), admitted=False)
            plan.standings[plugin.name] = replace(standing, claim=waiting, takes=True)
    wanted = record.grants | plan.grants
    grants = {name: grant for name, grant in wanted.items() if grant and name in chain.names}
    return record if grants == record.grants else record.replace(grants=grants)


def _sharing_plugins(chain: PluginChain) -> list[Plugin]:
    return [plugin for plugin in chain.loaded if plugin.declaration.shares_out]


def has_pods(chain: PluginChain) -> bool:
    return any(pod_index.holding for pod_index in chain.pod_indexes)


def _standing(chain: PluginChain, plugin: Plugin, workload: Workload) -> Standing | None:
    if "join_line" in plugin.hooks:
        place = plugin.ask("join_line", Place, workload=workload)
    else:
        place = Place(order=(-workload.priority,))
    return _standing_at(place, chain, plugin, workload)


def _standing_despite_errors(chain: PluginChain, plugin: Plugin, leaving: bool = False) -> Standing | None:
    """A share must go on counting while its plugin fails. The failure is reported when the plugin is to decide."""
    try:
        standing = _standing(chain, plugin, chain.workload)
    except PluginError:
        standing = _standing_at(None, chain, plugin, chain.workload)
    return standing and replace(standing, claim=replace(standing.claim, leaving=leaving))


def _standing_at(place: Place | None, chain: PluginChain, plugin: Plugin, workload: Workload) -> Standing | None:
    held = _in_use(chain, workload)
    if grant := chain.record.grants.get(plugin.name):  # a share stays in the line that gave it, whatever is edited
        place = replace(place or Place(), line=grant.line)
        held |= Resources(grant.requests)
    if place is None:
        return None
    claim = Claim(
        kind=workload.kind,
        namespace=workload.namespace,
        name=workload.name,
        uid=workload.uid,
        labels=workload.labels,
        created=workload.created,
        priority=workload.priority,
        requests=workload.requests,
        held=held,
        admitted=grant is not None or has_pods(chain),
        leaving=False,
    )
    return Standing(place=place, claim=claim)


def _with_all_pods(chain: PluginChain, workload: Workload) -> Resources:
    """What the workload's pods request once the missing ones are made."""
    missing = (pod_set.requests * max(pod_set.count - pod_set.holding, 0) for pod_set in workload.pod_sets)
    return sum(missing, _in_use(chain, workload))


def _in_use(chain: PluginChain, workload: Workload) -> Resources:
    by_template = {pod_set.name: pod_set.requests for pod_set in workload.pod_sets}
    total = Resources()
    for pod_index in chain.pod_indexes:
        for name, group in pod_index.groups.items():
            total += _group_in_use(group, by_template.get(name, Resources()))
    return total


def _group_in_use(group: Group, by_template: Resources) -> Resources:
    """A pod that the API server has not shown yet counts as its template says."""
    gated = Counter(pod.sizing for pod in group.gated.values())
    counts = {sizing: len(pods) - gated[sizing] for sizing, pods in group.by_sizing.items()}
    total = by_template * (group.holding - sum(counts.values()))
    for sizing, count in counts.items():
        total += _requests_of(sizing) * count
    return total


@functools.lru_cache(maxsize=1024)
def _requests_of(sizing: str) -> Resources:
    return effective_requests(orjson.loads(sizing))
