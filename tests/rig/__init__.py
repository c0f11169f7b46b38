"""A real control plane in a private network, with stand-ins for the kubelet, DNS and Ray's HTTP APIs. See README.md.

Imports within it are relative, because tests know it as `rig` and the benchmarks as `tests.rig`.
"""

from .api import ApiError, Obj, dig
from .cluster import Cluster, Unavailable
from .manifests import GANG, cluster_spec, group, ray_cluster, ray_job, ray_service, serve_config, template
from .namespace import Namespace
from .operator import Operator
from .proxy import Proxy
from .waiting import never, until

__all__ = [
    "GANG",
    "ApiError",
    "Cluster",
    "Namespace",
    "Obj",
    "Operator",
    "Proxy",
    "Unavailable",
    "cluster_spec",
    "dig",
    "group",
    "never",
    "ray_cluster",
    "ray_job",
    "ray_service",
    "serve_config",
    "template",
    "until",
]
