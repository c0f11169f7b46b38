"""KAI's kinds."""

from rayop import Kind

POD_GROUP = Kind("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups")
QUEUE = Kind("scheduling.run.ai/v2", "Queue", "queues", namespaced=False)
