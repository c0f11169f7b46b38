"""Keeps the lines of plugins that share something out, and lets their workloads take a share one at a time, in order.

Most passes take nothing, and run side by side as ever. One that would take more is carried out only if no other's
writes are under way in its line, and no workload before it would take something too. Otherwise its plan is dropped,
and it is decided again when the workload that it waits for has moved on. Nothing here blocks.

A waiter that took nothing, and has not been woken since, would take nothing now. So a turn looks only at the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from rayop.cache.tables import Topic
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.sharing.lines import Lines, Standing

Standings = Mapping[str, Standing]
"""One workload's, by plugin."""
MAX_PREVIEWS_PER_SURVEY = 50
"""After a restart there may be thousands of workloads to look at, and the Lease must be renewed meanwhile."""
MAX_PREVIEWS_PER_TURN = 16
"""If more waiters than this have been woken, a workload behind them waits for their own passes."""


@dataclass
class Turns:
    unseen: set[Key]
    """The workloads that nothing has decided on yet."""
    notify: Callable[[list[Topic]], None]
    queue: WorkQueue
    preview: Callable[[Key], Standings | None]
    """Decides on a workload, and carries nothing out. None if it cannot be decided."""
    is_stuck: Callable[[Key], bool]
    """Whether the workload's writes keep failing. Then it loses its place, so that it stalls no other."""
    lines: Lines
    _writers: dict[tuple[str, str], Key] = field(default_factory=dict)
    """By plugin and line, the workload whose turn it is."""
    _awaiting_writes: dict[Key, set[Key]] = field(default_factory=dict)
    """The workloads that wait for each one's turn to end."""
    _behind: dict[Key, set[Key]] = field(default_factory=dict)
    """The workloads that wait for each one to take its turn, or to lose it."""
    _awaiting_pass: dict[Key, set[Key]] = field(default_factory=dict)
    """The workloads that wait to learn whether each one would take something."""
    _outdated: set[Key] = field(default_factory=set)
    """With `queue.woken`, the workloads that have been woken since their last pass."""
    _rivals: Lines = field(default_factory=Lines)
    """The lines with only those in them that would take something, and the outdated waiters, which might."""
    _decided: set[Key] = field(default_factory=set)
    """Those whose pass is under way, and has got as far as a plan."""

    def survey(self) -> bool:
        """Put workloads that have had no pass in their lines. Returns whether the lines are now complete."""
        for _ in range(min(len(self.unseen), MAX_PREVIEWS_PER_SURVEY)):
            self._refresh(self.unseen.pop())
        return not self.unseen

    def begin(self, key: Key, standings: Standings) -> bool:
        """Note where the workload stands, and return whether its plan may be carried out now."""
        self._decided.add(key)
        self._mark_current(key)
        self._publish(key, standings)
        self._end_turn(key)  # one that an unconfirmed write kept open
        taking = {plugin: standing for plugin, standing in standings.items() if _takes(standing)}
        if not taking:
            return True
        if self._waits_for_earlier(key, *next(iter(taking.items()))):
            return False
        lines = [(plugin, standing.place.line) for plugin, standing in taking.items()]
        if writer := next((self._writers[line] for line in lines if line in self._writers), None):
            self._awaiting_writes.setdefault(writer, set()).add(key)
            return False
        self._writers |= dict.fromkeys(lines, key)
        return True

    def end(self, key: Key, confirmed: bool) -> None:
        """The workload's pass is over. Unless `confirmed`, a write of it may or may not have happened."""
        if key not in self._decided:  # it may never be decided again, so none may count on that
            self._wake(self._behind, key)
            if key not in self.queue:
                self._mark_current(key)
                self._list_if_rival(key)
        self._decided.discard(key)
        if confirmed and key in self._writers.values():
            self._refresh(key)
            self._end_turn(key)

    def forget(self, key: Key) -> None:
        self._mark_current(key)
        self._publish(key, {})

    def _end_turn(self, key: Key) -> None:
        if key in self._writers.values():
            self._writers = {line: writer for line, writer in self._writers.items() if writer != key}
            self._wake(self._awaiting_writes, key)

    def _wake(self, waiting: dict[Key, set[Key]], key: Key) -> None:
        for other in sorted(waiting.pop(key, ())):
            self.queue.add(other)

    def _mark_current(self, key: Key) -> None:
        self.queue.woken.discard(key)
        self._outdated.discard(key)
        self._wake(self._awaiting_pass, key)

    def _waits_for_earlier(self, key: Key, plugin: str, standing: Standing) -> bool:
        """It waits for the nearest one, so that a burst forms a chain and each turn wakes one workload."""
        previews = 0
        for earlier in self._rivals_before(plugin, standing):
            if self.is_stuck(earlier.key):
                continue
            if previews < MAX_PREVIEWS_PER_TURN:
                if not self._refresh(earlier.key):
                    continue
                previews += 1
            elif earlier.key in self._outdated:
                self._awaiting_pass.setdefault(earlier.key, set()).add(key)
                return True
            taking = [(name, now) for name, now in self.lines.standings(earlier.key).items() if now.takes]
            # Only a workload's first line counts. Otherwise two could wait for each other, in two plugins' lines.
            if taking and taking[0][0] == plugin and _is_before(taking[0][1], standing):
                if not earlier.takes:  # else it has a pass coming
                    self.queue.add(earlier.key)
                self._behind.setdefault(earlier.key, set()).add(key)
                return True
        return False

    def _rivals_before(self, plugin: str, standing: Standing) -> Iterator[Standing]:
        newly_outdated = self.queue.woken - self._outdated
        self.queue.woken.clear()
        self._outdated |= newly_outdated
        for key in newly_outdated:
            self._list_if_rival(key)
        rivals = self._rivals.members(plugin, standing.place.line)
        growing = [holder for holder in rivals.holders if _is_before(holder, standing)]
        return reversed([*growing, *rivals.waiting_before(standing)])

    def _list_if_rival(self, key: Key) -> None:
        as_rival = {
            plugin: standing
            for plugin, standing in self.lines.standings(key).items()
            if standing.takes or (key in self._outdated and not standing.claim.admitted)
        }
        self._rivals.put(key, as_rival)

    def _refresh(self, key: Key) -> bool:
        standings = self.preview(key)
        if standings is not None:
            self._publish(key, standings)
        return standings is not None

    def _publish(self, key: Key, standings: Standings) -> None:
        is_stuck = bool(standings) and self.is_stuck(key)
        if is_stuck:
            standings = {plugin: standing for plugin, standing in standings.items() if standing.claim.admitted}
        if is_stuck or standings != self.lines.standings(key):
            self._wake(self._behind, key)
        self.notify(self.lines.put(key, standings))
        self._list_if_rival(key)


def _takes(standing: Standing) -> bool:
    """A workload that has only just joined makes later ones wait, but itself takes nothing yet."""
    return standing.takes and standing.asked


def _is_before(one: Standing, other: Standing) -> bool:
    return one.place.line == other.place.line and one.rank < other.rank
