"""The labels, annotations and names that KubeRay's tools expect, and the few that are rayop's own."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

import orjson

CLUSTER = "ray.io/cluster"
NODE_TYPE = "ray.io/node-type"
GROUP = "ray.io/group"
IDENTIFIER = "ray.io/identifier"
IS_RAY_NODE = "ray.io/is-ray-node"
REPLICA_INDEX = "ray.io/worker-group-replica-index"
REPLICA_NAME = "ray.io/worker-group-replica-name"
HOST_INDEX = "ray.io/replica-host-index"
ORIGIN_NAME = "ray.io/originated-from-cr-name"
ORIGIN_KIND = "ray.io/originated-from-crd"
SUBMISSION_MODE = "ray.io/job-submission-mode"
HEADLESS = "ray.io/headless-worker-svc"
SERVE = "ray.io/serve"
SCHEDULER = "ray.io/scheduler-name"
GANG = "ray.io/gang-scheduling-enabled"
PRIORITY_CLASS = "ray.io/priority-class-name"
APP = "app.kubernetes.io/name"
CREATED_BY = "app.kubernetes.io/created-by"
OPERATOR = "kuberay-operator"

FT_ENABLED = "ray.io/ft-enabled"
STORAGE_NAMESPACE = "ray.io/external-storage-namespace"
CLEANUP_TIMEOUT = "ray.io/gcs-ft-deletion-timeout"
OWN_COMMAND = "ray.io/overwrite-container-cmd"
SERVE_SERVICE = "ray.io/enable-serve-service"
NO_HEAD_RESTART = "ray.io/disable-provisioned-head-restart"
IDLE_LIMIT = "rayop.io/suspend-after-idle-seconds"
APPLY_SET = "applyset.kubernetes.io/part-of"
IN_PLACE_RESIZE = "ray.io/ippr"
MARK_KEY = "rayop.io/run"
"""The key, in the metadata of Ray's job, that says which RayJob's attempt submitted it."""
SPEC_HASH = "ray.io/upgrade-strategy-recreate-hash"
HASHED_BY = "ray.io/kuberay-version"

RECORD = "rayop.io/attempt"
"""The attempt record: see `workload.record`."""
OUTBOX = "rayop.io/outbox"
"""A signature, a space, and as JSON the events that observers have yet to take: see `workload.observers.outbox`."""
USAGE = "rayop.io/usage"
"""A signature, a space, and as JSON the workload's accounts: see `workload.usage.ledger`."""
OF_ONE_OBJECT = (RECORD, OUTBOX, USAGE)
"""What the operator stores about the very object that has it. It is never copied, nor shown to plugins."""
PLUGIN = "rayop.io/plugin"
"""A label on a plugin's object: the plugin that made it."""
APPLIED = "rayop.io/applied"
"""A digest of what was last applied to the object, a space, and the names of its fields as JSON."""
ADOPTED = "rayop.io/adopted"
"""On a plugin's object that the workload adopted, which therefore keeps the name by which the pods know it."""
EXCLUDE_QUEUE = "rayop.io/deadlines-exclude-queue"
START_AT_MIN = "rayop.io/start-at-min-replicas"
FALL_BACK_AFTER = "rayop.io/fall-back-after-seconds"
REQUEUE_AFTER = "rayop.io/requeue-after-seconds"
RETRY = "rayop.io/retry"
NO_RETRY_EXIT_CODES = "rayop.io/no-retry-exit-codes"
INTERRUPTIONS_COUNT = "rayop.io/count-interruptions"
STALL = "rayop.io/stall-seconds"
AVOID_NODES = "rayop.io/avoid-nodes"
"""On a job's cluster: the nodes on which pods of earlier attempts crashed or were lost, with commas between."""
DRIVER_ON_WORKER = "rayop.io/driver-on-worker"
"""On a job's cluster whose driver may run on a worker, so that a draining head must not leave just for being idle."""
OWN_PRIORITY = "rayop.io/own-priority"
"""On a pod that was made outside the gang, with its group's own priority."""
LIMIT_GATE = "rayop.io/beyond-limit"
"""The scheduling gate on a pod that a plugin's `limits` do not allow yet."""
SERVICE_RECORD = "rayop.io/service"
"""On a service's cluster: the service's record of it. See `kinds.service.clusters.record`."""
TAKEOVER = "rayop.io/takeover"
"""On a RayService: when rayop last took KubeRay's finalizer off it."""
UPGRADE_OF = "rayop.io/upgrade-of"
"""On a service's cluster: the older cluster that it runs beside, for as long as that one exists."""
TOKEN_FROM = "rayop.io/token-from"
"""On a cluster: the Secret of which its own generated Secret is a copy."""
HEAD_ONLY_PROXY = "rayop.io/head-only-proxy"
"""On a service's cluster whose workers run no Serve proxy."""
SERVE_PORT = "rayop.io/serve-port"
"""On a service's cluster: the port that Serve's proxies listen on, if its containers' ports do not say so."""
CEDES_ADDRESS = "rayop.io/cedes-address"
"""On a cluster: the fixed address and node ports of its `headService` go to a Service that outlasts it."""

JOB_FINALIZER = "ray.io/rayjob-finalizer"
REDIS_FINALIZER = "ray.io/gcs-ft-redis-cleanup-finalizer"
IDLE_FINALIZER = "ray.io/idle-termination-cleanup-finalizer"
RELEASE_FINALIZER = "rayop.io/release"
HEAD_FINALIZER = "rayop.io/job-tracking"

HEAD_GROUP = "headgroup"
SUBMITTER_GROUP = "submittergroup"
SUBMITTER = "ray-job-submitter"
MANAGED_HERE = (None, "ray.io/kuberay-operator")

DNS_1035 = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")
LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
LABEL_KEY = re.compile(r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own: no vowels, so no words


def digest(value: object, length: int = 10) -> str:
    """A short, stable fingerprint of a JSON value."""
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:length]


def dns_label(text: str, limit: int = 63) -> str:
    """`text` if it is a DNS label of at most `limit` characters; else one that resembles it and is its alone."""
    clean = re.sub(r"[^a-z0-9-]+", "-", text.lower()).strip("-")
    if clean == text and 0 < len(text) <= limit:
        return text
    return f"{clean[: limit - 6]}-{digest(text, 5)}".lstrip("-")


def service_host(service: str, namespace: str, cluster_domain: str) -> str:
    """A Service's full DNS name."""
    return f"{service}.{namespace}.svc.{cluster_domain}"


def tail(text: str, limit: int) -> str:
    """The end of `text`, made to start with a letter."""
    return re.sub(r"^[^a-z]", "r", text[-limit:])


def is_true(text: str | None) -> bool:
    return (text or "").lower() == "true"


def inheritable(labels: Mapping[str, str]) -> dict[str, str]:
    """`kubectl apply --applyset --prune` deletes whatever has its label and is not in its files, owned or not."""
    return {key: value for key, value in labels.items() if key != APPLY_SET}
