"""rayop: a Kubernetes operator for Ray whose batch schedulers are plugins. This is all that a plugin imports."""

from rayop.api.names import digest, dns_label
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Kind, condition, dig
from rayop.kube.quantity import Quantity, Resources
from rayop.plugin.answers import (
    HOOK_API,
    ChildEdit,
    Decision,
    Declaration,
    Ensure,
    Intent,
    Keep,
    PatchStatus,
    PodEdit,
    Release,
    Replace,
    Reply,
    Settings,
    Verdict,
    Wait,
)
from rayop.plugin.events import EventType, WorkloadEvent
from rayop.plugin.hookspecs import hookimpl
from rayop.plugin.labels import EACH_REPLICA, GROUP_LABEL, HOST_INDEX_LABEL, REPLICA_INDEX_LABEL, REPLICA_NAME_LABEL
from rayop.plugin.lines import Claim, Line, Place
from rayop.plugin.pods import Death, Exit, Pod
from rayop.plugin.queues import Queue, QueueEntry, Queues
from rayop.plugin.requests import pod_requests
from rayop.plugin.view import Object, View
from rayop.plugin.workload import Child, Ending, How, PodSet, Workload

__all__ = [
    "EACH_REPLICA",
    "GROUP_LABEL",
    "HOOK_API",
    "HOST_INDEX_LABEL",
    "REPLICA_INDEX_LABEL",
    "REPLICA_NAME_LABEL",
    "Child",
    "ChildEdit",
    "Claim",
    "Death",
    "Decision",
    "Declaration",
    "Ending",
    "Ensure",
    "EventType",
    "Exit",
    "How",
    "Intent",
    "Keep",
    "Kind",
    "Line",
    "Object",
    "PatchStatus",
    "Place",
    "Pod",
    "PodEdit",
    "PodSet",
    "Quantity",
    "Queue",
    "QueueEntry",
    "Queues",
    "Release",
    "Replace",
    "Reply",
    "Resources",
    "Settings",
    "Verdict",
    "View",
    "Wait",
    "Workload",
    "WorkloadEvent",
    "condition",
    "dig",
    "digest",
    "dns_label",
    "epoch",
    "hookimpl",
    "pod_requests",
    "timestamp",
]
