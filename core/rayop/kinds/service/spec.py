"""RayService, as `ray.io/v1` has it. The docstrings are what `kubectl explain` shows."""

from __future__ import annotations

import enum
from typing import Annotated

from pydantic import Field

from rayop.api import shapes
from rayop.api.fields import Defaulted, Int64, ManagedBy, Model, Required, Time
from rayop.api.shapes import Schema, Shaped
from rayop.kinds.cluster.spec import Condition, RayClusterSpec, RayClusterStatus
from rayop.kube.kinds import Kind, Obj

GATE = "RayService"
INCREMENTAL_GATE = "RayServiceIncrementalUpgrade"
GATEWAY = Kind("gateway.networking.k8s.io/v1", "Gateway", "gateways")
HTTP_ROUTE = Kind("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes")

# The annotations that a user may put on a RayService.
INITIALIZING_TIMEOUT = "ray.io/initializing-timeout"
UPGRADE_TIMEOUT = "rayop.io/upgrade-timeout"
SHARED_GATEWAY = "rayop.io/gateway"
HOSTNAMES = "rayop.io/hostnames"

# The types of its conditions. The last three are rayop's own.
READY = "Ready"
UPGRADING = "UpgradeInProgress"
ROLLING_BACK = "RollbackInProgress"
SUSPENDING = "Suspending"
SUSPENDED = "Suspended"
APPLICATIONS_HEALTHY = "ApplicationsHealthy"
NOT_APPLIED = "EditNotApplied"
WAITING = "Waiting"


class Strategy(enum.StrEnum):
    NEW_CLUSTER = "NewCluster"
    INCREMENTAL = "NewClusterWithIncrementalUpgrade"
    RECREATE = "Recreate"
    NONE = "None"


class IncrementalOptions(Model):
    gateway_class_name: Annotated[str, Required] = ""
    """The class of the Gateway that clients use."""
    step_size_percent: Annotated[int, Required] = 0
    """The share of requests that moves at a time."""
    interval_seconds: Annotated[int, Required] = 0
    """The least time between two moves."""
    max_surge_percent: Annotated[int, Defaulted] = 100
    """How much capacity the new cluster gains at a time, and so how much spare room the upgrade needs."""


class UpgradeStrategy(Model):
    type: str = ""
    """NewCluster (the default), NewClusterWithIncrementalUpgrade, Recreate or None."""
    cluster_upgrade_options: IncrementalOptions | None = None
    """The steps of an incremental upgrade."""


class RayServiceSpec(Model):
    ray_cluster_config: Annotated[RayClusterSpec, Required] = RayClusterSpec()
    """The spec of its RayClusters. Most edits need a new cluster: see upgradeStrategy."""
    serve_config_v2: str = Field("", alias="serveConfigV2")
    """Ray Serve's config, as YAML. An edit is applied to the running cluster."""
    upgrade_strategy: UpgradeStrategy = UpgradeStrategy()
    """How a new cluster replaces the one that serves."""
    ray_cluster_deletion_delay_seconds: Annotated[int, Schema({"minimum": 0})] = 60
    """How long a replaced cluster goes on with the requests that it has, before it is drained. Absent: 60."""
    serve_service: Annotated[Obj, Shaped(shapes.Service)] | None = None
    """A whole Service to start from, for the one that takes requests. Its selector is replaced."""
    exclude_head_pod_from_serve_svc: bool = False
    """Send requests to the workers' proxies only."""
    suspend: bool = False
    """Delete its clusters and Services, and make no more."""
    managed_by: ManagedBy = None
    """The controller in charge. rayop leaves MultiKueue's objects alone."""
    service_unhealthy_second_threshold: int | None = None
    """Accepted, and without effect, as in KubeRay."""
    deployment_unhealthy_second_threshold: int | None = None
    """Accepted, and without effect, as in KubeRay."""


class DeploymentStatus(Model):
    status: str = ""
    """As Ray gives it, such as HEALTHY or UPDATING."""
    message: str = ""
    """Ray's words."""


class ApplicationStatus(Model):
    status: str = ""
    """As Ray gives it, such as RUNNING or DEPLOY_FAILED."""
    message: str = ""
    """Ray's words."""
    serve_deployment_statuses: dict[str, DeploymentStatus] = {}
    """Its deployments, by name."""


class ClusterStatus(Model):
    ray_cluster_name: str = ""
    """The RayCluster's name. It is stored before the cluster is made."""
    ray_cluster_status: RayClusterStatus | None = None
    """A copy of that cluster's status."""
    application_statuses: dict[str, ApplicationStatus] = {}
    """Its Serve applications, by name."""
    target_capacity: int | None = None
    """Under the incremental strategy: the percentage of the replicas that it should run."""
    traffic_routed_percent: int | None = None
    """Under the incremental strategy: its share of the requests."""
    last_traffic_migrated_time: Time = ""
    """When that share last changed."""


_BY_TYPE = Schema({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})


class RayServiceStatus(Model):
    active_service_status: ClusterStatus | None = None
    """The cluster that serves."""
    pending_service_status: ClusterStatus | None = None
    """The cluster that is being prepared."""
    conditions: Annotated[list[Condition], _BY_TYPE] = []
    """What holds now and, if the service waits or an edit is not applied, why."""
    num_serve_endpoints: int = 0
    """Ready pods that take requests."""
    service_status: str = ""
    """Running while the condition Ready is true."""
    last_update_time: Time = ""
    """When this status was written."""
    observed_generation: Int64 = 0
    """The generation that this was decided from."""
