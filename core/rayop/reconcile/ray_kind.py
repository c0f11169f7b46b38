"""One row of the table of kinds: all that the rest of rayop knows about a kind that it serves.

Each kind's package fills in one `RayKind`, and `rayop.kinds` lists them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

from rayop.api.rights import Need
from rayop.cache.store import Reader
from rayop.config.settings import Config
from rayop.kube.kinds import Kind, Obj
from rayop.plugin.workload import Workload
from rayop.reconcile.plan import Plan
from rayop.reconcile.problems import Problem
from rayop.reconcile.traits import PLAIN, ClusterTraits
from rayop.reconcile.world import World


@dataclass(frozen=True)
class Column:
    """A column that `kubectl get` prints."""

    name: str
    json_path: str
    type: str = "string"
    wide: bool = False
    """It is printed only with `-o wide`."""


AGE = Column("age", ".metadata.creationTimestamp", "date")


@dataclass(frozen=True)
class Preview:
    """What `rayop plan` shows for a parent."""

    child: Obj
    """The RayJob or RayCluster that the parent would make."""
    notes: tuple[str, ...]
    others: tuple[Obj, ...] = ()
    """What else the parent would make."""
    errors: tuple[str, ...] = ()
    """Why it would not run, though its spec is valid."""
    describe_gang: Callable[[Workload], str] | None = None
    """Gives one more note, once the child has been sized."""


@dataclass(frozen=True)
class Member:
    """One of the clusters that a parent has at once."""

    role: str
    name: str
    obj: Obj | None
    """None if it has not been made yet."""
    facts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Overview:
    """What `rayop explain` shows for a parent that has a state of its own."""

    state: str
    members: tuple[Member, ...]
    blocker: Obj | None = None
    """The parent's condition that says what is in its way."""
    blocked_member: str = ""
    """The name of the cluster that it waits for."""
    advice: str = ""
    advice_without_room: str = ""
    """More advice, for when that cluster waits for quota or nodes."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Parent:
    """How the commands get from a kind that has no pods of its own to a workload that has."""

    preview: Callable[[World, Obj], Preview]
    """For `rayop plan`. The parent is valid, and has not been stored, so it has no UID."""
    current_child: Callable[[Reader, Obj], Obj] | None = None
    """For `rayop explain`, if one child stands for the parent. Raises UserError, with the reason, if there is none."""
    overview: Callable[[Reader, Obj], Overview] | None = None
    """For `rayop explain`, if the parent stands for itself."""


@dataclass(frozen=True, kw_only=True)
class RayKind:
    kind: Kind
    description: str
    """What `kubectl explain` says of it."""
    spec: type[BaseModel]
    status: type[BaseModel]
    columns: tuple[Column, ...]
    deprecated_versions: tuple[str, ...] = ()
    """Served beside v1, since a CRD cannot drop a version that objects were once stored in."""

    read: Callable[[Obj, Config], tuple[BaseModel, list[Problem]]]
    """Gives an object's spec, and what is wrong with it."""
    decide: Callable[[World, Obj], Plan]

    has_ended: Callable[[Obj], bool] = lambda obj: False
    """Whether it will never run again. After a restart, others get their passes first."""

    has_remains: Callable[[Reader, str, str], bool] = lambda read, namespace, name: False
    """Whether a deleted object of that name has left something that needs a pass."""
    decide_remains: Callable[[World, str, str], Plan] = lambda world, namespace, name: Plan()

    gate: str = ""
    """The feature gate that turns it off, if it has one."""
    optional: bool = False
    """The operator serves the other kinds without this one's CRD or rights, and `rayop doctor` only warns."""

    children: tuple[Kind, ...] = ()
    """The kinds that it makes. They are watched, and the operator may create, patch and delete them."""
    gated_children: tuple[tuple[str, Kind], ...] = ()
    """More children, each with the feature gate without which it is neither watched nor granted."""
    on_demand_children: tuple[tuple[str, Kind], ...] = ()
    """As `gated_children`, for kinds that most clusters lack. Each is watched only once a plan has asked for it."""
    reads: tuple[Kind, ...] = ()
    """The kinds that it only looks at, and can do without. They are watched."""
    rights: tuple[Need, ...] = ()
    """What it needs beyond its children, what it reads, and reading its own objects and writing their status."""

    parent: Parent | None = None
    """None for a workload, which has pods of its own."""
    cluster_traits: ClusterTraits = PLAIN
    """Of the RayClusters that it makes."""

    def children_under(self, config: Config) -> tuple[Kind, ...]:
        return *self.children, *(kind for gate, kind in self.gated_children if config.gate(gate))

    def on_demand_under(self, config: Config) -> tuple[Kind, ...]:
        return tuple(kind for gate, kind in self.on_demand_children if config.gate(gate))

    def enabled(self, config: Config) -> bool:
        return not self.gate or config.gate(self.gate)
