"""The operator's settings: KubeRay's config file with more keys. A flag beats a variable, which beats the file."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from rayop.api import names, shapes
from rayop.api.shapes import Env, Shaped
from rayop.errors import UserError
from rayop.kube.kinds import Obj
from rayop.wording import field_name

# KubeRay's feature gates that rayop implements, with their defaults.
GATES = {
    "RayClusterStatusConditions": True,
    "RayJobDeletionPolicy": True,
    "RayMultiHostIndexing": True,
    "RayCronJob": True,
    "RayService": True,  # rayop's own: off, it leaves RayServices to another operator
    "RayServiceIncrementalUpgrade": True,
    "RayClusterNetworkPolicy": False,
    "GCSFaultToleranceEmbeddedStorage": False,
    "RayClusterHistoryServer": False,
}
# KubeRay's other gates. They are accepted, so that its config files load.
FOREIGN_GATES = (
    "SidecarSubmitterRestart",
    "RayClusterMTLS",
    "KubernetesWAS",
)
# KubeRay's environment variables, and the config key that each sets.
KUBERAY_VARIABLES = {
    "ENABLE_INIT_CONTAINER_INJECTION": "initContainerInjection",
    "ENABLE_PROBES_INJECTION": "probesInjection",
    "ENABLE_GCS_FT_REDIS_CLEANUP": "redisCleanup",
    "ENABLE_RANDOM_POD_DELETE": "randomPodDelete",
    "ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE": "headClusterIpService",
    "ENABLE_LOGIN_SHELL": "loginShell",
    "ENABLE_DETERMINISTIC_HEAD_POD_NAME": "deterministicHeadPodName",
    "DELETE_RAYJOB_CR_AFTER_JOB_FINISHES": "deleteFinishedRayJobs",
    "RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS": "statusCheckTimeoutSeconds",
    "RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS": "submitterGraceSeconds",
    "ENABLE_ZERO_DOWNTIME": "zeroDowntime",
    "CLUSTER_DOMAIN": "clusterDomain",
}
IGNORED_VARIABLES = ("ENABLE_WEBHOOKS",)


def _split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _parse_gates(value: Any) -> Any:
    """Take a mapping, or a flag's `A=true,B=false`."""
    if isinstance(value, str):
        pairs = (part.partition("=") for part in _split_commas(value))
        value = {name.strip(): state.strip() for name, _, state in pairs}
    if isinstance(value, dict):
        known = [*GATES, *FOREIGN_GATES]
        for name in value:
            if name not in known:
                raise ValueError(f"there is no feature gate {name}{near(name, known)}")
    return value


Names = Annotated[list[str], BeforeValidator(_split_commas)]
Containers = list[Annotated[Obj, Shaped(shapes.Container)]]


class Config(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True)

    api_version: Literal["config.ray.io/v1alpha1"] | None = None
    """Optional, as is `kind`."""
    kind: Literal["Configuration"] | None = None
    """Optional."""
    batch_scheduler: str = ""
    """The default placement plugin. Absent or `default`: none."""
    enable_batch_scheduler: bool = False
    """KubeRay's older way to choose its first batch scheduler. It excludes `batchScheduler`."""
    also_enabled: Names = []
    """Other placement plugins, which a workload may pick with the label `ray.io/scheduler-name`."""
    admission: Names = []
    """The admission plugins: a name, or a list. Each must say proceed, in this order."""
    edit: Names = []
    """The edit plugins, which only change pods and children. They run first, in this order."""
    observers: Names = []
    """The plugins that are told what happens to each workload."""
    plugins: dict[str, Obj] = {}
    """Each plugin's settings, under its name."""
    hook_deadline_seconds: float = Field(2, gt=0)
    """A plugin whose hook runs longer than this is set aside for a while."""
    watch_namespace: Names = []
    """The namespaces to serve, as a list or with commas. Absent: all."""
    enable_leader_election: bool = True
    """Write only while holding a Lease."""
    leader_election_namespace: str = ""
    """Where the Lease is. Absent: the operator's own namespace."""
    leader_election_id: str = ""
    """The Lease's name. Absent: KubeRay's, or one derived from `watchNamespace` if that is set."""
    reconcile_concurrency: int = Field(16, ge=1)
    """The most workloads worked on at once in one namespace. Four times as many may be, over all namespaces."""
    qps: float = Field(0, ge=0)
    """A limit on API requests a second. 0: only the bound on requests in flight, and the server's own 429s."""
    burst: int = Field(200, ge=0)
    """How many requests may exceed `qps` at once."""
    use_kubernetes_proxy: bool = False
    """Reach Ray's dashboards through the API server, not by DNS."""
    metrics_addr: str = ":8080"
    """Where `/metrics` is served; `0` for nowhere."""
    probe_addr: str = ":8082"
    """Where `/healthz` and `/readyz` are served; `0` for nowhere."""
    enable_metrics: bool = False
    """Also export KubeRay's `kuberay_*` series, which have a label for each object."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is logged."""
    log_file: str = ""
    """Also log to this file."""
    log_stdout_encoder: Literal["json", "console"] = "json"
    """The format of the log on standard output."""
    log_file_encoder: Literal["json", "console"] = "json"
    """The format of the log file."""
    feature_gates: Annotated[dict[str, bool], BeforeValidator(_parse_gates)] = {}
    """KubeRay's gates. RayJobDeletionPolicy, RayMultiHostIndexing, RayCronJob and RayServiceIncrementalUpgrade are on
    and can be turned off, as can rayop's own RayService.
    RayClusterNetworkPolicy, GCSFaultToleranceEmbeddedStorage and RayClusterHistoryServer are off."""
    operator_namespace: str = ""
    """Where the operator's pods are, so that clusters' NetworkPolicies let them in. The installers set it."""
    operator_labels: dict[str, str] = {names.APP: "rayop"}
    """The labels by which those NetworkPolicies know the operator's pods."""
    head_sidecar_containers: Containers = []
    """Containers added to every head pod."""
    worker_sidecar_containers: Containers = []
    """Containers added to every worker pod."""
    default_container_envs: Env = []
    """Variables for every Ray container that does not set them."""
    default_pod_labels: dict[str, str] = {}
    """Labels for every Ray pod that does not set them."""
    default_pod_annotations: dict[str, str] = {}
    """Annotations for every Ray pod that does not set them."""
    cluster_domain: str = "cluster.local"
    """The cluster's DNS domain."""
    init_container_injection: bool = True
    """Give workers an init container that waits for the head."""
    probes_injection: bool = True
    """Give Ray containers the probes that they lack."""
    redis_cleanup: bool = True
    """Remove a fault-tolerant cluster's keys from Redis when it is deleted."""
    random_pod_delete: bool = False
    """Delete surplus workers even under autoscaling."""
    head_cluster_ip_service: bool = False
    """Give head Services an address, where they would be headless."""
    login_shell: bool = False
    """Run generated commands in a login shell."""
    deterministic_head_pod_name: bool = False
    """Name a head pod `<cluster>-head`."""
    delete_finished_ray_jobs: bool = False
    """Make `shutdownAfterJobFinishes` delete the RayJob too."""
    delete_ray_job_after_job_finishes: bool = False
    """Accepted, and without effect, as in KubeRay. See `deleteFinishedRayJobs`."""
    status_check_timeout_seconds: int = Field(300, ge=1)
    """Fail a job whose dashboard has been silent, and its head unready, for this long, unless its submitter runs."""
    submitter_grace_seconds: int = Field(300, ge=0)
    """How long after Ray's verdict a submitter may go on copying the log."""
    stall_seconds: int = Field(0, ge=0, lt=10**9)
    """The default for the annotation `rayop.io/stall-seconds`. 0: no job is failed for a quiet log."""
    suspend_after_idle_seconds: int = Field(0, ge=0)
    """The default for the annotation `rayop.io/suspend-after-idle-seconds`. 0: no idle cluster is suspended."""
    start_at_min_replicas: bool = False
    """The default for the annotation `rayop.io/start-at-min-replicas`."""
    fall_back_after_seconds: int | None = Field(None, ge=0, lt=10**9)
    """The default for the annotation `rayop.io/fall-back-after-seconds`. Absent: never."""
    requeue_after_seconds: int | None = Field(None, ge=0, lt=10**9)
    """The default for the annotation `rayop.io/requeue-after-seconds`. Absent: never."""
    zero_downtime: bool = True
    """A RayService that names no upgrade strategy has NewCluster. If this is false, it has None."""

    def gate(self, name: str) -> bool:
        return self.feature_gates.get(name, GATES[name])


def variable(key: str) -> str:
    """The environment variable that sets a key: `batchScheduler` has `RAYOP_BATCH_SCHEDULER`."""
    return "RAYOP_" + "".join(f"_{letter}" if letter.isupper() else letter.upper() for letter in key)


def scalar_keys() -> list[str]:
    """The keys that can be written as one line of text, and so have a variable."""
    fields = Config.model_fields.items()
    plain = [name for name, field in fields if get_origin(field.annotation) not in (list, dict)]
    lists = ["also_enabled", "admission", "edit", "observers", "watch_namespace", "feature_gates"]
    return [to_camel(name) for name in plain + lists if name not in ("api_version", "kind")]


def near(word: str, known: Iterable[str]) -> str:
    """`; did you mean X?`, or nothing."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return f"; did you mean {by_lower[close[0]]}?" if close else ""


def complaint(error: Mapping[str, Any], model: type[BaseModel], quote: bool = True) -> str:
    """One of pydantic's errors, as `field: what is wrong`. `quote` says whether it may show the value."""
    path = field_name(error["loc"])
    if error["type"] == "extra_forbidden":
        keys = [field.alias or name for name, field in model.model_fields.items()]
        hint = near(path, keys) or f"; the keys are: {', '.join(keys) or 'none'}"
        return f"unknown key {path}{hint}"
    if error["type"] in ("value_error", "missing"):
        return f"{path}: {error['msg'].removeprefix('Value error, ')}"
    needs_quotes = error["type"] == "string_type" and isinstance(error["input"], int | float)
    fix = "; put it in quotes" if needs_quotes else ""
    found = f", not {str(error['input'])[:60]!r}" if quote else ""
    return f"{path}: {error['msg']}{found}{fix}"


def load_config(
    path: str | Path | None = None, overrides: Mapping[str, Any] | None = None, environ: Mapping[str, str] | None = None
) -> Config:
    """`overrides` holds the flags, by config key."""
    from rayop.config.documents import read_one  # so that `import rayop` does not load the YAML parser

    document = read_one(path) if path else None
    from_file = document.data if document else {}
    values = {key: value for key, value in from_file.items() if value is not None}
    origins = {}  # where each value that is not the file's came from
    key_by_variable = KUBERAY_VARIABLES | {variable(key): key for key in scalar_keys()}
    for name, key in key_by_variable.items():
        if text := (environ or {}).get(name):
            values[key], origins[key] = text, name
    for key, value in (overrides or {}).items():
        values[key], origins[key] = value, "the command line"
    try:
        config = Config.model_validate(values)
    except ValidationError as errors:
        lines = []
        for error in errors.errors():
            origin = origins.get(str(error["loc"][0])) or (document.where(*error["loc"]) if document else "")
            lines.append(f"{origin}: {complaint(error, Config)}")
        raise UserError("\n".join(lines)) from None
    if config.enable_batch_scheduler and config.batch_scheduler:
        raise UserError("batchScheduler and enableBatchScheduler are both set: keep batchScheduler alone")
    return config


def remarks(config: Config, environ: Mapping[str, str]) -> list[str]:
    """Warnings about gates and variables that are set and have no effect."""
    warnings = []
    for gate in FOREIGN_GATES:
        if config.feature_gates.get(gate):
            warnings.append(f"the feature gate {gate} has no effect: rayop refuses objects that use its fields")
    if not config.gate("RayClusterStatusConditions"):
        warnings.append("RayClusterStatusConditions=false has no effect: rayop always writes conditions")
    for name in IGNORED_VARIABLES:
        if environ.get(name, "").lower() == "true":
            warnings.append(f"{name} has no effect in rayop")
    known = [variable(key) for key in scalar_keys()]
    for name in environ:
        # Only near misses: Kubernetes itself sets RAYOP_PORT and the like for a Service named rayop.
        if name.startswith("RAYOP_") and name not in known and difflib.get_close_matches(name, known, cutoff=0.88):
            warnings.append(f"{name} is not a setting{near(name, known)}")
    return warnings
