"""Stands in for Ray Serve's HTTP API. Whoever owns an instance puts its replicas on hosts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from rayop.kube.kinds import Obj

SERVE_PATH = "/api/serve/applications"
BROKEN = "broken"
"""The image from which nothing can be imported."""


@dataclass
class Instance:
    """Serve on one cluster. Without fault tolerance it ends with its head."""

    image: str = ""
    config: Obj = field(default_factory=dict)
    live: Obj = field(default_factory=dict)
    """The config that the replicas run."""
    hosts: list[str] = field(default_factory=list)
    stopping: list[str] = field(default_factory=list)
    """With `hosts`: the UIDs of the pods that have a replica."""
    deploying: bool = False
    jobs: dict[str, Obj] = field(default_factory=dict)
    """Its Ray session's jobs."""

    @property
    def capacity(self) -> Any:
        return self.config.get("target_capacity", 100)

    @property
    def wanted(self) -> int:
        most = max((app.get("args", {}).get("replicas", 1) for app in self.config.get("applications", ())), default=0)
        return max(1, int(most * self.capacity / 100 + 0.5)) if most and self.capacity else 0

    @property
    def timeout(self) -> Any:
        apps = self.live.get("applications", ())
        listed: Iterator[Obj] = (entry for app in apps for entry in app.get("deployments", ()))
        return next(listed, {}).get("graceful_shutdown_timeout_s", 20)

    @property
    def status(self) -> str:
        if self.image == BROKEN and not self.deploying:
            return "DEPLOY_FAILED"
        return "DEPLOYING" if self.deploying or len(self.hosts) != self.wanted or self.stopping else "RUNNING"

    def details(self) -> Obj:
        if not self.config:
            return {"controller_info": {}, "proxies": {}, "applications": {}, "target_capacity": None}
        replicas = [{"state": "RUNNING", "node_id": host, "actor_name": host} for host in self.hosts]
        replicas += [{"state": "STOPPING", "node_id": host, "actor_name": host} for host in self.stopping]
        deployment: Obj = {"status": "HEALTHY" if self.status == "RUNNING" else "UPDATING", "replicas": replicas}
        deployment["deployment_config"] = {"graceful_shutdown_timeout_s": self.timeout}
        applications = {
            app["name"]: {
                "status": self.status,
                "message": "ModuleNotFoundError: No module named 'shop'" if self.status == "DEPLOY_FAILED" else "",
                "deployed_app_config": app,
                "deployments": {"Till": deployment} if self.live else {},
            }
            for app in self.config["applications"]
        }
        location = self.config.get("proxy_location", "EveryNode")
        return {
            "controller_info": {"node_id": "head"},
            "proxies": {} if location == "Disabled" else {"head": {"node_id": "head", "status": "HEALTHY"}},
            "proxy_location": location,
            "applications": applications,
            "target_capacity": self.config.get("target_capacity"),
        }

    def respond(self, method: str, body: Obj | None) -> tuple[int, bytes]:
        if method == "GET":
            return 200, orjson.dumps(self.details())
        if not body or any("import_path" not in app for app in body.get("applications", [{}])):
            return 400, b"1 validation error for ServeDeploySchema\napplications.0.import_path\n  Field required"
        self.config, self.deploying = body, True
        return 200, b""
