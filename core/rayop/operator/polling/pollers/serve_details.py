"""Reads what Serve says of itself. A field of an unexpected shape is passed over."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from rayop.kinds.service.serve.polls import ServeReply, ServeRequest
from rayop.kinds.service.serve.readiness import FAILED_STATES
from rayop.kube.kinds import Obj, dig

MIN_SECRET_CHARS = 6
"""A shorter value, such as `1` or `true`, is in most messages by chance."""
ROOM_BYTES = {"applications": 100_000, "deployments": 200_000, "messages": 50_000}
"""What one cluster may take of its service's status. There can be two, and etcd stores 1.5 MiB."""
ENTRY_BYTES = 70
"""The keys and punctuation of one application or deployment, in JSON."""
REPLICA_FIELDS = ("state", "node_id", "node_ip", "actor_name")
WELL = ("RUNNING", "HEALTHY")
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
        applications=_Statuses(quote).of_applications(applications),
        capacity=details.get("target_capacity"),
        replicas=len(replicas),
        running_replicas=len(running),
        proxied_workers=0 if details.get("proxy_location") in ("HeadOnly", "Disabled") else len(workers),
        has_proxies=details.get("proxy_location") != "Disabled",
        head_proxy_healthy=any(proxy.get("status") == "HEALTHY" for proxy in head_proxies),
    )


def replicas_in(details: Obj) -> list[Obj]:
    deployments = (each for app in objects(details["applications"]) for each in objects(app.get("deployments")))
    return [replica for deployment in deployments for replica in objects(deployment.get("replicas"))]


def slim_replicas(details: Obj) -> None:
    """Keep only what is read of each, since they are most of a reply, and it may be held while Ray is called again."""
    for deployment in (each for app in objects(details["applications"]) for each in objects(app.get("deployments"))):
        replicas = objects(deployment.pop("replicas", None))
        for index, replica in enumerate(replicas):
            replicas[index] = {key: replica[key] for key in REPLICA_FIELDS if key in replica}
        deployment["replicas"] = replicas


def deployments_of(application: Any) -> Obj:
    deployments = dig(application, "deployments")
    return deployments if isinstance(deployments, dict) else {}


def _is_on_head(actor: Obj, request: ServeRequest, details: Obj) -> bool:
    """Serve's controller always runs on the head. With `hostNetwork`, a worker may have the head's address."""
    if head_node := dig(details, "controller_info.node_id"):
        return bool(actor.get("node_id") == head_node)
    return actor.get("node_ip") == request.head_address


class _Statuses:
    """As much of what Serve says as a status has room for. What is unwell comes first, so the rest never hides it."""

    def __init__(self, quote: Quote) -> None:
        self._quote, self._room = quote, dict(ROOM_BYTES)

    def of_applications(self, applications: Obj) -> dict[str, Obj]:
        statuses = self._entries("applications", applications)
        for name, status in statuses.items():
            self._add_message(status, applications[name])
            deployments = deployments_of(applications[name])
            if entries := self._entries("deployments", deployments):
                status["serveDeploymentStatuses"] = entries
            for deployment, entry in entries.items():
                self._add_message(entry, deployments[deployment])
        return statuses

    def _entries(self, room: str, parts: Obj) -> dict[str, Obj]:
        states = {name: str(dig(part, "status", ""))[:100] or "UNKNOWN" for name, part in parts.items()}
        entries = {}
        for name in sorted(states, key=lambda name: (states[name] in WELL, states[name] not in FAILED_STATES, name)):
            self._room[room] -= len(orjson.dumps([name, states[name]])) + ENTRY_BYTES
            if self._room[room] < 0:
                break
            entries[name] = {"status": states[name]}
        return entries

    def _add_message(self, entry: Obj, part: Any) -> None:
        if self._room["messages"] > 0 and (message := str(dig(part, "message", ""))):
            entry["message"] = self._quote(message)
            self._room["messages"] -= len(orjson.dumps(entry["message"]))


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
