"""Volcano's kinds and labels, and the plugin's settings."""

from rayop import Kind, Settings

API = "scheduling.volcano.sh/v1beta1"
POD_GROUP = Kind(API, "PodGroup", "podgroups")
QUEUE = Kind(API, "Queue", "queues", namespaced=False)
EVENTS = Kind.events("involvedObject.kind=PodGroup,reason=Unschedulable")
QUEUE_LABEL = "volcano.sh/queue-name"
PRIORITY_LABEL = "ray.io/priority-class-name"
MODE_LABEL = "volcano.sh/network-topology-mode"
TIER_LABEL = "volcano.sh/network-topology-highest-tier-allowed"


class VolcanoSettings(Settings):
    default_queue: str = ""
    """The queue of a workload that names none. Absent: Volcano chooses, usually `default`."""
    scheduler_name: str = "volcano"
    """The name that Volcano's scheduler answers to."""
