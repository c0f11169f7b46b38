"""Validates the fields that are behind KubeRay's alpha gates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from rayop.api import names
from rayop.config.settings import Config
from rayop.kinds.cluster.policy_spec import NetworkPolicyOptions
from rayop.kinds.cluster.spec import CollectorOptions, FaultTolerance, HeadGroupSpec, RayClusterSpec
from rayop.kube.kinds import dig
from rayop.reconcile.problems import Found, Path, Problem, unknown_fields

GCS_VOLUME, GCS_FOLDER = "gcs-storage", "/data/gcs"
GCS_ENV = {"RAY_gcs_storage": "rocksdb", "RAY_gcs_storage_path": GCS_FOLDER}
COLLECTOR = "ray-history-collector"
COLLECTOR_ENV = (
    "POD_IP",
    "RAY_CLUSTER_NAME",
    "RAY_CLUSTER_NAMESPACE",
    "RAY_ROLE",
    "EVENTS_PORT",
    "FQ_RAY_IP",
    "OWNER_KIND",
    "OWNER_NAME",
)
BACKEND_ENV = {"GCS": ["GCS_BUCKET"], "S3": ["S3_REGION"], "ALIYUNOSS": ["OSS_BUCKET", "OSS_ENDPOINT", "OSS_REGION"]}
"""The variables that the collector needs for each STORAGE_BACKEND. Azure's depend on AZURE_STORAGE_AUTH_MODE."""
AZURE_ENV = {
    "connection_string": "AZURE_STORAGE_CONNECTION_STRING",
    "workload_identity": "AZURE_STORAGE_ACCOUNT_URL",
    "default": "AZURE_STORAGE_ACCOUNT_URL",
}
NO_TLS_OPTIONS = (
    "rayop issues no certificates: remove this, and give the pods RAY_USE_TLS and certificates of their own, "
    "as examples/tls.yaml in rayop's repository does"
)


def alpha_problems(spec: RayClusterSpec, config: Config, at: Path) -> Iterator[Problem]:
    if dig(spec.tls_options, "enabled"):
        yield Problem((*at, "tlsOptions"), NO_TLS_OPTIONS, unused=True)
    found: list[tuple[str, str]] = []
    if spec.network_policy and not config.gate("RayClusterNetworkPolicy"):
        yield Problem((*at, "networkPolicy"), _needs("RayClusterNetworkPolicy"), unused=True)
    elif spec.network_policy:
        found += _network_policy(spec, spec.network_policy)
        # Not `unused`, as other unknown fields are: a rule without one of its keys allows more.
        for problem, _ in unknown_fields(spec.network_policy, (*at, "networkPolicy")):
            yield Problem(problem.path, "a NetworkPolicy has no such field")
        for index, group in enumerate(spec.worker_group_specs):
            if names.dns_label(group.group_name) != group.group_name:
                text = "it is part of a NetworkPolicy's name: use lower-case letters, digits and dashes"
                yield Problem((*at, "workerGroupSpecs", index, "groupName"), text, group.group_name)
    if spec.history_server_options and not config.gate("RayClusterHistoryServer"):
        yield Problem((*at, "historyServerOptions"), _needs("RayClusterHistoryServer"), unused=True)
    elif spec.history_server_options:
        found += _collector(spec, spec.history_server_options.collector_options)
    if spec.gcs_fault_tolerance_options:
        found += _storage(spec.head_group_spec, spec.gcs_fault_tolerance_options, config)
    for field, text in found:
        yield Problem((*at, *field.split(".")), text)


def _needs(gate: str) -> str:
    return f"it needs the feature gate {gate}: turn that on in the operator, or remove this"


def _network_policy(spec: RayClusterSpec, options: NetworkPolicyOptions) -> Found:
    for field, every in (
        ("head", [options.head]),
        ("worker", [options.worker]),
        ("workerGroups", options.worker_groups),
    ):
        if not options.denies_ingress and any(rules.ingress_rules for rules in every):
            yield f"networkPolicy.{field}.ingressRules", f"the mode {options.mode} leaves ingress open: remove them"
        if not options.denies_egress and any(rules.egress_rules for rules in every):
            yield f"networkPolicy.{field}.egressRules", f"the mode {options.mode} leaves egress open: remove them"
    groups = {group.group_name for group in spec.worker_group_specs}
    for name, count in Counter(rules.group_name for rules in options.worker_groups).items():
        if name not in groups:
            yield "networkPolicy.workerGroups", f"there is no worker group {name!r}"
        elif count > 1:
            yield "networkPolicy.workerGroups", f"{name!r} has {count} entries: join them"


def _storage(head: HeadGroupSpec, options: FaultTolerance, config: Config) -> Found:
    at, storage = "gcsFaultToleranceOptions", options.storage
    if options.backend == "redis":
        if storage:
            yield f"{at}.storage", "it is for the backend rocksdb: set that, or remove this"
        return
    if not config.gate("GCSFaultToleranceEmbeddedStorage"):
        yield f"{at}.backend", _needs("GCSFaultToleranceEmbeddedStorage")
    of_redis = {
        "redisAddress": options.redis_address,
        "redisUsername": options.redis_username,
        "redisPassword": options.redis_password,
        "externalStorageNamespace": options.external_storage_namespace,
    }
    for field, given in of_redis.items():
        if given:
            yield f"{at}.{field}", "the backend rocksdb uses no Redis: remove it"
    if storage and storage.claim_name and (storage.size or storage.access_modes or storage.storage_class_name):
        yield f"{at}.storage.claimName", "that claim is yours to make: remove size, storageClassName and accessModes"
    taken = [f"the variable {name}" for name in GCS_ENV if head.env(name)]
    mounts = (mount for container in head.containers[:1] for mount in container.get("volumeMounts", ()))
    if any(mount["mountPath"].rstrip("/") == GCS_FOLDER for mount in mounts):
        taken.append(f"the mount at {GCS_FOLDER}")
    if any(volume["name"] == GCS_VOLUME for volume in dig(head.template, "spec.volumes", ())):
        taken.append(f"the volume {GCS_VOLUME}")
    if taken:
        yield "headGroupSpec.template", f"the backend rocksdb sets {' and '.join(taken)}: remove yours"


def _collector(spec: RayClusterSpec, options: CollectorOptions | None) -> Found:
    at = "historyServerOptions.collectorOptions"
    if options is None:
        yield at, "it is required"
        return
    if not options.image:
        yield f"{at}.image", "it is required"
    groups = (spec.head_group_spec, *spec.worker_group_specs)
    if any(container["name"] == COLLECTOR for group in groups for container in group.containers):
        yield at, f"it adds the container {COLLECTOR}, which a template has already: remove that one"
    env = {entry["name"]: entry for entry in options.env}
    if reserved := [name for name in COLLECTOR_ENV if name in env]:
        yield f"{at}.env", f"the operator sets {', '.join(reserved)}: remove that"
    backend = dig(env, "STORAGE_BACKEND.value", "").upper()
    if not backend:
        yield f"{at}.env", "it needs STORAGE_BACKEND, with a plain value such as s3"
    given = {name for name, entry in env.items() if entry.get("value") or entry.get("valueFrom")}
    missing = [name for name in BACKEND_ENV.get(backend, ()) if name not in given]
    if backend == "AZUREBLOB":
        mode = dig(env, "AZURE_STORAGE_AUTH_MODE.value", "").strip().lower()
        any_of = {AZURE_ENV[mode]} if mode in AZURE_ENV else set(AZURE_ENV.values())
        if not any_of & given:
            missing.append(" or ".join(sorted(any_of)))
    if missing:
        yield f"{at}.env", f"the STORAGE_BACKEND {backend} needs {', '.join(missing)}"
