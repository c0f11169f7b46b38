"""The kinds that several controllers use, each under the selector that matches what rayop or KubeRay made."""

from rayop.api import names
from rayop.kube.kinds import Kind

_MADE_BY_US = f"{names.CREATED_BY}={names.OPERATOR}"

RAY_CLUSTER = Kind("ray.io/v1", "RayCluster", "rayclusters")
RAY_JOB = Kind("ray.io/v1", "RayJob", "rayjobs")
RAY_SERVICE = Kind("ray.io/v1", "RayService", "rayservices")
POD = Kind("v1", "Pod", "pods", labels=f"{names.CLUSTER},{names.NODE_TYPE},{names.NODE_TYPE}!=redis-cleanup")
SUBMITTER_POD = Kind("v1", "Pod", "pods", labels=f"{_MADE_BY_US},job-name,!{names.NODE_TYPE}")
JOB = Kind("batch/v1", "Job", "jobs", labels=_MADE_BY_US)
# KubeRay's Services share no label, so it takes three watches to see them all and no one else's.
HEAD_SERVICE = Kind("v1", "Service", "services", labels=names.CLUSTER)
HEADLESS_SERVICE = Kind("v1", "Service", "services", labels=names.HEADLESS)
SERVICE = Kind("v1", "Service", "services", labels=names.ORIGIN_KIND)
INGRESS = Kind("networking.k8s.io/v1", "Ingress", "ingresses", labels=names.CLUSTER)
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", labels=names.CLUSTER)
ROLE = Kind("rbac.authorization.k8s.io/v1", "Role", "roles", labels=names.CLUSTER)
ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", labels=names.CLUSTER)
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", labels=names.CLUSTER)
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")  # all, since a cluster may name the user's
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
JOB_REFUSAL = Kind.events("involvedObject.kind=Job,reason=FailedCreate")

SECRET = Kind("v1", "Secret", "secrets")  # made and read by name, never watched
EVENT = Kind("events.k8s.io/v1", "Event", "events")  # only written

CLUSTER_CHILDREN = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING, INGRESS, HEAD_SERVICE, HEADLESS_SERVICE, SERVICE)
POD_DEFAULTS = (LIMIT_RANGE, RUNTIME_CLASS, PRIORITY_CLASS)
"""What the API server fills a pod in from."""


def used_by_core(kind: Kind) -> bool:
    """Whether it is a Ray kind or one of the watched kinds above, as opposed to one that only plugins read."""
    if kind.api_version == RAY_CLUSTER.api_version:
        return not kind.selectors()
    return kind in (POD, SUBMITTER_POD, JOB, NETWORK_POLICY, *CLUSTER_CHILDREN, *POD_DEFAULTS)
