"""The lines of a plugin that shares something out: who holds a share, and who waits for one, in the plugin's order.

The lines are worked out from the workloads, and kept only in memory. As with the store, a change returns the topics
that it touches and a read notes them, so a waiting workload is woken only by what its hook looked at."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rayop.cache.tables import Topic
from rayop.kube.kinds import Key
from rayop.plugin.lines import Claim, Line, Place


@dataclass(frozen=True, kw_only=True)
class Standing:
    """What one pass found out about its workload's place in one plugin's line."""

    place: Place
    claim: Claim
    asked: bool = False
    """The plugin has decided on it. A workload joins the line a pass or two before that."""
    takes: bool = False
    """Its share or the plugin's objects are about to grow, which must wait for its turn."""

    @property
    def key(self) -> Key:
        return Key(self.claim.kind, self.claim.namespace, self.claim.name)

    @property
    def rank(self) -> tuple[tuple[float, ...], float, int, Key]:
        """Creation times are whole seconds. Within one, the shorter name goes first, so job-9 is before job-10."""
        return self.place.order, self.claim.created, len(self.claim.name), self.key


def _rank(standing: Standing) -> tuple[tuple[float, ...], float, int, Key]:
    return standing.rank


@dataclass
class Members:
    """One line. Both lists are in order."""

    holders: list[Standing] = field(default_factory=list)
    waiting: list[Standing] = field(default_factory=list)

    def list_for(self, standing: Standing) -> list[Standing]:
        return self.holders if standing.claim.admitted else self.waiting

    def waiting_before(self, standing: Standing) -> list[Standing]:
        return self.waiting[: bisect.bisect_left(self.waiting, standing.rank, key=_rank)]


class Lines:
    def __init__(self) -> None:
        self._members: defaultdict[tuple[str, str], Members] = defaultdict(Members)
        self._standings: dict[Key, Mapping[str, Standing]] = {}

    def members(self, plugin: str, line: str) -> Members:
        return self._members.get((plugin, line)) or Members()

    def claims(self, plugin: str) -> dict[str, list[Claim]]:
        """Each of the plugin's lines, in order."""
        return {
            line: [standing.claim for standing in sorted([*members.holders, *members.waiting], key=_rank)]
            for (owner, line), members in self._members.items()
            if owner == plugin
        }

    def standings(self, key: Key) -> Mapping[str, Standing]:
        """By plugin."""
        return self._standings.get(key, {})

    def put(self, key: Key, standings: Mapping[str, Standing]) -> list[Topic]:
        """Replace all that is known of a workload, and return the topics that changed."""
        before = self._standings.pop(key, {})
        if standings:
            self._standings[key] = standings
        topics: list[Topic] = []
        for plugin in {**before, **standings}:
            old, new = before.get(plugin), standings.get(plugin)
            if old != new:
                topics += self._replace(plugin, old, new)
        return topics

    def _replace(self, plugin: str, old: Standing | None, new: Standing | None) -> list[Topic]:
        both = [standing for standing in (old, new) if standing]
        firsts = {each.place.line: self.members(plugin, each.place.line).waiting[:1] for each in both}
        if old:
            members = self._members[plugin, old.place.line]
            listed = members.list_for(old)
            del listed[bisect.bisect_left(listed, old.rank, key=_rank)]
            if not members.holders and not members.waiting:
                del self._members[plugin, old.place.line]
        if new:
            bisect.insort(self._members[plugin, new.place.line].list_for(new), new, key=_rank)

        topics: list[Topic] = []
        if not (old and new and (old.place, old.claim) == (new.place, new.claim)):
            topics += [("holders" if each.claim.admitted else "waiting", plugin, each.place.line) for each in both]
            topics.append(("lines", plugin))
        for line, was_first in firsts.items():
            is_first = self.members(plugin, line).waiting[:1]
            if was_first != is_first:
                topics.append(("first", plugin, line))
            if [each.key for each in was_first] != [each.key for each in is_first]:
                topics += [("next", plugin, each.claim.uid) for each in (*was_first, *is_first)]
        return topics


@dataclass(frozen=True, kw_only=True)
class WatchedLine(Line):
    """Notes in `_topics` what a hook reads."""

    _standing: Standing
    _plugin: str
    _members: Members
    _topics: set[Topic]

    @property
    def holders(self) -> Sequence[Claim]:
        self._topics.add(("holders", self._plugin, self.name))
        return self._others(self._members.holders)

    @property
    def waiting(self) -> Sequence[Claim]:
        self._topics.add(("waiting", self._plugin, self.name))
        return self._others(self._members.waiting)

    @property
    def is_next(self) -> bool:
        self._topics.add(
            ("first", self._plugin, self.name) if self.mine.admitted else ("next", self._plugin, self.mine.uid)
        )
        first = self._first_other()
        return first is None or self._standing.rank < first.rank

    @property
    def first(self) -> Claim | None:
        self._topics.add(("first", self._plugin, self.name))
        first = self._first_other()
        return first.claim if first and first.asked else None

    def _first_other(self) -> Standing | None:
        return next((each for each in self._members.waiting if each.claim.uid != self.mine.uid), None)

    def _others(self, standings: Sequence[Standing]) -> list[Claim]:
        return [each.claim for each in standings if each.claim.uid != self.mine.uid]
