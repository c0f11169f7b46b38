"""The labels by which a scheduler can tell a workload's pods apart, for plugins to name in what they make."""

from rayop.api import names

GROUP_LABEL = names.GROUP
"""The name of the pod's set. The submitter's pod lacks it."""
REPLICA_INDEX_LABEL = names.REPLICA_INDEX
"""The replica's index in its group, on the pods of an `indexed` set. A new replica takes the lowest that is free."""
REPLICA_NAME_LABEL = names.REPLICA_NAME
"""A name that no other replica has had, on the pods of an `indexed` set with several `hosts`."""
HOST_INDEX_LABEL = names.HOST_INDEX
"""The pod's index in its replica, on the same pods."""
EACH_REPLICA = "$(rayop.io/replica-index)"
"""In the value of a `PodEdit`'s label or annotation, it becomes the replica's index. Only for an `indexed` set."""
