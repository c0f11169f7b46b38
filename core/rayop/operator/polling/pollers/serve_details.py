"""Reads what Serve says of itself. A field of an unexpected shape is passed over."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from rayop.kinds.service.serve.polls import ServeReply, ServeRequest
from rayop.kube.kinds import Obj, dig

MIN_SECRET_CHARS = 6
"""A shorter value, such as `1` or `true`, is in most messages by chance."""
Quote = Callable[[str], str]
"""Makes Ray's words fit to be stored."""


def with_details(reply: ServeReply, details: Obj, quote: Quote) -> ServeReply:
    applications = {name: app for name, app in details["applications"].items() if isinstance(app, dict)}
    replicas = replicas_in(details)
    running = [replica for replica in replicas if replica.get("state") == "RUNNING"]
    workers = {str(replica.get("node_id")) for replica in running if not _is_on_head(replica, reply.request, details)}
    head_proxies = (proxy for proxy in objects(details.get("proxies")) if _is_on_head(proxy, reply.request, details))
    return dataclasses.replace(
        reply,
        applications={name: _application_status(app, quote) for name, app in applications.items()},
        capacity=details.get("target_capacity"),
        replicas=len(replicas),
        running_replicas=len(running),
        proxied_workers=0 if details.get("proxy_location") in ("HeadOnly", "Disabled") else len(workers),
        head_proxy_healthy=any(proxy.get("status") == "HEALTHY" for proxy in head_proxies),
    )


def replicas_in(details: Obj) -> list[Obj]:
    deployments = (each for app in objects(details["applications"]) for each in objects(app.get("deployments")))
    return [replica for deployment in deployments for replica in objects(deployment.get("replicas"))]


def deployments_of(application: Any) -> Obj:
    deployments = dig(application, "deployments")
    return deployments if isinstance(deployments, dict) else {}


def _is_on_head(actor: Obj, request: ServeRequest, details: Obj) -> bool:
    """Serve's controller always runs on the head. With `hostNetwork`, a worker may have the head's address."""
    if head_node := dig(details, "controller_info.node_id"):
        return bool(actor.get("node_id") == head_node)
    return actor.get("node_ip") == request.head_address


def _application_status(application: Obj, quote: Quote) -> Obj:
    status = _status(application, quote)
    if deployments := deployments_of(application):
        status["serveDeploymentStatuses"] = {name: _status(each, quote) for name, each in deployments.items()}
    return status


def _status(part: Any, quote: Quote) -> Obj:
    status = {"status": str(dig(part, "status", ""))[:100] or "UNKNOWN"}
    if message := str(dig(part, "message", "")):
        status["message"] = quote(message)
    return status


def secrets_in(configs: Iterable[Obj]) -> set[str]:
    """The values of all their `env_vars`. Ray quotes a config that it refuses, and a runtime env that fails."""
    values: set[str] = set()
    unread: list[Any] = list(configs)
    while unread:
        part = unread.pop()
        if isinstance(part, list):
            unread += part
        elif isinstance(part, dict):
            unread += part.values()
            variables = part.get("env_vars") or {}
            values.update(map(str, variables.values()) if isinstance(variables, dict) else [str(variables)])
    return {value for value in values if len(value) >= MIN_SECRET_CHARS}


def objects(collection: Any) -> list[Obj]:
    """The objects in a list or a mapping."""
    items = collection.values() if isinstance(collection, dict) else collection if isinstance(collection, list) else ()
    return [item for item in items if isinstance(item, dict)]
