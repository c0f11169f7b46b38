"""All that a pass may know. A decision is a function of this and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from rayop.api import names
from rayop.cache.store import Reader
from rayop.config.settings import Config
from rayop.plugin.answers import Reply
from rayop.plugin.registry import Plugins
from rayop.reconcile.plan import DryRunReply, Failure
from rayop.reconcile.polls import PollReply
from rayop.reconcile.signer import Signer
from rayop.reconcile.traits import PLAIN, ClusterTraits
from rayop.sharing.lines import Lines

T = TypeVar("T")
R = TypeVar("R", bound=PollReply)
Memo = dict[Hashable, tuple[object, Any]]
"""For each slot, the inputs of a computation and its result."""

SUFFIX_CHARS = 5


class Receipt(NamedTuple):
    """What an observer has made of the events that the workload's plans have listed."""

    taken: frozenset[str]
    """Their ids."""
    failing: bool


@dataclass
class World:
    read: Reader
    now: float
    config: Config
    plugins: Plugins
    entropy: Callable[[int], bytes]
    """Gives that many random bytes."""
    cluster_traits: Mapping[str, ClusterTraits]
    """By the kind that makes the cluster."""
    failures: Sequence[Failure] = ()
    """The workload's writes that failed and are still wanted."""
    poll_replies: Mapping[str, PollReply] = field(default_factory=dict)
    """By the keys of the last plan's polls. Each may still be the reply to an earlier request."""
    replies: Mapping[str, Reply] = field(default_factory=dict)
    """What each plugin's `call_scheduler` last returned."""
    calling: Collection[str] = ()
    """The plugins with a request under way that is not the one that they last replied to."""
    receipts: Mapping[str, Receipt] = field(default_factory=dict)
    """By observer."""
    dry_run_replies: Mapping[str, DryRunReply] = field(default_factory=dict)
    """By pod set. Each may be about an earlier template."""
    lines: Lines = field(default_factory=Lines)
    """Where every workload stands with the plugins that share something out."""
    remembered: Memo = field(default_factory=dict)
    """The last pass's `kept`. It only saves work: with none, the decision is the same."""
    kept: Memo = field(default_factory=dict)
    """What `memo` returned in this pass, for the next one."""
    signer: Signer | None = None
    last_trusted: dict[str, tuple[str, Any]] = field(default_factory=dict)
    """By kind: an object's UID, and the last record with a good signature that the operator has seen on it.

    The last such outbox, and the last pass's meter, are under their annotations' keys."""
    trying_since: dict[str, float] = field(default_factory=dict)
    """For `deadline`. The shell empties it whenever the operator could not work."""

    def deadline(self, task: str, seconds: float) -> float:
        """When the operator will have spent that long on the task. Time in which it could not try does not count."""
        return self.trying_since.setdefault(task, self.now) + seconds

    def traits(self, labels: Mapping[str, str]) -> ClusterTraits:
        """Of the cluster that has these labels."""
        return self.cluster_traits.get(labels.get(names.ORIGIN_KIND, ""), PLAIN)

    def poll_reply(self, key: str, reply_type: type[R]) -> R | None:
        reply = self.poll_replies.get(key)
        return reply if isinstance(reply, reply_type) else None

    def suffix(self) -> str:
        """A random suffix for a name, like those that the API server draws for `generateName`."""
        letters = names.SUFFIX_LETTERS
        return "".join(letters[byte % len(letters)] for byte in self.entropy(SUFFIX_CHARS))

    def memo(self, slot: Hashable, inputs: object, compute: Callable[[], T]) -> T:
        """`compute()`, unless the last pass did that for equal inputs."""
        entry = self.kept.get(slot) or self.remembered.get(slot)
        value: T = compute() if entry is None or entry[0] != inputs else entry[1]
        self.kept[slot] = inputs, value  # the latest, which the next pass's are most likely to share parts with
        return value
