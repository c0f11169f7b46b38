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
