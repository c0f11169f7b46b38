"""RayService's row in the table of kinds."""

from __future__ import annotations

from rayop.api import kinds
from rayop.api.rights import need
from rayop.kinds.service.commands import overview, preview
from rayop.kinds.service.decide import decide_service
from rayop.kinds.service.spec import GATE, GATEWAY, HTTP_ROUTE, INCREMENTAL_GATE, RayServiceSpec, RayServiceStatus
from rayop.kinds.service.traits import TRAITS
from rayop.kinds.service.validation import read_service
from rayop.reconcile.ray_kind import AGE, Column, Parent, RayKind

KIND = RayKind(
    kind=kinds.RAY_SERVICE,
    description="Ray Serve applications on a Ray cluster, behind Services that last through upgrades.",
    spec=RayServiceSpec,
    status=RayServiceStatus,
    columns=(
        Column("service status", ".status.serviceStatus"),
        Column("num serve endpoints", ".status.numServeEndpoints"),
        AGE,
        Column("message", '.status.conditions[?(@.type=="Waiting")].message', wide=True),
    ),
    deprecated_versions=("v1alpha1",),
    read=read_service,
    decide=decide_service,
    gate=GATE,
    optional=True,
    children=(kinds.RAY_CLUSTER, kinds.SERVICE),
    on_demand_children=((INCREMENTAL_GATE, GATEWAY), (INCREMENTAL_GATE, HTTP_ROUTE)),
    rights=(
        need(kinds.RAY_SERVICE, "patch", optional=True),  # to take KubeRay's finalizer off
        need(kinds.SECRET, "delete", optional=True),  # the copy of a Serve config that has been replaced
    ),
    parent=Parent(preview=preview, overview=overview),
    cluster_traits=TRAITS,
)
