"""What `rayop explain` finds, as it prints it."""

from __future__ import annotations

from dataclasses import dataclass, field

from rayop.diagnose.explain.blocker import Blocker
from rayop.kube.kinds import Obj


@dataclass
class Node:
    text: str
    blocks: bool = False
    children: list[Node] = field(default_factory=list)


@dataclass
class AttemptReport:
    attempt: int
    queued: str | None
    started: str | None
    ended: str | None
    reason: str
    message: str
    died: Obj | None
    """The container that died: its `pod`, `name`, exit `code` and `reason`."""
    cause: str
    """Empty if the release that stored the attempt gave none."""


@dataclass
class ExplainReport:
    """`rayop explain -o json` prints these fields."""

    kind: str
    namespace: str
    name: str
    state: str
    finished: bool
    tree: Node
    blocker: Blocker | None
    outcome: str
    """How it ended, if it has."""
    unreadable: list[str]
    waited: int | None = field(compare=False)
    """In seconds."""
    attempts: list[AttemptReport] = field(default_factory=list)
    """Those that have ended, oldest first."""
    succeeded: bool = False
    usage: str = field(default="", compare=False)
    """What it has held, in a line. Only for a workload that was named."""
    draining: list[str] = field(default_factory=list)
    """A sentence for each of the first few pods that are draining."""
    last_line: str | None = field(default=None, compare=False)
    """Of the log of a running job that was asked for by name, if Ray gave it."""
