"""Everything that a cluster's children are rendered from, whether the RayCluster exists yet or not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from rayop.api import names
from rayop.cache.pod import Auth
from rayop.config.settings import Config
from rayop.kinds.cluster.auth import choose_auth as choose_auth
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.cluster.validation.rules import fault_tolerant
from rayop.kube.kinds import dig
from rayop.kube.quantity import Resources
from rayop.reconcile.traits import ClusterTraits


@dataclass(frozen=True)
class Blueprint:
    name: str
    namespace: str
    uid: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    spec: RayClusterSpec
    config: Config
    auth: Auth
    traits: ClusterTraits
    floor: Resources = field(default_factory=Resources)
    """The least that the namespace lets a container ask for."""

    @property
    def head_service(self) -> str:
        return dig(self.spec.head_group_spec.head_service, "metadata.name") or f"{self.name}-head-svc"

    @property
    def host(self) -> str:
        """The head Service's full DNS name."""
        return names.service_host(self.head_service, self.namespace, self.config.cluster_domain)

    @property
    def gcs_port(self) -> str:
        return self.spec.head_group_spec.ray_start_params.get("port", "6379")

    @property
    def origin(self) -> str:
        """The kind of the object that the user made."""
        return self.labels.get(names.ORIGIN_KIND, "RayCluster")

    @property
    def fault_tolerant(self) -> bool:
        return fault_tolerant(self.spec, self.annotations)

    @property
    def uses_redis(self) -> bool:
        return self.fault_tolerant and self.spec.gcs_storage is None

    @property
    def shell(self) -> list[str]:
        return shell(self.config)

    @property
    def child_labels(self) -> dict[str, str]:
        return {names.CLUSTER: self.name, names.APP: "kuberay", names.CREATED_BY: names.OPERATOR}

    @property
    def makes_secret(self) -> bool:
        """Whether the token's Secret is the operator's to make."""
        options = self.spec.auth_options
        if options and options.secret_name:
            return False
        if options is None and self.spec.head_group_spec.env("RAY_AUTH_MODE"):
            return False
        return self.auth.secret == self.name


def shell(config: Config) -> list[str]:
    return ["/bin/bash", "-cl" if config.login_shell else "-c", "--"]
