"""A workload's part in the lines of plugins that share something out: where it stands, and what it was granted.

A grant is stored in the attempt record before any pod that needs it is made, so the lines can be worked out again
after a restart. A pass notes its standings in the plan, and `turns` lets it take more only in its turn."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson
from pydantic import BaseModel, ConfigDict, field_validator

from rayop.cache.pod_index import Group, PodIndex
from rayop.cache.tables import Topic
from rayop.kube.quantity import Quantity, Resources
from rayop.plugin.lines import Claim, Line, Place
from rayop.plugin.plugin import Plugin, PluginError
from rayop.plugin.requests import effective_requests
from rayop.plugin.workload import Workload
from rayop.sharing.lines import Lines, Standing, WatchedLine


class Grant(BaseModel):
    """What a plugin that shares something out has let the attempt's pods request. It is a stored format."""

    model_config = ConfigDict(extra="allow", frozen=True)

    line: str = ""
    requests: dict[str, str] = {}

    @field_validator("requests")
    @classmethod
    def _check_amounts(cls, requests: dict[str, str]) -> dict[str, str]:
        if any(Quantity.parse(amount).milli < 0 for amount in requests.values()):
            raise ValueError("an amount is negative")
        return requests


class Share(NamedTuple):
    """What one pass found of a workload and one plugin."""

    standing: Standing | None
    grant: Grant | None
    """What the record should say."""
    grows: bool = False
    """Then nothing more may be decided until the grant has been stored."""


NO_SHARE = Share(None, None)


@dataclass(frozen=True)
class Contender:
    """One workload, as its plugins' lines see it."""

    lines: Lines
    topics: set[Topic]
    """What the pass has read."""
    pod_indexes: Sequence[PodIndex]
    grants: Mapping[str, Grant]
    """As they are stored, by plugin."""

    @property
    def has_pods(self) -> bool:
        return any(pod_index.holding for pod_index in self.pod_indexes)

    def line(self, plugin: Plugin, workload: Workload) -> Line | None:
        """What the plugin's hooks see as `view.line`."""
        standing = self._standing(plugin, workload)
        if standing is None:
            return None
        return WatchedLine(
            name=standing.place.line,
            mine=standing.claim,
            in_use=self._in_use(workload),
            _standing=standing,
            _plugin=plugin.name,
            _members=self.lines.members(plugin.name, standing.place.line),
            _topics=self.topics,
        )

    def all_lines(self, plugin: Plugin) -> Mapping[str, Sequence[Claim]]:
        self.topics.add(("lines", plugin.name))
        return self.lines.claims(plugin.name)

    def after_decision(
        self, plugin: Plugin, workload: Workload, allowed: Workload | None, writes_objects: bool
    ) -> Share:
        """`allowed` is the workload within the plugin's limits, or None if the plugin did not say proceed."""
        stored, standing = self.grants.get(plugin.name), self._standing(plugin, workload)
        if standing is None:
            return NO_SHARE
        grant = stored if self.has_pods else None
        grows = False
        if allowed:
            wanted = self._with_all_pods(allowed)
            grant = Grant(line=standing.place.line, requests=wanted.as_json())
            grows = stored is None or bool(wanted.over(Resources(stored.requests) + wanted * 0))
        return Share(replace(standing, asked=True, takes=grows or writes_objects), grant, grows)

    def keep(self, plugin: Plugin, workload: Workload, leaving: bool) -> Share:
        """The share that it has, with a plugin that has not decided in this pass."""
        standing = self._standing_despite_errors(plugin, workload)
        if standing is None or not standing.claim.admitted:
            return NO_SHARE
        return Share(replace(standing, claim=replace(standing.claim, leaving=leaving)), self.grants.get(plugin.name))

    def join(self, plugin: Plugin, workload: Workload) -> Standing | None:
        """Its place among those that wait, before the plugin has been asked."""
        standing = self._standing_despite_errors(plugin, workload)
        if standing is None:
            return None
        return replace(standing, claim=replace(standing.claim, held=Resources(), admitted=False), takes=True)

    def _standing(self, plugin: Plugin, workload: Workload) -> Standing | None:
        if "join_line" in plugin.hooks:
            place = plugin.ask("join_line", Place, workload=workload)
        else:
            place = Place(order=(-workload.priority,))
        return self._standing_at(place, plugin, workload)

    def _standing_despite_errors(self, plugin: Plugin, workload: Workload) -> Standing | None:
        """A share must go on counting while its plugin fails. The failure is reported when the plugin is to decide."""
        try:
            return self._standing(plugin, workload)
        except PluginError:
            return self._standing_at(None, plugin, workload)

    def _standing_at(self, place: Place | None, plugin: Plugin, workload: Workload) -> Standing | None:
        held = self._in_use(workload)
        if grant := self.grants.get(plugin.name):  # a share stays in the line that gave it, whatever is edited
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
            admitted=grant is not None or self.has_pods,
            leaving=False,
        )
        return Standing(place=place, claim=claim)

    def _with_all_pods(self, workload: Workload) -> Resources:
        """What the workload's pods request once the missing ones are made."""
        missing = (pod_set.requests * max(pod_set.count - pod_set.holding, 0) for pod_set in workload.pod_sets)
        return sum(missing, self._in_use(workload))

    def _in_use(self, workload: Workload) -> Resources:
        by_template = {pod_set.name: pod_set.requests for pod_set in workload.pod_sets}
        total = Resources()
        for pod_index in self.pod_indexes:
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
