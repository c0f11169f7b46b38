"""One right that the operator needs from RBAC, and the usual sets of verbs."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.kube.kinds import Kind

WATCH = ("list", "watch")
MANAGE = ("get", *WATCH, "create", "patch", "delete")
"""What it takes to manage a child. A write that conflicts, or whose reply is lost, is followed by a `get`."""


@dataclass(frozen=True)
class Need:
    group: str
    resource: str
    """A plural, or a subresource such as `rayjobs/status`."""
    verbs: tuple[str, ...]
    namespaced: bool = True
    optional: bool = False
    """The operator runs without it, and knows or tells less."""
    name: str = ""
    """The one name of the objects that it covers. Empty: any."""


def need(kind: Kind, *verbs: str, subresource: str = "", optional: bool = False) -> Need:
    resource = f"{kind.plural}/{subresource}" if subresource else kind.plural
    return Need(kind.group, resource, verbs, kind.namespaced, optional)
