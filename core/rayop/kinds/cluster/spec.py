"""RayCluster, as `ray.io/v1` has it. The docstrings are what `kubectl explain` shows."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from rayop.api import shapes
from rayop.api.fields import IMMUTABLE, MAX_INT32, Defaulted, Int64, ManagedBy, Model, NullableMap, Required, Time
from rayop.api.shapes import Env, Schema, Shaped, Template
from rayop.kinds.cluster.policy_spec import NetworkPolicyOptions
from rayop.kube.kinds import Obj


class GroupSpec(Model):
    template: Annotated[Template, Required] = {}
    """The pod template. Its first container runs Ray."""
    ray_start_params: NullableMap = {}
    """Flags for `ray start`, without their dashes. The shell expands them."""
    resources: dict[str, str] = {}
    """The resources that each node offers to Ray. They beat those read from the container."""
    labels: dict[str, str] = {}
    """Labels for the pods and for Ray's nodes."""

    @property
    def containers(self) -> list[Obj]:
        return list(self.template.get("spec", {}).get("containers", ()))

    def env(self, name: str) -> Obj | None:
        """The entry of that name that counts in the Ray container: the last."""
        entries = [entry for container in self.containers[:1] for entry in container.get("env", ())]
        return next((entry for entry in reversed(entries) if entry["name"] == name), None)


class IngressOptions(Model):
    host: str = ""
    """The host name that the rule matches."""
    path: str = "/"
    """The path that leads to the dashboard."""
    path_type: Literal["Exact", "Prefix", "ImplementationSpecific"] = "Prefix"
    """How the path is matched."""
    tls: list[Obj] = []
    """The Ingress's TLS entries."""


class HeadGroupSpec(GroupSpec):
    service_type: str = ""
    """The head Service's type. Empty or ClusterIP gives a headless one."""
    head_service: Annotated[Obj, Shaped(shapes.Service)] | None = None
    """A whole Service to start from. Its selector is replaced."""
    enable_ingress: bool = False
    """Make an Ingress for the dashboard."""
    ingress_options: IngressOptions = IngressOptions()
    """The Ingress's host, path and TLS."""


class ScaleStrategy(Model):
    workers_to_delete: list[str] = []
    """Pods of this group to delete. Ray's autoscaler writes and clears the list."""


class WorkerGroupSpec(GroupSpec):
    group_name: str
    """Unique within the cluster."""
    replicas: Annotated[int, Defaulted] = 0
    """How many replicas to run, held between minReplicas and maxReplicas."""
    min_replicas: Annotated[int, Defaulted] = 0
    """The fewest replicas. Under autoscaling, this is the group's part of the gang."""
    max_replicas: Annotated[int, Defaulted] = MAX_INT32
    """The most replicas."""
    num_of_hosts: Annotated[int, Defaulted] = 1
    """Pods in each replica. They come and go together."""
    priority: Annotated[int, Defaulted] = 0
    """Autoscaler v2 prefers the group with the higher number."""
    idle_timeout_seconds: int | None = None
    """How long autoscaler v2 keeps an idle node of this group."""
    suspend: bool = False
    """Delete the group's pods and make no more."""
    scale_strategy: ScaleStrategy = ScaleStrategy()
    """Which pods go when the group shrinks."""

    @property
    def pods(self) -> int:
        """How many pods it wants."""
        if self.suspend:
            return 0
        replicas = min(max(self.replicas, self.min_replicas), self.max_replicas)
        return replicas * self.num_of_hosts

    def gang(self, elastic: bool) -> int:
        """How many of its pods must start together. `elastic`: the cluster autoscales, or starts at minReplicas."""
        if elastic:
            return min(self.pods, self.min_replicas * self.num_of_hosts)
        return self.pods


class AutoscalerOptions(Model):
    version: Literal["v1", "v2"] | None = None
    """Which of Ray's autoscalers runs. Absent: Ray chooses."""
    idle_timeout_seconds: int | None = None
    """How long an idle node is kept. Ray's default is 60."""
    upscaling_mode: Literal["Default", "Aggressive", "Conservative"] | None = None
    """Conservative limits how many pods may be pending at once."""
    image: str | None = None
    """Replaces the sidecar's image, which is the head's."""
    image_pull_policy: str | None = None
    """Replaces the sidecar's pull policy."""
    resources: Annotated[Obj, Shaped(shapes.Requirements)] | None = None
    """Replaces the sidecar's 500m CPU and 512Mi."""
    security_context: Obj | None = None
    """The sidecar's security context."""
    command: list[str] | None = None
    """Replaces the sidecar's command."""
    args: list[str] | None = None
    """Replaces the sidecar's arguments."""
    env: Env = []
    """Added to the sidecar."""
    env_from: list[Obj] = []
    """Added to the sidecar."""
    volume_mounts: list[Annotated[Obj, Shaped(shapes.VolumeMount)]] = []
    """Added to the sidecar."""


class AuthOptions(Model):
    mode: Literal["disabled", "token"] = "token"
    """Whether Ray asks its clients for a token. Absent: token."""
    secret_name: str = ""
    """A Secret whose key auth_token is the token. Absent: one is made, named as the cluster."""
    enable_k8s_token_auth: bool = Field(False, alias="enableK8sTokenAuth")
    """Have Ray check Kubernetes service account tokens instead."""


class Credential(Model):
    value: str = ""
    """The text itself."""
    value_from: Obj | None = None
    """Where to read it, as for an environment variable."""


class GcsStorage(Model):
    claim_name: str = ""
    """A PersistentVolumeClaim of your own, which is never made or deleted. Absent: <cluster>-gcs-pvc is made."""
    size: shapes.Amount = None
    """The size of the claim that is made. Absent: 1Gi."""
    storage_class_name: str | None = None
    """The class of the claim that is made."""
    access_modes: list[str] = []
    """The access modes of the claim that is made. Absent: ReadWriteOnce."""
    sub_path: str = ""
    """The folder of the volume that holds the state."""
    deletion_policy: Literal["DeleteWithCluster", "Retain"] = "DeleteWithCluster"
    """Retain keeps the claim that is made, and the next cluster of this name starts from its state."""


class FaultTolerance(Model):
    backend: Annotated[Literal["redis", "rocksdb"], Schema({"x-kubernetes-validations": [IMMUTABLE]})] = "redis"
    """Where the GCS keeps its state. rocksdb needs the feature gate GCSFaultToleranceEmbeddedStorage."""
    redis_address: str = ""
    """Redis's host:port, or a redis:// or rediss:// URL."""
    external_storage_namespace: str = ""
    """The prefix of this cluster's keys. Absent: the cluster's UID."""
    redis_username: Credential | None = None
    """The Redis user."""
    redis_password: Credential | None = None
    """The Redis password."""
    storage: GcsStorage | None = None
    """The volume of the rocksdb backend."""


class CollectorOptions(Model):
    image: str = ""
    """The collector's image. It is required."""
    image_pull_policy: str = ""
    """Absent: IfNotPresent."""
    resources: Annotated[Obj, Shaped(shapes.Requirements)] | None = None
    """Replaces the requests of 50m CPU and 64Mi, and the limits of 200m and 256Mi."""
    env: Env = []
    """STORAGE_BACKEND, and the variables that that backend needs."""


class HistoryServerOptions(Model):
    collector_options: CollectorOptions | None = None
    """The container that ships each Ray pod's logs and events to object storage."""


class UpgradeStrategy(Model):
    type: Literal["Recreate", "None"] | None = None
    """Recreate replaces all pods after an edit that would change one. None changes new pods only."""


class IdleTerminationOptions(Model):
    timeout_seconds: int
    """How long Ray may have no driver. Detached actors, such as Serve's, do not count as one."""
    policy: Literal["Suspend", "Delete"] = "Suspend"
    """Suspend sets idleSuspend, and Delete deletes the RayCluster. Absent: Suspend."""


class RayClusterSpec(Model):
    head_group_spec: Annotated[HeadGroupSpec, Required] = HeadGroupSpec()
    """The head pod and its Service."""
    worker_group_specs: list[WorkerGroupSpec] = []
    """The groups of workers."""
    ray_version: str = ""
    """The version of Ray in the images. It decides the probes and the default for auth."""
    suspend: bool = False
    """Delete all pods and make no more."""
    idle_suspend: bool = False
    """As suspend, but set for an idle cluster. Set it to false to resume."""
    idle_termination_options: IdleTerminationOptions | None = None
    """Have autoscaler v2 of Ray 2.61 or later end a standalone cluster that has no driver."""
    managed_by: ManagedBy = None
    """The controller in charge. rayop leaves MultiKueue's objects alone."""
    enable_in_tree_autoscaling: bool = False
    """Run Ray's autoscaler beside the head."""
    autoscaler_options: AutoscalerOptions = AutoscalerOptions()
    """The autoscaler's settings and sidecar."""
    head_service_annotations: dict[str, str] = {}
    """Annotations for the head Service."""
    upgrade_strategy: UpgradeStrategy = UpgradeStrategy()
    """What an edit does to running pods."""
    auth_options: AuthOptions | None = None
    """Ray's token authentication."""
    gcs_fault_tolerance_options: FaultTolerance | None = None
    """Keep the GCS's state in Redis or on a volume, so that the head can restart."""
    network_policy: NetworkPolicyOptions | None = None
    """Isolate the pods with NetworkPolicies. It needs the feature gate RayClusterNetworkPolicy."""
    tls_options: Obj | None = None
    """An alpha feature of KubeRay. rayop refuses it when enabled."""
    history_server_options: HistoryServerOptions | None = None
    """Collect what Ray's history server shows. It needs the feature gate RayClusterHistoryServer."""

    @property
    def suspended(self) -> bool:
        return self.suspend or self.idle_suspend

    @property
    def gcs_storage(self) -> GcsStorage | None:
        """None unless the backend is rocksdb."""
        options = self.gcs_fault_tolerance_options
        if options is None or options.backend != "rocksdb":
            return None
        return options.storage or GcsStorage()

    def ray_at_least(self, *wanted: int) -> bool:
        """False also when rayVersion is absent or is no version."""
        parts = self.ray_version.removeprefix("v").split(".")[:2]
        readable = len(parts) == 2 and all(part.isdecimal() and len(part) < 9 for part in parts)
        return readable and tuple(map(int, parts)) >= wanted


class HeadInfo(Model):
    pod_name: str = ""
    """The head pod's name."""
    pod_ip: str = Field("", alias="podIP")
    """The head pod's address."""
    service_name: str = ""
    """The head Service's name."""
    service_ip: str = Field("", alias="serviceIP")
    """The head Service's address; the pod's if the Service is headless."""


class Condition(Model):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str = ""
    """Why, in one word."""
    message: str = ""
    """Why, in a sentence."""
    last_transition_time: Time = ""
    """When `status` last changed."""
    observed_generation: Int64 = 0
    """The generation that this was decided from."""


_BY_TYPE = Schema({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})


class RayClusterStatus(Model):
    state: str = ""
    """ready, suspended, or absent."""
    reason: str = ""
    """Unused: see the conditions."""
    conditions: Annotated[list[Condition], _BY_TYPE] = []
    """What holds now and, if the cluster waits, why."""
    desired_worker_replicas: int = 0
    """Worker pods wanted."""
    min_worker_replicas: int = 0
    """The fewest worker pods."""
    max_worker_replicas: int = 0
    """The most worker pods."""
    available_worker_replicas: int = 0
    """Worker pods running."""
    ready_worker_replicas: int = 0
    """Worker pods running and ready."""
    desired_cpu: Any = Field(None, alias="desiredCPU")
    """CPU that the templates' containers ask for, over all pods wanted."""
    desired_memory: Any = None
    """Memory, likewise."""
    desired_gpu: Any = Field(None, alias="desiredGPU")
    """GPUs, likewise."""
    desired_tpu: Any = Field(None, alias="desiredTPU")
    """TPUs, likewise."""
    head: HeadInfo | None = None
    """Where the head is."""
    endpoints: dict[str, str] = {}
    """The head Service's ports, by name."""
    state_transition_times: dict[str, Time] = {}
    """When each state was last entered."""
    last_update_time: Annotated[Time, Schema({"nullable": True})] = ""
    """When this status was written."""
    observed_generation: Int64 = 0
    """The generation that this was decided from."""
