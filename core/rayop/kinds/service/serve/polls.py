"""What a RayService asks of Serve's REST API, and what it learns. `operator.polling.pollers.serve` makes the calls."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from rayop.kube.kinds import Obj
from rayop.reconcile.polls import PollReply, PollRequest

CONFIG_KEY = "serveConfig"
"""Of the Secret that holds a copy of a Serve config."""
DRAIN_JOB = "rayop-drain"
"""How the id starts of the Ray job that waits for a retired cluster's requests."""
MAX_DRAIN_SECONDS = 3600
"""Unless the user has given a deployment a longer timeout."""


class Requests(enum.Enum):
    """What a drain knows of the requests that the replicas have."""

    IN_FLIGHT = enum.auto()
    DONE = enum.auto()
    UNKNOWN = enum.auto()
    """The job that asks the replicas has failed, so they are left running."""
    REFUSED = enum.auto()
    """This Ray takes no such job, or names no replica to ask. So only Serve's own timeout protects them."""


@dataclass(frozen=True, kw_only=True)
class ServeRequest(PollRequest):
    """Bring one cluster's Serve to a config, and report on it. Its subject is one life of the head."""

    config: str
    """As JSON. Empty: the fallback, or with none the applications that Ray has."""
    fallback: str = ""
    """The last config that Ray accepted. It is also used if Ray refuses `config` and would have no application."""
    fallback_secret: str = ""
    """The Secret to read the fallback from, if it is not given."""
    capacity: int | None = None
    """Replaces the config's `target_capacity`."""
    long_timeouts: bool = False
    """The capacity may fall, and the replicas that then stop should finish even their long requests."""
    awaits_requests: bool = False
    """Send nothing until the replicas are idle."""
    head_address: str = ""
    urgent: bool = False
    """The service's next step waits for the reply to change."""
    ready_pods: int = 0
    """A pod that comes or goes calls for a fresh reply."""


@dataclass(frozen=True, kw_only=True)
class ServeReply(PollReply):
    """Unless it has an error or awaits requests, Ray gave it after it had been sent all that the request asks for."""

    request: ServeRequest = field(kw_only=False)
    refused: str = ""
    """Why Ray does not take the request's config, in its own words."""
    applications: Mapping[str, Obj] = field(default_factory=dict)
    """As a RayService's status shows them. Of very many, only the least well are here."""
    kept: str = ""
    """For a request with no config and no fallback: the one that Ray has, as JSON."""
    requests: Requests | None = None
    """For a request that awaits them."""
    drain_seconds: float = MAX_DRAIN_SECONDS
    """How long they are awaited at most. It outlasts an error."""
    capacity: float | None = None
    """The `target_capacity` that Ray has."""
    replicas: int = 0
    """In any state, such as stopping."""
    running_replicas: int = 0
    proxied_workers: int = 0
    """Workers that host a running replica, and so have or will have a proxy."""
    has_proxies: bool = True
    """False under `proxy_location: Disabled`."""
    head_proxy_healthy: bool = False

    @property
    def all_running(self) -> bool:
        return bool(self.applications) and all(app["status"] == "RUNNING" for app in self.applications.values())
