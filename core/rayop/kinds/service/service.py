"""One RayService in one pass: its spec, its stored roles, its clusters, and what the pass has to say."""

from __future__ import annotations

from functools import cached_property

from rayop.api import kinds, names
from rayop.kinds.service.clusters import fingerprint
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.clusters.roles import Role, Roles
from rayop.kinds.service.serve.config import ServeConfig, read_serve_config
from rayop.kinds.service.spec import ROLLING_BACK, Strategy
from rayop.kinds.service.validation import read_service, strategy_of
from rayop.kube.kinds import Obj, condition, dig
from rayop.reconcile.plan import Event, Planner, Ref
from rayop.reconcile.world import World
from rayop.workload.waits import WaitReason, has_lasted


class Service:
    def __init__(self, world: World, plan: Planner, obj: Obj) -> None:
        meta = obj["metadata"]
        self.world, self.plan, self.obj = world, plan, obj
        self.name, self.namespace, self.uid = meta["name"], meta["namespace"], meta.get("uid", "")
        self.generation: int | None = meta.get("generation")
        self.labels: dict[str, str] = names.inheritable(dig(meta, "labels", {}))
        self.annotations: dict[str, str] = {
            key: text for key, text in dig(meta, "annotations", {}).items() if key != names.OUTBOX
        }
        self.revision = (self.uid, self.generation, self.annotations)
        self.spec, self.problems = world.memo("spec", self.revision, lambda: read_service(obj, world.config))
        self.strategy = strategy_of(self.spec, world.config)
        self.claim = self.annotations.get(names.TAKEOVER, "")
        self.roles = Roles.of(obj)
        self.rolling_back = bool(condition(obj, ROLLING_BACK))
        owned = world.read.owned(kinds.RAY_CLUSTER, self.namespace, self.uid)
        self.clusters = {each["metadata"]["name"]: ServiceCluster(world, each, self.claim) for each in owned}
        """All that it controls, those that are retired or being deleted included."""
        self.active, self.pending = self.cluster_in(self.roles.active), self.cluster_in(self.roles.pending)
        self.waits: list[WaitReason] = []
        """What keeps it from starting, switching or stopping. The status shows the first."""
        self.unapplied: list[WaitReason] = []
        """The edits that have not reached a cluster, and will not until the user acts."""

    def cluster_in(self, role: Role) -> ServiceCluster | None:
        """None also if it is being deleted."""
        cluster = self.clusters.get(role.cluster)
        return None if cluster is None or cluster.deleting else cluster

    @property
    def cluster_config(self) -> Obj:
        """`rayClusterConfig`, as the user wrote it."""
        config: Obj = dig(self.obj, "spec.rayClusterConfig", {})
        return config

    @cached_property
    def serve_config(self) -> ServeConfig:
        text = self.spec.serve_config_v2
        return self.world.memo("serve config", text, lambda: read_serve_config(text))

    @cached_property
    def fingerprint(self) -> tuple[str, ...]:
        """Only for a valid spec."""
        return self.world.memo(
            "fingerprint", self.revision, lambda: fingerprint.fingerprint(self.cluster_config, self.annotations)
        )

    @cached_property
    def in_place_digests(self) -> dict[str, dict[str, str]]:
        """Only for a valid spec."""
        return self.world.memo("in place", self.revision, lambda: fingerprint.in_place_digests(self.cluster_config))

    @property
    def edit(self) -> str:
        """A digest of the spec that an upgrade would bring in."""
        return names.digest([self.fingerprint, self.in_place_digests, self.serve_config.json])

    @property
    def incremental(self) -> bool:
        """An invalid spec leaves it as it was."""
        return self.roles.weighted if self.problems else self.strategy is Strategy.INCREMENTAL

    def is_up_to_date(self, cluster: ServiceCluster) -> bool:
        """Whether the cluster can be brought to the spec in place. Only for a valid spec."""
        record, config = cluster.record, self.serve_config
        options = (record.start_options, config.start_options), (record.controller_options, config.controller_options)
        if any(started_with and wanted not in ("", started_with) for started_with, wanted in options):
            return False
        return bool(record.fingerprint) and self.fingerprint[: len(record.fingerprint)] == record.fingerprint

    def event(self, reason: str, message: str) -> Event:
        return Event(Ref.to(self.obj), reason, message)

    def wait(self, reason: str, message: str) -> None:
        self.waits.append(WaitReason(reason, message))

    def leave_unapplied(self, reason: str, message: str) -> None:
        self.unapplied.append(WaitReason(reason, message))

    def has_passed(self, deadline: float) -> bool:
        """If it has not, this plans a requeue for then."""
        return has_lasted(self.plan, self.world.now, since=deadline, seconds=0)
