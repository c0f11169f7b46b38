"""What the tests share. See README.md.

Imports within it are relative, because tests know it as `support` and the benchmarks as `tests.support`.
"""

from .manifests import GANG, cluster_spec, group, ray_cluster, ray_job, ray_service, serve_config, template
from .plane.api import ApiError, Obj, dig
from .plane.cluster import Cluster, Unavailable
from .plane.namespace import Namespace
from .plane.operator import Operator
from .plane.proxy import Proxy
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
